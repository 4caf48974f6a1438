//! Configuration, contacts, sessions and the audit log, and copies of the whole database.

mod audit;
mod contacts;
mod copy;
mod definitions;
mod sessions;

pub use audit::{AuditEntry, AuditFilter};
pub use definitions::{DefinitionRow, PendingUse, Revision};
pub use sessions::Session;
