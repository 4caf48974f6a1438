//! Removing a person from finished deliveries.

use crate::model::{DeliveryId, MessageId, Status, Time};
use crate::sql;
use crate::store::{Conn, Result};

/// It replaces the reason, and marks the delivery as erased.
const ERASED: &str = "its recipient's data was erased";

impl Conn {
    /// Gives those that are pending, which it leaves alone.
    pub async fn erase_deliveries(&mut self, ids: &[DeliveryId], now: Time) -> Result<Vec<DeliveryId>> {
        let dialect = self.dialect();
        let select = sql!("SELECT id, message_id, status FROM deliveries").push(dialect.by_primary_key());
        let rows: Vec<(DeliveryId, MessageId, Status)> =
            self.all_in(select.push("WHERE id IN "), ids, dialect.for_update()).await?;
        let (pending, finished): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.2 == Status::Pending);
        let (ids, mut messages): (Vec<_>, Vec<_>) = finished.into_iter().map(|row| (row.0, row.1)).unzip();

        // Like any sensitive delivery that has ended, it then cannot be sent again.
        let update = sql!("UPDATE deliveries")
            .push(dialect.by_primary_key())
            .push("SET recipient = NULL, contact = NULL, data = NULL, is_sensitive = 1, reason = ?, update_time = ")
            .push(dialect.greatest())
            .append(sql!("(update_time + 1, ?) WHERE id IN ", ERASED, now));
        self.execute_in(update, &ids).await?;
        self.execute_in(sql!("UPDATE events SET detail = NULL, reply = NULL WHERE delivery_id IN "), &ids)
            .await?;

        messages.dedup();
        let select = sql!("SELECT id, fan_out FROM messages WHERE id IN ");
        for (id, fan_out) in self.all_in::<(MessageId, usize), _>(select, &messages, "").await? {
            self.erase_message_if_theirs(id, fan_out).await?;
        }
        Ok(pending.into_iter().map(|row| row.0).collect())
    }

    /// A message that also went to others is theirs too, and stays until the last of them is erased.
    async fn erase_message_if_theirs(&mut self, id: MessageId, fan_out: usize) -> Result<()> {
        let update = sql!(
            "UPDATE messages SET content = NULL, tags = NULL, ordering_key = NULL WHERE id = ? AND NOT EXISTS (
               SELECT 1 FROM deliveries WHERE deliveries.id BETWEEN ? AND ? AND message_id = ?
               AND (reason IS NULL OR reason <> ?))",
            id,
            id,
            id.delivery(fan_out),
            id,
            ERASED,
        );
        self.execute(update).await.map(drop)
    }
}
