//! A few seconds of one node's traffic, for the overview's charts.

/// Upper bounds in seconds; one more bucket holds the rest.
pub const LATENCY_BOUNDS: [f64; 18] = [
    0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0,
    7200.0,
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rollup {
    /// Messages.
    pub accepted: u64,
    pub sent: u64,
    /// Attempts that did not succeed.
    pub failed: u64,
    pub dead: u64,
    /// Sent deliveries, by how long they took from being due.
    pub latency: [u64; LATENCY_BOUNDS.len() + 1],
    /// Pending deliveries in the whole installation; only the leading node reports it.
    pub backlog: Option<u64>,
}
