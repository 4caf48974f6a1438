//! The headline figures, each beside the relay's in the same run.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::figures::{median, millis, ratio, row, table, whole};
use crate::load::{CONNECTIONS, Door, batch, delivery_rate, message, usual_rate};
use crate::node::{Node, Store};
use crate::relay;
use crate::sink::{Behaviour, Sink, Tap};

const ROUNDS: usize = 3;
const WARM_UP: usize = 10_000;
const MESSAGES: usize = 100_000;

pub async fn relay_rate() -> f64 {
    let sink = Sink::start();
    let (tap, (_relay, door)) = (sink.tap("hook"), relay::start(&sink.url("hook")));
    usual_rate(&door, &tap, WARM_UP, 1).await;
    usual_rate(&door, &tap, 2 * MESSAGES, 1).await
}

/// p50 and p99 at 500 messages a second.
pub async fn calm_latency(door: &Door, tap: &Tap, body: impl Fn() -> String) -> [String; 2] {
    let mut latencies = tap.take_latencies();
    for seconds in [1, 10] {
        let before = tap.count.get();
        tap.wait_for(before + door.pace(500, Duration::from_secs(seconds), &body).await).await;
        latencies = tap.take_latencies();
    }
    [latencies.show(0.5), latencies.show(0.99)]
}

pub async fn headline() {
    let columns = ["", "delivered/s", "relay/s", "of relay", "CPU per message", "peak memory"];
    table("Throughput: 64 connections, 256-byte messages with a key each, median of 3 rounds", &columns);
    for store in Store::ALL {
        for (per_request, how) in [(1, "one message a request"), (100, "batches of 100")] {
            let Some(node) = Node::on(store).await else { continue };
            usual_rate(&node.door, &node.tap, WARM_UP, per_request).await;
            let (mut rates, mut relays, cpu) = (Vec::new(), Vec::new(), node.process.cpu_seconds());
            for _ in 0..ROUNDS {
                relays.push(relay_rate().await);
                rates.push(usual_rate(&node.door, &node.tap, MESSAGES, per_request).await);
            }
            let cpu =
                format!("{:.0} µs", (node.process.cpu_seconds() - cpu) * 1e6 / (ROUNDS * MESSAGES) as f64);
            let (rate, relay) = (median(rates), median(relays));
            row(&[
                &format!("{store}, {how}"),
                &whole(rate),
                &whole(relay),
                &ratio(rate / relay),
                &cpu,
                &node.process.peak_memory(),
            ]);
        }
    }
}

pub async fn latency() {
    table("From the request to the webhook, at 500/s", &["", "p50", "p99"]);
    let sink = Sink::start();
    let (_relay, door) = relay::start(&sink.url("hook"));
    let [p50, p99] = calm_latency(&door, &sink.tap("hook"), || message("hook")).await;
    row(&[&"relay", &p50, &p99]);
    for store in Store::ALL {
        let Some(node) = Node::on(store).await else { continue };
        let [p50, p99] = calm_latency(&node.door, &node.tap, || message("hook")).await;
        row(&[&store, &p50, &p99]);
    }
}

pub async fn idle() {
    table("At rest", &["start", "resident", "of which not the program's file", "share of a core"]);
    let mut node = Node::start().await;
    let began = Instant::now();
    node.crash();
    let (start, cpu, rest) = (began.elapsed(), node.process.cpu_seconds(), Duration::from_secs(20));
    tokio::time::sleep(rest).await;
    let share = format!("{:.2}%", (node.process.cpu_seconds() - cpu) / rest.as_secs_f64() * 100.0);
    row(&[
        &millis(start.as_secs_f64() * 1e3),
        &format!("{:.0} MB", node.process.memory()),
        &format!("{:.0} MB", node.process.private_memory()),
        &share,
    ]);
}

/// A library that makes each sync of the process that loads it take 5 ms longer.
fn slow_sync_library() -> String {
    let library = format!("{}/slow_sync.so", env!("CARGO_TARGET_TMPDIR"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/delivery/slow_sync.c");
    let built = Command::new("cc").args(["-shared", "-fPIC", "-o", &library, source]).status();
    assert!(built.is_ok_and(|status| status.success()), "cc builds {source}");
    library
}

pub async fn slow_parts() {
    table(
        "With a slow disk or a slow provider",
        &["", "delivered/s", "bound by concurrency", "of the bound"],
    );
    let node = Node::with(vec![("LD_PRELOAD", slow_sync_library())]).await;
    for connections in [16, CONNECTIONS, 256] {
        let count = connections * 300;
        let rate =
            delivery_rate(&node.tap, count, node.door.flood(connections, count, || message("hook"))).await;
        let bound = connections as f64 / 0.005;
        row(&[
            &format!("5 ms a sync, {connections} connections"),
            &whole(rate),
            &whole(bound),
            &ratio(rate / bound),
        ]);
    }
    let node = Node::start().await;
    node.tap.behaviour.set(Behaviour::Slow(Duration::from_millis(200)));
    for concurrency in [128, 1024] {
        node.webhook("hook", "hook", json!({"concurrency": concurrency})).await;
        let (count, goal) = (concurrency * 40, node.tap.count.get() + concurrency * 40);
        let sending =
            async { node.door.batches().flood(4, count / 64, || batch(64, || message("hook"))).await };
        // Timed once the ramp is over.
        let timing = async {
            let warm = node.tap.wait_for(goal - count * 3 / 4).await;
            let left = goal - node.tap.count.get();
            left as f64 / (node.tap.wait_for(goal).await - warm).as_secs_f64()
        };
        let ((_, rate), bound) = (tokio::join!(sending, timing), concurrency as f64 / 0.2);
        row(&[
            &format!("200 ms a call, concurrency {concurrency}"),
            &whole(rate),
            &whole(bound),
            &ratio(rate / bound),
        ]);
    }
}
