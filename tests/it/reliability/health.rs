//! Quarantine, the breaker, and recovery.

use std::collections::HashSet;
use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn a_flaky_channel_is_quarantined_keeps_sending_and_recovers_under_new_rules() {
    let policy = json!({"concurrency": 1, "retry": {"delays": ["1h"]}});
    let (belfry, receiver) = with_hook(policy).await;
    let rules = |cooldown| json!({"health": {"window": "1h", "min_calls": 6, "cooldown": cooldown, "recover_after": 2}});
    belfry.put("/v1/settings", rules("1h")).await.ok();
    receiver.answer_next([200, 500, 200, 500, 200, 500].map(Answer::status));
    belfry.send_numbered(6, json!({"channel": "hook"})).await;
    belfry.health_becomes("hook", "quarantined").await;
    assert!(text(&belfry.status_of("hook").await["reason"]).starts_with("3 of 6 calls"));
    belfry.ends_as(&belfry.send_one(json!({"channel": "hook"})).await, "sent").await;

    belfry.put("/v1/settings", rules("10ms")).await.ok();
    belfry.health_becomes("hook", "probing").await;
    belfry.send_numbered(2, json!({"channel": "hook"})).await;
    belfry.health_becomes("hook", "healthy").await;
    // The three retries were an hour away.
    belfry.all_ended().await;
    assert_eq!(receiver.count(), 12);
}

#[tokio::test]
async fn a_call_counts_as_slow_before_it_ends() {
    let (belfry, receiver) =
        with_hook(json!({"timeout": "1m", "health": {"min_calls": 3, "slow": "20ms"}})).await;
    receiver.answer(Answer::hang());
    belfry.send_numbered(3, json!({"channel": "hook"})).await;
    belfry.health_becomes("hook", "quarantined").await;
    assert_eq!(belfry.status_of("hook").await["in_flight"], 3);
    receiver.open();
    belfry.all_ended().await;
    assert_eq!(belfry.deliveries_where("status=sent").await.len(), 3);
}

#[tokio::test]
async fn neither_refusals_nor_one_poisoned_message_open_the_breaker() {
    let (belfry, receiver) =
        with_hook(json!({"retry": {"delays": vec!["1ms"; 7]}, "health": {"slow": "1m"}})).await;
    for (code, count) in [(400, 25), (500, 1)] {
        receiver.answer(Answer::status(code));
        belfry.send_numbered(count, json!({"channel": "hook"})).await;
        belfry.all_ended().await;
    }
    let status = belfry.status_of("hook").await;
    assert_eq!(
        [&status["health"], &status["dead"], &status["bad_calls"]],
        [&json!("healthy"), &json!(26), &json!(8)]
    );
}

#[tokio::test]
async fn an_outage_longer_than_the_retry_schedule_kills_nothing() {
    let policy =
        json!({"retry": {"delays": ["10ms", "10ms", "10ms", "10ms"]}, "health": {"cooldown": "50ms"}});
    let (belfry, receiver) = with_hook(policy).await;
    receiver.answer(Answer::status(503));
    let ids = belfry.send_numbered(60, json!({"channel": "hook"})).await;
    belfry.health_becomes("hook", "open").await;
    belfry.waits_for(&ids[59], "breaker_open").await;
    let probes = &receiver.wait_for(25).await[15..];
    assert!(probes.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_millis(50)));
    let tries =
        belfry.deliveries_where("").await.iter().map(|one| one["tries"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(tries, 4, "only the failures before it opened are charged");

    receiver.open();
    belfry.all_ended().await;
    assert_eq!(belfry.deliveries_where("status=sent").await.len(), 60);
}

#[tokio::test]
async fn probes_rotate_past_poisoned_messages_and_recovery_brings_retries_forward() {
    let policy = json!({"concurrency": 1, "retry": {"delays": ["1h", "1h"]}, "health": {"cooldown": "20ms"}});
    let (belfry, receiver) = with_hook(policy).await;
    receiver.answer(Answer::status(500));
    let pushed_back = belfry.send_numbered(4, json!({"channel": "hook"})).await;
    belfry.waits_for(&pushed_back[3], "retry").await;
    belfry.send_one(json!({"channel": "hook", "body": "poison", "priority": "high"})).await;
    belfry.health_becomes("hook", "open").await;
    belfry.send_all(["a", "b"].map(|body| json!({"channel": "hook", "body": body}))).await;
    let before = receiver.count();
    let probed = async || HashSet::<_>::from_iter(receiver.bodies().split_off(before)).len() == 3;
    until("each waiting delivery has been a probe", probed).await;

    receiver
        .answer_with(|request| Answer::status(if request.json()["body"] == "poison" { 500 } else { 200 }));
    for id in pushed_back {
        belfry.ends_as(&id, "sent").await;
    }
}

#[tokio::test]
async fn a_mended_channel_sends_all_that_waited_for_it() {
    let (belfry, broken) = with_hook(json!({"retry": {"delays": ["1h"]}})).await;
    broken.answer(Answer::status(404));
    belfry.send_numbered(20, json!({"channel": "hook"})).await;
    belfry.health_becomes("hook", "open").await;
    let mended = Receiver::start().await;
    belfry.webhook("hook", &mended, json!({})).await;
    belfry.all_ended().await;
    assert_eq!(mended.count(), 20);
}
