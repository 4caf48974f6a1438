//! A sensitive message shows to its recipient and nowhere else.

use std::fs;

use belfry::sql;

use crate::support::*;

const SECRET: &str = "zq7731904";

async fn assert_hidden(belfry: &Belfry) {
    let mut paths = vec!["/v1/deliveries".to_owned(), "/v1/deliveries.csv".into(), "/v1/dead-letters".into()];
    for delivery in belfry.deliveries_where("").await {
        paths.push(format!("/v1/deliveries/{}", text(&delivery["id"])));
        paths.push(format!("/v1/messages/{}", text(&delivery["message_id"])));
    }
    for path in paths {
        let reply = belfry.get(&path).await;
        assert!(reply.status == 200 && !reply.text.contains(SECRET), "{path}: {}", reply.text);
    }
    assert!(belfry.deliveries_where(&format!("q={SECRET}")).await.is_empty());
    assert!(!belfry.log().contains(SECRET));
}

async fn stored_contents(belfry: &Belfry) -> Vec<Vec<u8>> {
    let select = sql!(
        "SELECT content FROM messages WHERE content IS NOT NULL
         UNION ALL SELECT data FROM deliveries WHERE data IS NOT NULL"
    );
    belfry.store().await.read().await.unwrap().all(select).await.unwrap()
}

fn holds_secret(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(SECRET)
}

#[tokio::test]
async fn it_is_encrypted_while_pending_and_erased_after() {
    let (belfry, receiver) =
        (Belfry::builder().env("BELFRY_LOG", "warn,belfry=trace").start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({"paused": true})).await;
    belfry
        .put("/v1/templates/code", json!({"body": "Your code is {{ code }}", "sensitive": true}))
        .await
        .ok();
    let to = json!(["taken", {"address": "refused", "data": {"own": SECRET}}]);
    let ids = belfry
        .send_all([
            json!({
                "channel": "hook", "to": to, "sensitive": true, "title": SECRET, "body": SECRET,
                "data": {"code": SECRET}, "options": {"ntfy": {"click": SECRET}}, "idempotency_key": "k",
            }),
            json!({"channel": "hook", "template": "code", "data": {"code": SECRET}}),
            json!({"channel": "log", "sensitive": true, "body": SECRET}),
        ])
        .await;
    assert_hidden(&belfry).await;
    let stored = stored_contents(&belfry).await;
    assert!(stored.len() >= 3 && !stored.iter().any(|content| holds_secret(content)));

    receiver.answer_with(|request| {
        Answer::status(if request.json()["to"] == "refused" { 400 } else { 200 }).body(request.body.clone())
    });
    belfry.switch("hook", "resume").await;
    for (id, status) in ids.iter().zip(["sent", "dead", "sent", "sent"]) {
        belfry.ends_as(id, status).await;
        belfry.act_on(id, "retry").await.expect(409);
    }
    assert!(receiver.wait_for(3).await.iter().all(|request| holds_secret(&request.body)));
    assert_hidden(&belfry).await;
    assert!(stored_contents(&belfry).await.is_empty());
    for file in fs::read_dir(belfry.folder().join("belfry-data")).into_iter().flatten() {
        assert!(!holds_secret(&fs::read(file.unwrap().path()).unwrap()));
    }
}

#[tokio::test]
async fn neither_a_digest_nor_a_subscriptions_fault_shows_it() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let push = json!({"provider": {"type": "ntfy", "topic": "ops", "base_url": receiver.url()}});
    belfry.put("/v1/channels/push", push).await.ok();
    let subscriptions = json!([
        {"name": "merged", "channel": "hook", "digest": {"window": "1h"}},
        {"name": "push", "channel": "push"},
    ]);
    belfry.put("/v1/topics/codes", json!({"subscriptions": subscriptions})).await.ok();
    let options = json!({"ntfy": {"priority": SECRET}});
    let ids = belfry
        .fan_out(json!({"topic": "codes", "sensitive": true, "body": SECRET, "options": options}))
        .await;
    belfry.ends_as(&ids[0], "sent").await;
    assert!(text(&belfry.ends_as(&ids[1], "dead").await["reason"]).contains("options"));
    assert_hidden(&belfry).await;
}
