//! Who did what, and when.

use serde::Serialize;
use utoipa::ToSchema;

use crate::model::Time;
use crate::store::{Conn, FromRow, OnConflict, Result, Row};
use crate::{sql, values};

const SELECT_AUDIT: &str = "SELECT id, happened_at, actor, action, subject, detail FROM audit ";

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct AuditEntry {
    pub at: Time,
    /// `admin-token`, `user:NAME`, `key:APP/ID` or `system`.
    pub actor: String,
    /// A verb such as `create`, `update`, `delete`, `retry` or `cancel`.
    pub action: String,
    /// What it was done to, such as `channel:ops-mail` or an id.
    pub subject: String,
    /// For an update, the fields that changed; never their values.
    pub detail: Option<String>,
}

impl FromRow for AuditEntry {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (at, actor, action, subject, detail) = FromRow::from_row(row)?;
        Ok(Self { at, actor, action, subject, detail })
    }
}

#[derive(Debug)]
pub struct AuditFilter<'a> {
    pub actor: Option<&'a str>,
    pub action: Option<&'a str>,
    pub subject: Option<&'a str>,
    pub before: i64,
}

impl Conn {
    pub async fn add_to_audit(&mut self, entries: Vec<AuditEntry>) -> Result<()> {
        let row =
            |entry: AuditEntry| values![entry.at, entry.actor, entry.action, entry.subject, entry.detail];
        let rows = entries.into_iter().map(row).collect();
        self.insert("audit (happened_at, actor, action, subject, detail)", rows, OnConflict::Fail).await?;
        Ok(())
    }

    /// Newest first, each with its position in the log.
    pub async fn audit(&mut self, filter: AuditFilter<'_>, limit: usize) -> Result<Vec<(i64, AuditEntry)>> {
        let mut sql = sql!(SELECT_AUDIT).push("WHERE id < ?").bind(filter.before);
        for (condition, value) in [
            (" AND actor = ?", filter.actor),
            (" AND action = ?", filter.action),
            (" AND subject = ?", filter.subject),
        ] {
            if let Some(value) = value {
                sql = sql.push(condition).bind(value);
            }
        }
        self.all(sql.push(" ORDER BY id DESC LIMIT ?").bind(limit)).await
    }

    /// Oldest first.
    pub async fn audit_after(&mut self, position: i64, limit: usize) -> Result<Vec<(i64, AuditEntry)>> {
        self.all(sql!(SELECT_AUDIT).append(sql!("WHERE id > ? ORDER BY id LIMIT ?", position, limit))).await
    }

    pub async fn replace_audit_subjects(&mut self, positions: &[i64], subject: &str) -> Result<()> {
        self.execute_in(sql!("UPDATE audit SET subject = ? WHERE id IN ", subject), positions).await.map(drop)
    }

    pub async fn remove_from_audit(&mut self, positions: &[i64]) -> Result<()> {
        self.execute_in(sql!("DELETE FROM audit WHERE id IN "), positions).await.map(drop)
    }
}
