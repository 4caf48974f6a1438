//! Idempotency keys and dedup keys.

use std::collections::HashSet;

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn a_hundred_parallel_requests_with_one_key_make_one_delivery() {
    let (belfry, receiver) = with_hook(json!({})).await;
    for kind in ["idempotency_key", "dedup_key"] {
        let replies =
            join_all((0..100).map(|_| belfry.submit(json!({"channel": "hook", kind: "k", "body": kind}))))
                .await;
        let count = |status| replies.iter().filter(|reply| reply.status == status).count();
        assert_eq!((count(202), count(200)), (1, 99));
        let ids: HashSet<_> = replies.iter().map(|reply| text(&reply.json["deliveries"][0]["id"])).collect();
        assert_eq!(ids.len(), 1);
        belfry.all_ended().await;
    }
    assert_eq!(receiver.bodies(), ["idempotency_key", "dedup_key"]);
}

#[tokio::test]
async fn an_idempotency_key_stands_for_one_request_of_one_app() {
    let (mut belfry, receiver) = with_hook(json!({})).await;
    let message = |key: &str| json!({"channel": "hook", "body": "paid", "idempotency_key": key});
    let first = belfry.post("/v1/messages?wait=30s", message("key")).await.expect(202);
    belfry.restart().await;

    let by_header = belfry.with_header("idempotency-key", "key");
    let again = by_header.submit(json!({"body": "paid", "channel": "hook"})).await.expect(200);
    assert_eq!(again, json!({"id": first["id"], "duplicate": true, "deliveries": first["deliveries"]}));
    by_header.submit(message("other")).await.invalid("idempotency_key");
    for (field, value) in
        [("body", "refunded"), ("to", "li"), ("channel", "log"), ("delay", "1s"), ("priority", "low")]
    {
        let mut different = message("key");
        different[field] = value.into();
        belfry.submit(different).await.invalid("idempotency_key");
    }
    for distinct in ["KEY", "kéy", "key "] {
        belfry.submit(message(distinct)).await.expect(202);
    }
    belfry.app("shop", json!({"targets": ["channel:hook"]})).await.submit(message("key")).await.expect(202);
    belfry.all_ended().await;
    assert_eq!(receiver.count(), 5);
}

#[tokio::test]
async fn a_dedup_key_compares_with_its_latest_content() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let message = |body: &str| json!({"channel": "hook", "body": body, "dedup_key": "disk"});
    for (body, status) in
        [("firing", 202), ("firing", 200), ("resolved", 202), ("firing", 202), ("firing", 200)]
    {
        belfry.post("/v1/messages?wait=30s", message(body)).await.expect(status);
    }
    assert_eq!(receiver.bodies(), ["firing", "resolved", "firing"]);

    let ids = belfry.send_all(["firing", "resolved", "resolved", "firing"].map(message)).await;
    assert_eq!((ids[1] == ids[2], ids[0] == ids[3]), (true, false));
    belfry.all_ended().await;
    assert_eq!(receiver.count(), 5);
}

#[tokio::test]
async fn a_repeat_that_was_dropped_stays_dropped_when_it_is_retried() {
    let (belfry, _receiver) = with_hook(json!({})).await;
    let message =
        |key, body| json!({"channel": "hook", "body": body, "dedup_key": "disk", "idempotency_key": key});
    let first = belfry.submit(message("1", "firing")).await.expect(202);
    belfry.submit(message("2", "firing")).await.expect(200);
    belfry.submit(message("3", "resolved")).await.expect(202);
    assert_eq!(belfry.submit(message("2", "firing")).await.expect(200)["id"], first["id"]);
}

#[tokio::test]
async fn keys_hold_within_a_batch_and_a_refused_batch_uses_up_none() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let message = |key, body| json!({"channel": "hook", "body": body, "idempotency_key": key});
    let clashing = json!({"messages": [message("a", "1"), message("b", "2"), message("a", "3")]});
    belfry.post("/v1/messages/batch", clashing).await.invalid("messages[2].idempotency_key");
    let ids = belfry.send_all([message("a", "4"), message("b", "5"), message("a", "4")]).await;
    assert_eq!(ids[0], ids[2]);

    let keyed = belfry.with_header("idempotency-key", "whole");
    let first = keyed.send_numbered(2, json!({"channel": "hook"})).await;
    assert_eq!(keyed.send_numbered(2, json!({"channel": "hook"})).await, first);
    belfry.all_ended().await;
    let mut bodies = receiver.bodies();
    bodies.sort();
    assert_eq!(bodies, ["0", "1", "4", "5"]);
}
