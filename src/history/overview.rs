//! The overview's charts, from figures that are summed as they come and so cost the same at any history size.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::History;
use crate::model::{Span, Time};
use crate::store::Result;
use crate::store::history::Figure;
use crate::telemetry::{LATENCY_BOUNDS, Rollup};

/// The length of a period, and the longest range that is shown in such periods.
const RESOLUTIONS: [(Span, Span); 3] = [
    (Span::secs(10), Span::hours(1)),
    (Span::minutes(5), Span::days(1)),
    (Span::hours(2), Overview::MAX_RANGE),
];
/// A period is shown once it is this old, so that every node has reported on it.
const REPORT_DELAY: Duration = Duration::from_secs(6);

// The numbers under which the metrics are stored. The latency buckets follow them.
const ACCEPTED: usize = 0;
const SENT: usize = 1;
const FAILED: usize = 2;
const DEAD: usize = 3;
const BACKLOG: usize = 4;
const LATENCY: usize = 5;
const METRICS: usize = LATENCY + LATENCY_BOUNDS.len() + 1;

type Amounts = [u64; METRICS];

#[derive(Debug, Serialize, ToSchema)]
pub struct Overview {
    /// The length of each point's period. The last one may still be filling.
    pub step: Span,
    /// One for each period, oldest first.
    pub points: Vec<OverviewPoint>,
    /// The whole range, with the latest backlog.
    pub total: OverviewPoint,
}

impl Overview {
    pub const MAX_RANGE: Span = Span::days(30);
}

#[derive(Debug, Serialize, ToSchema)]
pub struct OverviewPoint {
    /// The start of the period.
    pub at: Time,
    pub accepted: u64,
    pub sent: u64,
    /// Attempts that failed.
    pub failed: u64,
    pub dead: u64,
    /// Pending deliveries at the end of the period.
    pub backlog: u64,
    /// From being due to being sent, estimated from buckets; null if nothing was sent.
    pub latency_p50_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
}

impl OverviewPoint {
    fn new(at: Time, amounts: &Amounts) -> Self {
        Self {
            at,
            accepted: amounts[ACCEPTED],
            sent: amounts[SENT],
            failed: amounts[FAILED],
            dead: amounts[DEAD],
            backlog: amounts[BACKLOG],
            latency_p50_ms: quantile_ms(&amounts[LATENCY..], 0.5),
            latency_p99_ms: quantile_ms(&amounts[LATENCY..], 0.99),
        }
    }
}

/// Interpolates within a bucket, as Prometheus does. The last bucket has no upper bound and gives its lower one.
fn quantile_ms(buckets: &[u64], quantile: f64) -> Option<f64> {
    let mut rank = buckets.iter().sum::<u64>() as f64 * quantile;
    let mut lower = 0.0;
    for (index, count) in buckets.iter().map(|count| *count as f64).enumerate() {
        let upper = LATENCY_BOUNDS.get(index).copied().unwrap_or(lower);
        if count > 0.0 && rank <= count {
            return Some(((lower + (upper - lower) * rank / count) * 1e6).round() / 1e3);
        }
        (rank, lower) = (rank - count, upper);
    }
    None
}

fn start_of_period(time: Time, period: Span) -> Time {
    Time(time.0 - time.0.rem_euclid(period.0.as_micros() as i64))
}

fn in_all_resolutions(amounts: impl IntoIterator<Item = (usize, u64)> + Clone, now: Time) -> Vec<Figure> {
    let figures = |(period, _): (Span, Span)| {
        let starts_at = start_of_period(now, period);
        amounts.clone().into_iter().map(move |(metric, amount)| Figure {
            period: period.0,
            starts_at,
            metric,
            amount,
        })
    };
    RESOLUTIONS.into_iter().flat_map(figures).collect()
}

impl History {
    /// Adds what this node has counted since its last call. An idle node writes nothing.
    pub async fn record(&self, rollup: Rollup) -> Result<()> {
        let counts =
            [(ACCEPTED, rollup.accepted), (SENT, rollup.sent), (FAILED, rollup.failed), (DEAD, rollup.dead)];
        let counts =
            counts.into_iter().chain((LATENCY..).zip(rollup.latency)).filter(|(_, count)| *count > 0);
        let now = Time::now();
        let counts = in_all_resolutions(counts, now);
        let is_news = |size: &u64| {
            self.had_backlog.swap(*size > 0, Ordering::Relaxed) || *size > 0 || !counts.is_empty()
        };
        let levels = in_all_resolutions(rollup.backlog.filter(is_news).map(|size| (BACKLOG, size)), now);
        if counts.is_empty() && levels.is_empty() {
            return Ok(());
        }
        let mut transaction = self.store.write().await?;
        transaction.record_figures(&counts, &levels).await?;
        transaction.commit().await
    }

    /// The last `range`, up to [`Overview::MAX_RANGE`], over all nodes and apps.
    pub async fn overview(&self, range: Span) -> Result<Overview> {
        let (step, _) =
            RESOLUTIONS.into_iter().find(|(_, longest)| range <= *longest).unwrap_or(RESOLUTIONS[2]);
        let end = Time::now() - REPORT_DELAY;
        let start = start_of_period(end - range.min(Overview::MAX_RANGE).0 + step.0, step)
            .min(start_of_period(end, step));
        let index_of = |time: Time| (time.since(start).as_secs() / step.0.as_secs()) as usize;

        let mut periods = vec![[0; METRICS]; index_of(end) + 1];
        let mut total = [0; METRICS];
        for figure in self.store.read().await?.figures(step.0, start).await? {
            let period = periods.get_mut(index_of(figure.starts_at));
            if let Some(amount) = period.and_then(|amounts| amounts.get_mut(figure.metric)) {
                *amount = figure.amount;
                total[figure.metric] += figure.amount;
            }
        }
        total[BACKLOG] = periods.last().map_or(0, |amounts| amounts[BACKLOG]);
        let points = periods
            .iter()
            .zip(0..)
            .map(|(amounts, index)| OverviewPoint::new(start + step.0 * index, amounts));
        Ok(Overview { step, points: points.collect(), total: OverviewPoint::new(start, &total) })
    }

    pub(super) async fn remove_old_figures(&self, now: Time) -> Result<()> {
        for (period, longest) in RESOLUTIONS {
            let before = now - longest.0 - period.0 * 2;
            if self.store.read().await?.has_figures_before(period.0, before).await? {
                let mut transaction = self.store.write().await?;
                transaction.remove_figures_before(period.0, before).await?;
                transaction.commit().await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_fall_within_their_buckets() {
        let mut buckets = [0; METRICS - LATENCY];
        assert_eq!(quantile_ms(&buckets, 0.5), None);
        (buckets[0], buckets[LATENCY_BOUNDS.len()]) = (90, 10);
        assert_eq!(quantile_ms(&buckets, 0.45), Some(LATENCY_BOUNDS[0] * 500.0));
        assert_eq!(quantile_ms(&buckets, 0.99), LATENCY_BOUNDS.last().map(|bound| bound * 1000.0));
    }
}
