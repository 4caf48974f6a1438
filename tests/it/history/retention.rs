use std::collections::HashSet;

use belfry::model::{DeliveryId, Span, Time};
use belfry::store::OnConflict;
use belfry::values;

use super::archive::Archive;
use super::{find, once, rows_in, send};
use crate::support::{Answer, Belfry, Receiver, json, until};

#[tokio::test]
async fn only_messages_that_wholly_finished_long_ago_are_removed() {
    let mut belfry = Belfry::builder().prepare().await;
    std::fs::create_dir(belfry.folder().join("belfry-data")).unwrap();
    let store = belfry.store().await;
    let mut archive = Archive::write(&store, Span::days(59), 100).await;
    let (blocks, cutoff) = (rows_in(&store, "blocks").await, Time::now() - Span::days(30).0);
    let is_recent = |end: Option<Time>| end.is_none_or(|end| end > cutoff);
    let kept = archive.0.iter().filter(|(_, delivery)| is_recent(delivery.finished_at));
    let kept: HashSet<_> = kept.map(|(message, _)| message.id).collect();
    archive.0.retain(|(message, _)| kept.contains(&message.id));
    belfry.boot().await;

    until("old blocks are gone", async || rows_in(&store, "blocks").await < blocks).await;
    assert_eq!(rows_in(&store, "block_texts WHERE block NOT IN (SELECT first_id FROM blocks)").await, 0);
    assert_eq!(rows_in(&store, "messages").await, kept.len());
    assert_eq!(rows_in(&store, "deliveries").await, archive.0.len());
    assert_eq!(find(&belfry, &[("limit", "1000")]).await, archive.expected(&[]));
}

#[tokio::test]
async fn a_shorter_retention_takes_events_and_idle_lanes_too() {
    let belfry = Belfry::start().await;
    let store = belfry.store().await;
    belfry.put("/v1/channels/held", json!({"provider": {"type": "log"}, "paused": true})).await.ok();
    let held = send(&belfry, json!({"channel": "held", "body": "x", "ordering_key": "k"})).await;
    let sent = send(&belfry, json!({"channel": "log", "body": "x", "ordering_key": "k"})).await;
    once(&belfry, &sent[0], "status", "sent").await;
    belfry.put("/v1/settings", json!({"retention": "1ms"})).await.ok();

    until("the sent one is gone", async || find(&belfry, &[]).await == held).await;
    until("its lane is gone", async || rows_in(&store, "lanes").await == 1).await;
    assert_eq!((rows_in(&store, "messages").await, rows_in(&store, "events").await), (1, 0));
}

#[tokio::test]
async fn lapsed_keys_and_figures_are_swept() {
    let mut belfry = Belfry::start().await;
    let (store, now) = (belfry.store().await, Time::now());
    let expiry = |number: u32| if number.is_multiple_of(3) { now + Span::hours(1).0 } else { now };
    let key = |number: u32| {
        values![belfry::model::hash_of([&number.to_le_bytes()[..]]), 0i64, 0i64, expiry(number)]
    };
    let figure = |age: Span| values![Span::secs(10).0, now - age.0, 0i64, 1i64];
    let mut transaction = store.write().await.unwrap();
    let keys = "message_keys (hash, fingerprint, message_id, expires_at)";
    transaction.insert(keys, (0..1500).map(key).collect(), OnConflict::Fail).await.unwrap();
    let figures = vec![figure(Span::hours(2)), figure(Span::minutes(30))];
    transaction.insert("rollups", figures, OnConflict::Fail).await.unwrap();
    transaction.commit().await.unwrap();
    belfry.restart().await;

    until("only live keys are left", async || rows_in(&store, "message_keys").await == 500).await;
    assert_eq!(rows_in(&store, "rollups").await, 1);
}

#[tokio::test]
async fn a_shared_message_keeps_its_content_until_its_last_recipient_is_erased() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    receiver.answer_with(|request| Answer::status(400).body(format!("no {}", request.json()["to"])));
    belfry.webhook("hook", &receiver, json!({})).await;
    let to = json!([{"address": "li-wei", "data": {"name": "li-wei"}}, "bo-chen"]);
    let mut ids =
        send(&belfry, json!({"channel": "hook", "to": to, "body": "for both", "tags": {"k": "v"}})).await;
    for id in &ids {
        once(&belfry, id, "status", "dead").await;
    }
    ids.extend(
        send(&belfry, json!({"channel": "hook", "to": "li-wei", "body": "later", "delay": "1h"})).await,
    );
    let store = belfry.store().await;
    let erase = async |ids: &[&String]| {
        let ids: Vec<DeliveryId> = ids.iter().map(|id| id.parse().unwrap()).collect();
        let mut transaction = store.write().await.unwrap();
        let pending = transaction.erase_deliveries(&ids, Time::now()).await.unwrap();
        transaction.commit().await.unwrap();
        pending
    };

    assert_eq!(erase(&[&ids[0], &ids[2]]).await, [ids[2].parse().unwrap()]);
    let erased = belfry.get(&format!("/v1/deliveries/{}", ids[0])).await;
    assert!(!erased.text.contains("li-wei"), "{}", erased.text);
    belfry.post(&format!("/v1/deliveries/{}/retry", ids[0]), json!({})).await.expect(409);
    let message = format!("/v1/messages/{}", erased.json["message_id"].as_str().unwrap());
    assert_eq!(belfry.get(&message).await.ok()["body"], "for both");

    erase(&[&ids[1]]).await;
    let message = belfry.get(&message).await.ok();
    assert_eq!(
        (&message["erased"], &message["body"], &message["tags"]),
        (&json!(true), &json!(null), &json!({}))
    );
}
