//! Rate limits out and in, and providers' throttles.

use std::time::{Duration, Instant};

use crate::support::*;

#[tokio::test]
async fn every_outbound_limit_holds_and_waiting_costs_no_attempt() {
    let limits =
        |hourly| json!({"rate_limits": [{"count": 2, "per": "200ms"}, {"count": hourly, "per": "1h"}]});
    let (belfry, receiver) = with_hook(limits(60)).await;
    let began = Instant::now();
    let ids = belfry.send_numbered(8, json!({"channel": "hook"})).await;
    // A tenth of the hourly count goes at once, and the rest evenly.
    for (index, request) in receiver.wait_for(6).await.iter().enumerate() {
        assert!(request.at - began >= Duration::from_millis(200) * (index as u32 / 2));
    }
    belfry.ends_as(&ids[5], "sent").await;
    assert_eq!(belfry.waits_for(&ids[7], "rate_limit").await["attempts"], json!([]));
    assert_eq!(receiver.count(), 6);

    belfry.webhook("hook", &receiver, json!({"rate_limits": []})).await;
    assert_eq!(belfry.ends_as(&ids[7], "sent").await["tries"], 1);
}

#[tokio::test]
async fn an_app_over_its_limit_gets_429_and_others_do_not() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let limited = json!({"targets": ["channel:hook"], "rate_limits": [{"count": 3, "per": "1h"}]});
    let (shop, other) = (belfry.app("shop", limited.clone()).await, belfry.app("other", limited).await);
    let message = json!({"channel": "hook"});
    shop.send_numbered(2, message.clone()).await;
    shop.post("/v1/messages/batch", json!({"messages": [message, message]})).await.expect(429);
    let too_many = shop.post("/v1/messages/batch", json!({"messages": vec![&message; 4]})).await;
    assert!(too_many.invalid("messages[3]").contains("at most 3 messages at once"));
    shop.send_one(message.clone()).await;
    let refused = shop.submit(message.clone()).await;
    assert_eq!(refused.status, 429);
    assert!((1_100..=1_200).contains(&refused.header("retry-after").parse().unwrap()));
    other.send_numbered(3, message.clone()).await;

    belfry.put("/v1/apps/shop", json!({"targets": ["channel:hook"]})).await.ok();
    shop.send_one(message).await;
    belfry.all_ended().await;
    assert_eq!(receiver.count(), 7);
}

#[tokio::test]
async fn a_throttle_pauses_its_whole_channel_and_costs_no_retry() {
    let (belfry, receiver) = with_hook(json!({"retry": {"delays": []}})).await;
    belfry.webhook("other", &receiver, json!({"retry": {"delays": []}})).await;
    receiver.answer_next(["3600", "1"].map(|seconds| Answer::status(429).header("retry-after", seconds)));
    belfry.waits_for(&belfry.send_one(json!({"channel": "hook"})).await, "rate_limit").await;
    let behind = belfry.send_one(json!({"channel": "hook", "priority": "high"})).await;
    let other = belfry.ends_as(&belfry.send_one(json!({"channel": "other"})).await, "sent").await;
    assert_eq!(other["attempts"][0]["outcome"], "throttled");
    belfry.waits_for(&behind, "rate_limit").await;
    assert_eq!((receiver.count_for("hook"), &belfry.status_of("hook").await["bad_calls"]), (1, &json!(0)));
}

#[tokio::test]
async fn a_recipients_throttle_pauses_only_that_recipient() {
    let (belfry, telegram) = (Belfry::start().await, Receiver::start().await);
    let provider = json!({"type": "telegram", "token": "123:abcdefgh", "base_url": telegram.url()});
    belfry.put("/v1/channels/bot", json!({"provider": provider})).await.ok();
    telegram.answer_with(|request| match request.json()["chat_id"] == "1" {
        true => Answer::status(429).body(r#"{"ok": false, "parameters": {"retry_after": 600}}"#),
        false => Answer::ok().body(r#"{"ok": true}"#),
    });
    let send = async |to| belfry.send_one(json!({"channel": "bot", "to": to, "body": "hi"})).await;
    belfry.waits_for(&send("1").await, "throttle").await;
    assert_eq!(belfry.waits_for(&send("1").await, "throttle").await["attempts"], json!([]));
    belfry.ends_as(&send("2").await, "sent").await;
    assert_eq!(telegram.count(), 2);
}
