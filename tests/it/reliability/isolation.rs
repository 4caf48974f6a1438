//! One bad channel hurts only itself.

use crate::support::*;

/// The slots that a channel has outside the pools.
const OWN_SLOTS: usize = 5;

async fn node(belfry: &Belfry) -> Value {
    belfry.get("/v1/nodes").await.ok()["items"][0].take()
}

/// Lets rounds of calls succeed until the channel has more than `calls` under way, which then hang.
async fn ramp_past(calls: u64, belfry: &Belfry, receiver: &Receiver) {
    until("the channel has ramped up", async || {
        let has_ramped = belfry.status_of("hook").await["in_flight"].as_u64() > Some(calls);
        if !has_ramped {
            receiver.release();
        }
        has_ramped
    })
    .await;
}

#[tokio::test]
async fn hung_channels_take_only_their_own_slots_and_a_healthy_one_goes_on() {
    let (belfry, healthy) = with_hook(json!({})).await;
    belfry.put("/v1/settings", json!({"normal_pool": 8, "quarantine_pool": 1})).await.ok();
    let hung = Receiver::start().await;
    hung.answer(Answer::hang());
    for name in (0..10).map(|number| format!("hung-{number}")) {
        belfry.webhook(&name, &hung, json!({"timeout": "5m", "health": {"slow": "5m"}})).await;
        belfry.send_numbered(50, json!({"channel": name})).await;
    }
    hung.wait_for(10 * OWN_SLOTS).await;
    belfry.send_numbered(50, json!({"channel": "hook"})).await;
    healthy.wait_for(50).await;
    assert_eq!(hung.count(), 10 * OWN_SLOTS);
}

#[tokio::test]
async fn a_busy_channel_that_starts_to_hang_gives_its_pool_slots_back() {
    let policy = |slow| json!({"timeout": "5m", "pool": "normal", "health": {"slow": slow}});
    let (belfry, receiver) = with_hook(policy("1s")).await;
    receiver.answer(Answer::hang());
    belfry.send_numbered(400, json!({"channel": "hook"})).await;
    ramp_past(10, &belfry, &receiver).await;
    until("its slots are back", async || node(&belfry).await["normal_pool"]["reserved"] == 0).await;
    assert!(belfry.status_of("hook").await["in_flight"].as_u64() > Some(OWN_SLOTS as u64));
}

#[tokio::test]
async fn pools_and_pins_change_under_load_with_nothing_dropped() {
    let policy = |pool| json!({"timeout": "5m", "pool": pool, "health": {"slow": "5m"}});
    let (belfry, receiver) = with_hook(policy("auto")).await;
    belfry.put("/v1/settings", json!({"normal_pool": 3, "quarantine_pool": 1})).await.ok();
    receiver.answer(Answer::hang());
    belfry.send_numbered(400, json!({"channel": "hook"})).await;
    ramp_past(OWN_SLOTS as u64 + 2, &belfry, &receiver).await;
    assert_eq!(node(&belfry).await["normal_pool"], json!({"size": 3, "reserved": 3, "calls": OWN_SLOTS + 3}));

    belfry.put("/v1/settings", json!({"normal_pool": 20, "quarantine_pool": 1})).await.ok();
    ramp_past(OWN_SLOTS as u64 + 3, &belfry, &receiver).await;
    belfry.webhook("hook", &receiver, policy("quarantine")).await;
    let pinned = node(&belfry).await;
    assert_eq!(pinned["normal_pool"], json!({"size": 20, "reserved": 0, "calls": 0}));
    assert!(pinned["quarantine_pool"]["calls"].as_u64() > Some(0));

    receiver.open();
    belfry.all_ended().await;
    assert_eq!((receiver.count(), belfry.deliveries_where("status=sent").await.len()), (400, 400));
}

#[tokio::test]
async fn a_stuck_channel_cannot_use_up_the_memory_budget() {
    let budget = 200_000;
    let belfry = Belfry::builder().env("BELFRY_DISPATCH_BUFFER_BYTES", budget).start().await;
    let (stuck, healthy) = (Receiver::start().await, Receiver::start().await);
    belfry.webhook("stuck", &stuck, json!({"timeout": "5m"})).await;
    belfry.webhook("hook", &healthy, json!({})).await;
    stuck.answer(Answer::hang());
    belfry.send_numbered(100, json!({"channel": "stuck", "title": "x".repeat(10_000)})).await;
    stuck.wait_for(OWN_SLOTS).await;
    assert!(node(&belfry).await["held_bytes"].as_u64() < Some(budget));
    belfry.send_numbered(2, json!({"channel": "hook", "title": "x".repeat(2 * budget as usize)})).await;
    healthy.wait_for(2).await;
    stuck.open();
    stuck.wait_for(100).await;
}
