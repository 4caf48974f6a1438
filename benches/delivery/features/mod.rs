//! Each feature at its usual size and at ten times that, on both databases, beside plain sending on the same node.

mod content;
mod inbound;
mod jobs;
mod routing;
mod sizes;

use serde_json::Value;

use crate::figures::{median, ratio, row, table, whole};
use crate::load::{CONNECTIONS, USUAL_BYTES, delivery_rate, keyed, usual_rate};
use crate::node::{Node, Store};

/// Leaves out the cells that do not have this in `FEATURE, DATABASE, SIZE.`, as for profiling one.
const ONLY: &str = "BELFRY_BENCH_ONLY";

/// What a feature is compared with.
#[derive(Clone, Copy)]
enum Plain {
    Single = 1,
    Batches = 100,
}

pub async fn all() {
    let columns = ["feature", "beside", "size", "SQLite", "at 10×", "MySQL and Redis", "at 10×"];
    table("Items a second, and their ratio to plain sending", &columns);
    sizes::rows().await;
    content::rows().await;
    routing::rows().await;
    inbound::rows().await;
    jobs::rows().await;
}

/// One row. For each cell, `set_up` runs once on a fresh node, and `run` takes turns with plain sending.
async fn compare(
    name: &str,
    plain: Plain,
    usual: usize,
    set_up: impl AsyncFn(&Node, usize),
    run: impl AsyncFn(&Node, usize) -> f64,
) {
    let (only, mut cells) = (std::env::var(ONLY).unwrap_or_default(), Vec::new());
    for (store, size) in Store::ALL.into_iter().flat_map(|store| [(store, usual), (store, usual * 10)]) {
        let is_wanted = only.split('|').any(|part| format!("{name}, {store}, {size}.").contains(part));
        let Some(node) = (if is_wanted { Node::on(store).await } else { None }) else {
            cells.push(String::new());
            continue;
        };
        set_up(&node, size).await;
        usual_rate(&node.door, &node.tap, node.round / 5, plain as usize).await;
        let (mut rates, mut ratios) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            let baseline = usual_rate(&node.door, &node.tap, node.round, plain as usize).await;
            let rate = run(&node, size).await;
            rates.push(rate);
            ratios.push(rate / baseline);
        }
        cells.push(format!("{} ({})", whole(median(rates)), ratio(median(ratios))));
    }
    if cells.iter().any(|cell| !cell.is_empty()) {
        let plain = if matches!(plain, Plain::Single) { "single" } else { "batches" };
        row(&[&name, &plain, &usual, &cells.join(" | ")]);
    }
}

async fn nothing(_: &Node, _: usize) {}

/// A round of requests to `path` that each make `fan_out` deliveries.
async fn post(node: &Node, path: &str, fan_out: usize, body: impl Fn() -> String) -> f64 {
    let (door, requests) = (node.door.at(path), node.round / fan_out);
    delivery_rate(&node.tap, requests * fan_out, door.flood(CONNECTIONS, requests, body)).await
}

/// The same for messages of the usual size. `fields` is all but their key and data.
async fn send(node: &Node, fan_out: usize, fields: impl Fn() -> String) -> f64 {
    post(node, "/v1/messages", fan_out, || keyed(&fields(), USUAL_BYTES)).await
}

/// Named `n0`, `n1` and so on.
async fn put_many(node: &Node, kind: &str, count: usize, body: Value) {
    for index in 0..count {
        node.put(&format!("/v1/{kind}/n{index}"), body.clone()).await;
    }
}

async fn put_webhooks(node: &Node, count: usize) {
    put_many(node, "channels", count, node.webhook_to("hook")).await;
}
