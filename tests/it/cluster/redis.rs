//! Redis is a cache: whatever becomes of it, the answers stay right.

use super::chaos::Network;
use super::*;

fn keyed(key: &str) -> Value {
    json!({"channel": "log", "body": "x", "idempotency_key": key})
}

async fn is_new_and_then_a_duplicate(belfry: &Client, key: &str) {
    let first = belfry.post("/v1/messages", keyed(key)).await.expect(202);
    assert_eq!(belfry.post("/v1/messages", keyed(key)).await.expect(200)["id"], first["id"]);
    let other = json!({"channel": "log", "body": "y", "idempotency_key": key});
    belfry.post("/v1/messages", other).await.invalid("idempotency_key");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn intake_goes_on_while_redis_is_down_or_hung() {
    let mut belfry =
        Belfry::builder().env("BELFRY_REDIS_URL", required_env("BELFRY_TEST_REDIS_URL")).prepare().await;
    let proxy = intercept(&mut belfry, "BELFRY_REDIS_URL");
    proxy.set(Network::Cut);
    belfry.boot().await;
    for (round, fault) in [Network::Cut, Network::BlackHole, Network::Cut].into_iter().enumerate() {
        let (during, after) = (format!("during {round}"), format!("after {round}"));
        proxy.set(fault);
        is_new_and_then_a_duplicate(&belfry, &during).await;
        until_dependency(&belfry, "redis", false).await;
        belfry.get("/readyz").await.expect(200);

        proxy.set(Network::Working);
        until_dependency(&belfry, "redis", true).await;
        belfry.post("/v1/messages", keyed(&during)).await.expect(200);
        is_new_and_then_a_duplicate(&belfry, &after).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis and MySQL"]
async fn the_database_decides_when_redis_knows_too_little_or_too_much() {
    // No other test uses this one of the server's databases.
    let url = format!("{}/7", required_env("BELFRY_TEST_REDIS_URL"));
    let mut redis = ::redis::Client::open(url.as_str()).unwrap().get_connection().unwrap();
    let mut belfry = on_mysql().env("BELFRY_REDIS_URL", url).prepare().await;
    let database = intercept(&mut belfry, "BELFRY_DATABASE_URL");
    belfry.boot().await;
    until_dependency(&belfry, "redis", true).await;
    is_new_and_then_a_duplicate(&belfry, "wiped").await;

    ::redis::cmd("FLUSHDB").exec(&mut redis).unwrap();
    database.break_commit("never stored", chaos::Lost::Request);
    let message = json!({"channel": "log", "body": "never stored", "idempotency_key": "taken"});
    belfry.post("/v1/messages", message.clone()).await.expect(503);
    assert_eq!(::redis::cmd("DBSIZE").query::<u32>(&mut redis).unwrap(), 1);

    until_sent(&belfry, &send(&belfry, message).await).await;
    belfry.post("/v1/messages", keyed("wiped")).await.expect(200);
}
