//! Removing a person from history.

use super::History;
use crate::model::{DeliveryId, Time};
use crate::store::Result;

/// Few enough not to hold up intake.
const IDS_AT_ONCE: usize = 64;

impl History {
    /// Removes the address, contact, data, replies and reasons of these deliveries, in the search index too,
    /// and the content of each message that has no other recipient left.
    ///
    /// Gives back those that are still pending. They are untouched: ask again once they have ended.
    pub async fn erase(&self, ids: &[DeliveryId]) -> Result<Vec<DeliveryId>> {
        let mut pending = Vec::new();
        for ids in ids.chunks(IDS_AT_ONCE) {
            let (mut transaction, now) = (self.store.write().await?, Time::now());
            pending.extend(transaction.erase_deliveries(ids, now).await?);
            if self.index.is_some() {
                transaction.note_changes(ids, now).await?;
            }
            transaction.commit().await?;
        }
        Ok(pending)
    }
}
