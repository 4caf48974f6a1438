//! What has figures of its own: RabbitMQ, the search index, a large broadcast and the command line.

use std::fmt::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Connection, ConnectionProperties};
use serde_json::json;

use crate::figures::{median, millis, ratio, row, table, whole};
use crate::isolation::urgent;
use crate::load::{CONNECTIONS, USUAL_BYTES, delivery_rate, keyed, message, usual_rate};
use crate::node::{DATABASE, Node, on_mysql, server_url};
use crate::throughput::relay_rate;

async fn fill_queue(url: &str, count: usize, bytes: usize) -> lapin::Result<()> {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    channel
        .queue_declare("belfry.send".into(), QueueDeclareOptions::durable(), FieldTable::default())
        .await?;
    channel.confirm_select(ConfirmSelectOptions::default()).await?;
    for _ in 0..count {
        let (body, persistent) =
            (keyed(r#""channel":"hook""#, bytes), BasicProperties::default().with_delivery_mode(2));
        channel
            .basic_publish(
                "".into(),
                "belfry.send".into(),
                BasicPublishOptions::default(),
                body.as_bytes(),
                persistent,
            )
            .await?;
    }
    channel.wait_for_confirms().await.map(drop)
}

/// The queue is filled first, so that the publisher's work is not counted as Belfry's.
pub async fn broker() {
    let (Some(settings), Some(url)) = (on_mysql(DATABASE).await, server_url("AMQP")) else {
        return println!("\nThe broker benchmark needs MySQL, Redis and RabbitMQ.");
    };
    table("From RabbitMQ, on MySQL and Redis", &["payload bytes", "delivered/s", "by HTTP", "of the relay"]);
    let mut node = Node::with(settings).await;
    node.settings.push(("BELFRY_AMQP_URL", url.clone()));
    usual_rate(&node.door, &node.tap, 10_000, 1).await;
    for bytes in [USUAL_BYTES, USUAL_BYTES * 10] {
        let sending = node.door.flood(CONNECTIONS, 100_000, || keyed(r#""channel":"hook""#, bytes));
        let by_http = delivery_rate(&node.tap, 100_000, sending).await;
        node.process.kill();
        fill_queue(&url, 100_000, bytes).await.expect("RabbitMQ takes the messages");
        let tap = node.tap.clone();
        let rate = delivery_rate(&tap, 100_000, async { node.crash() }).await;
        row(&[&bytes, &whole(rate), &whole(by_http), &ratio(rate / relay_rate().await)]);
    }
}

/// How long a message takes to be found by its text, under 2,000 messages a second.
pub async fn index_lag() {
    let (Some(mut settings), Some(url)) = (on_mysql(DATABASE).await, server_url("ELASTICSEARCH")) else {
        return println!("\nThe index benchmark needs MySQL, Redis and Elasticsearch or OpenSearch.");
    };
    table("Search index at 2,000 messages/s", &["lag, median", "lag, longest"]);
    settings.push(("BELFRY_ELASTICSEARCH_URL", url));
    let node = Node::with(settings).await;
    let watching = async {
        // The index's first requests are slow while its server warms up.
        tokio::time::sleep(Duration::from_secs(15)).await;
        let mut lags = Vec::new();
        for _ in 0..60 {
            let ready = node.get("/readyz").await;
            let lag = ready["dependencies"]
                .as_array()
                .into_iter()
                .flatten()
                .find_map(|one| one["lag_seconds"].as_f64());
            lags.push(lag.expect("the index reports its lag") * 1e3);
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        lags
    };
    let (_, lags) =
        tokio::join!(node.door.pace(2_000, Duration::from_secs(32), || message("hook")), watching);
    row(&[&millis(median(lags.clone())), &millis(lags.into_iter().fold(0.0, f64::max))]);
}

async fn start_broadcast(node: &Node, rows: usize) -> (Duration, String) {
    let mut sheet = String::from("customer,name,order\n");
    (0..rows).for_each(|row| {
        _ = writeln!(sheet, "user-{row},Customer {},{}", fastrand::u16(..), fastrand::u32(..))
    });
    node.put("/v1/templates/news", json!({"body": "Dear {{ name }}, order {{ order }} has shipped."})).await;
    let began = Instant::now();
    let upload = node.call("POST", "/v1/uploads", sheet).await;
    let job = json!({"kind": "broadcast", "upload": upload["id"], "to_column": "customer", "message": {"channel": "hook", "template": "news"}});
    (began.elapsed(), job.to_string())
}

pub async fn broadcast() {
    table(
        "Broadcast from a CSV file",
        &["rows", "upload", "delivered/s", "of batches", "high priority p99", "peak memory"],
    );
    for rows in [100_000, 1_000_000] {
        let batches = {
            let node = Node::start().await;
            usual_rate(&node.door, &node.tap, 200_000, 100).await
        };
        let node = Node::start().await;
        let (upload, job) = start_broadcast(&node, rows).await;
        let seconds = rows / 100_000;
        let sending = async {
            node.call("POST", "/v1/jobs", job).await;
            node.door.pace(50, Duration::from_secs(seconds as u64), urgent).await
        };
        let rate = delivery_rate(&node.tap, rows + 50 * seconds, sending).await;
        let upload = format!("{:.1} s", upload.as_secs_f64());
        row(&[
            &rows,
            &upload,
            &whole(rate),
            &ratio(rate / batches),
            &node.tap.take_urgent().show(0.99),
            &node.process.peak_memory(),
        ]);
    }
}

pub async fn command_line() {
    table(
        "The command line, median of 5",
        &["channels and templates", "send", "history", "export", "apply, no change", "doctor", "backup"],
    );
    for count in [100, 1_000] {
        let node = Node::start().await;
        for index in 0..count {
            node.webhook(&format!("n{index}"), "hook", json!({})).await;
            node.put(&format!("/v1/templates/n{index}"), json!({"body": "Order {{ order }} is paid"})).await;
        }
        usual_rate(&node.door, &node.tap, count * 100, 100).await;
        let file = node.folder.path().join("export.yaml").display().to_string();
        std::fs::write(&file, node.cli().arg("export").output().expect("the binary runs").stdout)
            .expect("a file");
        let backup = node.folder.path().join("backup.db").display().to_string();
        let time = |arguments: &[&str]| {
            let once = |_| {
                let _ = std::fs::remove_file(&backup);
                let began = Instant::now();
                let status = node.cli().args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).status();
                assert!(status.is_ok_and(|status| status.success()), "belfry {arguments:?} failed");
                began.elapsed().as_secs_f64() * 1e3
            };
            millis(median((0..5).map(once).collect()))
        };
        let send = time(&["send", "--channel", "log", "--body", "Hello"]);
        row(&[
            &count,
            &send,
            &time(&["history"]),
            &time(&["export"]),
            &time(&["apply", &file]),
            &time(&["doctor"]),
            &time(&["backup", &backup]),
        ]);
    }
}
