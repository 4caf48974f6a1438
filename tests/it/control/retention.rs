//! How long the audit log and templates' revisions are kept.

use belfry::model::{Span, Time};
use belfry::sql;

use super::column;
use crate::support::*;

#[tokio::test]
async fn old_audit_entries_and_revisions_go_and_recent_ones_stay() {
    let mut belfry = Belfry::start().await;
    let shop = belfry.app("shop", json!({"targets": ["channel:log"]})).await;
    let id = shop.send_one(json!({"channel": "log", "body": "x", "delay": "1h"})).await;
    for client in [&shop, &belfry] {
        client.act_on(&id, "cancel").await.ok();
    }
    for number in 0..23 {
        belfry.put("/v1/templates/t", json!({"body": number.to_string()})).await.ok();
    }
    let latest = belfry.get("/v1/templates/t/revisions").await.ok()["items"][0]["revision"].as_i64();

    belfry.stop().await;
    let ago = |days| Time::now() - Span::days(days).0;
    let mut transaction = belfry.store().await.write().await.unwrap();
    for ageing in [
        sql!("UPDATE audit SET happened_at = ?", ago(31)),
        sql!("UPDATE audit SET happened_at = ? WHERE action <> 'cancel'", ago(366)),
        sql!("UPDATE template_revisions SET created_at = ? WHERE id < ?", ago(366), latest),
    ] {
        transaction.execute(ageing).await.unwrap();
    }
    transaction.commit().await.unwrap();
    belfry.boot().await;

    let count = async || column(&belfry.get("/v1/templates/t/revisions").await.ok(), "template").len();
    until("the two oldest revisions are gone", async || count().await == 21).await;
    assert_eq!(column(&belfry.get("/v1/audit").await.ok(), "actor"), ["admin-token"]);
}
