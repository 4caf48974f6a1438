//! The senders: as fast as the server answers, or at a fixed rate.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::figures::{Latencies, micros_now};
use crate::sink::Tap;
use crate::wire::Wire;

pub const CONNECTIONS: usize = 64;
pub const USUAL_BYTES: usize = 256;
const BACK_OFF: Duration = Duration::from_millis(100);

/// Where requests go.
#[derive(Clone)]
pub struct Door {
    pub address: SocketAddr,
    pub token: String,
    pub path: String,
    pub content_type: &'static str,
}

/// JSON of `bytes` bytes that says when it was made.
pub fn data(bytes: usize) -> String {
    let head = format!(r#"{{"t":{},"order":{},"note":""#, micros_now(), fastrand::u32(..));
    let word = format!("{:015x} ", fastrand::u64(..) >> 4);
    let length = bytes - head.len() - 2;
    format!("{head}{}\"}}", &word.repeat(length.div_ceil(word.len()))[..length])
}

/// With a random key. `fields` names its target, and whatever else it has.
pub fn keyed(fields: &str, bytes: usize) -> String {
    format!(r#"{{{fields},"idempotency_key":"{:032x}","data":{}}}"#, fastrand::u128(..), data(bytes))
}

/// The usual message, to one of a million recipients.
pub fn message(channel: &str) -> String {
    keyed(&format!(r#""channel":"{channel}","to":"user-{}""#, fastrand::u32(..1_000_000)), USUAL_BYTES)
}

pub fn batch(size: usize, message: impl Fn() -> String) -> String {
    format!(r#"{{"messages":[{}]}}"#, (0..size).map(|_| message()).collect::<Vec<_>>().join(","))
}

impl Door {
    pub fn at(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    pub fn batches(&self) -> Self {
        self.at("/v1/messages/batch")
    }

    /// Gives whether it was accepted; the only other answer allowed is 503.
    pub async fn offer(&self, wire: &mut Wire, body: &str) -> bool {
        let (status, reply) = wire.post(self, body).await;
        assert!(matches!(status, 200 | 202 | 503), "{status}: {}", String::from_utf8_lossy(reply));
        status != 503
    }

    /// Has `requests` accepted, each connection sending its next as soon as the last is answered.
    pub async fn flood(&self, connections: usize, requests: usize, body: impl Fn() -> String) -> Latencies {
        let (left, answers) = (Cell::new(requests), RefCell::new(Latencies::default()));
        let connection = async |_| {
            let mut wire = Wire::connect(self.address).await;
            while let Some(rest) = left.get().checked_sub(1) {
                left.set(rest);
                let (body, began) = (body(), micros_now());
                while !self.offer(&mut wire, &body).await {
                    tokio::time::sleep(BACK_OFF).await;
                }
                answers.borrow_mut().add(micros_now() - began);
            }
        };
        join_all((0..connections).map(connection)).await;
        answers.take()
    }

    /// Sends `per_second` whether or not earlier ones have been answered, and gives how many were accepted.
    pub async fn pace(&self, per_second: u32, length: Duration, body: impl Fn() -> String) -> usize {
        let (began, gap) = (Instant::now(), Duration::from_secs(1) / per_second);
        let (total, accepted) = (length.div_duration_f64(gap) as u32, Cell::new(0));
        // Each has a tenth of a second for its request before its next is due.
        let connections = per_second.div_ceil(10);
        let connection = async |first: u32| {
            let mut wire = Wire::connect(self.address).await;
            for turn in (first..total).step_by(connections as usize) {
                tokio::time::sleep_until((began + gap * turn).into()).await;
                let is_accepted = self.offer(&mut wire, &body()).await;
                accepted.set(accepted.get() + usize::from(is_accepted));
            }
        };
        join_all((0..connections).map(connection)).await;
        accepted.get()
    }
}

/// Deliveries a second, from the start of `sending` until `count` more have arrived at `tap`.
pub async fn delivery_rate<T>(tap: &Tap, count: usize, sending: impl Future<Output = T>) -> f64 {
    let (began, goal) = (Instant::now(), tap.count.get() + count);
    sending.await;
    count as f64 / (tap.wait_for(goal).await - began).as_secs_f64()
}

/// The rate of the usual messages to the channel `hook`, `per_request` at a time.
pub async fn usual_rate(door: &Door, tap: &Tap, count: usize, per_request: usize) -> f64 {
    match per_request {
        1 => delivery_rate(tap, count, door.flood(CONNECTIONS, count, || message("hook"))).await,
        size => {
            let body = || batch(size, || message("hook"));
            delivery_rate(tap, count, door.batches().flood(CONNECTIONS, count / size, body)).await
        }
    }
}
