//! Configuration, contacts, sessions and the audit log.

mod audit;
mod contacts;
mod definitions;
mod sessions;

pub use audit::{AuditEntry, AuditFilter};
pub use definitions::{DefinitionRow, PendingUse, Revision};
pub use sessions::Session;
