//! One publish, and a delivery for each matching subscription and recipient.

use belfry::model::Time;

use crate::support::*;

async fn subscribe(belfry: &Belfry, subscriptions: Value) {
    belfry.put("/v1/topics/orders", json!({"subscriptions": subscriptions})).await.ok();
}

#[tokio::test]
async fn filters_pick_the_subscriptions_and_an_unmatched_message_is_kept() {
    let (belfry, _receiver) = with_hook(json!({})).await;
    let subscriptions = json!([
        {"name": "paid", "channel": "hook", "to": ["a", "b"], "filter": {"type": ["order.paid"]}},
        {"name": "large", "channel": "hook", "filter": {"data": {"total": [{"numeric": [">", 100]}]}}},
        {"name": "eu", "channel": "log", "filter": {"tags": {"region": [{"prefix": "eu-"}]}}},
    ]);
    subscribe(&belfry, subscriptions).await;
    for (mut message, expected) in [
        (
            json!({"type": "order.paid", "to": "own", "data": {"total": 101}}),
            r#"paid:"a" paid:"b" large:"own""#,
        ),
        (json!({"tags": {"region": "eu-1"}, "data": {"total": 100}}), "eu:null"),
        (json!({"type": "order.sent", "data": "text"}), ""),
    ] {
        message["topic"] = "orders".into();
        let answer = belfry.submit(message.clone()).await.expect(202);
        let made = answer["deliveries"].as_array().unwrap().iter();
        let made: Vec<_> = made.map(|one| format!("{}:{}", text(&one["subscription"]), one["to"])).collect();
        assert_eq!(made.join(" "), expected);
        assert_eq!(
            belfry.get(&format!("/v1/messages/{}", text(&answer["id"]))).await.ok()["data"],
            message["data"]
        );
    }
    let odd = r#"{"topic": "orders", "data": {"total": 1e400, "note": "\ud800"}}"#;
    belfry.raw("POST", "/v1/messages", odd).await.expect(202);
}

#[tokio::test]
async fn subscriptions_fail_retry_and_wait_independently() {
    let (belfry, receiver) = with_hook(json!({})).await;
    belfry.webhook("down", &receiver, json!({"retry": {"delays": ["1h"]}})).await;
    belfry.webhook("paused", &receiver, json!({"paused": true})).await;
    belfry
        .put("/v1/routes/either", json!({"channels": [{"channel": "down"}, {"channel": "hook"}]}))
        .await
        .ok();
    belfry.put("/v1/templates/needy", json!({"body": "{{ absent }}"})).await.ok();
    let subscriptions = json!([
        {"name": "a", "channel": "down"},
        {"name": "b", "channel": "paused"},
        {"name": "c", "channel": "hook", "template": "needy"},
        {"name": "d", "channel": "hook", "to": {"contact": "gone"}},
        {"name": "e", "route": "either"},
    ]);
    subscribe(&belfry, subscriptions).await;
    receiver.answer_with(|request| Answer::status(if request.path == "/down" { 500 } else { 200 }));
    let shop = belfry.app("shop", json!({"targets": ["topic:orders"]})).await;
    let ids = shop.fan_out(json!({"topic": "orders", "body": "paid"})).await;
    // Acceptance has fixed the fan-out.
    subscribe(&belfry, json!([])).await;
    shop.waits_for(&ids[0], "retry").await;
    shop.waits_for(&ids[1], "paused").await;
    assert!(text(&shop.ends_as(&ids[2], "dead").await["reason"]).contains("absent"));
    assert!(text(&shop.ends_as(&ids[3], "dead").await["reason"]).contains("no contact gone"));
    shop.ends_as(&ids[4], "sent").await;
    belfry.switch("paused", "resume").await;
    shop.ends_as(&ids[1], "sent").await;
}

