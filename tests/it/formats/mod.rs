//! CloudEvents and Alertmanager, as their senders post them.

mod alertmanager;
mod cloudevents;

use crate::support::*;

/// A Belfry whose topic `events` goes to the receiver, and the key of an app that may publish to it.
async fn topic(channel: Value, filter: Value) -> (Belfry, Receiver, String) {
    let (belfry, receiver) = tokio::join!(Belfry::start(), Receiver::start());
    belfry.webhook("hook", &receiver, channel).await;
    let subscription = json!({"name": "hook", "channel": "hook", "filter": filter});
    belfry.put("/v1/topics/events", json!({"subscriptions": [subscription]})).await.ok();
    belfry.put("/v1/apps/shop", json!({"targets": ["topic:events"]})).await.ok();
    let key = belfry.post("/v1/apps/shop/keys", json!({})).await.ok()["key"].as_str().unwrap().into();
    (belfry, receiver, key)
}
