//! Figures of all nodes, summed over periods of a few fixed lengths.

use std::time::Duration;

use crate::model::Time;
use crate::store::{Conn, FromRow, OnConflict, Result, Row};
use crate::{sql, values};

const INTO_ROLLUPS: &str = "rollups (resolution, starts_at, metric, amount)";

#[derive(Debug, Clone, Copy)]
pub struct Figure {
    pub period: Duration,
    pub starts_at: Time,
    pub metric: usize,
    pub amount: u64,
}

impl FromRow for Figure {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (period, starts_at, metric, amount) = FromRow::from_row(row)?;
        Ok(Self { period, starts_at, metric, amount })
    }
}

impl Conn {
    /// Adds `counts` to what is stored, and replaces it with `levels`.
    pub async fn record_figures(&mut self, counts: &[Figure], levels: &[Figure]) -> Result<()> {
        let row = |figure: &Figure| values![figure.period, figure.starts_at, figure.metric, figure.amount];
        self.insert(INTO_ROLLUPS, counts.iter().map(row).collect(), OnConflict::Add(&["amount"])).await?;
        self.insert(INTO_ROLLUPS, levels.iter().map(row).collect(), OnConflict::Replace(&["amount"])).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn figures(&mut self, period: Duration, since: Time) -> Result<Vec<Figure>> {
        self.all(sql!(
            "SELECT resolution, starts_at, metric, amount FROM rollups WHERE resolution = ? AND starts_at >= ?
             ORDER BY starts_at",
            period,
            since,
        ))
        .await
    }

    pub async fn has_figures_before(&mut self, period: Duration, time: Time) -> Result<bool> {
        let select =
            sql!("SELECT metric FROM rollups WHERE resolution = ? AND starts_at < ? LIMIT 1", period, time);
        Ok(self.first::<usize>(select).await?.is_some())
    }

    pub async fn remove_figures_before(&mut self, period: Duration, time: Time) -> Result<()> {
        self.execute(sql!("DELETE FROM rollups WHERE resolution = ? AND starts_at < ?", period, time))
            .await
            .map(drop)
    }
}
