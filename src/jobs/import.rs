//! Contacts from a spreadsheet. A row adds to what is stored: an empty cell removes nothing, and no import
//! takes back an opt-out.

use std::collections::{BTreeMap, HashMap};

use super::run::{MAX_STEP, Run};
use super::sheet::Row;
use super::table::Table;
use super::{JobError, Jobs};
use crate::model::{Contact, Invalid, Name, QuietHours, UploadId, require};
use crate::providers::ADDRESS_KINDS;

const SETTINGS: [&str; 4] = ["locale", "time_zone", "quiet_hours", "opt_out"];

pub struct Import<'a> {
    pub upload: UploadId,
    pub column: &'a str,
    pub columns: Option<&'a BTreeMap<String, String>>,
}

/// The parts of a contact that the file has, each with its column's position.
type Parts = Vec<(&'static str, usize)>;

impl Import<'_> {
    /// The file's columns that are no part of a contact.
    pub async fn ignored_columns(&self, jobs: &Jobs) -> Result<Vec<String>, JobError> {
        let (Table { header, key, .. }, parts) = self.open(jobs).await?;
        let is_read = |position| position == key || parts.iter().any(|part| part.1 == position);
        Ok(header.names().into_iter().filter(|name| !header.position(name).is_some_and(is_read)).collect())
    }

    async fn open(&self, jobs: &Jobs) -> Result<(Table, Parts), JobError> {
        let table = Table::open(jobs, self.upload, "contact_column", self.column).await?;
        let known: Vec<_> = ADDRESS_KINDS.iter().chain(&SETTINGS).copied().collect();
        for (part, column) in self.columns.into_iter().flatten() {
            let field = format!("columns.{part}");
            require(
                known.contains(&part.as_str()),
                &field,
                format_args!("expected one of {}", known.join(", ")),
            )?;
            table.header.locate(column).map_err(|fault| fault.under(&field))?;
        }
        // In the plural too, since an opt-out that goes unread is a promise broken.
        let position_of = |part: &str| match self.columns.and_then(|columns| columns.get(part)) {
            Some(column) => table.header.position(column),
            None => table.header.position(part).or_else(|| table.header.position(&format!("{part}s"))),
        };
        let parts: Parts = known.iter().filter_map(|part| Some((*part, position_of(part)?))).collect();
        require(
            !parts.is_empty(),
            "columns",
            format_args!("no column is named {}; say which is which", known.join(", ")),
        )?;
        Ok((table, parts))
    }

    pub async fn run(&self, run: &mut Run<'_>) -> Result<(), JobError> {
        let (mut table, parts) = self.open(run.jobs).await?;
        table.resume(run).await?;
        while !table.is_finished(run) {
            let rows = table.next_rows(run, MAX_STEP / 4).await?;
            let name_of = |row| table.key(row)?.parse::<Name>().map_err(String::from);
            let names: Vec<_> = rows.iter().map(name_of).collect();
            let mut transaction = run.jobs.store.write().await?;
            let stored =
                transaction.lock_contacts(&names.iter().flatten().cloned().collect::<Vec<_>>()).await?;
            let mut contacts = Vec::new();
            for (row, name) in rows.iter().zip(names) {
                let merged = name.and_then(|name| {
                    merge(run.jobs, &stored, name, row, &parts).map_err(|fault| fault.to_string())
                });
                if table.admit(run, row, merged.as_ref().map(|(name, _)| &**name).map_err(String::as_str)) {
                    contacts.extend(merged);
                }
            }
            if !run.job.dry_run {
                transaction.put_contacts(&contacts).await?;
            }
            run.record(&mut transaction).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}

fn merge(
    jobs: &Jobs,
    stored: &HashMap<Name, Contact>,
    name: Name,
    row: &Row,
    parts: &Parts,
) -> Result<(Name, Contact), Invalid> {
    let mut contact = stored.get(&name).cloned().unwrap_or_default();
    for (part, value) in parts
        .iter()
        .map(|(part, position)| (*part, row.cell(*position)))
        .filter(|(_, value)| !value.is_empty())
    {
        match part {
            "locale" => contact.locale = Some(value.into()),
            "time_zone" => contact.time_zone = Some(value.into()),
            "quiet_hours" => {
                contact.quiet_hours =
                    Some(quiet_hours(value).ok_or(Invalid::new(part, "expected hours such as 22:00-07:00"))?)
            }
            "opt_out" => {
                let snapshot = jobs.catalog.snapshot();
                for category in value.split([',', ';', '|', ' ']).filter(|category| !category.is_empty()) {
                    // "yes" would otherwise pass for an opt-out, and stop nothing.
                    let known = snapshot.categories.keys().find(|known| known.eq_ignore_ascii_case(category));
                    let unknown = || Invalid::new(part, format_args!("there is no category {category:.64}"));
                    contact.opt_out.push(known.ok_or_else(unknown)?.clone());
                }
            }
            kind => _ = contact.addresses.insert(kind.into(), value.into()),
        }
    }
    jobs.catalog.validate_contact(&mut contact)?;
    Ok((name, contact))
}

fn quiet_hours(text: &str) -> Option<QuietHours> {
    let (from, to) = text.split_once(['-', '–', '~'])?;
    Some(QuietHours { from: from.trim().parse().ok()?, to: to.trim().parse().ok()? })
}
