//! Plain sending, with more of something.

use std::cell::RefCell;
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::json;

use super::{Plain, compare, nothing, post, put_webhooks, send};
use crate::load::{CONNECTIONS, USUAL_BYTES, batch, delivery_rate, keyed, message, usual_rate};
use crate::node::Node;

pub async fn rows() {
    compare("payload bytes", Plain::Single, USUAL_BYTES, nothing, async |node, bytes| {
        post(node, "/v1/messages", 1, || keyed(r#""channel":"hook""#, bytes)).await
    })
    .await;
    compare("messages a batch", Plain::Batches, 100, nothing, async |node, size| {
        usual_rate(&node.door, &node.tap, node.round, size).await
    })
    .await;
    compare("recipients a message", Plain::Batches, 100, nothing, async |node, count| {
        let to = || json!((0..count).map(|_| format!("user-{}", fastrand::u32(..))).collect::<Vec<_>>());
        send(node, count, || format!(r#""channel":"hook","to":{}"#, to())).await
    })
    .await;
    let doors = RefCell::new(Vec::new());
    let apps = async |node: &Node, count| {
        let names: Vec<_> = (0..count).map(|index| format!("app{index}")).collect();
        doors.replace(join_all(names.iter().map(|name| node.app(name))).await);
    };
    compare("apps", Plain::Single, 6, apps, async |node, count| {
        let (doors, each) = (doors.borrow().clone(), node.round / count);
        let sending = doors.iter().map(|door| door.flood(CONNECTIONS / count, each, || message("hook")));
        delivery_rate(&node.tap, each * count, join_all(sending)).await
    })
    .await;
    compare("busy channels", Plain::Single, 100, put_webhooks, async |node, count| {
        send(node, 1, || format!(r#""channel":"n{}""#, fastrand::usize(..count))).await
    })
    .await;
    compare("delayed by 1 ms, a batch", Plain::Batches, 100, nothing, async |node, size| {
        let delayed = || keyed(r#""channel":"hook","delay":"1ms""#, USUAL_BYTES);
        post(node, "/v1/messages/batch", size, || batch(size, delayed)).await
    })
    .await;
    compare("repeats answered, of how many keys", Plain::Single, 1_000, nothing, async |node, count| {
        let (messages, turn) = (Vec::from_iter((0..count).map(|_| message("hook"))), std::cell::Cell::new(0));
        let next = || messages[turn.replace(turn.get() + 1) % count].clone();
        delivery_rate(&node.tap, count, node.door.flood(CONNECTIONS, count, next)).await;
        let began = Instant::now();
        node.door.flood(CONNECTIONS, node.round, next).await;
        node.round as f64 / began.elapsed().as_secs_f64()
    })
    .await;
}
