//! The SQL behind history: search, the search index's outbox, rollups, retention and erasure.

mod blocks;
mod bloom;
mod changes;

pub use blocks::BlockWriter;
