//! Keys, sessions and the audit log.

use super::column;
use crate::support::*;

#[tokio::test]
async fn a_key_works_until_it_or_its_app_is_gone() {
    let belfry = Belfry::start().await;
    let app = json!({"contacts": true});
    let (first, second) = (belfry.app("shop", app.clone()).await, belfry.app("shop", app.clone()).await);
    first.get("/v1/contacts").await.ok();
    let keys = belfry.get("/v1/apps/shop/keys").await.ok();
    assert_eq!(
        column(&keys, "last_used_at").iter().map(|at| at.is_string()).collect::<Vec<_>>(),
        [true, false]
    );

    let id = keys["items"][0]["id"].as_str().unwrap();
    belfry.delete(&format!("/v1/apps/default/keys/{id}")).await.expect(404);
    belfry.delete(&format!("/v1/apps/shop/keys/{id}")).await.expect(204);
    first.get("/v1/contacts").await.expect(401);
    second.get("/v1/contacts").await.ok();

    belfry.delete("/v1/apps/shop").await.ok();
    belfry.put("/v1/apps/shop", app).await.expect(201);
    second.get("/v1/contacts").await.expect(401);
}

#[tokio::test]
async fn the_admin_token_opens_the_first_session_and_a_new_token_ends_it() {
    let mut belfry = Belfry::start().await;
    assert_eq!(
        belfry.anonymous().get("/v1/session").await.ok(),
        json!({"first_run": true, "signed_in": null})
    );
    belfry.anonymous().post("/v1/session", json!({"token": "wrong"})).await.expect(401);
    let reply = belfry.anonymous().post("/v1/session", json!({"token": ADMIN_TOKEN})).await;
    let cookie = reply.header("set-cookie");
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Strict"), "{cookie}");
    let browser = belfry.in_session(reply);
    let li = browser.user("li", json!({"role": "admin"})).await;
    assert_eq!(browser.get("/v1/session").await.ok()["first_run"], false);

    belfry.env.insert("BELFRY_ADMIN_TOKEN".into(), "another".into());
    belfry.restart().await;
    browser.get("/v1/channels").await.expect(401);
    assert_eq!(li.get("/v1/session").await.ok()["signed_in"]["user"], "li");
}

#[tokio::test]
async fn a_session_follows_its_user() {
    let belfry = Belfry::start().await;
    let laptop = belfry.user("li", json!({"role": "admin"})).await;
    let phone = belfry.sign_in(json!({"user": "li", "password": PASSWORD})).await;
    phone.delete("/v1/session").await.expect(204);
    phone.get("/v1/channels").await.expect(401);

    belfry.put("/v1/users/li", json!({"role": "viewer"})).await.ok();
    laptop.get("/v1/users").await.expect(403);
    let change = |current| json!({"current_password": current, "password": "a new password"});
    laptop.put("/v1/session/password", change("wrong")).await.invalid("current_password");
    let renewed = belfry.in_session(laptop.put("/v1/session/password", change(PASSWORD)).await);
    laptop.get("/v1/channels").await.expect(401);
    renewed.get("/v1/channels").await.ok();

    belfry.delete("/v1/users/li").await.ok();
    belfry.put("/v1/users/li", json!({"role": "admin", "password": "a new password"})).await.ok();
    renewed.get("/v1/channels").await.expect(401);
}

#[tokio::test]
async fn a_cookie_alone_changes_nothing() {
    let belfry = Belfry::start().await;
    let browser = belfry.sign_in(json!({"token": ADMIN_TOKEN})).await;
    let forged = browser.with_header("x-csrf-token", "");
    forged.get("/v1/channels/log").await.ok();
    forged.delete("/v1/channels/log").await.expect(403);
    forged.post("/v1/messages", json!({"channel": "log", "body": "x"})).await.expect(403);
    let form = belfry.anonymous().with_header("content-type", "text/plain");
    form.post("/v1/session", json!({"token": ADMIN_TOKEN})).await.expect(403);
    browser.delete("/v1/channels/log").await.expect(204);
}

#[tokio::test]
async fn failed_sign_ins_are_throttled_alike_for_users_that_exist_and_not() {
    let belfry = Belfry::start().await;
    let signed_in = belfry.user("li", json!({"role": "viewer"})).await;
    let visitor = belfry.anonymous();
    for user in ["li", "nobody"] {
        for _ in 0..10 {
            visitor.post("/v1/session", json!({"user": user, "password": "guess"})).await.expect(401);
        }
        let reply = visitor.post("/v1/session", json!({"user": user, "password": PASSWORD})).await;
        assert_eq!((reply.status, reply.headers.contains_key("retry-after")), (429, true));
    }
    signed_in.get("/v1/channels").await.ok();
    belfry.user("wang", json!({"role": "viewer"})).await;

    belfry.put("/v1/users/li", json!({"role": "viewer", "password": "a new password"})).await.ok();
    belfry.sign_in(json!({"user": "li", "password": "a new password"})).await;
}

#[tokio::test]
async fn a_limited_user_sees_and_sends_as_only_their_apps() {
    let belfry = Belfry::start().await;
    belfry.put("/v1/apps/shop", json!({"targets": ["channel:log"]})).await.ok();
    let li = belfry.user("li", json!({"role": "operator", "apps": ["shop"]})).await;
    assert_eq!(column(&li.get("/v1/apps").await.ok(), "name"), ["shop"]);
    li.get("/v1/apps/default").await.expect(404);
    for sender in [&li, &belfry] {
        sender.post("/v1/messages", json!({"channel": "log", "body": "x"})).await.ok();
    }
    assert_eq!(column(&li.get("/v1/deliveries").await.ok(), "app"), ["shop"]);
}

#[tokio::test]
async fn the_audit_log_names_who_changed_which_fields() {
    let belfry = Belfry::start().await;
    let li = belfry.user("li", json!({"role": "operator"})).await;
    li.post("/v1/channels/log/pause", json!({})).await.ok();
    li.post("/v1/channels/log/pause", json!({})).await.ok();
    belfry.delete("/v1/channels/log").await.ok();
    let log = belfry.get("/v1/audit?subject=channel:log").await.ok();
    assert_eq!(column(&log, "actor"), ["admin-token", "user:li", "system"]);
    assert_eq!(column(&log, "action"), ["delete", "update", "create"]);
    assert_eq!(log["items"][1]["detail"], "paused");

    let first = belfry.get("/v1/audit?actor=user:li&limit=1").await.ok();
    let second =
        belfry.get(&format!("/v1/audit?actor=user:li&cursor={}", first["next"].as_str().unwrap())).await;
    assert_eq!(column(&second.ok(), "action"), ["sign_in"]);
}
