//! What arrives in a window goes out as one message.

use super::{news_for, with_news};
use crate::support::*;

#[tokio::test]
async fn each_contact_gets_one_digest_across_a_restart() {
    let (mut belfry, receiver) = with_news(json!({})).await;
    let body = "{{ count }}:{% for item in items %} {{ item.body }}/{{ item.data.n }}{% endfor %}";
    belfry.put("/v1/templates/summary", json!({"body": body})).await.ok();
    belfry.put("/v1/templates/line", json!({"body": "n={{ n }}"})).await.ok();
    belfry
        .put("/v1/categories/news", json!({"digest": {"window": "300ms", "template": "summary"}}))
        .await
        .ok();
    belfry.submit(news_for("li", json!({"ordering_key": "k"}))).await.invalid("ordering_key");
    let ids = belfry
        .send_all([
            news_for("li", json!({"body": "{{ a }}", "data": {"n": 1}})),
            news_for("mo", json!({"body": "b", "data": {"n": 2}})),
            json!({
                "channel": "hook", "category": "news", "template": "line", "data": {"n": 0},
                "to": {"contact": "li", "data": {"n": 3}},
            }),
        ])
        .await;
    belfry.restart().await;
    belfry.all_ended().await;
    let mut digests: Vec<_> = receiver.received().iter().map(Received::json).collect();
    digests.sort_by_key(|digest| text(&digest["to"]));
    assert_eq!(
        Vec::from_iter(digests.iter().map(|digest| text(&digest["body"]))),
        ["2: {{ a }}/1 n=3/3", "1: b/2"]
    );
    assert!(text(&belfry.ends_as(&ids[2], "digested").await["reason"]).contains(&text(&digests[0]["id"])));
}

#[tokio::test]
async fn a_storm_of_500_reaches_a_slow_robot_as_a_few_messages() {
    let (belfry, receiver) = with_hook(json!({"rate_limits": [{"count": 20, "per": "1m"}]})).await;
    let subscription = json!({"name": "robot", "channel": "hook", "digest": {"window": "2s"}});
    belfry.put("/v1/topics/alerts", json!({"subscriptions": [subscription]})).await.ok();
    for _ in 0..5 {
        belfry.send_numbered(100, json!({"topic": "alerts", "title": "Disk full"})).await;
    }
    belfry.all_ended().await;
    let digests: Vec<_> = receiver.received().iter().map(Received::json).collect();
    assert!(digests.len() <= 5);
    assert_eq!(digests.iter().map(|digest| digest["data"]["count"].as_u64().unwrap()).sum::<u64>(), 500);
    assert!(text(&digests[0]["body"]).starts_with("- Disk full: 0\n- Disk full: 1\n"));
    assert_eq!(belfry.deliveries_where("status=digested").await.len(), 500);
}

#[tokio::test]
async fn a_digest_leaves_out_what_has_ended_and_counts_once_against_a_cap() {
    let category = json!({"digest": {"window": "100ms"}, "caps": [{"count": 1, "per": "1d"}]});
    let (belfry, receiver) = with_news(category).await;
    let expiring = news_for("li", json!({"body": "stale", "ttl": "1ms"}));
    let [first, second] = ["a", "b"].map(|body| news_for("li", json!({"body": body})));
    let ids = belfry.send_all([first, expiring, second.clone()]).await;
    belfry.all_ended().await;
    belfry.ends_as(&ids[1], "expired").await;
    belfry.send_one(second).await;
    belfry.all_ended().await;
    assert_eq!(receiver.bodies(), ["- a\n- b"]);
    assert_eq!(belfry.deliveries_where("status=suppressed&type=belfry.digest").await.len(), 1);
}

#[tokio::test]
async fn a_held_message_can_be_cancelled() {
    let (belfry, _receiver) = with_news(json!({"digest": {"window": "1h"}})).await;
    let id = belfry.send_one(news_for("li", json!({}))).await;
    belfry.waits_for(&id, "digest").await;
    assert_eq!(belfry.act_on(&id, "cancel").await.ok()["cancelled"], 1);
}

#[tokio::test]
async fn a_digest_whose_template_fails_goes_out_as_a_plain_list() {
    let (belfry, receiver) = with_news(json!({})).await;
    belfry
        .put(
            "/v1/templates/summary",
            json!({"body": "{% for item in items %}{{ item.data.host }}{% endfor %}"}),
        )
        .await
        .ok();
    belfry
        .put("/v1/categories/news", json!({"digest": {"window": "10ms", "template": "summary"}}))
        .await
        .ok();
    belfry
        .send_all(
            [json!({"host": "db"}), json!({})]
                .map(|data| news_for("li", json!({"body": "down", "data": data}))),
        )
        .await;
    belfry.all_ended().await;
    assert_eq!(receiver.bodies(), ["- down\n- down"]);
}
