//! The log is quiet on success, and names the request when it is not.

use crate::support::*;

/// All but the banner, which goes to standard output.
fn records(belfry: &Belfry) -> Vec<Value> {
    let log = belfry.log();
    let lines = log.lines().filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn logging_json() -> Builder {
    Belfry::builder().env("BELFRY_LOG_FORMAT", "json")
}

#[tokio::test]
async fn success_logs_nothing_and_a_refusal_logs_its_request_id() {
    let (belfry, receiver) = (logging_json().start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({})).await;
    let before = records(&belfry).len();
    let sent = belfry.post("/v1/messages?wait=30s", json!({"channel": "hook", "body": "a"})).await.ok();
    assert_eq!(sent["deliveries"][0]["status"], "sent");
    belfry.get("/readyz").await.ok();

    let refused = belfry.get("/preferences/li/news/hunter2").await;
    let [record] = &records(&belfry)[before..] else { panic!("expected one record") };
    assert_eq!(record["request_id"], refused.header("x-request-id"));
    assert_eq!(
        (&record["route"], &record["status"]),
        (&json!("/preferences/{contact}/{category}/{token}"), &json!(404))
    );
    assert!(record["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert!(!belfry.log().contains("hunter2"));
}

#[tokio::test]
async fn a_callers_request_id_is_kept_if_it_is_plain() {
    let belfry = logging_json().env("BELFRY_LOG", "warn,belfry=debug").start().await;
    for (id, is_kept) in [("order-42.a_b", true), (r#"x" level=ERROR"#, false), (&"x".repeat(65), false)] {
        let reply = belfry.with_header("x-request-id", id).get("/v1/channels").await;
        let answered = reply.header("x-request-id");
        assert_eq!(answered == id, is_kept, "{id}");
        assert!(records(&belfry).iter().any(|record| record["request_id"] == answered));
    }
    assert!(!belfry.log().contains(ADMIN_TOKEN));
}

#[tokio::test]
async fn a_callers_text_cannot_forge_a_line() {
    for format in ["text", "json"] {
        let belfry = Belfry::builder().env("BELFRY_LOG_FORMAT", format).start().await;
        let message = json!({"channel": "log", "title": "a\nforged", "body": "b\r\nforged \u{1b}[2J"});
        belfry.post("/v1/messages?wait=30s", message).await.ok();
        let log = belfry.log();
        assert_eq!(log.lines().filter(|line| line.contains("forged")).count(), 1, "{log}");
        assert!(!log.contains(['\u{1b}', '\r']), "{log}");
    }
}
