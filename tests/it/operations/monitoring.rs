//! The dashboard, the alert rules and their manual fit what a node really reports.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Stdio;

use tokio::process::Command;

use super::scrape::Scrape;
use crate::support::*;

const DASHBOARD: &str = include_str!("../../../deploy/grafana/dashboards/belfry.json");
const RULES: &str = include_str!("../../../deploy/prometheus/alerts.yml");
const MANUAL: &str = include_str!("../../../docs/operations.md");

/// A node that has every kind of series: with a backlog, a dead letter, and a search index that is down.
async fn busy_node() -> (Belfry, Receiver, Scrape) {
    let receiver = Receiver::start().await;
    receiver.answer(Answer::status(400));
    let belfry = Belfry::builder().env("BELFRY_ELASTICSEARCH_URL", receiver.url()).start().await;
    belfry.webhook("hook", &receiver, json!({})).await;
    belfry.post("/v1/messages", json!({"channel": "hook", "body": "a", "delay": "1h"})).await.ok();
    belfry.post("/v1/messages", json!({"channel": "hook", "body": "b"})).await.ok();
    Scrape::once(&belfry, r#"belfry_dead_deliveries{target="channel:hook"}"#, 1.0).await;
    let has_lag = |scrape: &Scrape| scrape.value("belfry_index_lag_seconds").is_some();
    let scrape =
        eventually("the lag is known", async || Some(Scrape::of(&belfry).await).filter(has_lag)).await;
    (belfry, receiver, scrape)
}

fn panel_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| target["expr"].as_str().unwrap().into()).collect()
}

/// Each metric that `text` names, with what stands in the braces after it.
fn selectors(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices("belfry_").map(|(start, _)| {
        let rest = &text[start..];
        let (name, rest) = rest.split_at(rest.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap());
        (name, rest.strip_prefix('{').and_then(|rest| rest.split('}').next()).unwrap_or_default())
    })
}

#[tokio::test]
async fn the_dashboard_and_the_rules_select_only_series_that_exist() {
    let (.., scrape) = busy_node().await;
    let queries = panel_queries().join("\n") + RULES;
    assert!(selectors(&queries).count() > 30);
    for (name, matchers) in selectors(&queries) {
        let is_of_metric = |series: &&str| series.split('{').next() == Some(name);
        let series: Vec<_> = scrape.samples().map(|(series, _)| series).filter(is_of_metric).collect();
        assert!(!series.is_empty(), "no {name} in {}", scrape.0);
        for (label, values) in matchers.split(", ").filter_map(|matcher| matcher.split_once('"')) {
            let label = label.trim_end_matches(['=', '!', '~']);
            for value in values.trim_end_matches('"').split('|').filter(|_| label != "job") {
                let pair = format!(r#"{label}="{value}""#);
                assert!(series.iter().any(|series| series.contains(&pair)), "no {name} has {pair}");
            }
        }
    }
}

#[tokio::test]
async fn the_manual_has_every_metric_and_a_runbook_for_every_alert() {
    let (.., scrape) = busy_node().await;
    let names = |text: &str, prefix: &str| -> BTreeSet<String> {
        let named = text.lines().filter_map(|line| line.trim_start().strip_prefix(prefix));
        named.map(|rest| rest.split([' ', '`']).next().unwrap().into()).collect()
    };
    assert_eq!(names(MANUAL, "| `belfry_"), names(&scrape.0, "# TYPE belfry_"));
    assert_eq!(names(MANUAL, "### Belfry"), names(RULES, "- alert: Belfry"));
}

fn program(name: &str) -> Command {
    let mut command = Command::new(format!("{}/{name}", required_env("BELFRY_TEST_PROMETHEUS_BIN")));
    command.kill_on_drop(true);
    command
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_finds_no_fault_in_a_scrape() {
    let (belfry, _receiver, scrape) = busy_node().await;
    let file = belfry.folder().join("scrape");
    fs::write(&file, scrape.0).unwrap();
    let mut check = program("promtool");
    let output = check.args(["check", "metrics"]).stdin(File::open(file).unwrap()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn prometheus_scrapes_with_an_app_key_and_fills_every_panel() {
    let (belfry, receiver, _) = busy_node().await;
    belfry.put("/v1/apps/prometheus", json!({"metrics": true})).await.ok();
    let made = belfry.post("/v1/apps/prometheus/keys", json!({})).await.ok();
    let config = json!({"scrape_configs": [{
        "job_name": "belfry",
        "scrape_interval": "500ms",
        "authorization": {"credentials": made["key"]},
        "static_configs": [{"targets": [belfry.url().trim_start_matches("http://")]}],
    }]});
    fs::write(belfry.folder().join("prometheus.yml"), config.to_string()).unwrap();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _prometheus = program("prometheus")
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"])
        .arg(format!("--web.listen-address={address}"))
        .current_dir(belfry.folder())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    receiver.answer(Answer::status(500));
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    for query in panel_queries() {
        let query = query.replace("$job", "belfry").replace("$__rate_interval", "1m");
        until(&format!("{query} has a result"), async || {
            // Rates need traffic, both sent and failing.
            for channel in ["log", "hook"] {
                belfry.post("/v1/messages", json!({"channel": channel, "body": "a"})).await.ok();
            }
            let request = http.get(format!("http://{address}/api/v1/query")).query(&[("query", &query)]);
            Reply::of(request).await.is_ok_and(|reply| reply.json["data"]["result"][0].is_object())
        })
        .await;
    }
}
