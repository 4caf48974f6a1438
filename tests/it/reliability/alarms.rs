//! The alert channel, and apps' status channels.

use crate::support::*;

#[tokio::test]
async fn dead_deliveries_and_health_changes_are_coalesced_into_alarms() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let alerts = Receiver::start().await;
    belfry.webhook("alerts", &alerts, json!({})).await;
    belfry.webhook("down", &receiver, json!({})).await;
    belfry.put("/v1/settings", json!({"alert_channel": "alerts"})).await.ok();
    receiver.answer_with(|request| Answer::status(if request.path == "/hook" { 400 } else { 500 }));
    belfry.send_numbered(100, json!({"channel": "hook"})).await;
    belfry.send_numbered(10, json!({"channel": "down"})).await;
    until("all of it has been told", async || {
        let told: Vec<_> = alerts.received().iter().map(|alarm| alarm.json()["data"].take()).collect();
        let dead: u64 = told.iter().filter_map(|data| data["dead"]["channel:hook"]["count"].as_u64()).sum();
        dead == 100 && told.iter().any(|data| data["health"]["down"]["to"] == "open")
    })
    .await;
    assert!(alerts.count() <= 5);
    assert!(alerts.bodies().concat().contains("dead on hook, last: HTTP 400"));
}

#[tokio::test]
async fn neither_alarms_nor_status_events_feed_themselves() {
    let (belfry, receiver) = with_hook(json!({})).await;
    belfry.put("/v1/settings", json!({"alert_channel": "hook"})).await.ok();
    belfry.put("/v1/apps/default", json!({"status_channel": "hook"})).await.ok();
    receiver.answer(Answer::status(400));
    // If the first round's follow-ups had any of their own, the second alarm would count them.
    for round in 1..=2 {
        belfry.send_one(json!({"channel": "hook", "type": "plain"})).await;
        receiver.wait_for(3 * round).await;
        belfry.all_ended().await;
    }
    let received: Vec<_> = receiver.received().iter().map(Received::json).collect();
    let mut types: Vec<_> = received.iter().map(|envelope| text(&envelope["type"])).collect();
    types.sort();
    assert_eq!(types, ["belfry.alarm", "belfry.delivery.dead", "plain"].map(|name| [name; 2]).concat());
    for alarm in received.iter().filter(|envelope| envelope["type"] == "belfry.alarm") {
        assert_eq!(alarm["data"]["dead"]["channel:hook"]["count"], 1);
    }
}

#[tokio::test]
async fn a_status_channel_hears_of_each_end_across_a_restart() {
    let (mut belfry, receiver) = with_hook(json!({})).await;
    let statuses = Receiver::start().await;
    belfry.webhook("statuses", &statuses, json!({"paused": true})).await;
    let shop = belfry.app("shop", json!({"targets": ["channel:hook"], "status_channel": "statuses"})).await;
    receiver.answer_with(|request| Answer::status(if request.json()["to"] == "dead" { 400 } else { 200 }));
    belfry.send_one(json!({"channel": "hook"})).await;
    let ids = shop
        .send_all([
            json!({"channel": "hook", "ordering_key": "k", "version": 2}),
            json!({"channel": "hook", "ordering_key": "k", "version": 1}),
            json!({"channel": "hook", "to": "dead"}),
            json!({"channel": "hook", "send_at": "2001-01-01T00:00:00Z", "ttl": "1s"}),
            json!({"channel": "hook", "delay": "1h"}),
        ])
        .await;
    shop.act_on(&ids[4], "cancel").await.ok();
    let ends = ["sent", "suppressed", "dead", "expired", "cancelled"];
    for (id, status) in ids.iter().zip(ends) {
        belfry.ends_as(id, status).await;
    }
    belfry.restart().await;
    belfry.switch("statuses", "resume").await;
    belfry.all_ended().await;
    let mut events: Vec<_> = statuses.received().iter().map(|event| event.json()["data"].take()).collect();
    events.sort_by_key(|event| text(&event["id"]));
    assert_eq!(Vec::from_iter(events.iter().map(|event| text(&event["status"]))), ends);
    assert_eq!((&events[2]["id"], &events[2]["reason"]), (&json!(ids[2]), &json!("HTTP 400")));
}
