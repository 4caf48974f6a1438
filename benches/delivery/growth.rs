//! What the size of history and of the configuration costs.

use std::time::Instant;

use jiff::Timestamp;
use serde_json::json;

use crate::figures::{median, millis, ratio, row, table, whole};
use crate::load::{USUAL_BYTES, delivery_rate, keyed, message, usual_rate};
use crate::node::{Node, Store};

/// Rates one by one and in batches on `node`, taking turns with what `baseline` measures.
async fn beside(name: &str, node: &Node, baseline: impl AsyncFn(usize, usize) -> f64) {
    let count = node.round * 3;
    for (per_request, how) in [(1, "one message a request"), (100, "batches of 100")] {
        let (mut rates, mut baselines) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            baselines.push(baseline(count, per_request).await);
            rates.push(usual_rate(&node.door, &node.tap, count, per_request).await);
        }
        let (rate, baseline) = (median(rates), median(baselines));
        row(&[
            &format!("{name}, {how}"),
            &whole(rate),
            &whole(baseline),
            &ratio(rate / baseline),
            &node.process.peak_memory(),
        ]);
    }
}

const COLUMNS: [&str; 5] = ["", "delivered/s", "without", "ratio", "peak memory"];

pub async fn history(store: Store, millions: usize) {
    let Some(node) = Node::on(store).await else { return };
    // The oldest messages are the hardest to find.
    node.webhook("rare", "hook", json!({})).await;
    node.put("/v1/contacts/li", json!({})).await;
    let rare =
        r#""channel":"rare","type":"rare","tags":{"order":"42"},"to":{"contact":"li"},"title":"Needle""#;
    let rare_app = node.app("rare").await;
    delivery_rate(&node.tap, 3, rare_app.flood(1, 3, || keyed(rare, USUAL_BYTES))).await;
    let early = Timestamp::now();
    for _ in 0..millions * 10 {
        usual_rate(&node.door, &node.tap, 100_000, 100).await;
        node.tap.take_latencies();
    }
    let file = std::fs::metadata(node.folder.path().join("belfry.db"));
    let size = file.map_or(String::new(), |file| {
        format!(", at {} bytes each", file.len() as usize / (millions * 1_000_000))
    });
    table(&format!("With {millions} million messages stored{size}"), &COLUMNS);
    let on_an_empty_store = async |count, per_request| {
        let empty = Node::in_database(store, "belfry_bench_empty").await.expect("its servers still run");
        usual_rate(&empty.door, &empty.tap, 10_000, per_request).await;
        usual_rate(&empty.door, &empty.tap, count, per_request).await
    };
    beside(&format!("{store}, {millions} million"), &node, on_an_empty_store).await;

    table("History's first page of 100, median of 5", &["filter", "time", "found"]);
    let middle = early + early.duration_until(Timestamp::now()) / 3;
    let timed = [format!("since={middle}"), format!("until={middle}"), format!("open_at={middle}")];
    let fixed = [
        "",
        "status=dead",
        "status=sent",
        "status=pending",
        "channel=rare",
        "app=rare",
        "to=user-4242",
        "contact=li",
        "type=rare",
        "tag=order:42",
        "q=needle",
        "q=987654321012",
        "q=user-424242",
        "q=nee",
    ];
    for filter in fixed.into_iter().chain(timed.iter().map(String::as_str)) {
        let (mut times, mut found) = (Vec::new(), 0);
        for _ in 0..5 {
            let began = Instant::now();
            found =
                node.get(&format!("/v1/deliveries?{filter}")).await["items"].as_array().map_or(0, Vec::len);
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        row(&[&filter, &millis(median(times)), &found]);
    }
}

pub async fn idle_channels() {
    let node = Node::start().await;
    for index in 0..10_000 {
        node.webhook(&format!("idle{index}"), "hook", json!({})).await;
    }
    table("With 10,000 idle channels", &COLUMNS);
    // Its history grows alike, so that only the channels differ.
    let twin = Node::start().await;
    let on_the_twin = async |count, per_request| usual_rate(&twin.door, &twin.tap, count, per_request).await;
    beside("10,000 channels", &node, on_the_twin).await;
}

pub async fn retention() {
    table(
        "Intake at 64 connections while retention removes messages",
        &["", "accepted/s", "answer p99", "database"],
    );
    let node = Node::start().await;
    let size =
        || std::fs::metadata(node.folder.path().join("belfry.db")).map_or(0, |file| file.len() / 1_000_000);
    for (case, retention) in
        [("nothing to remove", "30d"), ("retention 5 s", "5s"), ("later", "5s"), ("later still", "5s")]
    {
        node.put("/v1/settings", json!({"retention": retention})).await;
        let began = Instant::now();
        // Without keys, which are kept for their 24 hours whatever the retention is.
        let body = || message("hook").replace("idempotency_key", "type");
        let mut answers = node.door.flood(64, 400_000, body).await;
        row(&[
            &case,
            &whole(400_000.0 / began.elapsed().as_secs_f64()),
            &answers.show(0.99),
            &format!("{} MB", size()),
        ]);
    }
}
