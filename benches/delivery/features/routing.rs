//! Routes, topics, ordering and pull channels.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Plain, compare, nothing, put_many, put_webhooks, send};
use crate::load::{CONNECTIONS, USUAL_BYTES, batch, keyed, message};
use crate::node::Node;
use crate::sink::Behaviour;
use crate::wire::Wire;

pub async fn rows() {
    let route = async |node: &Node, count| {
        put_webhooks(node, count).await;
        let members: Vec<_> = (0..count).map(|index| json!({"channel": format!("n{index}")})).collect();
        node.put("/v1/routes/r", json!({"strategy": "weighted", "channels": members})).await;
    };
    compare("weighted route, channels", Plain::Single, 3, route, async |node, _| {
        send(node, 1, || r#""route":"r""#.into()).await
    })
    .await;
    let failover = async |node: &Node, count| {
        node.sink.tap("down").behaviour.set(Behaviour::Fail);
        put_many(node, "channels", count, node.webhook_to("down")).await;
        let names = (0..count).map(|index| format!("n{index}")).chain(["hook".into()]);
        let members: Vec<_> = names.map(|name| json!({"channel": name})).collect();
        node.put("/v1/routes/r", json!({"strategy": "failover", "channels": members})).await;
    };
    compare("failover, channels that are down", Plain::Single, 1, failover, async |node, _| {
        send(node, 1, || r#""route":"r""#.into()).await
    })
    .await;
    compare("ordered, keys", Plain::Single, 1_000, nothing, async |node, keys| {
        send(node, 1, || format!(r#""channel":"hook","ordering_key":"k{}""#, fastrand::usize(..keys))).await
    })
    .await;
    let topic = async |node: &Node, count, filter: fn(usize) -> Value| {
        let subscription =
            |index| json!({"name": format!("s{index}"), "channel": "hook", "filter": filter(index)});
        node.put("/v1/topics/t", json!({"subscriptions": (0..count).map(subscription).collect::<Vec<_>>()}))
            .await;
    };
    let filtered = async |node: &Node, count| {
        topic(
            node,
            count,
            |index| json!({"tags": {"shop": [index.to_string()]}, "data": {"order": [{"exists": true}]}}),
        )
        .await
    };
    compare("filtered subscriptions, one matches", Plain::Single, 1_000, filtered, async |node, count| {
        send(node, 1, || format!(r#""topic":"t","tags":{{"shop":"{}"}}"#, fastrand::usize(..count))).await
    })
    .await;
    let unfiltered = async |node: &Node, count| topic(node, count, |_| Value::Null).await;
    compare("fan-out, subscriptions", Plain::Batches, 100, unfiltered, async |node, count| {
        send(node, count, || r#""topic":"t""#.into()).await
    })
    .await;
    let digested = async |node: &Node, _| {
        let subscription = json!({"name": "s", "channel": "log", "digest": {"window": "1h"}});
        node.put("/v1/topics/t", json!({"subscriptions": [subscription]})).await;
    };
    compare("held for digests, recipients", Plain::Single, 100, digested, async |node, count| {
        let message =
            || keyed(&format!(r#""topic":"t","to":"user-{}""#, fastrand::usize(..count)), USUAL_BYTES);
        let began = Instant::now();
        node.door.flood(CONNECTIONS, node.round, message).await;
        node.round as f64 / began.elapsed().as_secs_f64()
    })
    .await;
    let queue =
        async |node: &Node, _| node.put("/v1/channels/queue", json!({"provider": {"type": "pull"}})).await;
    compare("pull, received and acked at once", Plain::Batches, 100, queue, pull_rate).await;
}

async fn pull_rate(node: &Node, at_once: usize) -> f64 {
    let (began, left) = (Instant::now(), Cell::new(node.round));
    let finished = Cell::new(Duration::ZERO);
    let consumer = async |_| {
        let mut wire = Wire::connect(node.door.address).await;
        let [receiving, acking] =
            ["receive", "ack"].map(|verb| node.door.at(&format!("/v1/channels/queue/{verb}")));
        let ask = json!({"max": at_once, "wait": "200ms"}).to_string();
        while left.get() > 0 {
            let (_, items) = wire.post(&receiving, &ask).await;
            let items = std::str::from_utf8(items).expect("JSON");
            let receipts: Vec<_> =
                items.split(r#""receipt":""#).skip(1).filter_map(|rest| rest.split('"').next()).collect();
            let (count, ack) = (receipts.len(), json!({"receipts": receipts}).to_string());
            if count > 0 {
                assert_eq!(wire.post(&acking, &ack).await.0, 200);
                left.update(|left| left - count);
                finished.set(began.elapsed());
            }
        }
    };
    let batches = node.door.batches();
    let producing = batches.flood(CONNECTIONS, node.round / 100, || batch(100, || message("queue")));
    tokio::join!(producing, join_all((0..4).map(consumer)));
    node.round as f64 / finished.get().as_secs_f64()
}
