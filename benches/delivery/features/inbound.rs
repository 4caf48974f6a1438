//! Other senders' formats.

use serde_json::json;

use super::{Plain, compare, post};
use crate::load::{CONNECTIONS, Door, USUAL_BYTES, data, delivery_rate};
use crate::node::Node;

async fn topic(node: &Node, _: usize) {
    node.put("/v1/topics/t", json!({"subscriptions": [{"name": "s", "channel": "hook"}]})).await;
}

fn cloud_event() -> String {
    let (id, data) = (fastrand::u128(..), data(USUAL_BYTES));
    format!(r#"{{"specversion":"1.0","id":"{id:x}","source":"/shop","type":"order.paid","data":{data}}}"#)
}

fn notification(alerts: usize) -> String {
    let alert = |_| {
        format!(
            r#"{{"status":"firing","labels":{{"alertname":"DiskFull","instance":"db{}"}},"annotations":{{"summary":"The disk is full"}},"startsAt":"2027-01-02T09:00:00Z","fingerprint":"{:x}"}}"#,
            fastrand::u16(..),
            fastrand::u64(..)
        )
    };
    format!(
        r#"{{"version":"4","groupKey":"{:x}","status":"firing","commonLabels":{{"alertname":"DiskFull"}},"alerts":[{}]}}"#,
        fastrand::u64(..),
        Vec::from_iter((0..alerts).map(alert)).join(",")
    )
}

pub async fn rows() {
    compare("CloudEvents, a batch", Plain::Batches, 100, topic, async |node, size| {
        let content_type = "application/cloudevents-batch+json";
        let door = Door { content_type, ..node.door.at("/v1/topics/t/cloudevents") };
        let body = || format!("[{}]", Vec::from_iter((0..size).map(|_| cloud_event())).join(","));
        delivery_rate(&node.tap, node.round, door.flood(CONNECTIONS, node.round / size, body)).await
    })
    .await;
    compare("Alertmanager, alerts a notification", Plain::Single, 2, topic, async |node, alerts| {
        post(node, "/v1/topics/t/alertmanager", 1, || notification(alerts)).await
    })
    .await;
}
