//! Belfry beside a running Svix server, which must be allowed to call 127.0.0.1.

use std::net::ToSocketAddrs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::figures::{median, ratio, row, table, whole};
use crate::load::{CONNECTIONS, Door, USUAL_BYTES, data, delivery_rate, message, usual_rate};
use crate::node::{Node, Store};
use crate::sink::{Behaviour, Sink, Tap};
use crate::throughput::{calm_latency, relay_rate};
use crate::wire::JSON;

struct Svix {
    url: url::Url,
    token: String,
}

impl Svix {
    async fn post(&self, path: &str, body: Value) -> reqwest::Result<Value> {
        let request =
            reqwest::Client::builder().no_proxy().build()?.post(format!("{}api/v1{path}", self.url));
        request.bearer_auth(&self.token).json(&body).send().await?.error_for_status()?.json().await
    }

    /// An application with one endpoint.
    async fn door_to(&self, endpoint: String) -> Door {
        let app = self.post("/app", json!({"name": "bench"})).await.expect("Svix makes an application");
        let path = format!("/app/{}", app["id"].as_str().expect("an id"));
        self.post(&format!("{path}/endpoint"), json!({"url": endpoint}))
            .await
            .expect("Svix makes an endpoint");
        let address = self.url.authority().to_socket_addrs().ok().and_then(|mut found| found.next());
        let path = format!("/api/v1{path}/msg?with_content=false");
        Door {
            address: address.expect("a host and port"),
            token: self.token.clone(),
            path,
            content_type: JSON,
        }
    }
}

/// `eventId` is its key against repeats.
fn event() -> String {
    format!(
        r#"{{"eventType":"bench","eventId":"{:032x}","payload":{}}}"#,
        fastrand::u128(..),
        data(USUAL_BYTES)
    )
}

/// How many of 2,500 reach a healthy endpoint within 15 s, behind 2,000 for one that hangs.
async fn beside_a_hung_endpoint(
    hung: impl Future,
    healthy: &Door,
    tap: &Tap,
    body: impl Fn() -> String,
) -> String {
    hung.await;
    let before = tap.count.get();
    healthy.pace(500, Duration::from_secs(5), body).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    format!("{} of 2500", tap.count.get() - before)
}

pub async fn side_by_side() {
    let (Ok(url), Ok(token)) = (std::env::var("SVIX_URL"), std::env::var("SVIX_TOKEN")) else {
        return println!("\nThe Svix benchmark needs SVIX_URL and SVIX_TOKEN.");
    };
    let (svix, sink) = (Svix { url: url.parse().expect("SVIX_URL is a URL"), token }, Sink::start());
    let (door, tap) = (svix.door_to(sink.url("hook")).await, sink.tap("hook"));
    delivery_rate(&tap, 2_000, door.flood(CONNECTIONS, 2_000, event)).await;
    let mut ours = Vec::new();
    for store in Store::ALL {
        let Some(node) = Node::on(store).await else { continue };
        usual_rate(&node.door, &node.tap, 10_000, 1).await;
        ours.push((store, node, Vec::new()));
    }
    let (mut theirs, mut relays) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        theirs.push(delivery_rate(&tap, 10_000, door.flood(CONNECTIONS, 10_000, event)).await);
        relays.push(relay_rate().await);
        for (_, node, rates) in &mut ours {
            rates.push(usual_rate(&node.door, &node.tap, node.round * 3, 1).await);
        }
    }
    let (theirs, relay) = (median(theirs), median(relays));
    table(
        "Side by side",
        &["", "delivered/s", "of relay", "of Svix", "p50 at 500/s", "p99", "beside a hung endpoint"],
    );
    let show = |name: &str, rate: f64, [p50, p99]: [String; 2], beside: String| {
        row(&[
            &name,
            &whole(rate),
            &ratio(rate / relay),
            &format!("{:.1}", rate / theirs),
            &p50,
            &p99,
            &beside,
        ]);
    };

    for (store, node, rates) in ours {
        let latency = calm_latency(&node.door, &node.tap, || message("hook")).await;
        node.sink.tap("hung").behaviour.set(Behaviour::Hang);
        node.webhook("hung", "hung", json!({})).await;
        let filling = node.door.flood(CONNECTIONS, 2_000, || message("hung"));
        let beside = beside_a_hung_endpoint(filling, &node.door, &node.tap, || message("hook")).await;
        show(&format!("Belfry on {store}"), median(rates), latency, beside);
    }

    let latency = calm_latency(&door, &tap, event).await;
    sink.tap("hung").behaviour.set(Behaviour::Hang);
    let hung = svix.door_to(sink.url("hung")).await;
    let beside = beside_a_hung_endpoint(hung.flood(CONNECTIONS, 2_000, event), &door, &tap, event).await;
    show("Svix", theirs, latency, beside);
}
