//! Keys, caps, digests and rate limits hold over all nodes together.

use std::collections::HashSet;

use futures_util::future::join_all;

use super::*;

fn with_redis() -> Builder {
    on_mysql().env("BELFRY_REDIS_URL", required_env("BELFRY_TEST_REDIS_URL"))
}

/// Posts `count` messages all at once, to the nodes in turn.
async fn race(nodes: [&Client; 2], count: usize, message: impl Fn(usize) -> Value) -> Vec<Reply> {
    join_all((0..count).map(|n| nodes[n % 2].post("/v1/messages", message(n)))).await
}

fn with_status(replies: &[Reply], status: u16) -> usize {
    replies.iter().filter(|reply| reply.status == status).count()
}

#[tokio::test]
#[ignore = "needs MySQL and Redis"]
async fn one_key_on_two_nodes_at_once_makes_one_message() {
    for builder in [on_mysql(), with_redis()] {
        let first = builder.start().await;
        let second = first.second_node().await;
        for round in 0..6 {
            let field = ["idempotency_key", "dedup_key"][round % 2];
            let message = |n| json!({"channel": "log", "body": "x", field: format!("{round} {}", n / 8)});
            let replies = race([&first, &second], 40, message).await;
            assert_eq!((with_status(&replies, 202), with_status(&replies, 200)), (5, 35), "{replies:?}");
            assert_eq!(replies.iter().map(|reply| &reply.json["id"]).collect::<HashSet<_>>().len(), 5);
        }
        assert_eq!(second.get("/v1/deliveries").await.ok()["items"].as_array().unwrap().len(), 30);
    }
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn a_cap_is_exact_and_a_window_makes_one_digest() {
    let (first, receiver) = (on_mysql().start().await, Receiver::start().await);
    first.webhook("hook", &receiver, json!({})).await;
    first.put("/v1/contacts/li", json!({})).await.ok();
    first.put("/v1/categories/offers", json!({"caps": [{"count": 3, "per": "1d"}]})).await.ok();
    first.put("/v1/categories/likes", json!({"digest": {"window": "3s"}})).await.ok();
    let second = first.second_node().await;
    let of = |category| move |_| json!({"channel": "hook", "to": {"contact": "li"}, "body": "x", "category": category});

    let capped = race([&first, &second], 30, of("offers")).await;
    let suppressed = capped.iter().filter(|reply| reply.json["deliveries"][0]["status"] == "suppressed");
    assert_eq!((with_status(&capped, 202), suppressed.count()), (30, 27));
    receiver.wait_for(3).await;

    assert_eq!(with_status(&race([&first, &second], 12, of("likes")).await, 202), 12);
    let digest = receiver.wait_for(4).await[3].json();
    assert_eq!(digest["data"]["count"], 12);
    until_sent(&second, digest["id"].as_str().unwrap()).await;
    assert_eq!(second.get("/v1/deliveries").await.ok()["items"].as_array().unwrap().len(), 30 + 12 + 1);
}

/// 40 a day starts with a burst of 4, whichever nodes make the calls.
async fn keeps_to_one_burst(mut first: Belfry, mut second: Belfry) {
    let receiver = Receiver::start().await;
    first.webhook("other", &receiver, json!({})).await;
    first.webhook("hook", &receiver, json!({"rate_limits": [{"count": 40, "per": "1d"}]})).await;
    // The second node learns of this call by a renewal, in which the first has learnt of the second.
    receiver.answer_next([Answer::hang()]);
    send(&first, json!({"channel": "other", "body": "x"})).await;
    until("they know of each other", async || {
        second.get("/v1/channels/other/status").await.json["in_flight"] == 1
    })
    .await;
    until("both have the channel", async || second.get("/v1/channels/hook/status").await.status == 200).await;
    receiver.wait_for(1).await;
    receiver.release();

    let replies = race([&first, &second], 20, |_| json!({"channel": "hook", "body": "x"})).await;
    assert_eq!(with_status(&replies, 202), 20);
    until("a burst is sent", async || {
        second.get("/v1/channels/hook/status").await.json["pending"].as_u64() <= Some(16)
    })
    .await;
    tokio::join!(first.stop(), second.stop());
    assert_eq!(receiver.count(), 1 + 4);
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn without_redis_each_node_keeps_to_its_share_of_a_rate_limit() {
    let first = on_mysql().start().await;
    let second = first.second_node().await;
    keeps_to_one_burst(first, second).await;
}

#[tokio::test]
#[ignore = "needs MySQL and Redis"]
async fn with_redis_the_nodes_take_from_one_rate_limit() {
    let first = with_redis().start().await;
    let app = json!({"targets": ["channel:log"], "rate_limits": [{"count": 7, "per": "1d"}]});
    first.put("/v1/apps/shop", app).await.ok();
    let key = first.post("/v1/apps/shop/keys", json!({})).await.ok()["key"].take();
    let second = first.second_node().await;
    for node in [&first, &second] {
        until_dependency(node, "redis", true).await;
    }
    let shops = [&first, &second].map(|node| node.with_token(key.as_str().unwrap()));
    let replies = race(shops.each_ref(), 20, |_| json!({"channel": "log", "body": "x"})).await;
    assert_eq!((with_status(&replies, 202), with_status(&replies, 429)), (7, 13));
    keeps_to_one_burst(first, second).await;
}
