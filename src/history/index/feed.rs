//! Keeps the index in step with the database: the outbox first, then any refill.

use std::time::Duration;

use tokio::time::Instant;

use super::client::Client;
use super::document::{self, Bulk, month_of};
use super::state::{Refill, Stored, Survey};
use super::{Failure, placement};
use crate::model::search::MessageText;
use crate::model::{DeliveryId, Time};
use crate::store::{Conn, Store};

const IDS_PER_STEP: usize = 4096;
const BULK_BYTES: usize = 4 << 20;
const TIDY_EVERY: Duration = Duration::from_secs(600);

pub struct Feed<'a> {
    client: &'a Client,
    store: &'a Store,
    tidy_at: Instant,
}

impl<'a> Feed<'a> {
    pub fn new(client: &'a Client, store: &'a Store) -> Self {
        Self { client, store, tidy_at: Instant::now() }
    }

    /// Tells whether more work is waiting.
    pub async fn step(&mut self, survey: Survey) -> Result<bool, Failure> {
        let mut stored = self.reconcile(survey).await?;
        let changes = self.store.read().await?.oldest_changes(IDS_PER_STEP).await?;
        if !changes.ids.is_empty() {
            self.copy(&changes.ids, &mut stored).await?;
            let mut transaction = self.store.write().await?;
            transaction.forget_changes(&changes).await?;
            transaction.commit().await?;
        }
        if let Some(refill) = stored.state.refill {
            self.refill(refill, &mut stored).await?;
        }
        if self.tidy_at <= Instant::now() {
            self.tidy_at = Instant::now() + TIDY_EVERY;
            self.tidy(&mut stored).await?;
        }
        Ok(changes.has_more || stored.state.refill.is_some())
    }

    /// An index that is not on record may have missed erasures, or have been made by a write with no mapping.
    async fn reconcile(&self, survey: Survey) -> Result<Stored, Failure> {
        let has_lost = survey.has_lost();
        let Survey { mut stored, found } = survey;
        if has_lost {
            tracing::info!("filling the search index from the database");
            stored.state.indexes.retain(|month, uuid| found.get(month) == Some(uuid));
            stored.state.refill = Some(Refill { before: DeliveryId(i64::MAX), since: Time::now() });
            stored.save(self.store).await?;
        }
        for month in found.keys().filter(|month| !stored.state.indexes.contains_key(*month)) {
            self.client.delete_index(month).await?;
        }
        Ok(stored)
    }

    async fn refill(&mut self, refill: Refill, stored: &mut Stored) -> Result<(), Failure> {
        let ids = self.store.read().await?.delivery_ids_before(refill.before, IDS_PER_STEP).await?;
        self.copy(&ids, stored).await?;
        stored.state.refill = ids.get(IDS_PER_STEP - 1).map(|&before| Refill { before, ..refill });
        if stored.state.refill.is_none() {
            self.client.refresh().await?;
        }
        stored.save(self.store).await
    }

    /// Writes each delivery as it is now, and deletes the document of one that is gone.
    async fn copy(&mut self, ids: &[DeliveryId], stored: &mut Stored) -> Result<(), Failure> {
        let mut bulk = Bulk::default();
        for ids in ids.chunks(Conn::RECORDS_AT_ONCE) {
            let records = self.store.read().await?.records(ids, MessageText::from).await?;
            for &id in ids {
                let month = month_of(id);
                let has_index = stored.state.indexes.contains_key(&month);
                match records.iter().find(|(delivery, _)| delivery.id == id) {
                    Some((delivery, message)) => {
                        if !has_index {
                            self.create_index(&month, stored).await?;
                        }
                        bulk.put(&self.client.index_name(&month), delivery, message);
                    }
                    None if has_index => bulk.delete(&self.client.index_name(&month), id),
                    None => {}
                }
            }
            if bulk.0.len() > BULK_BYTES {
                self.client.bulk(std::mem::take(&mut bulk).0).await?;
            }
        }
        Ok(self.client.bulk(bulk.0).await?)
    }

    async fn create_index(&mut self, month: &str, stored: &mut Stored) -> Result<(), Failure> {
        let uuid = self.client.create_index(month, document::template()).await?;
        stored.state.indexes.insert(month.into(), uuid);
        self.tidy_at = Instant::now();
        stored.save(self.store).await
    }

    /// Gives up the months that retention has emptied, and moves the others to where they belong.
    async fn tidy(&self, stored: &mut Stored) -> Result<(), Failure> {
        let this_month = document::month_at(Time::now());
        let oldest = self.store.read().await?.oldest_delivery_id().await?;
        let first_month = oldest.map(month_of).into_iter().fold(this_month.clone(), String::min);
        if stored.state.indexes.keys().any(|month| *month < first_month) {
            stored.state.indexes.retain(|month, _| *month >= first_month);
            stored.save(self.store).await?;
        }
        if let Err(error) = placement::place(self.client, stored.state.indexes.keys(), &this_month).await {
            tracing::warn!(%error, "cannot move search indexes between hot and cold nodes");
        }
        Ok(())
    }
}
