//! `belfry export` and `belfry apply`.

use std::fs;

use super::definitions::samples;
use super::{column, pipe, run};
use crate::support::*;

const FILE: &str = "\
# 通知
routes:
  alerts:
    channels:
      - channel: hook
channels:
  hook:
    provider:
      type: webhook
      url: ${HOOK_URL}
      headers:
        Authorization: Bearer ${HOOK_TOKEN}
templates:
  paid:
    body: |
      ${{ sum }}
      paid
users:
  li: {role: admin, password: '${HOOK_TOKEN}'}
";

async fn with_variables(url: &str) -> Belfry {
    Belfry::builder().env("HOOK_URL", url).env("HOOK_TOKEN", "hunter2: #'x").start().await
}

#[tokio::test]
async fn a_file_applies_once_however_it_was_saved() {
    let receiver = Receiver::start().await;
    let belfry = with_variables(receiver.url()).await;
    let preview = pipe(&belfry, "apply - --dry-run", FILE).await.expect(0);
    assert!(preview.contains("create route:alerts") && preview.contains("+  type: webhook"), "{preview}");
    assert!(!preview.contains("hunter2"));
    belfry.get("/v1/channels/hook").await.expect(404);

    assert!(pipe(&belfry, "apply -", FILE).await.expect(0).ends_with("4 changes made.\n"));
    belfry.post("/v1/messages", json!({"route": "alerts", "body": "x"})).await.ok();
    assert_eq!(receiver.wait_for(1).await[0].headers["authorization"], "Bearer hunter2: #'x");

    let windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()] {
        fs::write(belfry.folder().join("belfry.yaml"), bytes).unwrap();
        assert_eq!(run(&belfry, "apply belfry.yaml").await.expect(0), "No changes.\n");
    }
}

#[tokio::test]
async fn a_mistake_is_reported_with_its_line_and_nothing_changes() {
    let belfry = with_variables("http://127.0.0.1:9").await;
    let before = belfry.get("/v1/configuration").await.ok();
    for (right, wrong, report) in [
        (
            "channel: hook",
            "channel: hok",
            "line 5: routes.alerts.channels[0].channel: there is no channel:hok",
        ),
        ("headers:", "header:", "line 11: channels.hook.provider.header: unknown field"),
        ("${HOOK_URL}", "${UNSET}", "line 10: channels.hook.provider.url: the variable UNSET is not set"),
        ("templates:", "template:", "line 13: template: expected one of"),
        ("{{ sum }}", "{{ sum }", "line 15: templates.paid.body"),
        ("users:", "routes:", "line 18"),
        ("      type", "\ttype", "line 9"),
    ] {
        pipe(&belfry, "apply -", &FILE.replace(right, wrong)).await.fails_with(report);
    }
    pipe(&belfry, "apply - --prune", "").await.fails_with("expected sections");
    assert_eq!(belfry.get("/v1/configuration").await.ok(), before);
}

#[tokio::test]
async fn an_export_applies_as_no_change() {
    let belfry = Belfry::start().await;
    for (place, document) in samples() {
        belfry.put(&format!("/v1/{place}"), document).await.ok();
    }
    for export in ["export", "export --json"] {
        let exported = run(&belfry, export).await.expect(0);
        assert_eq!(pipe(&belfry, "apply - --prune --json", &exported).await.json(), json!({"changes": []}));
    }
}

#[tokio::test]
async fn pruning_keeps_to_the_sections_of_the_file() {
    let belfry = with_variables("http://127.0.0.1:9").await;
    pipe(&belfry, "apply -", FILE).await.expect(0);
    let only_log = "channels:\n  log:\n    provider: {type: log}\napps:\n";
    pipe(&belfry, "apply - --prune", only_log)
        .await
        .fails_with("do not name: channel:hook is held by route:alerts");
    pipe(&belfry, "apply - --prune", &format!("{only_log}routes:\n")).await.expect(0);
    for (kind, names) in [("channels", ["log"]), ("apps", ["default"]), ("users", ["li"])] {
        assert_eq!(column(&belfry.get(&format!("/v1/{kind}")).await.ok(), "name"), names);
    }
}
