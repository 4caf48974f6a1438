//! Numbered messages, some in lanes, and a receiver that checks what becomes of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::support::*;

/// A frozen node takes a request and never answers.
const GIVE_UP_ON_NODE: Duration = Duration::from_secs(2);

/// Retries soon and for long, and is never taken for unhealthy.
pub fn persistent_channel() -> Value {
    json!({
        "timeout": "1m",
        "retry": {"delays": vec!["50ms"; 100]},
        "health": {"bad_ratio": 1.0, "slow": "1m", "cooldown": "100ms"},
    })
}

/// Within a lane, numbers must be handed in rising.
pub fn message(number: u64, lane: Option<String>, random: &mut fastrand::Rng) -> Value {
    let priority = ["high", "normal", "low"][random.usize(..3)];
    let (kind, name) = [("channel", "hook"), ("route", "both")][lane.as_ref().map_or(0, String::len) % 2];
    json!({kind: name, "ordering_key": lane, "priority": priority, "data": {"number": number, "lane": lane}})
}

/// Makes the targets that [`message`] names.
pub async fn configure(node: &Client, receiver: &Receiver) {
    for name in ["hook", "spare"] {
        node.webhook(name, receiver, persistent_channel()).await;
    }
    let channels = json!([{"channel": "spare"}, {"channel": "hook"}]);
    let route = json!({"strategy": "failover", "channels": channels, "retry": persistent_channel()["retry"]});
    node.put("/v1/routes/both", route).await.ok();
}

/// As a careful caller does: with a key, to one node after another until one has accepted it.
pub async fn hand_in(nodes: &[Client], mut message: Value, first_node: usize) {
    message["idempotency_key"] = message["data"]["number"].to_string().into();
    let began = Instant::now();
    for node in nodes.iter().cycle().skip(first_node) {
        match Reply::of(node.request("POST", "/v1/messages").json(&message).timeout(GIVE_UP_ON_NODE)).await {
            // A node that thaws may take a request that it had half read for a slow client's.
            Ok(reply) if ![408, 503].contains(&reply.status) => return drop(reply.ok()),
            _ => tokio::time::sleep(Duration::from_millis(20)).await,
        }
        assert!(began.elapsed() < PATIENCE * 2, "no node accepts {message}");
    }
}

#[derive(Default)]
pub struct Arrivals {
    /// By number: the delivery's id, and when it was last answered with 200.
    pub taken: HashMap<u64, (String, Instant)>,
    /// For each message that came again after a 200: when that was given.
    pub repeats: Vec<Instant>,
    pub under_another_id: usize,
    pub out_of_order: usize,
    lanes: HashMap<String, u64>,
}

impl Arrivals {
    /// Makes `receiver` fail one first try in `one_in`, and take note of the rest.
    pub fn watch(receiver: &Receiver, seed: u64, one_in: u32) -> Arc<Mutex<Self>> {
        let (arrivals, mut random) = (Arc::<Mutex<Self>>::default(), fastrand::Rng::with_seed(seed));
        let noted = arrivals.clone();
        receiver.answer_with(move |request| {
            let is_taken = noted.lock().note(request, random.u32(..one_in) == 0);
            Answer::status(if is_taken { 200 } else { 500 }).after(Duration::from_millis(random.u64(..5)))
        });
        arrivals
    }

    fn note(&mut self, request: &Received, fails: bool) -> bool {
        let (data, id) = (request.json()["data"].take(), &request.headers["webhook-id"]);
        let number = data["number"].as_u64().unwrap();
        if let Some((first_id, taken_at)) = self.taken.get_mut(&number) {
            self.under_another_id += usize::from(first_id != id);
            self.repeats.push(std::mem::replace(taken_at, request.at));
            return true;
        }
        // Failed tries count too: a lane's next one must not even be tried while an earlier one is open.
        if let Some(lane) = data["lane"].as_str() {
            let highest = self.lanes.entry(lane.into()).or_default();
            self.out_of_order += usize::from(number < *highest);
            *highest = number.max(*highest);
        }
        if !fails {
            self.taken.insert(number, (id.clone(), request.at));
        }
        !fails
    }
}
