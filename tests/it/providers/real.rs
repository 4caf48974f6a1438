//! What real Mailpit and ntfy servers make of Belfry's messages.

use belfry::model::Outcome;
use belfry::providers::{OutboundConfig, Outgoing};
use serde_json::{Value, json};

use super::{Note, build, try_build};
use crate::support::required_env;

fn variable(name: &str) -> String {
    required_env(&format!("BELFRY_TEST_{name}"))
}

async fn get(url: String) -> reqwest::Response {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    client.get(url).send().await.unwrap().error_for_status().unwrap()
}

#[tokio::test]
#[ignore = "needs Mailpit"]
async fn mailpit_reads_back_every_part() {
    let outbound = OutboundConfig { ca_files: vec![variable("CA_FILE").into()], ..OutboundConfig::default() };
    let subject = "订单已支付 😀, with a subject that is long enough to be folded over several lines: 谢谢";
    let options = json!({"smtp": {
        "cc": ["王五 <wang@example.com>"],
        "reply_to": "help@example.com",
        "attachments": [{"filename": "发票 \"1\".txt", "content_type": "text/plain", "content": "YQpi"}],
    }});
    let template = json!({"title": subject, "format": "markdown", "body": "**{{ v }}**\n.\n[看](https://x.test/)", "options": options});
    let note = Note::templated(Some("li@example.com"), template, json!({"v": "<李>"}));
    for url in ["SMTP_URL", "SMTP_TLS_URL"] {
        let settings =
            json!({"type": "smtp", "url": variable(url), "from": "\"商店, Inc.\" <shop@example.com>"});
        let outgoing = Outgoing { unsubscribe_url: Some("https://belfry.test/u/1"), ..note.outgoing() };
        let reply = try_build(settings, &outbound).unwrap().send(&outgoing).await;
        assert_eq!(reply.outcome, Outcome::Accepted, "{reply:?}");

        let excerpt = reply.excerpt.unwrap();
        let stored =
            format!("{}/api/v1/message/{}", variable("MAILPIT_URL"), excerpt.rsplit(' ').next().unwrap());
        let mail: Value = get(stored.clone()).await.json().await.unwrap();
        for (pointer, expected) in [
            ("/Subject", subject),
            ("/From/Name", "商店, Inc."),
            ("/To/0/Address", "li@example.com"),
            ("/Cc/0/Name", "王五"),
            ("/ReplyTo/0/Address", "help@example.com"),
            ("/ListUnsubscribe/Links/0", "https://belfry.test/u/1"),
            ("/Attachments/0/FileName", "发票 \"1\".txt"),
        ] {
            assert_eq!(mail.pointer(pointer), Some(&json!(expected)), "{pointer}");
        }
        assert!(mail["Text"].as_str().unwrap().starts_with("<李>\r\n.\r\n看 (https://x.test/)"), "{mail}");
        assert!(mail["HTML"].as_str().unwrap().contains("<strong>&lt;李&gt;</strong>"));
        let part = format!("{stored}/part/{}", mail["Attachments"][0]["PartID"].as_str().unwrap());
        assert_eq!(get(part).await.text().await.unwrap(), "a\nb");
    }
}

#[tokio::test]
#[ignore = "needs ntfy"]
async fn ntfy_shows_even_oversize_text_as_a_message() {
    let (server, topic) = (variable("NTFY_URL"), format!("belfry-{}", fastrand::u64(..)));
    let provider = build(json!({"type": "ntfy", "base_url": server, "topic": topic}));
    let options = json!({"ntfy": {"priority": 5, "tags": ["warning"]}});
    let bodies = ["**磁盘** 😀".into(), "汉😀".repeat(2000), "x".repeat(5000), "\"".repeat(4090)];
    for (index, body) in bodies.iter().enumerate() {
        let note =
            Note::new(None, json!({"title": "告警", "body": body, "format": "markdown", "options": options}));
        let reply = note.send(&provider).await;
        assert_eq!((reply.outcome, reply.shortened), (Outcome::Accepted, index > 0), "{reply:?}");
    }
    let lines = get(format!("{server}/{topic}/json?poll=1")).await.text().await.unwrap();
    let shown: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(shown.len(), bodies.len());
    assert_eq!(
        [&shown[0]["title"], &shown[0]["message"], &shown[0]["tags"][0]],
        ["告警", "**磁盘** 😀", "warning"]
    );
    for cut in &shown[1..] {
        assert!(cut["message"].as_str().unwrap().ends_with('…') && cut.get("attachment").is_none(), "{cut}");
    }
}
