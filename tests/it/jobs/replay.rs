use super::*;

#[tokio::test]
async fn a_new_subscription_gets_the_stored_messages_that_match_it_in_order() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let old = json!({"name": "old", "channel": "hook", "filter": {"type": ["paid"]}});
    belfry.put("/v1/topics/orders", json!({"subscriptions": [old]})).await.ok();
    let publish = async |n: u32, kind: &str, more: Value| {
        let mut message = json!({"topic": "orders", "type": kind, "data": {"n": n}, "ordering_key": "k"});
        message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let id = belfry.post("/v1/messages?wait=10s", message).await.ok()["id"].take();
        belfry.get(&format!("/v1/messages/{}", id.as_str().unwrap())).await.ok()["created_at"].take()
    };
    publish(0, "shipped", json!({})).await;
    let since = publish(1, "shipped", json!({})).await;
    publish(2, "viewed", json!({})).await;
    publish(3, "shipped", json!({"sensitive": true})).await;
    publish(4, "shipped", json!({})).await;
    publish(5, "paid", json!({"to": "li"})).await;
    let until = publish(6, "shipped", json!({})).await;

    let late = Receiver::start().await;
    belfry.webhook("late", &late, json!({})).await;
    let new = json!({"name": "new", "channel": "late", "filter": {"type": ["paid", "shipped"]}});
    belfry.put("/v1/topics/orders", json!({"subscriptions": [old, new]})).await.ok();
    let mut replay =
        json!({"kind": "replay", "topic": "orders", "subscription": "new", "since": since, "until": until});
    assert_eq!(counts(&run(&belfry, replay.clone()).await), [4, 3, 1, 0]);
    let (named, unnamed): (Vec<_>, Vec<_>) =
        late.wait_for(3).await.iter().map(Received::json).partition(|sent| sent["to"] == "li");
    assert_eq!(named[0]["data"]["n"], 5);
    assert_eq!(unnamed.iter().map(|sent| &sent["data"]["n"]).collect::<Vec<_>>(), [1, 4]);
    assert_eq!(receiver.count(), 1);

    // The copies are not replayed in their turn.
    (replay["until"], replay["dry_run"]) = (Value::Null, true.into());
    assert_eq!(run(&belfry, replay.clone()).await["total"], 5);
    replay["subscription"] = "nobody".into();
    belfry.post("/v1/jobs", replay).await.invalid("subscription");
}

#[tokio::test]
async fn a_subscription_that_has_had_versions_gets_the_latest_again() {
    let (belfry, receiver) = with_hook(json!({})).await;
    belfry
        .put("/v1/topics/stock", json!({"subscriptions": [{"name": "shop", "channel": "hook"}]}))
        .await
        .ok();
    for version in [1, 2] {
        belfry
            .send_one(json!({"topic": "stock", "ordering_key": "k", "version": version, "data": version}))
            .await;
    }
    run(
        &belfry,
        json!({"kind": "replay", "topic": "stock", "subscription": "shop", "since": "2020-01-01T00:00:00Z"}),
    )
    .await;
    belfry.all_ended().await;
    assert_eq!(
        receiver.received().iter().map(|sent| sent.json()["data"].take()).collect::<Vec<_>>(),
        [1, 2, 2]
    );
}
