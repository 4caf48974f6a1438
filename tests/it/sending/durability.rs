//! Crashes, stops, and a database that cannot be written.

use std::collections::HashSet;

use belfry::sql;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// Sends from 8 connections until the node stops taking messages, and notes each delivery that it accepted.
async fn send_until_refused(client: Client, accepted: &Mutex<HashSet<String>>) {
    let sender = async |_| {
        for _ in 0..2_000 {
            let request = client.request("POST", "/v1/messages").json(&json!({"channel": "hook"}));
            let Some(reply) = Reply::of(request).await.ok().filter(|reply| reply.status == 202) else {
                break;
            };
            accepted.lock().insert(text(&reply.json["deliveries"][0]["id"]));
        }
    };
    join_all((0..8).map(sender)).await;
}

fn arrived(receiver: &Receiver) -> HashSet<String> {
    receiver.received().iter().map(|request| request.headers["webhook-id"].clone()).collect()
}

#[tokio::test]
async fn kill_9_under_load_loses_nothing_that_was_accepted() {
    let (mut belfry, receiver) = with_hook(json!({"timeout": "1m"})).await;
    // Calls hang from the hundredth on, so that the kill finds deliveries sent, under way, held and queued.
    receiver.answer_next((0..2_000).map(|index| if index < 100 { Answer::ok() } else { Answer::hang() }));
    let accepted = Mutex::default();
    tokio::join!(send_until_refused(belfry.client(), &accepted), async {
        until("it is under load", async || receiver.count() > 100 && accepted.lock().len() >= 300).await;
        belfry.kill();
    });
    let interrupted = receiver.received()[100].headers["webhook-id"].clone();
    receiver.open();
    belfry.boot().await;
    belfry.all_ended().await;
    assert!(arrived(&receiver).is_superset(&accepted.lock()));
    assert_eq!(belfry.ends_as(&interrupted, "sent").await["timeline"][1]["kind"], "recovered");
}

#[tokio::test]
async fn sigterm_under_load_finishes_its_calls_and_repeats_nothing() {
    let (mut belfry, receiver) = with_hook(json!({"timeout": "1m"})).await;
    receiver.answer_next((0..2_000).map(|index| if index < 50 { Answer::ok() } else { Answer::hang() }));
    let accepted = Mutex::default();
    tokio::join!(send_until_refused(belfry.client(), &accepted), async {
        until("it is under load", async || receiver.count() > 50 && accepted.lock().len() >= 150).await;
        belfry.signal(libc::SIGTERM);
    });
    receiver.open();
    assert!(belfry.exit().await.success());
    belfry.boot().await;
    belfry.all_ended().await;
    assert!(arrived(&receiver).is_superset(&accepted.lock()));
    assert_eq!(receiver.count(), arrived(&receiver).len());
}

#[tokio::test]
async fn idle_connections_and_long_polls_do_not_hold_up_a_stop() {
    // Far past the harness's patience, so that a stop which waits it out fails.
    let mut belfry = Belfry::builder().env("BELFRY_SHUTDOWN_GRACE", "10m").start().await;
    belfry.put("/v1/channels/queue", json!({"provider": {"type": "pull"}})).await.ok();
    let mut idle = TcpStream::connect(belfry.url().trim_start_matches("http://")).await.unwrap();
    idle.write_all(b"GET /healthz HTTP/1.1\r\nHost: belfry\r\n\r\n").await.unwrap();
    assert!(idle.read(&mut [0; 1024]).await.unwrap() > 0);
    let client = belfry.client();
    let waiting = client.post("/v1/messages?wait=60s", json!({"channel": "queue", "delay": "1h"}));
    let polling =
        Reply::of(client.request("POST", "/v1/channels/queue/receive").json(&json!({"wait": "60s"})));
    let (waited, ..) = tokio::join!(waiting, polling, async {
        until("the message is stored", async || belfry.status_of("queue").await["pending"] == 1).await;
        belfry.stop().await;
    });
    assert_eq!(waited.expect(202)["deliveries"][0]["status"], "pending");
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[allow(unsafe_code)]
async fn a_full_disk_gives_503_and_recovers_with_no_outcome_lost() {
    // SAFETY: this installs no handler. The child inherits it, so that its writes fail instead of killing it.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let (belfry, receiver) = (Belfry::builder().sqlite().start().await, Receiver::start().await);
    let limit_files = |bytes| {
        let limits = Some((bytes, rlimit::INFINITY));
        rlimit::prlimit(belfry.pid() as i32, rlimit::Resource::FSIZE, limits, None).unwrap();
    };
    belfry.webhook("hook", &receiver, json!({})).await;
    receiver.answer(Answer::hang());
    let early = belfry.send_one(json!({"channel": "hook", "body": "early"})).await;
    receiver.wait_for(1).await;

    limit_files(0);
    receiver.open();
    let late = json!({"channel": "hook", "body": "late", "idempotency_key": "k"});
    for _ in 0..3 {
        let refused = belfry.submit(late.clone()).await;
        assert_eq!((refused.status, refused.header("retry-after")), (503, "1"));
    }
    belfry.get("/readyz").await.expect(503);
    assert_eq!(belfry.delivery_now(&early).await["status"], "pending");

    limit_files(rlimit::INFINITY);
    until("it is ready again", async || belfry.get("/readyz").await.status == 200).await;
    belfry.send_one(late).await;
    belfry.all_ended().await;
    assert_eq!(receiver.bodies(), ["early", "late"]);
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused_untouched() {
    let (mut belfry, receiver) = with_hook(json!({})).await;
    let id = belfry.send_one(json!({"channel": "hook", "delay": "1h"})).await;
    belfry.stop().await;
    let store = belfry.store().await;
    let run = async |statement| {
        let mut conn = store.write().await.unwrap();
        conn.execute(statement).await.unwrap();
        conn.commit().await.unwrap();
    };
    run(sql!("UPDATE _sqlx_migrations SET version = version + 9000")).await;
    assert!(belfry.try_boot().await.unwrap_err().contains("newer Belfry"));
    let traces = sql!(
        "SELECT COUNT(*) FROM _sqlx_migrations WHERE version < 9000 UNION ALL SELECT COUNT(*) FROM terms"
    );
    assert_eq!(store.read().await.unwrap().all::<i64>(traces).await.unwrap(), [0, 0]);

    run(sql!("UPDATE _sqlx_migrations SET version = version - 9000")).await;
    belfry.boot().await;
    belfry.waits_for(&id, "schedule").await;
    assert_eq!(receiver.count(), 0);
}
