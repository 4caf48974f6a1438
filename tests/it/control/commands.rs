//! `belfry send`, `history`, `redrive`, `doctor` and `admin`.

use super::start::unconfigured;
use super::{Ran, column, pipe, run};
use crate::support::*;

#[tokio::test]
async fn send_takes_flags_a_piped_body_or_a_whole_message() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({})).await;
    let data = r#"{"n":12345678901234567890123.10}"#;
    run(&belfry, &format!("send --channel hook --to li --type paid --data {data} --wait")).await.expect(0);
    pipe(&belfry, "send --channel hook --title Disk --wait 30s", "90% full\n").await.expect(0);
    let answer = pipe(&belfry, "send --json --wait", r#"{"channel": "hook", "body": "whole"}"#).await.json();
    assert_eq!(answer["deliveries"][0]["status"], "sent");

    let received = receiver.received();
    assert!(received[0].text().contains(data), "{}", received[0].text());
    assert_eq!([&received[0].json()["to"], &received[0].json()["type"]], ["li", "paid"]);
    assert_eq!([&received[1].json()["body"], &received[2].json()["body"]], ["90% full", "whole"]);
}

#[tokio::test]
async fn exit_codes_tell_outcomes_apart() {
    let (mut belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({})).await;
    receiver.answer(Answer::status(400));
    assert!(run(&belfry, "send --channel hook --body x --wait").await.expect(4).contains("dead"));
    run(&belfry, "send --channel nowhere --body x").await.fails_with("nowhere");
    run(&belfry, "send --channel hook --route r").await.expect(2);
    run(&belfry, "send --body x").await.expect(2);
    assert!(run(&belfry, "completions bash").await.expect(0).contains("--dry-run"));
    belfry.signal(libc::SIGTERM);
    until("it refuses or is gone", async || run(&belfry, "history").await.code == 3).await;
    belfry.exit().await;
}

#[tokio::test]
async fn history_filters_and_prints_text_as_text() {
    let belfry = Belfry::start().await;
    for (body, region) in [("first\u{1b}[2J", "eu"), ("second", "us"), ("third", "eu")] {
        let message = json!({"channel": "log", "body": body, "tags": {"region": region}});
        belfry.post("/v1/messages?wait=30s", message).await.ok();
    }
    let table = run(&belfry, "history --tag region:eu --since 1h --status sent").await.expect(0);
    assert!(table.contains("first") && !table.contains("second") && !table.contains('\u{1b}'), "{table}");
    let page = run(&belfry, "history --limit 2 --json").await.json();
    assert_eq!(column(&page, "preview"), ["third", "second"]);
    let timeline =
        run(&belfry, &format!("history {}", page["items"][0]["id"].as_str().unwrap())).await.expect(0);
    assert!(timeline.contains("attempt"), "{timeline}");
}

#[tokio::test]
async fn redrive_follows_its_job_to_the_end() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    receiver.answer_next(vec![Answer::status(400); 4]);
    for (channel, to) in [("hook", json!(["a", "b", "c"])), ("other", json!("d"))] {
        belfry.webhook(channel, &receiver, json!({})).await;
        belfry.post("/v1/messages?wait=30s", json!({"channel": channel, "to": to, "body": "x"})).await.ok();
    }
    assert!(run(&belfry, "redrive --dry-run").await.expect(0).starts_with("4 would be"));
    assert_eq!(run(&belfry, "redrive --channel hook --rate 50 --json").await.json()["done"], 3);
    assert!(receiver.wait_for(7).await[4..].iter().all(|request| request.path == "/hook"));
}

#[tokio::test]
async fn doctor_names_what_is_wrong_and_sets_nothing_up() {
    let mut belfry = Belfry::builder().prepare().await;
    assert!(run(&belfry, "doctor").await.expect(0).contains("to be set up"));
    assert!(!belfry.folder().join("belfry-data").exists());
    belfry.boot().await;
    assert!(run(&belfry, "doctor").await.expect(0).contains("opens the database"));

    let stranger = Receiver::start().await;
    let with_password = |scheme| stranger.url().replace("http://", &format!("{scheme}://belfry:hunter2@"));
    stranger.answer(Answer::status(401));
    for (variable, value) in [
        ("BELFRY_SECRET_KEY", format!("{}=", "A".repeat(43))),
        ("BELFRY_REDIS_URL", with_password("redis")),
        ("BELFRY_AMQP_URL", with_password("amqp")),
        ("BELFRY_ELASTICSEARCH_URL", with_password("http")),
    ] {
        belfry.env.insert(variable.into(), value);
    }
    let report = run(&belfry, "doctor --json").await.expect(1);
    let checks = serde_json::from_str::<Value>(&report).unwrap()["checks"].take();
    let failed = checks
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["verdict"] == "failed" && check["remedy"].is_string());
    assert_eq!(
        failed.map(|check| &check["check"]).collect::<Vec<_>>(),
        ["secret key", "redis", "elasticsearch", "broker"]
    );
    assert!(!report.contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs Redis, OpenSearch and RabbitMQ"]
async fn doctor_passes_servers_that_answer() {
    let with_url = |belfry: Builder, name| {
        belfry.env(&format!("BELFRY_{name}"), required_env(&format!("BELFRY_TEST_{name}")))
    };
    let belfry = ["REDIS_URL", "ELASTICSEARCH_URL", "AMQP_URL"].into_iter().fold(Belfry::builder(), with_url);
    let report = run(&belfry.prepare().await, "doctor").await.expect(0);
    assert_eq!(report.matches("answers").count(), 3, "{report}");
}

#[tokio::test]
async fn admin_recovers_the_token_and_a_password() {
    let mut belfry = unconfigured().prepare().await;
    run(&belfry, "admin token").await.fails_with("there is no database");
    belfry.boot().await;
    let old = belfry.with_token(run(&belfry, "admin token").await.expect(0).trim());
    let session = old.user("li", json!({"role": "viewer"})).await;

    let password = run(&belfry, "admin password li").await.expect(0);
    let li = belfry.sign_in(json!({"user": "li", "password": password.trim()})).await;
    li.get("/v1/users").await.expect(403);
    session.get("/v1/channels").await.expect(401);
    run(&belfry, "admin password root").await.fails_with("there is no user:root; --create");
    pipe(&belfry, "admin password root --create --stdin", "a long password\r\n").await.expect(0);
    belfry.sign_in(json!({"user": "root", "password": "a long password"})).await.get("/v1/users").await.ok();

    let new = belfry.with_token(run(&belfry, "admin token --reset").await.expect(0).trim());
    belfry.restart().await;
    old.get("/v1/users").await.expect(401);
    new.get("/v1/users").await.ok();
}

#[tokio::test]
async fn the_local_admin_token_never_goes_through_a_proxy() {
    let (belfry, proxy) =
        (Belfry::builder().env("BELFRY_LISTEN", "127.0.0.2:0").start().await, Receiver::start().await);
    let mut command = belfry.command(&["history", "--json"]);
    command.env_remove("BELFRY_URL").env("BELFRY_LISTEN", belfry.url().trim_start_matches("http://"));
    command
        .env("http_proxy", proxy.url())
        .env("HTTP_PROXY", proxy.url())
        .env_remove("no_proxy")
        .env_remove("NO_PROXY");
    assert_eq!(Ran::with_input(command, "").await.json()["items"], json!([]));
    assert_eq!(proxy.count(), 0);
}
