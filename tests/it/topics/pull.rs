//! Channels whose consumers fetch their messages.

use std::collections::HashSet;

use futures_util::future::join_all;

use crate::support::*;

async fn with_queue(mut provider: Value) -> Belfry {
    let belfry = Belfry::start().await;
    provider["type"] = "pull".into();
    belfry.put("/v1/channels/queue", json!({"provider": provider})).await.ok();
    belfry
}

async fn receive(client: &Client, request: Value) -> Vec<Value> {
    serde_json::from_value(client.post("/v1/channels/queue/receive", request).await.ok()["items"].take())
        .unwrap()
}

async fn next(client: &Client) -> Value {
    receive(client, json!({"max": 1, "wait": "30s"})).await.pop().expect("nothing came")
}

async fn ack(client: &Client, items: &[Value]) -> Value {
    let receipts: Vec<_> = items.iter().map(|item| &item["receipt"]).collect();
    client.post("/v1/channels/queue/ack", json!({"receipts": receipts})).await.ok()
}

async fn extend(client: &Client, item: &Value, visibility: &str) -> Value {
    let request = json!({"receipts": [item["receipt"]], "visibility": visibility});
    client.post("/v1/channels/queue/extend", request).await.ok()["extended"].take()
}

#[tokio::test]
async fn a_long_poll_gets_what_arrives_and_its_receipt_outlives_a_restart() {
    let mut belfry = with_queue(json!({"visibility": "1h"})).await;
    assert!(receive(&belfry, json!({"wait": "20ms"})).await.is_empty());
    let message = r#"{"channel": "queue", "delay": "100ms", "data": {"b": 1.10,  "a": 2}}"#;
    let (polled, sent) = tokio::join!(
        belfry.post("/v1/channels/queue/receive", json!({"wait": "30s"})),
        belfry.raw("POST", "/v1/messages", message)
    );
    assert!(polled.text.contains(r#""data":{"b": 1.10,  "a": 2}"#), "{}", polled.text);
    let (item, id) = (polled.ok()["items"][0].take(), text(&sent.expect(202)["deliveries"][0]["id"]));
    belfry.restart().await;
    belfry.waits_for(&id, "ack").await;
    assert!(receive(&belfry, json!({})).await.is_empty());
    assert_eq!(ack(&belfry, &[item]).await, json!({"acked": 1, "stale": []}));
    belfry.ends_as(&id, "sent").await;
}

#[tokio::test]
async fn an_old_receipt_cannot_ack_or_extend_a_later_receive() {
    let belfry = with_queue(json!({"visibility": "1h"})).await;
    belfry.put("/v1/channels/other", json!({"provider": {"type": "pull"}})).await.ok();
    let id = belfry.send_one(json!({"channel": "queue"})).await;
    let old = next(&belfry).await;
    assert_eq!(extend(&belfry, &old, "0s").await, 1);
    let new = next(&belfry).await;
    assert_eq!((&old["id"], &new["id"]), (&json!(id), &json!(id)));
    assert_eq!(extend(&belfry, &old, "0s").await, 0);
    assert_eq!(
        belfry.post("/v1/channels/other/ack", json!({"receipts": [new["receipt"]]})).await.ok()["acked"],
        0
    );
    assert_eq!(
        ack(&belfry, &[old.clone(), new.clone()]).await,
        json!({"acked": 1, "stale": [old["receipt"]]})
    );

    belfry.act_on(&id, "retry").await.expect(202);
    next(&belfry).await;
    assert_eq!(ack(&belfry, &[old, new]).await["acked"], 0);
}

#[tokio::test]
async fn what_is_never_acked_comes_back_and_then_dies() {
    let belfry = with_queue(json!({"visibility": "30ms", "max_receives": 3})).await;
    let id = belfry.send_one(json!({"channel": "queue"})).await;
    for _ in 0..3 {
        assert_eq!(next(&belfry).await["id"], id);
    }
    assert!(receive(&belfry, json!({"wait": "100ms"})).await.is_empty());
    assert!(text(&belfry.ends_as(&id, "dead").await["reason"]).contains("max_receives"));
}

#[tokio::test]
async fn what_is_given_back_after_a_cancel_or_its_ttl_is_not_received_again() {
    let belfry = with_queue(json!({"visibility": "1h"})).await;
    let messages = [
        json!({"channel": "queue"}),
        json!({"channel": "queue", "ttl": "2s"}),
        json!({"channel": "queue", "ttl": "2s"}),
    ];
    let (items, ids) = tokio::join!(receive(&belfry, json!({"wait": "30s"})), belfry.send_all(messages));
    assert_eq!(belfry.act_on(&ids[0], "cancel").await.ok()["too_late"], 1);
    belfry.ends_as(&belfry.send_one(json!({"channel": "queue", "ttl": "2s"})).await, "expired").await;
    for item in &items[..2] {
        assert_eq!(extend(&belfry, item, "0s").await, 1);
    }
    assert!(receive(&belfry, json!({})).await.is_empty());
    belfry.ends_as(&ids[0], "cancelled").await;
    belfry.ends_as(&ids[1], "expired").await;
    assert_eq!(ack(&belfry, &items[2..]).await["acked"], 1);
}

#[tokio::test]
async fn priorities_and_ordering_keys_hold() {
    let belfry = with_queue(json!({"visibility": "1h"})).await;
    belfry.send_numbered(2, json!({"channel": "queue", "ordering_key": "k"})).await;
    belfry.send_one(json!({"channel": "queue", "priority": "high", "body": "urgent"})).await;
    let items = receive(&belfry, json!({})).await;
    assert_eq!(Vec::from_iter(items.iter().map(|item| text(&item["body"]))), ["urgent", "0"]);
    ack(&belfry, &items).await;
    assert_eq!(next(&belfry).await["body"], "1");
}

#[tokio::test]
async fn parallel_consumers_each_get_their_own() {
    let belfry = with_queue(json!({"visibility": "1h"})).await;
    let sent = belfry.send_numbered(200, json!({"channel": "queue"})).await;
    let received = join_all((0..10).map(|_| receive(&belfry, json!({"max": 20})))).await.concat();
    assert_eq!(
        HashSet::<_>::from_iter(received.iter().map(|item| text(&item["id"]))),
        HashSet::from_iter(sent)
    );
    assert_eq!(ack(&belfry, &received).await["acked"], 200);
}

#[tokio::test]
async fn a_long_poll_follows_a_pause_and_a_resume() {
    let belfry = with_queue(json!({})).await;
    belfry.switch("queue", "pause").await;
    let id = belfry.send_one(json!({"channel": "queue"})).await;
    let (item, ()) = tokio::join!(next(&belfry), async {
        assert!(receive(&belfry, json!({"wait": "100ms"})).await.is_empty());
        belfry.switch("queue", "resume").await;
    });
    assert_eq!(item["id"], id);
}

#[tokio::test]
async fn a_contacts_wishes_are_read_at_the_receive() {
    let belfry = with_queue(json!({})).await;
    belfry.put("/v1/categories/news", json!({})).await.ok();
    for name in ["gone", "unwilling", "willing"] {
        belfry.put(&format!("/v1/contacts/{name}"), json!({})).await.ok();
    }
    let to = ["gone", "unwilling", "willing"].map(|name| json!({"contact": name}));
    let ids = belfry.fan_out(json!({"channel": "queue", "category": "news", "to": to})).await;
    belfry.act_on(&ids[0], "cancel").await.ok();
    belfry.delete("/v1/contacts/gone").await.ok();
    belfry.act_on(&ids[0], "retry").await.expect(202);
    belfry.put("/v1/contacts/unwilling", json!({"opt_out": ["news"]})).await.ok();
    assert_eq!(receive(&belfry, json!({"max": 1})).await[0]["to"], "willing");
    assert!(receive(&belfry, json!({})).await.is_empty());
    belfry.ends_as(&ids[0], "dead").await;
    assert_eq!(belfry.ends_as(&ids[1], "suppressed").await["tries"], 0);
}

#[tokio::test]
async fn receiving_takes_its_own_grant_and_sound_input() {
    let belfry = with_queue(json!({})).await;
    let producer = belfry.app("producer", json!({"targets": ["channel:*"]})).await;
    let consumer = belfry.app("consumer", json!({"targets": ["receive:queue"]})).await;
    let id = producer.send_one(json!({"channel": "queue"})).await;
    consumer.submit(json!({"channel": "queue"})).await.expect(403);
    for action in ["receive", "ack", "extend"] {
        producer.post(&format!("/v1/channels/queue/{action}"), json!({"receipts": []})).await.expect(403);
    }
    belfry.post("/v1/channels/log/receive", json!({})).await.expect(409);
    belfry.post("/v1/channels/nope/receive", json!({})).await.expect(404);
    for (action, request, field) in [
        ("receive", json!({"max": 0}), "max"),
        ("receive", json!({"max": 1001}), "max"),
        ("receive", json!({"wait": "2m"}), "wait"),
        ("ack", json!({"receipts": [id]}), "receipts[0]"),
        ("extend", json!({"receipts": [], "visibility": "13h"}), "visibility"),
    ] {
        consumer.post(&format!("/v1/channels/queue/{action}"), request).await.invalid(field);
    }
    assert_eq!(next(&consumer).await["id"], id);
}
