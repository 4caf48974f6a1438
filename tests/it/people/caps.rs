//! Frequency caps.

use futures_util::future::join_all;

use super::{news_for, with_news};
use crate::support::*;

#[tokio::test]
async fn a_cap_is_exact_under_parallel_sends_and_across_a_restart() {
    let (mut belfry, receiver) =
        with_news(json!({"caps": [{"count": 50, "per": "1h"}, {"count": 3, "per": "1d"}]})).await;
    join_all(["li", "mo"].repeat(20).into_iter().map(|name| belfry.send_one(news_for(name, json!({})))))
        .await;
    belfry.restart().await;
    let capped = belfry.ends_as(&belfry.send_one(news_for("li", json!({}))).await, "suppressed").await;
    assert!(text(&capped["reason"]).contains("cap of 3 per 1d"));
    let answer = belfry.submit(news_for("mo", json!({}))).await.expect(202);
    assert_eq!(answer["deliveries"][0]["reason"], capped["reason"]);
    belfry.all_ended().await;
    assert_eq!((receiver.count(), belfry.deliveries_where("status=sent&contact=li").await.len()), (6, 3));
}

#[tokio::test]
async fn a_message_counts_once_at_the_time_that_it_is_due() {
    let (belfry, _receiver) = with_news(json!({"caps": [{"count": 2, "per": "1h"}]})).await;
    let subscriptions = json!([{"name": "a", "channel": "hook"}, {"name": "b", "channel": "log"}]);
    belfry.put("/v1/topics/letters", json!({"subscriptions": subscriptions})).await.ok();
    belfry.put("/v1/contacts/li", json!({"opt_out": ["news"]})).await.ok();
    belfry.send_numbered(2, news_for("li", json!({}))).await;
    belfry.put("/v1/contacts/li", json!({"opt_out": []})).await.ok();

    let twice = news_for("li", json!({"channel": null, "topic": "letters", "idempotency_key": "k"}));
    let [now, later] = [json!({}), json!({"delay": "2h"})].map(|extra| news_for("li", extra));
    let ids = belfry.send_all([later, twice.clone(), twice, now.clone(), now]).await;
    belfry.waits_for(&ids[0], "schedule").await;
    for (id, status) in ids[1..].iter().zip(["sent", "sent", "sent", "sent", "sent", "suppressed"]) {
        belfry.ends_as(id, status).await;
    }
}
