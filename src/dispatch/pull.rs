//! Long polling on a pull channel.

use std::time::Duration;

use tokio::time::Instant;

use super::parcel::Parcel;
use super::{Dispatcher, hold_back};
use crate::catalog::LiveChannel;
use crate::model::{Delivery, Target, Time};
use crate::providers::envelope;
use crate::store::Result;
use crate::store::ledger::{Owned, PullReceipt, Room, Visibility};
use crate::transact;

/// One answer stops growing at about this size.
const MAX_ANSWER_BYTES: usize = 8 << 20;
const SHORTEST_WAIT: Duration = Duration::from_millis(5);

pub struct Received {
    pub receipt: PullReceipt,
    /// A JSON object.
    pub envelope: Vec<u8>,
}

impl Dispatcher {
    /// Gives up to `max` due deliveries, as soon as there is one or after `wait`.
    pub async fn receive(
        &self,
        channel: &LiveChannel,
        visibility: Visibility,
        max: usize,
        wait: Duration,
    ) -> Result<Vec<Received>> {
        let (target, deadline) = (Target::Channel(channel.name.clone()), Instant::now() + wait);
        let mut arrivals = self.arrivals.listen(target.clone());
        loop {
            let queues = if channel.policy.paused {
                Vec::new()
            } else {
                self.route(|router, _| router.stored_queues(&target))
            };
            let now = Time::now();
            let soonest = queues.iter().map(|(_, due)| due.since(now)).min();
            if soonest == Some(Duration::ZERO) {
                let taken = transact!(self.ledger, |tx| {
                    let (mut room, mut taken) = (Room { count: max, bytes: MAX_ANSWER_BYTES }, Vec::new());
                    for (queue, _) in queues.iter().filter(|(_, due)| *due <= now) {
                        if room.count == 0 || room.bytes == 0 {
                            break;
                        }
                        let received = tx.receive(queue, room, visibility).await?;
                        received
                            .iter()
                            .for_each(|one| _ = room.take(Owned::weight(&one.delivery, &one.message)));
                        taken.extend(received);
                        self.route(|router, now| router.end_turn(queue, now));
                    }
                    Ok(taken)
                });
                let received = self.envelopes(channel, taken.await?).await?;
                if !received.is_empty() {
                    return Ok(received);
                }
            }
            if Instant::now() >= deadline {
                return Ok(Vec::new());
            }
            let next =
                soonest.map_or(deadline, |wait| deadline.min(Instant::now() + wait.max(SHORTEST_WAIT)));
            if self.stopping.run_until_cancelled(arrivals.wait_until(next)).await.is_none() {
                return Ok(Vec::new());
            }
        }
    }

    /// Leaves out what a contact does not want now, and what has no envelope; that dies when its receives run out.
    async fn envelopes(&self, channel: &LiveChannel, taken: Vec<Owned>) -> Result<Vec<Received>> {
        let mut received = Vec::with_capacity(taken.len());
        let names: Vec<_> = taken.iter().filter_map(|owned| owned.delivery.contact.clone()).collect();
        let contacts = self.base.catalog.contacts(&names).await?;
        let (snapshot, now) = (self.base.catalog.snapshot(), Time::now());
        for Owned { mut delivery, message } in taken {
            let contact = delivery.contact.as_ref().and_then(|name| contacts.get(name));
            let is_unwanted = |delivery: &mut Delivery| {
                contact.is_some_and(|contact| {
                    hold_back(delivery, contact, message.category.as_ref(), &snapshot, now, now)
                })
            };
            if is_unwanted(&mut delivery) {
                transact!(self.ledger, |tx| tx.amend(&[delivery.id], is_unwanted).await).await?;
                continue;
            }
            let parcel = Parcel::open(&delivery, &message, &self.base.catalog).await?;
            let envelope =
                parcel.and_then(|parcel| envelope(&parcel.outgoing(&delivery, &message, &channel.name)).ok());
            let receipt = PullReceipt { delivery: delivery.id, claim: delivery.claim };
            received.extend(envelope.map(|envelope| Received { receipt, envelope }));
        }
        Ok(received)
    }
}
