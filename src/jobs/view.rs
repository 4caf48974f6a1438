//! A job as the API shows it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::broadcast::Sample;
use super::{JobKind, JobStatus};
use crate::model::{JobId, Time};
use crate::store::jobs::JobRow;

#[derive(Debug, Serialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    pub kind: JobKind,
    pub status: JobStatus,
    pub dry_run: bool,
    /// How many items it has. Null while it is still looking for them.
    #[schema(required)]
    pub total: Option<u64>,
    /// The sum of `done`, `skipped` and `repeated`.
    pub processed: u64,
    /// In a dry run, what would be done.
    pub done: u64,
    /// Items that could not be done. The job's problems say why.
    pub skipped: u64,
    /// Rows whose recipient an earlier row has.
    pub repeated: u64,
    /// Why it failed.
    #[schema(required)]
    pub error: Option<String>,
    /// What was asked for, less `data` and what names a person or is sensitive.
    #[schema(value_type = Object)]
    pub request: serde_json::Value,
    pub created_by: String,
    pub created_at: Time,
    pub start_at: Time,
    #[schema(required)]
    pub finished_at: Option<Time>,
}

impl From<JobRow> for Job {
    fn from(job: JobRow) -> Self {
        let is_waiting = job.status == JobStatus::Running && job.start_at > Time::now().max(job.created_at);
        Self {
            id: job.id,
            kind: job.kind,
            status: if is_waiting { JobStatus::Scheduled } else { job.status },
            dry_run: job.dry_run,
            total: job.progress.total,
            processed: job.progress.processed(),
            done: job.progress.done,
            skipped: job.progress.skipped,
            repeated: job.progress.repeated,
            error: job.failure,
            request: job.request,
            created_by: job.created_by,
            created_at: job.created_at,
            start_at: job.start_at,
            finished_at: job.status.is_final().then_some(job.updated_at),
        }
    }
}

/// What a look at its file shows before a job starts.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Outlook {
    /// Of a broadcast that is not sensitive: the first rows' messages.
    pub samples: Vec<Sample>,
    /// Of an import: the file's columns that are not read. `columns` says which part of a contact one holds.
    pub ignored_columns: Vec<String>,
}

/// An item that was left out.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobProblem {
    /// `row 12`, as a spreadsheet numbers it, or the id of a delivery or a message.
    pub item: String,
    pub cause: String,
}
