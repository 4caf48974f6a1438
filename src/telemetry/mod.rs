//! What Belfry tells its operators about itself.

mod dependencies;
mod rollup;

pub use dependencies::{Dependencies, Dependency, DependencyStatus};
pub use rollup::{LATENCY_BOUNDS, Rollup};