#[tokio::test]
async fn a_subscription_sets_template_and_priority_and_can_only_shorten_a_ttl() {
    let (belfry, receiver) = with_hook(json!({})).await;
    belfry.put("/v1/templates/short", json!({"body": "Order {{ order }}"})).await.ok();
    subscribe(
        &belfry,
        json!([{"name": "a", "channel": "hook", "template": "short", "priority": "low", "ttl": "1h"}]),
    )
    .await;
    for (asked, seconds) in [(json!(null), 3600), (json!("2h"), 3600), (json!("5m"), 300)] {
        let id = belfry
            .send_one(json!({"topic": "orders", "body": "long", "data": {"order": 42}, "ttl": asked}))
            .await;
        let sent = belfry.ends_as(&id, "sent").await;
        let time = |field: &str| text(&sent[field]).parse::<Time>().unwrap();
        assert_eq!(
            (time("expires_at").since(time("created_at")).as_secs(), &sent["priority"]),
            (seconds, &json!("low"))
        );
    }
    assert_eq!(receiver.bodies(), ["Order 42"; 3]);
}

#[tokio::test]
async fn recipients_data_cannot_multiply_past_the_limit() {
    let (belfry, _receiver) = with_hook(json!({})).await;
    subscribe(
        &belfry,
        (0..300).map(|index| json!({"name": format!("s{index}"), "channel": "hook"})).collect(),
    )
    .await;
    let to = json!({"address": "li", "data": {"note": "x".repeat(60_000)}});
    let cause = belfry.submit(json!({"topic": "orders", "to": to})).await.invalid("to");
    assert!(cause.contains("over all subscriptions"), "{cause}");
}

#[tokio::test]
async fn a_subscribed_contacts_address_is_hidden_from_an_app_without_contacts() {
    let belfry = Belfry::start().await;
    let mail = json!({"type": "smtp", "url": "smtp://127.0.0.1:1", "from": "shop@example.com"});
    belfry.put("/v1/channels/mail", json!({"provider": mail, "paused": true})).await.ok();
    belfry.put("/v1/contacts/li", json!({"addresses": {"email": "li@example.com"}})).await.ok();
    subscribe(&belfry, json!([{"name": "li", "channel": "mail", "to": {"contact": "li"}}])).await;
    let shop = belfry.app("shop", json!({"targets": ["topic:orders"]})).await;
    let answer = shop.submit(json!({"topic": "orders", "body": "Paid"})).await.expect(202);
    assert_eq!(answer["deliveries"][0]["to"], Value::Null);
    let delivery = format!("/v1/deliveries/{}", text(&answer["deliveries"][0]["id"]));
    for path in
        ["/v1/deliveries", "/v1/deliveries.csv", &delivery, &format!("/v1/messages/{}", text(&answer["id"]))]
    {
        for (client, is_shown) in [(&shop, false), (&belfry.client(), true)] {
            let page = client.request("GET", path).send().await.unwrap().text().await.unwrap();
            assert_eq!(page.contains("li@example.com"), is_shown, "{path}: {page}");
        }
    }
    assert_eq!(
        belfry.deliveries_where("to=LI@example.com").await.len(),
        1,
        "mail addresses are found in any case"
    );
}

#[tokio::test]
async fn a_refused_address_is_kept_so_that_a_retry_cannot_reach_the_default_recipient() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let push = json!({"type": "ntfy", "base_url": receiver.url(), "topic": "everyone"});
    belfry.put("/v1/channels/push", json!({"provider": push})).await.ok();
    subscribe(&belfry, json!([{"name": "push", "channel": "push"}])).await;
    let shop = belfry.app("shop", json!({"targets": ["topic:orders"]})).await;
    let id = shop.send_one(json!({"topic": "orders", "to": "li@example.com", "body": "Private"})).await;
    shop.act_on(&id, "retry").await.expect(202);
    assert_eq!(belfry.ends_as(&id, "dead").await["to"], "li@example.com");
    assert_eq!(receiver.count(), 0);

    belfry.put("/v1/apps/shop", json!({"targets": []})).await.ok();
    shop.act_on(&id, "retry").await.expect(403);
}
