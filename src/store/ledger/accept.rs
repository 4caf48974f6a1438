//! Storing new messages and their deliveries.

use std::collections::HashMap;
use std::sync::Arc;

use super::keys::KeyBook;
use super::{Cap, DigestSlot, Key, KeyReused, LedgerTx, Owned, Room};
use crate::model::{Delivery, Message, MessageId, Queue, Status, WaitingFor};
use crate::store::rows::{INTO_DELIVERIES, INTO_MESSAGES, delivery_row, message_row};
use crate::store::{OnConflict, Result};

/// A valid message with its fan-out, not yet stored and without ids.
#[derive(Debug, Clone)]
pub struct Prepared {
    pub message: Message,
    pub deliveries: Vec<Planned>,
    /// The idempotency key first, if there are both.
    pub keys: Vec<Key>,
}

#[derive(Debug, Clone)]
pub struct Planned {
    pub delivery: Delivery,
    /// Its contact's addresses, by which history is to find it.
    pub addresses: Vec<String>,
    pub cap: Option<Cap>,
    pub digest: Option<DigestSlot>,
    pub is_replayed: bool,
}

impl From<Delivery> for Planned {
    fn from(delivery: Delivery) -> Self {
        Self { delivery, addresses: Vec::new(), cap: None, digest: None, is_replayed: false }
    }
}

impl Prepared {
    pub fn single(message: Message, planned: impl Into<Planned>) -> Self {
        Self { message, deliveries: vec![planned.into()], keys: Vec::new() }
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        self.message.weight() + self.deliveries.iter().map(|planned| planned.delivery.weight()).sum::<usize>()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Acceptance {
    /// With the status of each delivery, in order, and the reason if it has ended.
    New(MessageId, Vec<(Status, Option<String>)>),
    Duplicate(MessageId),
}

/// A delivery on its way into the store.
pub(super) struct Arriving<'a> {
    pub delivery: Delivery,
    pub message: Arc<Message>,
    pub plan: &'a Planned,
}

impl LedgerTx {
    /// Stores each group whole, or not at all if it reuses an idempotency key for something else.
    pub async fn accept(
        &mut self,
        groups: &[&[Prepared]],
    ) -> Result<Vec<Result<Vec<Acceptance>, KeyReused>>> {
        let all: Vec<_> = groups.iter().copied().flatten().collect();
        let ids: Vec<_> = all.iter().map(|prepared| self.next_id(prepared.deliveries.len())).collect();
        let mut book = KeyBook::open(&mut self.conn, &self.state.key_log, &all, &ids, self.now).await?;
        let (mut verdicts, mut fresh, mut ids) =
            (Vec::with_capacity(groups.len()), Vec::new(), ids.as_slice());
        for group in groups {
            let own_ids = ids.split_off(..group.len()).unwrap_or_default();
            let verdict = book.judge(group, own_ids);
            for ((acceptance, prepared), id) in verdict.iter().flatten().zip(*group).zip(own_ids) {
                if matches!(acceptance, Acceptance::New(..)) {
                    fresh.push((*id, prepared));
                }
            }
            verdicts.push(verdict);
        }
        book.close(&mut self.conn, &mut self.state.key_log, self.now).await?;

        let mut statuses = self.insert(&fresh).await?.into_iter();
        let created = verdicts.iter_mut().flatten().flatten().filter_map(|acceptance| match acceptance {
            Acceptance::New(_, statuses) => Some(statuses),
            Acceptance::Duplicate(_) => None,
        });
        for (slot, (_, prepared)) in created.zip(&fresh) {
            slot.extend(statuses.by_ref().take(prepared.deliveries.len()));
        }
        Ok(verdicts)
    }

    /// Stores messages that have no keys.
    pub(super) async fn insert_keyless(&mut self, messages: &[Prepared]) -> Result<()> {
        let numbered: Vec<_> = messages.iter().map(|new| (self.next_id(new.deliveries.len()), new)).collect();
        Box::pin(self.insert(&numbered)).await.map(drop)
    }

    /// Gives the status and the reason of every delivery, in order.
    pub(super) async fn insert(
        &mut self,
        fresh: &[(MessageId, &Prepared)],
    ) -> Result<Vec<(Status, Option<String>)>> {
        let mut message_rows = Vec::with_capacity(fresh.len());
        let mut arriving = Vec::with_capacity(fresh.len());
        for &(id, prepared) in fresh {
            let mut message = Message { id, fan_out: prepared.deliveries.len(), ..prepared.message.clone() };
            if message.sensitive && message.fan_out == 0 {
                message.content = None;
            }
            message_rows.push(message_row(&message));
            let message = Arc::new(message);
            for (index, plan) in prepared.deliveries.iter().enumerate() {
                let delivery = Delivery { id: id.delivery(index), message_id: id, ..plan.delivery.clone() };
                arriving.push(Arriving { delivery, message: message.clone(), plan });
            }
        }
        self.apply_caps(&mut arriving).await?;
        self.hold_for_digests(&mut arriving).await?;
        let ordered = arriving
            .iter_mut()
            .map(|new| (&mut new.delivery, new.message.version, new.plan.is_replayed))
            .collect();
        self.join_lanes(ordered).await?;

        let statuses =
            arriving.iter().map(|new| (new.delivery.status, new.delivery.reason.clone())).collect();
        let (mut delivery_rows, mut ended) = (Vec::with_capacity(arriving.len()), Vec::new());
        let mut rooms = HashMap::new();
        for Arriving { mut delivery, message, plan } in arriving {
            self.try_fast_path(&mut delivery, &message, &mut rooms);
            if delivery.sensitive && !delivery.is_pending() {
                delivery.data = None;
            }
            delivery_rows.push(delivery_row(&delivery));
            self.state.blocks.note(&message, &delivery, &plan.addresses);
            self.changed.push(delivery.id);
            if delivery.owner.is_some() {
                self.effects.owned.push(Owned { delivery, message });
            } else if delivery.is_pending() {
                self.note_queued(&delivery);
            } else {
                ended.push(delivery);
            }
        }
        self.effects.accepted += fresh.len();
        self.conn.insert(INTO_MESSAGES, message_rows, OnConflict::Fail).await?;
        self.conn.insert(INTO_DELIVERIES, delivery_rows, OnConflict::Fail).await?;
        self.follow_up(ended).await?;
        Ok(statuses)
    }

    /// Makes a delivery that is due this node's own from the start, if there is room for it.
    fn try_fast_path(&self, delivery: &mut Delivery, message: &Message, rooms: &mut HashMap<Queue, Room>) {
        let Some(queue) = delivery.queue().filter(|_| delivery.waiting_for == WaitingFor::Turn) else {
            return;
        };
        let room = rooms.entry(queue).or_insert_with_key(|queue| self.observer.fast_path_room(queue));
        if room.take(Owned::weight(delivery, message)) {
            delivery.owner = Some(self.term);
            delivery.waiting_for = WaitingFor::Attempt;
        }
    }

    pub(super) fn note_queued(&mut self, delivery: &Delivery) {
        let Some(queue) = delivery.queue() else { return };
        match self.effects.queued.last_mut() {
            Some((last, due)) if *last == queue => *due = delivery.due.min(*due),
            _ => self.effects.queued.push((queue, delivery.due)),
        }
    }
}
