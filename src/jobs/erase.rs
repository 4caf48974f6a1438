//! Removes one person from contacts, the audit log, uploads and history.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::run::{MAX_STEP, Run};
use super::sheet::Row;
use super::{JobError, Jobs, deliveries};
use crate::history::Filter;
use crate::model::{DeliveryId, Name, Time};
use crate::providers::normalize_address;
use crate::store::Result;
use crate::store::control::AuditFilter;

const WAIT_FOR_CALLS: Duration = Duration::from_millis(200);
/// A shorter id could equal some other value in somebody else's row.
const SHORTEST_TOKEN: usize = 16;

pub enum Person<'a> {
    Contact(&'a Name),
    Address(&'a str),
}

/// What two spellings of one address have in common.
fn canonical(address: &str, region: Option<&str>) -> String {
    let kind = if address.contains('@') { "email" } else { "phone" };
    normalize_address(kind, address, region).unwrap_or_else(|_| address.into()).to_lowercase()
}

impl Person<'_> {
    /// Asked when the job is made, since a contact is gone by the time its deliveries are looked for.
    pub async fn addresses(&self, jobs: &Jobs) -> Result<Vec<String>> {
        let mut addresses = match self {
            Self::Address(address) => vec![address.to_string()],
            Self::Contact(name) => {
                let found = jobs.catalog.contacts(std::slice::from_ref(name)).await?;
                found.into_values().flat_map(|contact| contact.addresses.into_values()).collect()
            }
        };
        addresses.sort();
        addresses.dedup();
        Ok(addresses)
    }

    pub async fn erase(&self, run: &mut Run<'_>) -> Result<(), JobError> {
        // First what could send to them again, so that the search that follows misses nothing.
        if !run.job.dry_run && run.job.step == 0 {
            match self {
                Self::Contact(name) => remove_contact(run.jobs, name).await?,
                Self::Address(address) => remove_from_contacts(run.jobs, address).await?,
            }
            remove_from_uploads(run).await?;
        }
        self.select(run).await?;
        while let Some(mut ids) = run.next_selected(DeliveryId).await? {
            run.job.progress.done += ids.len() as u64;
            while !ids.is_empty() {
                let mut transaction = run.jobs.dispatcher.ledger().begin().await?;
                transaction.cancel(&ids).await?;
                transaction.commit().await?;
                ids = run.jobs.history.erase(&ids).await?;
                run.sleep(if ids.is_empty() { Duration::ZERO } else { WAIT_FOR_CALLS }).await?;
            }
            run.save().await?;
        }
        Ok(())
    }

    async fn select(&self, run: &mut Run<'_>) -> Result<(), JobError> {
        let contact = if let Self::Contact(name) = self { Some(Name::clone(name)) } else { None };
        let by_address = run
            .plan
            .addresses
            .iter()
            .map(|address| Filter { to: Some(address.clone()), ..Filter::default() });
        let by_name = contact.clone().map(|name| Filter { contact: Some(name), ..Filter::default() });
        let filters: Vec<_> = by_name.into_iter().chain(by_address).collect();
        while run.is_selecting() {
            let filter = &filters[run.job.progress.searches_done];
            let (mut ids, next) = deliveries::find(run, filter).await?;
            if contact.is_some() && filter.to.is_some() {
                let found = run.jobs.store.read().await?.deliveries(&ids).await?;
                ids = found
                    .iter()
                    .filter(|delivery| delivery.contact != contact)
                    .map(|delivery| delivery.id)
                    .collect();
            }
            run.select(ids.into_iter().map(|id| id.0).collect(), next, filters.len()).await?;
        }
        Ok(())
    }
}

/// A contact's name can be an address itself, so the audit log keeps what was done and loses to whom.
async fn remove_contact(jobs: &Jobs, name: &Name) -> Result<()> {
    jobs.catalog.delete_contact(name).await?;
    let subject = format!("contact:{name}");
    loop {
        let filter = AuditFilter { actor: None, action: None, subject: Some(&subject), before: i64::MAX };
        let entries = jobs.store.read().await?.audit(filter, MAX_STEP).await?;
        if entries.is_empty() {
            return Ok(());
        }
        let positions: Vec<_> = entries.iter().map(|(position, _)| *position).collect();
        let mut transaction = jobs.store.write().await?;
        transaction.replace_audit_subjects(&positions, "contact:(erased)").await?;
        transaction.commit().await?;
    }
}

async fn remove_from_contacts(jobs: &Jobs, address: &str) -> Result<()> {
    let address = canonical(address, jobs.catalog.snapshot().settings.default_region.as_deref());
    let mut after = Some(String::new());
    while let Some(from) = after {
        let (found, next) = jobs.store.read().await?.search_contacts(Some(&address), &from, MAX_STEP).await?;
        for (name, _) in found {
            jobs.catalog
                .update_contact(&name, |contact| {
                    contact.addresses.retain(|_, own| own.to_lowercase() != address)
                })
                .await?;
        }
        after = next.map(|name| name.to_string());
    }
    Ok(())
}

/// Empties each row that holds one of the addresses. The row stays, since jobs count their place in rows.
async fn remove_from_uploads(run: &Run<'_>) -> Result<(), JobError> {
    let (jobs, region) = (run.jobs, run.jobs.catalog.snapshot().settings.default_region.clone());
    let addresses: Vec<_> =
        run.plan.addresses.iter().map(|address| canonical(address, region.as_deref())).collect();
    let is_theirs = |row: &Row| {
        addresses.iter().any(|address| row.cells.iter().any(|cell| spells(cell, address, region.as_deref())))
    };
    let uploads = jobs.store.read().await?.uploads_expiring_by(Time(i64::MAX)).await?;
    for upload in uploads {
        let mut position = 0;
        while let Some(rows) = jobs.upload_chunk(upload, position).await? {
            if rows.iter().any(is_theirs) {
                let mut transaction = jobs.store.write().await?;
                if let Some(sealed) = transaction.upload_chunk(upload, position, true).await? {
                    let mut rows: Vec<Row> = jobs.unseal(&sealed)?;
                    rows.iter_mut().filter(|row| is_theirs(row)).for_each(|row| row.cells.clear());
                    transaction.put_upload_chunk(upload, position, jobs.seal(&rows)).await?;
                }
                transaction.commit().await?;
                jobs.upload_edits.fetch_add(1, SeqCst);
            }
            position += 1;
            run.sleep(Duration::ZERO).await?;
        }
    }
    Ok(())
}

/// `address` is canonical. Normalising is slow, so a cell must first look as if it could be the same.
fn spells(cell: &str, address: &str, region: Option<&str>) -> bool {
    let last_digits = |text: &str| {
        text.bytes()
            .rev()
            .filter(u8::is_ascii_digit)
            .take(6)
            .fold(0, |number, digit| number << 8 | u64::from(digit))
    };
    let could_be = match address.split_once('@') {
        Some((user, _)) => cell.contains('@') && cell.to_lowercase().contains(user),
        None if address.starts_with('+') => last_digits(cell) == last_digits(address),
        None => address.len() >= SHORTEST_TOKEN && cell.eq_ignore_ascii_case(address),
    };
    could_be && canonical(cell, region) == address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_theirs_only_if_it_spells_their_address() {
        for (cell, address, is_theirs) in [
            ("Li <Li@Example.com>", "li@example.com", true),
            ("ali@example.com", "li@example.com", false),
            ("138 0000 0000", "+8613800000000", true),
            ("139 0000 0000", "+8613800000000", false),
            ("42", "42", false),
        ] {
            assert_eq!(spells(cell, address, Some("CN")), is_theirs, "{cell}");
        }
    }
}
