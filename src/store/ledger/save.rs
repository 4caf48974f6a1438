//! Writing a delivery's new state, with all that follows from its end.

use std::collections::HashMap;

use serde::Serialize;

use super::{LedgerTx, Prepared};
use crate::model::json::{self, RawJson};
use crate::model::{Content, Delivery, DeliveryId, Message, MessageId, Name, Status, Target};
use crate::store::rows::{INTO_DELIVERIES, SELECT_DELIVERIES, delivery_row, index_values};
use crate::store::{OnConflict, Result, Sql};
use crate::{sql, values};

const CHANGEABLE: &[&str] = &[
    "channel",
    "recipient",
    "status",
    "reason",
    "waiting_for",
    "due",
    "owner",
    "tries",
    "claim",
    "deadline",
    "cancel_requested",
    "finished_at",
    "update_time",
    "data",
    "queue",
    "sweep_at",
    "lingered",
];

/// The `data` of what an app's `status_channel` is sent. It names no person, so erasing one need not find it.
#[derive(Serialize)]
struct StatusEvent<'a> {
    id: DeliveryId,
    message_id: MessageId,
    status: Status,
    reason: Option<&'a str>,
    channel: Option<&'a Name>,
}

impl LedgerTx {
    /// Reads deliveries, and keeps other nodes from changing them.
    pub(super) async fn lock(&mut self, ids: &[DeliveryId]) -> Result<Vec<Delivery>> {
        let dialect = self.conn.dialect();
        let select = sql!(SELECT_DELIVERIES).push(dialect.by_primary_key()).push("WHERE id IN ");
        self.conn.all_in(select, ids, dialect.for_update()).await
    }

    /// Makes the same `assignments` to many deliveries, which costs far less than writing their rows.
    pub(super) async fn update(&mut self, ids: Vec<DeliveryId>, assignments: Sql) -> Result<()> {
        let dialect = self.conn.dialect();
        let update = sql!("UPDATE deliveries")
            .push(dialect.by_primary_key())
            .push("SET update_time = ")
            .push(dialect.greatest())
            .append(sql!("(update_time + 1, ?), ", self.now));
        self.conn.execute_in(update.append(assignments).push(" WHERE id IN "), &ids).await?;
        self.changed.extend(ids);
        Ok(())
    }

    /// Writes deliveries that this node owned or this transaction has locked.
    pub(super) async fn save(&mut self, deliveries: Vec<Delivery>) -> Result<()> {
        let mut alike: HashMap<_, Vec<DeliveryId>> = HashMap::new();
        let (mut whole_rows, mut ended) = (Vec::new(), Vec::new());
        for mut delivery in deliveries {
            delivery.touch(self.now);
            if delivery.is_pending() {
                self.changed.push(delivery.id);
                whole_rows.push(delivery_row(&delivery));
                self.note_queued(&delivery);
                continue;
            }
            if delivery.sensitive {
                delivery.data = None;
            }
            if delivery.sensitive || delivery.contact.is_some() || delivery.finished_at != Some(self.now) {
                self.changed.push(delivery.id);
                whole_rows.push(delivery_row(&delivery));
            } else {
                // Most ends differ in nothing but the id, and take one short statement together.
                let [_, _, lingered] = index_values(&delivery);
                let Delivery { status, reason, channel, tries, .. } = &delivery;
                let end = values![status, reason.as_deref(), channel.as_ref(), tries, lingered];
                alike.entry(end).or_default().push(delivery.id);
            }
            ended.push(delivery);
        }
        self.conn.insert(INTO_DELIVERIES, whole_rows, OnConflict::Replace(CHANGEABLE)).await?;
        for (end, ids) in alike {
            let update = sql!(
                "status = ?, reason = ?, channel = ?, tries = ?, lingered = ?, finished_at = ?,
                 owner = NULL, queue = NULL, sweep_at = NULL"
            );
            self.update(ids, end.into_iter().fold(update, Sql::bind).bind(self.now)).await?;
        }
        Box::pin(self.leave_lanes(&ended)).await?;
        self.follow_up(ended).await
    }

    /// Erases sensitive content that no delivery needs any more, and tells each app's status channel.
    pub(super) async fn follow_up(&mut self, ended: Vec<Delivery>) -> Result<()> {
        let mut sensitive: Vec<_> =
            ended.iter().filter(|end| end.sensitive).map(|end| end.message_id).collect();
        sensitive.sort_unstable();
        sensitive.dedup();
        self.erase_finished(&sensitive).await?;
        let events: Vec<_> = ended.iter().filter_map(|delivery| self.status_event(delivery)).collect();
        self.effects.ended.extend(ended);
        if events.is_empty() { Ok(()) } else { self.insert_keyless(&events).await }
    }

    async fn erase_finished(&mut self, messages: &[MessageId]) -> Result<()> {
        // Locked first: of two nodes that end a message's last deliveries, the second then sees the first.
        let dialect = self.conn.dialect();
        let select =
            sql!("SELECT id, fan_out FROM messages").push(dialect.by_primary_key()).push("WHERE id IN ");
        let locked: Vec<(MessageId, usize)> =
            self.conn.all_in(select, messages, dialect.for_update()).await?;
        let mut finished = Vec::new();
        for (id, fan_out) in locked {
            let pending = sql!(
                "SELECT id FROM deliveries WHERE id BETWEEN ? AND ? AND message_id = ? AND status = 0 LIMIT 1",
                id.delivery(0),
                id.delivery(fan_out - 1),
                id
            );
            if fan_out == 1 || self.conn.first::<DeliveryId>(pending).await?.is_none() {
                finished.push(id);
            }
        }
        self.conn
            .execute_in(sql!("UPDATE messages SET content = NULL WHERE id IN "), &finished)
            .await
            .map(drop)
    }

    fn status_event(&self, ended: &Delivery) -> Option<Prepared> {
        let target = Target::Channel(self.observer.status_channel(&ended.app).filter(|_| !ended.internal)?);
        let max_age = self.observer.max_age(&target)?;
        let event = StatusEvent {
            id: ended.id,
            message_id: ended.message_id,
            status: ended.status,
            reason: ended.reason.as_deref(),
            channel: ended.channel.as_ref(),
        };
        let status = ended.status.as_str();
        let content = Content {
            body: Some(format!("Delivery {}: {status}", ended.id)),
            data: Some(RawJson::of(&event)),
            ..Content::default()
        };
        let message = Message {
            event_type: Some(format!("belfry.delivery.{status}")),
            ..Message::new(ended.app.clone(), target.clone(), json::to_bytes(&content), self.now)
        };
        let delivery =
            Delivery { internal: true, ..Delivery::new(ended.app.clone(), target, self.now, max_age) };
        Some(Prepared::single(message, delivery))
    }
}
