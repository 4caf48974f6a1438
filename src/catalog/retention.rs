//! Keeps the audit log and the templates' past within bounds.

use super::Catalog;
use crate::model::{Span, Time, time_of_id};
use crate::store::Result;
use crate::store::control::AuditEntry;

const YEAR: Span = Span::days(365);
/// Of each template, however old they are.
const KEPT_REVISIONS: usize = 20;
const STEP: usize = 512;

impl Catalog {
    pub async fn remove_old_records(&self, now: Time) -> Result<()> {
        self.shorten_audit(now).await?;
        self.remove_old_revisions(now).await
    }

    /// An app can cancel as often as it sends, so what keys did goes when the messages do.
    async fn shorten_audit(&self, now: Time) -> Result<()> {
        let cutoff = now - self.snapshot().settings.retention.0;
        let has_lapsed = |entry: &AuditEntry| entry.actor.starts_with("key:") || entry.at < now - YEAR.0;
        let mut after = 0;
        loop {
            let mut entries = self.store.read().await?.audit_after(after, STEP).await?;
            entries.retain(|(_, entry)| entry.at < cutoff);
            let Some((last, _)) = entries.last() else { return Ok(()) };
            after = *last;
            let lapsed: Vec<_> =
                entries.iter().filter(|(_, entry)| has_lapsed(entry)).map(|row| row.0).collect();
            if !lapsed.is_empty() {
                let mut transaction = self.store.write().await?;
                transaction.remove_from_audit(&lapsed).await?;
                transaction.commit().await?;
            }
        }
    }

    /// A stored message may be pinned to any revision that was current since, or when its digest opened.
    async fn remove_old_revisions(&self, now: Time) -> Result<()> {
        let mut conn = self.store.read().await?;
        let oldest = conn.oldest_message_id().await?.map_or(now, |id| time_of_id(id.0).min(now));
        let surplus = conn.surplus_revisions(oldest - YEAR.0, KEPT_REVISIONS).await?;
        drop(conn);
        for ids in surplus.chunks(STEP) {
            let mut transaction = self.store.write().await?;
            transaction.remove_revisions(ids).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}
