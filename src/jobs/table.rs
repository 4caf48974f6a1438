//! An upload as a job works through it: row by row from the cursor, with no recipient served twice.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

use super::run::Run;
use super::sheet::{Header, Row};
use super::{JobError, Jobs};
use crate::model::{Invalid, UploadId};

const LISTS_AT_ONCE: u32 = 128;

pub struct Table {
    upload: UploadId,
    pub header: Header,
    /// The position of the column that says whom a row is for.
    pub key: usize,
    total: u64,
    /// The chunk that was read last, without the header.
    chunk: Vec<Row>,
    /// Its position, and the count of edits to uploads when it was read.
    read_at: (u32, u64),
    /// Hashes of those who have been served. A tree, since a hash table doubles in size as it grows.
    served: BTreeSet<i64>,
}

pub fn no_upload() -> Invalid {
    Invalid::new("upload", "there is no such upload; it may have expired")
}

impl Table {
    /// `column` is the key column's name, as the request gives it in `field`.
    pub async fn open(jobs: &Jobs, id: UploadId, field: &str, column: &str) -> Result<Self, JobError> {
        let read_at = (0, jobs.upload_edits.load(SeqCst));
        let found = jobs.upload(id).await?.zip(jobs.upload_chunk(id, 0).await?);
        let (upload, mut head) = found.ok_or_else(no_upload)?;
        let (header, key) =
            Header::with_column(&head, &upload.origin, column).map_err(|fault| fault.under(field))?;
        let total = upload.rows + upload.head_rows - header.height as u64;
        head.drain(..header.height);
        Ok(Self { upload: id, header, key, total, chunk: head, read_at, served: BTreeSet::new() })
    }

    /// The first few hundred.
    pub fn first_rows(&self) -> &[Row] {
        &self.chunk
    }

    /// Picks up where the job stands.
    pub async fn resume(&mut self, run: &mut Run<'_>) -> Result<(), JobError> {
        for from in (0..run.job.progress.lists).step_by(LISTS_AT_ONCE as usize) {
            self.served
                .extend(run.jobs.store.read().await?.job_lists(run.job.id, from, LISTS_AT_ONCE).await?);
        }
        run.job.progress.total = Some(self.total);
        run.save().await
    }

    pub fn is_finished(&self, run: &Run<'_>) -> bool {
        run.job.progress.processed() >= self.total
    }

    /// Waits for the next step, and takes up to `most` rows for it.
    pub async fn next_rows(&mut self, run: &mut Run<'_>, most: usize) -> Result<Vec<Row>, JobError> {
        let size = run.next_step().await?.min(most);
        let position = run.job.progress.parts_used;
        let wanted = (position, run.jobs.upload_edits.load(SeqCst));
        if self.read_at != wanted {
            self.chunk = run.jobs.upload_chunk(self.upload, position).await?.ok_or_else(no_upload)?;
            self.chunk.drain(..if position == 0 { self.header.height } else { 0 });
            self.read_at = wanted;
        }
        let rest = self.chunk.iter_mut().skip(run.job.progress.offset);
        let rows: Vec<_> = rest.take(size).map(std::mem::take).collect();
        run.advance(rows.len(), self.chunk.len());
        Ok(rows)
    }

    /// Whom the row is for, or why it is a bad row.
    pub fn key<'a>(&self, row: &'a Row) -> Result<&'a str, String> {
        self.header.check(row)?;
        Some(row.cell(self.key)).filter(|key| !key.is_empty()).ok_or_else(|| "it has no recipient".into())
    }

    /// Counts the row as done, as a repeat or as bad, by whom it turned out to be for. True if it is to be done.
    pub fn admit(&mut self, run: &mut Run<'_>, row: &Row, recipient: Result<&str, &str>) -> bool {
        let item = format_args!("row {}", row.number);
        let hash = match recipient {
            Ok(recipient) => {
                run.jobs.catalog.cipher().keyed_hash([&run.job.id.0.to_le_bytes(), recipient.as_bytes()])
            }
            Err(cause) => {
                run.skip(item, cause);
                return false;
            }
        };
        let hash = u128::from_le_bytes(hash) as i64;
        let is_new = self.served.insert(hash);
        if is_new {
            run.job.progress.done += 1;
            run.remember([hash]);
        } else {
            run.repeat(item);
        }
        is_new
    }
}
