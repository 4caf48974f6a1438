//! What Belfry tells its operators about itself.

mod dependencies;

pub use dependencies::{Dependencies, Dependency, DependencyStatus};
