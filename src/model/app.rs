//! A calling service and what it may do.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, Priority, RateLimit, Target};
use crate::string_form;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct App {
    /// What its keys may send to, and with `receive:` which pull channels they may consume.
    pub targets: Vec<Grant>,
    pub max_priority: Priority,
    /// On messages taken in; past them the answer is 429.
    pub rate_limits: Vec<RateLimit>,
    /// A channel that is told of each delivery's final state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_channel: Option<Name>,
    /// Whether its keys may read, write and send to contacts.
    pub contacts: bool,
    /// Whether its keys may read `/metrics`, so that Prometheus needs no admin token.
    pub metrics: bool,
}

impl Default for App {
    fn default() -> Self {
        Self {
            targets: Vec::new(),
            max_priority: Priority::High,
            rate_limits: Vec::new(),
            status_channel: None,
            contacts: false,
            metrics: false,
        }
    }
}

impl App {
    pub fn may_send_to(&self, target: &Target) -> bool {
        self.targets.iter().any(|grant| grant.covers(target.kind(), target.name()))
    }

    pub fn may_receive_from(&self, channel: &Name) -> bool {
        self.targets.iter().any(|grant| grant.covers("receive", channel))
    }
}

/// `KIND:NAME` or `KIND:*`, where the kind is `channel`, `route`, `topic` or `receive`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub kind: &'static str,
    /// `None` stands for every name.
    pub name: Option<Name>,
}

impl Grant {
    fn covers(&self, kind: &str, name: &Name) -> bool {
        self.kind == kind && self.name.as_ref().is_none_or(|granted| granted == name)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.name.as_deref().unwrap_or("*"))
    }
}

impl FromStr for Grant {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected channel:, route:, topic: or receive:, then a name or *";
        let (kind, name) = text.split_once(':').ok_or(expected)?;
        let kind = ["channel", "route", "topic", "receive"].into_iter().find(|known| *known == kind);
        Ok(Self { kind: kind.ok_or(expected)?, name: (name != "*").then(|| name.parse()).transpose()? })
    }
}

string_form!(Grant, "Grant", |schema| schema.examples(["channel:ops-mail", "topic:*"]));
