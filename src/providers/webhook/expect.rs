//! What a receiver's reply must look like to count as success.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::{Invalid, require};
use crate::providers::outbound::Answer;

/// A reply is a success if it meets all that is set. Only its first 64 KiB are read.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// The statuses that mean success. Default: 200 to 299.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    status: Vec<u16>,
    /// Values that the JSON body must hold, by JSON pointer: `{"/code": 0}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    json: BTreeMap<String, Value>,
    /// Text that the body must contain.
    #[serde(skip_serializing_if = "Option::is_none")]
    contains: Option<String>,
}

impl Expect {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let are_statuses = self.status.iter().all(|status| (200..600).contains(status));
        require(are_statuses, "expect.status", "each must be from 200 to 599")?;
        let are_pointers = self.json.keys().all(|key| key.is_empty() || key.starts_with('/'));
        require(are_pointers, "expect.json", "each key is a JSON pointer, such as /code")
    }

    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn reads_body(&self) -> bool {
        self.contains.is_some() || !self.json.is_empty()
    }

    pub(super) fn allows_status(&self, answer: &Answer) -> bool {
        if self.status.is_empty() { answer.is_success() } else { self.status.contains(&answer.status) }
    }

    pub(super) fn miss_in_body(&self, answer: &Answer) -> Option<String> {
        if self.contains.as_ref().is_some_and(|text| !String::from_utf8_lossy(&answer.body).contains(text)) {
            return Some("reply lacks the expected text".into());
        }
        if self.json.is_empty() {
            return None;
        }
        let json = answer.json();
        let miss = self.json.iter().find(|(at, wanted)| !json.pointer(at).is_some_and(|v| same(v, wanted)));
        miss.map(|(pointer, _)| format!("reply lacks the expected value at {pointer}"))
    }
}

/// `0` and `0.0` are one number.
fn same(found: &Value, wanted: &Value) -> bool {
    found == wanted || (found.is_f64() != wanted.is_f64() && found.as_f64() == wanted.as_f64())
}
