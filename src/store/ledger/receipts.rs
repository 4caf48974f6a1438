//! Providers' receipts. One can come before its attempt is recorded, so both sides meet in one locked row.

use std::collections::HashMap;

use super::LedgerTx;
use super::lanes::distinct;
use crate::model::{DeliveryId, Event, EventKind, Hash, Name, Span, Status, hash_of};
use crate::store::{OnConflict, Result};
use crate::{sql, values};

const INTO_RECEIPTS: &str = "receipts (hash, delivery_id, status, detail, expires_at)";
const KEPT_FOR: Span = Span::days(7);

/// What is known under one of a vendor's references: whose it is, what became of it, or both.
#[derive(Debug, Clone)]
pub struct Report {
    hash: Hash,
    delivery_id: Option<DeliveryId>,
    status: Option<Status>,
    detail: Option<String>,
}

impl Report {
    fn blank(channel: &Name, reference: &str) -> Self {
        Self {
            hash: hash_of([channel.as_bytes(), reference.as_bytes()]),
            delivery_id: None,
            status: None,
            detail: None,
        }
    }

    pub fn sent(channel: &Name, reference: &str, delivery: DeliveryId) -> Self {
        Self { delivery_id: Some(delivery), ..Self::blank(channel, reference) }
    }

    pub fn receipt(channel: &Name, reference: &str, delivered: bool, detail: Option<String>) -> Self {
        let status = if delivered { Status::Delivered } else { Status::Undelivered };
        Self { status: Some(status), detail, ..Self::blank(channel, reference) }
    }
}

/// Delivered outranks undelivered, so that the order of receipts does not matter.
fn improves(status: Status, on: Option<Status>) -> bool {
    matches!((on, status), (None | Some(Status::Sent), _) | (Some(Status::Undelivered), Status::Delivered))
}

impl LedgerTx {
    pub async fn match_receipts(&mut self, reports: &[Report]) -> Result<()> {
        if reports.is_empty() {
            return Ok(());
        }
        let expires_at = self.now + KEPT_FOR.0;
        let hashes = distinct(reports.iter().map(|report| report.hash));
        let blank = hashes
            .iter()
            .map(|hash| values![hash, None::<i64>, None::<i64>, None::<i64>, expires_at])
            .collect();
        self.conn.insert(INTO_RECEIPTS, blank, OnConflict::Replace(&["expires_at"])).await?;
        let select = sql!("SELECT hash, delivery_id, status, detail FROM receipts WHERE hash IN ");
        let stored: Vec<(Hash, _, _, _)> = self.conn.all_in(select, &hashes, "").await?;
        let mut known: HashMap<_, _> = stored
            .into_iter()
            .map(|(hash, delivery_id, status, detail)| (hash, Report { hash, delivery_id, status, detail }))
            .collect();
        for report in reports {
            let Some(merged) = known.get_mut(&report.hash) else { continue };
            merged.delivery_id = report.delivery_id.or(merged.delivery_id);
            if report.status.is_some_and(|status| improves(status, merged.status)) {
                (merged.status, merged.detail) = (report.status, report.detail.clone());
            }
        }
        let row = |known: &Report| {
            values![known.hash, known.delivery_id, known.status, known.detail.as_deref(), expires_at]
        };
        let replace = OnConflict::Replace(&["delivery_id", "status", "detail"]);
        self.conn.insert(INTO_RECEIPTS, known.values().map(row).collect(), replace).await?;

        let matched: HashMap<_, _> = known
            .into_values()
            .filter_map(|report| Some((report.delivery_id?, (report.status?, report.detail))))
            .collect();
        let mut deliveries = self.lock(&matched.keys().copied().collect::<Vec<_>>()).await?;
        deliveries.retain(|delivery| improves(matched[&delivery.id].0, Some(delivery.status)));
        for delivery in &mut deliveries {
            let (status, detail) = matched[&delivery.id].clone();
            let told = detail
                .as_ref()
                .map_or(status.as_str().into(), |detail| format!("{}: {detail}", status.as_str()));
            let event = Event::new(delivery.id, EventKind::Receipt, Some(told), self.now);
            self.events.push(Event { channel: delivery.channel.clone(), ..event });
            (delivery.status, delivery.reason) = (status, detail.filter(|_| status == Status::Undelivered));
        }
        self.save(deliveries).await
    }
}
