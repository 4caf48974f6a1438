//! A node's metrics as Prometheus gets them.

use crate::support::*;

pub struct Scrape(pub String);

impl Scrape {
    pub async fn of(client: &Client) -> Self {
        let reply = client.get("/metrics").await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        Self(reply.text)
    }

    /// The first in which `series` has `value`.
    pub async fn once(client: &Client, series: &str, value: f64) -> Self {
        let probe =
            async || Some(Self::of(client).await).filter(|scrape| scrape.value(series) == Some(value));
        eventually(&format!("{series} is {value}"), probe).await
    }

    /// Each series, as in `belfry_pool_size{pool="normal"}`, with its value.
    pub fn samples(&self) -> impl Iterator<Item = (&str, f64)> {
        let samples = self.0.lines().filter(|line| !line.starts_with('#'));
        samples
            .map(|line| line.rsplit_once(' ').unwrap())
            .map(|(series, value)| (series, value.parse().unwrap()))
    }

    pub fn value(&self, series: &str) -> Option<f64> {
        self.samples().find(|(name, _)| name.trim_end_matches("{}") == series).map(|(_, value)| value)
    }
}
