//! Jobs, what they have selected, and the uploads that they read.

mod items;
mod records;
mod uploads;

pub use self::records::{JobKind, JobRow, JobStatus, Progress};
