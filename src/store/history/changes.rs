//! The outbox of deliveries that the search index has yet to hear of.

use crate::model::{DeliveryId, Time};
use crate::store::{Conn, OnConflict, Result};
use crate::values;

const IDS_PER_ROW: usize = 1024;

impl Conn {
    /// Call it in the transaction that inserts or changes these deliveries, if there is a search index.
    pub async fn note_changes(&mut self, ids: &[DeliveryId], now: Time) -> Result<()> {
        let packed = |ids: &[DeliveryId]| ids.iter().flat_map(|id| id.0.to_le_bytes()).collect::<Vec<u8>>();
        let rows = ids.chunks(IDS_PER_ROW).map(|ids| values![now, packed(ids)]).collect();
        self.insert("changes (noted_at, delivery_ids)", rows, OnConflict::Fail).await.map(drop)
    }
}
