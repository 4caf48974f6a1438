//! More than a node can send, and more than it can store.

use belfry::sql;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::support::*;

#[tokio::test]
async fn in_a_surge_only_high_priority_is_taken_into_memory_and_all_is_sent() {
    let (belfry, receiver) = with_hook(json!({"concurrency": 1, "timeout": "1m"})).await;
    belfry.put("/v1/settings", json!({"surge_rate": 1})).await.ok();
    receiver.answer(Answer::hang());
    belfry.send_one(json!({"channel": "hook"})).await;
    receiver.wait_for(1).await;
    belfry.send_numbered(20, json!({"channel": "log"})).await;
    let pair = ["normal", "high"].map(|priority| json!({"channel": "hook", "priority": priority}));
    let ids = belfry.send_all(pair).await;
    belfry.waits_for(&ids[0], "turn").await;
    belfry.waits_for(&ids[1], "attempt").await;
    receiver.open();
    belfry.all_ended().await;
    assert_eq!(belfry.deliveries_where("status=sent").await.len(), 23);
}

#[tokio::test]
async fn a_store_that_is_behind_gives_503_and_loses_nothing_that_it_accepted() {
    let belfry = Belfry::builder().env("BELFRY_INTAKE_QUEUE_BYTES", 100_000).start().await;
    let receiver = Receiver::start().await;
    belfry.webhook("hook", &receiver, json!({})).await;
    let store = belfry.store().await;
    let mut blocker = store.write().await.unwrap();
    blocker.execute(sql!("UPDATE terms SET last_commit = last_commit")).await.unwrap();

    let message = |key: usize| json!({"channel": "hook", "body": "x".repeat(20_000), "idempotency_key": key.to_string()});
    let mut replies: FuturesUnordered<_> = (0..40).map(|key| belfry.submit(message(key))).collect();
    let first = replies.next().await.unwrap();
    assert_eq!((first.status, first.header("retry-after")), (503, "1"));
    blocker.commit().await.unwrap();
    while let Some(reply) = replies.next().await {
        assert!(matches!(reply.status, 202 | 503), "{reply:?}");
    }
    for key in 0..40 {
        until("it is taken", async || belfry.submit(message(key)).await.status != 503).await;
    }
    belfry.all_ended().await;
    assert_eq!(receiver.count(), 40);
}
