//! What is wrong with a piece of input, and where.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Invalid {
    /// A path such as `messages[2].to[0]`; empty for the document as a whole.
    pub field: String,
    pub cause: String,
}

impl Invalid {
    pub fn new(field: impl Display, cause: impl Display) -> Self {
        Self { field: field.to_string(), cause: cause.to_string() }
    }

    /// The same fault, as seen from the document that holds the faulty one at `parent`.
    pub fn under(mut self, parent: impl Display) -> Self {
        let joint = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{parent}{joint}{}", self.field);
        self
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.cause),
            field => write!(f, "{field}: {}", self.cause),
        }
    }
}

impl std::error::Error for Invalid {}

pub fn require(holds: bool, field: impl Display, cause: impl Display) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, cause)) }
}
