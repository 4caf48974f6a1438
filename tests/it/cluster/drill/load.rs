//! Paced senders: half of the messages go by HTTP and half through the broker, and half of each are ordered.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{MissedTickBehavior, timeout};

use crate::cluster::rabbit::{Queue, with_id};
use crate::cluster::traffic;
use crate::support::*;

const HTTP_SENDERS: u32 = 32;
const LANES_PER_SENDER: u32 = 8;
const BROKER_BATCH: u32 = 25;

pub struct Load {
    wanted: u64,
    per_second: u32,
    seed: u64,
    /// Every number below this has been accepted by the time that [`Load::run`] returns.
    pub numbered: Cell<u64>,
    pub published: Cell<u64>,
    may_stop: Cell<bool>,
}

impl Load {
    pub fn new(wanted: u64, per_second: u32, seed: u64) -> Self {
        Self { wanted, per_second, seed, numbered: 0.into(), published: 0.into(), may_stop: false.into() }
    }

    pub fn has_enough(&self) -> bool {
        self.numbered.get() >= self.wanted
    }

    pub fn stop_when_enough(&self) {
        self.may_stop.set(true);
    }

    pub async fn run(&self, nodes: &[Client]) {
        tokio::join!(join_all((0..HTTP_SENDERS).map(|sender| self.post(sender, nodes))), self.publish());
    }

    /// Calls `step` at a pace at which `messages` of them make half of the rate.
    async fn pace(&self, messages: u32, mut step: impl AsyncFnMut()) {
        let mut ticks = tokio::time::interval(Duration::from_secs(2) * messages / self.per_second);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !(self.may_stop.get() && self.has_enough()) {
            step().await;
            ticks.tick().await;
        }
    }

    fn next(&self, sender: u32, random: &mut fastrand::Rng) -> (u64, Value) {
        let number = self.numbered.replace(self.numbered.get() + 1);
        let lane = random.bool().then(|| format!("{sender}-{}", random.u32(..LANES_PER_SENDER)));
        (number, traffic::message(number, lane, random))
    }

    async fn post(&self, sender: u32, nodes: &[Client]) {
        let mut random = fastrand::Rng::with_seed(self.seed << 8 | u64::from(sender));
        self.pace(HTTP_SENDERS, async || {
            let (_, message) = self.next(sender, &mut random);
            traffic::hand_in(nodes, message, random.usize(..nodes.len())).await;
        })
        .await;
    }

    /// Publishes each batch again, with the same ids, until the broker has confirmed all of it.
    async fn publish(&self) {
        let (mut random, mut queue) = (fastrand::Rng::with_seed(self.seed), None);
        self.pace(BROKER_BATCH, async || {
            let batch = Vec::from_iter((0..BROKER_BATCH).map(|n| self.next(HTTP_SENDERS + n, &mut random)));
            until("the broker confirms", async || {
                let confirmed = async {
                    let open = match queue.take() {
                        Some(open) => open,
                        None => Queue::open("belfry.send", Default::default()).await.ok()?,
                    };
                    let letters =
                        batch.iter().map(|(number, message)| (message.to_string(), with_id(number)));
                    open.try_publish(letters).await.then_some(open)
                };
                queue = timeout(Duration::from_secs(5), confirmed).await.ok().flatten();
                queue.is_some()
            })
            .await;
            self.published.set(self.published.get() + u64::from(BROKER_BATCH));
        })
        .await;
    }
}
