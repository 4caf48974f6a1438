use super::*;

#[tokio::test]
async fn a_job_reaches_no_further_than_whoever_made_it() {
    let (belfry, receiver) = with_hook(json!({"paused": true})).await;
    belfry.webhook("private", &receiver, json!({})).await;
    let shop = belfry.app("shop", json!({"targets": ["channel:hook"]})).await;
    for client in [&shop, &belfry] {
        client.post("/v1/messages", json!({"channel": "hook", "body": "x"})).await.ok();
    }
    let operator = belfry.user("jo", json!({"role": "operator", "apps": ["shop"]})).await;
    let viewer = belfry.user("vi", json!({"role": "viewer"})).await;

    let cancel_all = json!({"kind": "cancel", "filter": {}});
    for client in [&shop, &viewer] {
        client.post("/v1/jobs", cancel_all.clone()).await.expect(403);
        client.raw("POST", "/v1/uploads", "to\nli").await.expect(403);
    }
    operator.post("/v1/jobs", json!({"kind": "erase", "to": "li"})).await.expect(403);
    let own = run(&operator, cancel_all).await;
    assert_eq!(counts(&own), [1, 1, 0, 0]);
    assert_eq!(deliveries(&belfry, "status=pending").await[0]["app"], "default");

    let broadcast = |upload: &Value, channel: &str| json!({"kind": "broadcast", "upload": upload, "to_column": "to", "message": {"channel": channel, "body": "x"}});
    let (admins, theirs) = (upload(&belfry, "to\nli").await, upload(&operator, "to\nli").await);
    operator.post("/v1/jobs", broadcast(&admins, "hook")).await.invalid("upload");
    operator.post("/v1/jobs", broadcast(&theirs, "private")).await.expect(403);

    let others = run(&belfry, broadcast(&admins, "private")).await;
    operator.get(&path(&others)).await.expect(404);
    steer(&operator, &others, "cancel").await.expect(404);
    steer(&viewer, &others, "cancel").await.expect(403);
    for (client, count) in [(&operator, 1), (&viewer, 2)] {
        assert_eq!(client.get("/v1/jobs").await.ok()["items"].as_array().unwrap().len(), count);
    }
    let audit = belfry.get("/v1/audit?actor=user:jo&action=cancel").await.ok();
    assert_eq!(audit["items"][0]["subject"], own["id"]);
}
