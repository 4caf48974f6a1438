//! Bulk actions, from the request that starts one until it is done.

use std::fmt::Write;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Plain, compare, nothing};
use crate::load::{USUAL_BYTES, batch, delivery_rate, keyed};
use crate::node::Node;

const ITEMS: usize = 3_000;

/// Without a pace, since the default one would be all that is measured.
async fn run(node: &Node, mut job: Value, items: usize) {
    job["rate_limit"] = json!({"count": 1_000_000, "per": "1s"});
    let ended = node.call("POST", "/v1/jobs?wait=60s", job.to_string()).await;
    assert!(ended["status"] == "done" && ended["done"].as_u64() >= Some(items as u64), "{ended}");
}

async fn rate_of(items: usize, work: impl Future) -> f64 {
    let began = Instant::now();
    work.await;
    items as f64 / began.elapsed().as_secs_f64()
}

/// Stores messages to a recipient of their own, and gives it. `target` may come with further fields.
async fn store(node: &Node, target: &str, count: usize) -> String {
    let to = format!("user{}@example.com", fastrand::u64(..));
    let fields = format!(r#"{target},"to":"{to}""#);
    node.door.batches().flood(8, count / 100, || batch(100, || keyed(&fields, USUAL_BYTES))).await;
    to
}

async fn store_sent(node: &Node, target: &str, count: usize) -> String {
    let goal = node.tap.count.get() + count;
    let to = store(node, target, count).await;
    node.tap.wait_for(goal).await;
    // For their outcomes to be committed.
    tokio::time::sleep(Duration::from_millis(100)).await;
    to
}

/// Named `n0`, `n1` and so on.
pub async fn import_contacts(node: &Node, count: usize) {
    let mut sheet = String::from("name,email,phone,locale\n");
    for row in 0..count {
        _ = writeln!(sheet, "n{row},user{}@example.com,+86138{row:08},zh-CN", fastrand::u32(..));
    }
    let upload = node.call("POST", "/v1/uploads", sheet).await;
    run(node, json!({"kind": "import", "upload": upload["id"], "contact_column": "name"}), count).await;
}

fn workbook(rows: usize) -> Result<Vec<u8>, rust_xlsxwriter::XlsxError> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, ["customer", "order"])?;
    for row in 1..=rows as u32 {
        sheet.write(row, 0, format!("user-{row}"))?.write(row, 1, fastrand::u32(..))?;
    }
    workbook.save_to_buffer()
}

pub async fn rows() {
    const HOOK: &str = r#""channel":"hook""#;
    compare("redrive, deliveries", Plain::Batches, ITEMS, nothing, async |node, count| {
        let filter = json!({"to": store_sent(node, HOOK, count).await, "status": "sent"});
        delivery_rate(&node.tap, count, run(node, json!({"kind": "redrive", "filter": filter}), count)).await
    })
    .await;
    compare("cancel, deliveries", Plain::Batches, ITEMS, nothing, async |node, count| {
        let to = store(node, r#""channel":"hook","delay":"1h""#, count).await;
        rate_of(count, run(node, json!({"kind": "cancel", "filter": {"to": to}}), count)).await
    })
    .await;
    let topic = async |node: &Node, _| {
        node.put("/v1/topics/t", json!({"subscriptions": [{"name": "s", "channel": "hook"}]})).await;
    };
    compare("replay, messages", Plain::Batches, ITEMS, topic, async |node, count| {
        let since = Timestamp::now().to_string();
        store_sent(node, r#""topic":"t""#, count).await;
        let job = json!({"kind": "replay", "topic": "t", "subscription": "s", "since": since});
        delivery_rate(&node.tap, count, run(node, job, count)).await
    })
    .await;
    compare("erase, a person's deliveries", Plain::Batches, ITEMS, nothing, async |node, count| {
        let to = store_sent(node, HOOK, count).await;
        rate_of(count, run(node, json!({"kind": "erase", "to": to}), count)).await
    })
    .await;
    compare("CSV export, deliveries", Plain::Batches, ITEMS, nothing, async |node, count| {
        let to = store_sent(node, HOOK, count).await;
        rate_of(count, node.get(&format!("/v1/deliveries.csv?to={to}"))).await
    })
    .await;
    compare("CSV upload and import, contacts", Plain::Batches, ITEMS, nothing, async |node, count| {
        rate_of(count, import_contacts(node, count)).await
    })
    .await;
    let template =
        async |node: &Node, _| node.put("/v1/templates/news", json!({"body": "Order {{ order }}"})).await;
    compare("XLSX upload and broadcast, rows", Plain::Batches, ITEMS, template, async |node, rows| {
        let file = workbook(rows).expect("a workbook");
        let sending = async {
            let upload = node.call("POST", "/v1/uploads", file).await;
            let message = json!({"channel": "hook", "template": "news"});
            let job = json!({"kind": "broadcast", "upload": upload["id"], "to_column": "customer", "message": message});
            run(node, job, rows).await
        };
        delivery_rate(&node.tap, rows, sending).await
    })
    .await;
}
