//! What Belfry tells its operators about itself.

mod dependencies;
mod metrics;
mod rollup;
pub mod traces;

pub use dependencies::{Dependencies, Dependency, DependencyStatus};
pub use metrics::{AttemptCounters, Gauges, IntakeResult, Metrics, Source};
pub use rollup::{LATENCY_BOUNDS, Rollup};
