//! Channels, routes and the other named definitions, as opaque documents in one order of versions.

use std::collections::HashMap;

use crate::model::{MessageId, Name, Target, Template, Time};
use crate::store::{Conn, FromRow, Json, OnConflict, Result, Row};
use crate::{sql, values};

#[derive(Debug)]
pub struct DefinitionRow {
    pub kind: String,
    pub name: Name,
    pub version: i64,
    /// `None` once deleted.
    pub body: Option<Vec<u8>>,
}

impl FromRow for DefinitionRow {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (kind, name, version, body) = FromRow::from_row(row)?;
        Ok(Self { kind, name, version, body })
    }
}

#[derive(Debug)]
pub struct Revision {
    pub id: i64,
    pub name: Name,
    pub created_at: Time,
    pub author: String,
    pub template: Template,
}

const SELECT_REVISIONS: &str = "SELECT id, name, created_at, author, body FROM template_revisions ";

impl FromRow for Revision {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (id, name, created_at, author, Json(template)) = FromRow::from_row(row)?;
        Ok(Self { id, name, created_at, author, template })
    }
}

/// Something that pending deliveries may still need.
#[derive(Debug)]
pub enum PendingUse<'a> {
    Target(Target),
    App(&'a Name),
    Category(&'a Name),
    Contact(&'a Name),
}

impl Conn {
    /// `None` until the first start has stored one.
    pub async fn keyring(&mut self) -> Result<Option<Vec<u8>>> {
        self.first(sql!("SELECT keyring FROM installation WHERE id = 1")).await
    }

    /// Does nothing if another node came first.
    pub async fn create_installation(&mut self, keyring: Vec<u8>) -> Result<()> {
        let row = values![1_i64, 0_i64, keyring];
        self.insert("installation (id, version, keyring)", vec![row], OnConflict::Skip).await.map(drop)
    }

    pub async fn replace_keyring(&mut self, keyring: Vec<u8>) -> Result<()> {
        self.execute(sql!("UPDATE installation SET keyring = ? WHERE id = 1", keyring)).await.map(drop)
    }

    pub async fn definitions_version(&mut self) -> Result<i64> {
        Ok(self.first(sql!("SELECT version FROM installation WHERE id = 1")).await?.unwrap_or(0))
    }

    /// False if another change came after `from`. The row's lock makes versions commit in their order.
    pub async fn advance_definitions(&mut self, from: i64, to: i64) -> Result<bool> {
        let sql = sql!("UPDATE installation SET version = ? WHERE id = 1 AND version = ?", to, from);
        Ok(self.execute(sql).await? > 0)
    }

    pub async fn definitions_after(&mut self, version: i64) -> Result<Vec<DefinitionRow>> {
        self.all(sql!("SELECT kind, name, version, body FROM definitions WHERE version > ?", version)).await
    }

    pub async fn put_definitions(&mut self, rows: Vec<DefinitionRow>) -> Result<()> {
        let rows = rows.into_iter().map(|row| values![row.kind, row.name, row.version, row.body]).collect();
        let replace = OnConflict::Replace(&["version", "body"]);
        self.insert("definitions (kind, name, version, body)", rows, replace).await.map(drop)
    }

    pub async fn add_revisions(&mut self, revisions: Vec<Revision>) -> Result<()> {
        let row = |new: Revision| values![new.id, new.name, new.created_at, new.author, Json(new.template)];
        let rows = revisions.into_iter().map(row).collect();
        self.insert("template_revisions (id, name, created_at, author, body)", rows, OnConflict::Fail)
            .await?;
        Ok(())
    }

    pub async fn revision(&mut self, id: i64) -> Result<Option<Revision>> {
        self.first(sql!(SELECT_REVISIONS).push("WHERE id = ?").bind(id)).await
    }

    /// Newest first.
    pub async fn revisions(&mut self, name: &Name, before: i64, limit: usize) -> Result<Vec<Revision>> {
        let page = sql!("WHERE name = ? AND id < ? ORDER BY id DESC LIMIT ?", name, before, limit);
        self.all(sql!(SELECT_REVISIONS).append(page)).await
    }

    /// Of each template's revisions from before `before`, all but the `kept` newest.
    pub async fn surplus_revisions(&mut self, before: Time, kept: usize) -> Result<Vec<i64>> {
        let select = "SELECT id FROM (
            SELECT id, ROW_NUMBER() OVER (PARTITION BY name ORDER BY id DESC) AS place
            FROM template_revisions WHERE created_at < ?) AS aged WHERE place > ?";
        self.all(sql!(select, before, kept)).await
    }

    pub async fn remove_revisions(&mut self, ids: &[i64]) -> Result<()> {
        self.execute_in(sql!("DELETE FROM template_revisions WHERE id IN "), ids).await.map(drop)
    }

    pub async fn oldest_message_id(&mut self) -> Result<Option<MessageId>> {
        self.first(sql!("SELECT id FROM messages ORDER BY id LIMIT 1")).await
    }

    pub async fn key_uses(&mut self, ids: &[Name]) -> Result<HashMap<Name, Time>> {
        let found = self.all_in(sql!("SELECT id, used_at FROM key_uses WHERE id IN "), ids, "").await?;
        Ok(found.into_iter().collect())
    }

    pub async fn put_key_uses(&mut self, uses: Vec<(Name, Time)>) -> Result<()> {
        let rows = uses.into_iter().map(|(id, at)| values![id, at]).collect();
        self.insert("key_uses (id, used_at)", rows, OnConflict::Replace(&["used_at"])).await.map(drop)
    }

    pub async fn has_pending(&mut self, what: PendingUse<'_>) -> Result<bool> {
        // A backlog is found by one probe, without reading through those of other targets.
        if let PendingUse::Target(target) = &what {
            let queued =
                "SELECT id FROM deliveries WHERE queue IS NOT NULL AND queue > ? AND queue < ? LIMIT 1";
            if self.first::<i64>(sql!(queued, format!("{target} "), format!("{target}!"))).await?.is_some() {
                return Ok(true);
            }
        }
        let of_message = |condition| {
            sql!("EXISTS (SELECT 1 FROM messages WHERE messages.id = message_id AND ")
                .push(condition)
                .push(")")
        };
        let condition = match what {
            PendingUse::Target(topic @ Target::Topic(_)) => of_message("messages.target = ?").bind(topic),
            PendingUse::Target(target) => sql!("target = ?", target),
            PendingUse::App(name) => sql!("app = ?", name),
            PendingUse::Category(name) => sql!("category = ?", name),
            PendingUse::Contact(name) => sql!("contact = ?", name),
        };
        let sql = sql!("SELECT id FROM deliveries")
            .append(self.dialect().using_index("deliveries_by_status"))
            .push("WHERE status <> 1 AND status = 0 AND ")
            .append(condition)
            .push(" LIMIT 1");
        Ok(self.first::<i64>(sql).await?.is_some())
    }
}
