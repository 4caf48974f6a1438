//! Each feature at its usual size and at ten times that, beside plain sending on the same node.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::figures::{median, ratio, row, table, whole};
use crate::load::{CONNECTIONS, USUAL_BYTES, batch, delivery_rate, keyed, message, usual_rate};
use crate::node::Node;
use crate::wire::Wire;

const DELIVERIES: usize = 50_000;

/// What a feature is compared with.
#[derive(Clone, Copy)]
pub enum Plain {
    Single = 1,
    Batches = 100,
}

pub const COLUMNS: [&str; 6] =
    ["feature", "compared with", "usual size", "delivered/s (ratio)", "ten times", "delivered/s (ratio)"];

/// One row. At each size, `set_up` runs once on a fresh node, and `run` takes turns with plain sending.
pub async fn compare(
    name: &str,
    plain: Plain,
    usual: usize,
    set_up: impl AsyncFn(&Node, usize),
    run: impl AsyncFn(&Node, usize) -> f64,
) {
    let mut cells = Vec::new();
    for size in [usual, usual * 10] {
        let node = Node::start().await;
        set_up(&node, size).await;
        usual_rate(&node.door, &node.tap, 10_000, 1).await;
        let (mut rates, mut ratios) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            let baseline = usual_rate(&node.door, &node.tap, DELIVERIES, plain as usize).await;
            let rate = run(&node, size).await;
            rates.push(rate);
            ratios.push(rate / baseline);
        }
        cells.push(format!("{} ({})", whole(median(rates)), ratio(median(ratios))));
    }
    let plain = if matches!(plain, Plain::Single) { "single sends" } else { "batches" };
    row(&[&name, &plain, &usual, &cells[0], &(usual * 10), &cells[1]]);
}

pub async fn nothing(_: &Node, _: usize) {}

/// Sends messages that each make `fan_out` deliveries. `fields` is all but their key and data.
async fn send(node: &Node, fan_out: usize, fields: impl Fn() -> String) -> f64 {
    let sending = node.door.flood(CONNECTIONS, DELIVERIES / fan_out, || keyed(&fields(), USUAL_BYTES));
    delivery_rate(&node.tap, DELIVERIES, sending).await
}

async fn put_many(node: &Node, kind: &str, count: usize, body: Value) {
    for index in 0..count {
        node.put(&format!("/v1/{kind}/n{index}"), body.clone()).await;
    }
}

pub async fn sizes() {
    table("Sizes", &COLUMNS);
    compare("payload bytes", Plain::Single, USUAL_BYTES, nothing, async |node, bytes| {
        let sending = node.door.flood(CONNECTIONS, DELIVERIES, || keyed(r#""channel":"hook""#, bytes));
        delivery_rate(&node.tap, DELIVERIES, sending).await
    })
    .await;
    compare("messages a batch", Plain::Batches, 100, nothing, async |node, size| {
        usual_rate(&node.door, &node.tap, DELIVERIES, size).await
    })
    .await;
    compare("recipients a message", Plain::Batches, 100, nothing, async |node, count| {
        let to = || json!((0..count).map(|_| format!("user-{}", fastrand::u32(..))).collect::<Vec<_>>());
        send(node, count, || format!(r#""channel":"hook","to":{}"#, to())).await
    })
    .await;
    compare("apps", Plain::Single, 6, nothing, async |node, count| {
        let names: Vec<_> = (0..count).map(|index| format!("app{index}")).collect();
        let doors = join_all(names.iter().map(|name| node.app(name))).await;
        let sending =
            doors.iter().map(|door| door.flood(CONNECTIONS / count, DELIVERIES / count, || message("hook")));
        delivery_rate(&node.tap, DELIVERIES / count * count, join_all(sending)).await
    })
    .await;
    let channels = async |node: &Node, count| {
        for index in 0..count {
            node.webhook(&format!("n{index}"), "hook", json!({})).await;
        }
    };
    compare("busy channels", Plain::Single, 100, channels, async |node, count| {
        send(node, 1, || format!(r#""channel":"n{}""#, fastrand::usize(..count))).await
    })
    .await;
}

pub async fn content() {
    table("Content and people", &COLUMNS);
    let template = json!({"title": "Order {{ order }}", "body": "Thank you. Order {{ order }} is paid: {{ note | upper }}"});
    let templates = async |node: &Node, count| put_many(node, "templates", count, template.clone()).await;
    compare("templates", Plain::Single, 100, templates, async |node, count| {
        send(node, 1, || format!(r#""channel":"hook","template":"n{}""#, fastrand::usize(..count))).await
    })
    .await;
    compare("sensitive, payload bytes", Plain::Single, USUAL_BYTES, nothing, async |node, bytes| {
        let sending =
            node.door.flood(CONNECTIONS, DELIVERIES, || keyed(r#""channel":"hook","sensitive":true"#, bytes));
        delivery_rate(&node.tap, DELIVERIES, sending).await
    })
    .await;
    let contacts = async |node: &Node, count| {
        node.put("/v1/categories/news", json!({"caps": [{"count": 1000, "per": "1s"}]})).await;
        put_many(
            node,
            "contacts",
            count,
            json!({"addresses": {"email": "li@example.com"}, "locale": "zh-CN"}),
        )
        .await;
    };
    compare("contacts, with a cap", Plain::Single, 1_000, contacts, async |node, count| {
        send(node, 1, || {
            format!(
                r#""channel":"hook","category":"news","to":{{"contact":"n{}"}}"#,
                fastrand::usize(..count)
            )
        })
        .await
    })
    .await;
}

pub async fn routing() {
    table("Routes, topics, ordering and pull", &COLUMNS);
    let route = async |node: &Node, count| {
        for index in 0..count {
            node.webhook(&format!("n{index}"), "hook", json!({})).await;
        }
        let members: Vec<_> = (0..count).map(|index| json!({"channel": format!("n{index}")})).collect();
        node.put("/v1/routes/r", json!({"strategy": "weighted", "channels": members})).await;
    };
    compare("weighted route, channels", Plain::Single, 3, route, async |node, _| {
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
    let queue =
        async |node: &Node, _| node.put("/v1/channels/queue", json!({"provider": {"type": "pull"}})).await;
    compare("pull, received and acked at once", Plain::Batches, 100, queue, pull_rate).await;
}

async fn pull_rate(node: &Node, at_once: usize) -> f64 {
    let (began, left) = (Instant::now(), Cell::new(DELIVERIES));
    let finished = Cell::new(Duration::ZERO);
    let consumer = async |_| {
        let (mut wire, token) = (Wire::connect(node.door.address).await, &node.door.token);
        let ask = json!({"max": at_once, "wait": "200ms"}).to_string();
        while left.get() > 0 {
            let (_, items) = wire.post("/v1/channels/queue/receive", token, &ask).await;
            let items = std::str::from_utf8(items).expect("JSON");
            let receipts: Vec<_> =
                items.split(r#""receipt":""#).skip(1).filter_map(|rest| rest.split('"').next()).collect();
            let (count, ack) = (receipts.len(), json!({"receipts": receipts}).to_string());
            if count > 0 {
                assert_eq!(wire.post("/v1/channels/queue/ack", token, &ack).await.0, 200);
                left.update(|left| left - count);
                finished.set(began.elapsed());
            }
        }
    };
    let batches = node.door.batches();
    let producing = batches.flood(CONNECTIONS, DELIVERIES / 100, || batch(100, || message("queue")));
    tokio::join!(producing, join_all((0..4).map(consumer)));
    DELIVERIES as f64 / finished.get().as_secs_f64()
}
