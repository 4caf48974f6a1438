//! Moving SQLite's write-ahead log into the database file, away from the commits.

use std::time::Duration;

use super::{Conn, Dialect, Result, Store};
use crate::sql;

const INTERVAL: Duration = Duration::from_millis(500);
/// The longer the log, the more often a page has changed for each time that it is copied.
const RESTART_AT_PAGES: i64 = 8192;

impl Conn {
    /// Gives the length of the log in pages.
    async fn checkpoint(&mut self) -> Result<i64> {
        let counts: Option<(i64, i64)> = self.first(sql!("PRAGMA wal_checkpoint(PASSIVE)")).await?;
        Ok(counts.map_or(0, |(_, pages)| pages))
    }
}

impl Store {
    /// Runs for as long as it is polled. On MySQL there is nothing to do.
    pub async fn keep_checkpointing(&self) {
        while self.dialect() == Dialect::Sqlite {
            tokio::time::sleep(INTERVAL).await;
            if let Err(error) = self.checkpoint().await {
                tracing::debug!(%error, "checkpoint failed");
            }
        }
    }

    async fn checkpoint(&self) -> Result<()> {
        let mut aside = self.read().await?;
        if aside.checkpoint().await? >= RESTART_AT_PAGES {
            // The log starts over only if nothing was added since the last copy, so writes pause for the rest.
            aside.checkpoint().await?;
            self.lease_connection().await?.checkpoint().await?;
        }
        Ok(())
    }
}
