//! Nodes that join, drain, die and freeze.

use super::*;

fn to_hook(body: &str) -> Value {
    json!({"channel": "hook", "body": body})
}

fn leaders(nodes: &[Value]) -> Vec<&Value> {
    nodes.iter().filter(|node| node["leader"] == true).map(|node| &node["name"]).collect()
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn nodes_that_start_together_on_an_empty_database_share_it() {
    let mut first = on_mysql().prepare().await;
    let (mut second, mut third) = (first.twin(), first.twin());
    tokio::join!(first.boot(), second.boot(), third.boot());
    for node in [&first, &second, &third] {
        let nodes = listed_nodes(node).await;
        assert_eq!((nodes.len(), leaders(&nodes).len()), (3, 1));
        until_sent(&first, &send(node, json!({"channel": "log", "body": "x"})).await).await;
    }
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn a_node_joins_and_the_leader_drains_without_a_repeat() {
    let (mut old, receiver) =
        (on_mysql().env("BELFRY_NODE_NAME", "old").start().await, Receiver::start().await);
    let mut new = old.twin();
    new.env.insert("BELFRY_NODE_NAME".into(), "new".into());
    new.boot().await;
    assert_eq!(leaders(&listed_nodes(&new).await), ["old"]);

    receiver.answer(Answer::hang());
    old.webhook("hook", &receiver, json!({"concurrency": 1})).await;
    until("the other node has the channel", async || {
        new.post("/v1/messages", to_hook("b")).await.status == 202
    })
    .await;
    let mut ids = vec![send(&old, to_hook("a")).await];
    receiver.wait_for(2).await;
    for node in [&old, &new] {
        let status = async || node.get("/v1/channels/hook/status").await.ok();
        until("both calls are counted", async || status().await["in_flight"] == 2).await;
    }
    for _ in 0..5 {
        ids.push(send(&old, to_hook("waiting")).await);
    }

    old.signal(libc::SIGTERM);
    until("it is seen to drain", async || listed_nodes(&new).await[0]["draining"] == true).await;
    receiver.answer(Answer::ok());
    receiver.release();
    assert!(old.exit().await.success());
    for id in ids {
        until_sent(&new, &id).await;
    }
    let nodes = listed_nodes(&new).await;
    assert!(nodes.len() == 1 && leaders(&nodes) == ["new"]);
    assert_eq!(receiver.count(), 7);

    // Only the leader's sweep ends what waits for a paused channel.
    new.post("/v1/channels/hook/pause", json!({})).await.ok();
    let late = json!({"channel": "hook", "body": "expires", "ttl": "1ms"});
    let path = format!("/v1/deliveries/{}", send(&new, late).await);
    until("the chores have moved", async || new.get(&path).await.json["status"] == "expired").await;
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn the_work_of_a_killed_and_of_a_frozen_node_is_taken_over() {
    let (mut killed, receiver) = (on_mysql().start().await, Receiver::start().await);
    killed.webhook("hook", &receiver, json!({"timeout": "1m"})).await;
    let (frozen, survivor) = tokio::join!(killed.second_node(), killed.second_node());
    let stale = Answer::status(400).after(std::time::Duration::from_secs(5));
    receiver.answer_next([Answer::hang(), stale]);
    let first = send(&killed, to_hook("killed")).await;
    receiver.wait_for(1).await;
    let second = send(&frozen, to_hook("frozen")).await;
    receiver.wait_for(2).await;

    killed.kill();
    frozen.signal(libc::SIGSTOP);
    for id in [&first, &second] {
        until_sent(&survivor, id).await;
        assert_eq!(receiver.received().iter().filter(|one| one.headers["webhook-id"] == *id).count(), 2);
    }
    assert_eq!(listed_nodes(&survivor).await.len(), 1);

    // It wakes up to a rejection of what has been sent meanwhile.
    frozen.signal(libc::SIGCONT);
    let delivery = async || survivor.get(&format!("/v1/deliveries/{second}")).await.ok();
    until("its attempt is recorded", async || delivery().await["attempts"].as_array().unwrap().len() == 2)
        .await;
    assert_eq!(delivery().await["status"], "sent");
    until_sent(&survivor, &send(&frozen, to_hook("thawed")).await).await;
    assert_eq!((listed_nodes(&survivor).await.len(), receiver.count()), (2, 5));
}
