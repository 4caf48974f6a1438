//! What trouble on some channels, or too much of everything, does to the rest.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;

use crate::figures::{Latencies, micros_now, millis, ratio, row, table, whole};
use crate::load::{USUAL_BYTES, batch, delivery_rate, keyed, message, usual_rate};
use crate::node::Node;
use crate::sink::Behaviour;
use crate::wire::Wire;

const NEIGHBOURS: usize = 50;
const SECOND: Duration = Duration::from_secs(1);

/// Latencies of 500 messages a second on the healthy channel.
async fn healthy_traffic(node: &Node, length: Duration) -> Latencies {
    let before = node.tap.count.get();
    node.tap.wait_for(before + node.door.pace(500, length, || message("hook")).await).await;
    node.tap.take_latencies()
}

pub async fn hung_neighbours() {
    let columns = ["", "calm p99", "p99, first second", "p99, next 19 s", "allowed", "peak memory"];
    table("A healthy channel at 500/s while 50 others hang on 100,000 messages", &columns);
    let slow = Behaviour::Slow(Duration::from_millis(200));
    for (case, were_busy, healthy) in [
        ("they hang from their first call", false, Behaviour::Answer),
        ("they were busy and healthy", true, Behaviour::Answer),
        ("they were busy, and its own provider takes 200 ms", true, slow),
    ] {
        let node = Node::start().await;
        let neighbours = node.sink.tap("neighbours");
        for index in 0..NEIGHBOURS {
            node.webhook(&format!("n{index}"), "neighbours", json!({})).await;
        }
        let (start, send_at) = (Instant::now() + 11 * SECOND, jiff::Timestamp::now() + 11 * SECOND);
        let to_a_neighbour = || {
            keyed(
                &format!(r#""channel":"n{}","send_at":"{send_at}""#, fastrand::usize(..NEIGHBOURS)),
                USUAL_BYTES,
            )
        };
        let queued = if were_busy { 1_100 } else { 1_000 };
        node.door.batches().flood(8, queued, || batch(100, to_a_neighbour)).await;
        node.tap.behaviour.set(healthy);
        healthy_traffic(&node, 2 * SECOND).await;
        let calm = healthy_traffic(&node, start - Instant::now() - SECOND / 4).await.percentile(0.99);
        if were_busy {
            // Slow enough for them to fill the pool, and for 100,000 to be left.
            neighbours.behaviour.set(Behaviour::Uneven(Duration::from_millis(400)));
            healthy_traffic(&node, 4 * SECOND).await;
        }
        neighbours.behaviour.set(Behaviour::Hang);
        if !were_busy {
            tokio::time::sleep_until(start.into()).await;
        }
        let mut first = healthy_traffic(&node, SECOND).await;
        let mut rest = healthy_traffic(&node, 19 * SECOND).await;
        row(&[
            &case,
            &millis(calm),
            &first.show(0.99),
            &rest.show(0.99),
            &millis(2.0 * calm + 5.0),
            &node.process.peak_memory(),
        ]);
    }
}

pub fn urgent() -> String {
    keyed(r#""channel":"hook","type":"urgent","priority":"high""#, USUAL_BYTES)
}

pub async fn backlog() {
    let columns =
        ["live/s", "live batches/s", "drained/s", "of live", "high priority p99", "slowest", "peak memory"];
    table("A backlog of 1,000,000 on one channel", &columns);
    let node = Node::start().await;
    let live = usual_rate(&node.door, &node.tap, 100_000, 1).await;
    let batches = usual_rate(&node.door, &node.tap, 100_000, 100).await;
    node.webhook("hook", "hook", json!({"paused": true})).await;
    node.door.batches().flood(8, 10_000, || batch(100, || message("hook"))).await;
    let draining = async {
        node.webhook("hook", "hook", json!({})).await;
        node.door.pace(20, 10 * SECOND, urgent).await
    };
    let drained = delivery_rate(&node.tap, 1_000_200, draining).await;
    let mut urgent = node.tap.take_urgent();
    let memory = node.process.peak_memory();
    row(&[
        &whole(live),
        &whole(batches),
        &whole(drained),
        &ratio(drained / live),
        &urgent.show(0.99),
        &urgent.show(1.0),
        &memory,
    ]);
}

pub async fn outage() {
    table(
        "A provider that is down for 10 s, on a retry schedule of 3 s",
        &["accepted", "delivered", "dead", "calls while down", "all sent after"],
    );
    let node = Node::start().await;
    let policy = json!({"retry": {"delays": ["500ms", "1s", "1500ms"]}, "health": {"cooldown": "2s"}});
    node.webhook("hook", "hook", policy).await;
    node.tap.behaviour.set(Behaviour::Fail);
    let accepted = node.door.pace(500, 10 * SECOND, || message("hook")).await;
    node.tap.behaviour.set(Behaviour::Answer);
    let back = Instant::now();
    let took = format!("{:.1} s", (node.tap.wait_for(accepted).await - back).as_secs_f64());
    tokio::time::sleep(SECOND).await;
    let status = node.get("/v1/channels/hook/status").await;
    row(&[&accepted, &node.tap.count.get(), &status["dead"], &node.tap.failed.get(), &took]);
}

/// Offers batches at a fixed rate over many connections, whatever the answers are.
pub async fn overload() {
    let columns = [
        "held/s",
        "offered/s",
        "accepted",
        "refused (503)",
        "delivered",
        "answer p99",
        "slowest",
        "memory at 5, 10, 15, 20 s",
    ];
    table("Ten times what it can hold, for 20 s", &columns);
    let node = Node::start().await;
    let held = usual_rate(&node.door, &node.tap, 100_000, 1).await;
    let (door, length, before) = (node.door.batches(), 20 * SECOND, node.tap.count.get());
    const SENDERS: u32 = 1_000;
    let gap = Duration::from_secs_f64(f64::from(SENDERS) * 100.0 / (10.0 * held));
    let (began, counts, answers) =
        (Instant::now(), [Cell::new(0), Cell::new(0)], RefCell::new(Latencies::default()));
    let sender = async |index: u32| {
        let (mut wire, mut next) = (Wire::connect(door.address).await, began + gap * index / SENDERS);
        let mut body = batch(100, || message("hook"));
        while next.max(Instant::now()) < began + length {
            tokio::time::sleep_until(next.into()).await;
            let asked = micros_now();
            let is_accepted = door.offer(&mut wire, &body).await;
            answers.borrow_mut().add(micros_now() - asked);
            counts[usize::from(is_accepted)].update(|count| count + 100);
            if is_accepted {
                body = batch(100, || message("hook"));
            }
            next += gap;
        }
    };
    let watching = async {
        let mut readings = Vec::new();
        for _ in 0..4 {
            tokio::time::sleep(length / 4).await;
            readings.push(whole(node.process.memory()));
        }
        readings.join(", ") + " MB"
    };
    let (_, memory) = tokio::join!(join_all((0..SENDERS).map(sender)), watching);
    let ([refused, accepted], mut answers) = (counts.map(Cell::into_inner), answers.take());
    node.tap.wait_for(before + accepted).await;
    let (offered, delivered) =
        ((accepted + refused) as f64 / length.as_secs_f64(), node.tap.count.get() - before);
    row(&[
        &whole(held),
        &whole(offered),
        &accepted,
        &refused,
        &delivered,
        &answers.show(0.99),
        &answers.show(1.0),
        &memory,
    ]);
}
