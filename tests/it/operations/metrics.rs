//! Metrics follow the traffic, and tell nothing of its content.

use super::scrape::Scrape;
use crate::support::*;

#[tokio::test]
async fn counters_follow_each_message_and_attempt() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({"retry": {"delays": ["1ms"]}})).await;
    let (sent, dead) = (
        r#"belfry_deliveries_finished_total{status="sent"}"#,
        r#"belfry_deliveries_finished_total{status="dead"}"#,
    );
    // Without a zero to start from, Prometheus would miss the first dead letter.
    assert_eq!(Scrape::of(&belfry).await.value(dead), Some(0.0));

    receiver.answer_next([Answer::status(503), Answer::ok(), Answer::status(400)]);
    let message = json!({"channel": "hook", "body": "a", "idempotency_key": "once"});
    belfry.post("/v1/messages", message.clone()).await.expect(202);
    Scrape::once(&belfry, sent, 1.0).await;
    belfry.post("/v1/messages", message).await.expect(200);
    belfry.post("/v1/messages", json!({"channel": "hook", "template": "missing"})).await.expect(422);
    belfry.post("/v1/messages", json!({"channel": "hook", "body": "b"})).await.expect(202);

    let scrape = Scrape::once(&belfry, dead, 1.0).await;
    for (series, value) in [
        (r#"belfry_intake_messages_total{source="http",result="accepted"}"#, 2.0),
        (r#"belfry_intake_messages_total{source="http",result="duplicate"}"#, 1.0),
        (r#"belfry_intake_messages_total{source="http",result="invalid"}"#, 1.0),
        (r#"belfry_attempts_total{channel="hook",outcome="accepted"}"#, 1.0),
        (r#"belfry_attempts_total{channel="hook",outcome="transient"}"#, 1.0),
        (r#"belfry_attempts_total{channel="hook",outcome="rejected"}"#, 1.0),
        ("belfry_attempt_duration_seconds_count", 3.0),
        ("belfry_delivery_duration_seconds_count", 1.0),
        (r#"belfry_dependency_up{dependency="database"}"#, 1.0),
    ] {
        assert_eq!(scrape.value(series), Some(value), "{series}");
    }
    assert!(scrape.value("belfry_commit_duration_seconds_count") >= Some(2.0));
    Scrape::once(&belfry, r#"belfry_dead_deliveries{target="channel:hook"}"#, 1.0).await;
}

#[tokio::test]
async fn backlog_gauges_count_what_is_due_and_go_with_it() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({"paused": true})).await;
    let series = |name: &str| format!(r#"belfry_{name}{{target="channel:hook"}}"#);
    let later =
        belfry.post("/v1/messages", json!({"channel": "hook", "body": "a", "delay": "1h"})).await.ok();
    belfry.post("/v1/messages", json!({"channel": "hook", "body": "b", "to": ["x", "y"]})).await.ok();
    let scrape = Scrape::once(&belfry, &series("overdue_deliveries"), 2.0).await;
    assert_eq!(scrape.value(&series("pending_deliveries")), Some(3.0));
    assert!(scrape.value(&series("oldest_overdue_seconds")) > Some(0.0));

    belfry.post("/v1/channels/hook/resume", json!({})).await.ok();
    let scrape = Scrape::once(&belfry, &series("pending_deliveries"), 1.0).await;
    assert_eq!(scrape.value(&series("oldest_overdue_seconds")), Some(0.0));

    belfry.post(&format!("/v1/messages/{}/cancel", later["id"].as_str().unwrap()), json!({})).await.ok();
    until("no series is left", async || !Scrape::of(&belfry).await.0.contains("channel:hook")).await;
}

#[tokio::test]
async fn a_deleted_channel_takes_its_series_with_it() {
    let (belfry, _receiver) = with_hook(json!({})).await;
    for channel in ["hook", "log"] {
        belfry.ends_as(&belfry.send_one(json!({"channel": channel, "body": "a"})).await, "sent").await;
    }
    let series = |channel| format!(r#"belfry_attempts_total{{channel="{channel}",outcome="accepted"}}"#);
    Scrape::once(&belfry, &series("hook"), 1.0).await;
    belfry.delete("/v1/channels/hook").await.ok();
    let scrape = Scrape::of(&belfry).await;
    assert_eq!((scrape.value(&series("hook")), scrape.value(&series("log"))), (None, Some(1.0)));
}

#[tokio::test]
async fn a_scrape_holds_no_text_of_callers_or_providers() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({"provider": {"headers": {"x-key": "private"}}})).await;
    receiver.answer(Answer::status(400).body("private"));
    let mut message = json!({"channel": "hook", "data": {"private": 1}, "tags": {"private": "private"}});
    for field in ["to", "title", "body", "type", "idempotency_key", "ordering_key"] {
        message[field] = "private".into();
    }
    belfry.post("/v1/messages", message).await.expect(202);
    belfry.post("/v1/messages", json!({"channel": "private", "body": "a"})).await.expect(422);
    belfry.get("/v1/private").await.expect(404);
    let scrape = Scrape::once(&belfry, r#"belfry_dead_deliveries{target="channel:hook"}"#, 1.0).await;
    assert!(!scrape.0.contains("private") && !scrape.0.contains("127.0.0.1"), "{}", scrape.0);
}

#[tokio::test]
async fn only_an_app_that_is_granted_metrics_may_scrape() {
    let belfry = Belfry::start().await;
    let scraper = belfry.app("prometheus", json!({"metrics": true})).await;
    assert!(scraper.get("/metrics").await.header("content-type").starts_with("text/plain; version=0.0.4"));
    scraper.post("/v1/messages", json!({"channel": "log", "body": "a"})).await.expect(403);
    belfry.app("shop", json!({"targets": ["channel:*"]})).await.get("/metrics").await.expect(403);
    belfry.anonymous().get("/metrics").await.expect(401);
}
