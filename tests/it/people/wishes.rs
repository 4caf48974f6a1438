//! Opt-outs and quiet hours.

use std::time::Duration;

use belfry::model::Time;

use super::{news_for, with_news};
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Makes it quiet for `li` from an hour ago to about an hour from now, and gives that end.
async fn make_quiet(belfry: &Belfry) -> Time {
    let end = Time((Time::now() + HOUR).0 / 60_000_000 * 60_000_000);
    let clock = |time: Time| time.timestamp().in_tz("Asia/Kolkata").unwrap().strftime("%H:%M").to_string();
    let hours = json!({"from": clock(end - 2 * HOUR), "to": clock(end)});
    belfry.put("/v1/contacts/li", json!({"time_zone": "Asia/Kolkata", "quiet_hours": hours})).await.ok();
    end
}

#[tokio::test]
async fn an_opt_out_holds_up_to_the_moment_of_sending() {
    let (belfry, receiver) = with_news(json!({})).await;
    belfry.webhook("hook", &receiver, json!({"concurrency": 1, "retry": {"delays": ["10ms"]}})).await;
    receiver.answer_next([Answer::status(500).held()]);
    let mut ids = belfry.send_numbered(2, news_for("li", json!({}))).await;
    receiver.wait_for(1).await;
    belfry.put("/v1/contacts/li", json!({"opt_out": ["news"]})).await.ok();
    receiver.release();
    belfry.put("/v1/templates/letter", json!({"body": "news", "category": "news"})).await.ok();
    let later = [
        json!({"priority": "high"}),
        json!({"delay": "10ms"}),
        json!({"template": "letter", "category": null}),
    ];
    ids.extend(belfry.send_all(later.map(|extra| news_for("li", extra))).await);
    for id in &ids {
        assert_eq!(belfry.ends_as(id, "suppressed").await["reason"], "the contact has opted out of news");
    }
    belfry.act_on(&ids[0], "retry").await.expect(202);
    belfry.ends_as(&ids[0], "suppressed").await;
    assert_eq!(receiver.count(), 1);

    for id in belfry.send_all([news_for("mo", json!({})), news_for("li", json!({"category": null}))]).await {
        belfry.ends_as(&id, "sent").await;
    }
    belfry.put("/v1/categories/news", json!({"required": true})).await.ok();
    belfry.ends_as(&belfry.send_one(news_for("li", json!({}))).await, "sent").await;
}

#[tokio::test]
async fn quiet_hours_hold_a_message_until_they_end_but_pass_high_and_required() {
    let (belfry, receiver) = with_news(json!({})).await;
    belfry.webhook("hook", &receiver, json!({"paused": true, "retry": {"max_age": "30m"}})).await;
    belfry.put("/v1/categories/security", json!({"required": true})).await.ok();
    let before = belfry.send_one(news_for("li", json!({}))).await;
    let end = make_quiet(&belfry).await;
    belfry.switch("hook", "resume").await;
    let during = belfry.send_one(news_for("li", json!({"category": null}))).await;
    for id in [before, during] {
        let waiting = belfry.waits_for(&id, "quiet_hours").await;
        assert_eq!((&waiting["due"], &waiting["tries"]), (&json!(end), &json!(0)));
    }
    for passing in [json!({"priority": "high"}), json!({"category": "security"})] {
        belfry.ends_as(&belfry.send_one(news_for("li", passing)).await, "sent").await;
    }
    belfry.ends_as(&belfry.send_one(news_for("li", json!({"ttl": "50ms"}))).await, "expired").await;
    assert_eq!(receiver.count(), 2);
}

#[tokio::test]
async fn the_wait_for_quiet_hours_does_not_use_up_max_age() {
    let (belfry, receiver) = with_news(json!({})).await;
    belfry.webhook("hook", &receiver, json!({"paused": true, "retry": {"max_age": "50ms"}})).await;
    make_quiet(&belfry).await;
    let ids = belfry.send_all(["li", "mo"].map(|name| news_for(name, json!({})))).await;
    belfry.ends_as(&ids[1], "dead").await;
    belfry.waits_for(&ids[0], "quiet_hours").await;
}

#[tokio::test]
async fn a_subscriptions_template_brings_its_category_to_that_subscription_alone() {
    let (belfry, receiver) = with_news(json!({})).await;
    belfry.put("/v1/templates/offer", json!({"body": "Buy more", "category": "news"})).await.ok();
    let subscriptions = json!([
        {"name": "offer", "channel": "hook", "template": "offer"},
        {"name": "receipt", "channel": "hook"},
    ]);
    belfry.put("/v1/topics/orders", json!({"subscriptions": subscriptions})).await.ok();
    belfry.switch("hook", "pause").await;
    let ids = belfry.fan_out(json!({"topic": "orders", "to": {"contact": "li"}, "body": "Paid"})).await;
    belfry.put("/v1/contacts/li", json!({"opt_out": ["news"]})).await.ok();
    belfry.switch("hook", "resume").await;
    belfry.ends_as(&ids[0], "suppressed").await;
    belfry.ends_as(&ids[1], "sent").await;
    assert_eq!(receiver.bodies(), ["Paid"]);
}

#[tokio::test]
async fn a_templates_link_unsubscribes_on_a_post_and_not_on_a_get() {
    let (belfry, receiver) = with_news(json!({})).await;
    belfry.put("/v1/channels/queue", json!({"provider": {"type": "pull"}})).await.ok();
    belfry.put("/v1/templates/letter", json!({"body": "{{ unsubscribe_url }}"})).await.ok();
    let letter = |channel| news_for("li", json!({"channel": channel, "template": "letter"}));
    belfry.send_all(["hook", "queue"].map(letter)).await;
    let link = text(&receiver.wait_for(1).await[0].json()["body"]);
    assert_eq!(belfry.post("/v1/channels/queue/receive", json!({})).await.ok()["items"][0]["body"], link);
    belfry
        .submit(news_for("li", json!({"template": "letter", "to": [{"contact": "li"}, "plain"]})))
        .await
        .expect(422);

    let (person, path) = (belfry.anonymous(), link.strip_prefix(&belfry.url()).unwrap());
    person.get(path).await.expect(200);
    belfry.ends_as(&belfry.send_one(letter("hook")).await, "sent").await;
    let form = person.with_header("content-type", "application/x-www-form-urlencoded");
    form.raw("POST", path, "List-Unsubscribe=One-Click").await.expect(200);
    belfry.ends_as(&belfry.send_one(letter("hook")).await, "suppressed").await;
}
