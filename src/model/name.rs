//! Names of configured things, and the targets that they form.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use crate::string_form;

/// Up to 64 ASCII letters, digits and `_.@-`, so that it is safe in a path, a label and a queue name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    /// The app that the admin token and Belfry's own messages send as.
    pub fn default_app() -> Self {
        Self("default".into())
    }
}

impl FromStr for Name {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.@-".contains(&b));
        if starts_well && is_plain && text.len() <= 64 {
            Ok(Self(text.into()))
        } else {
            Err("a name is 1 to 64 letters, digits and _ . @ -, and starts with a letter or digit")
        }
    }
}

impl Deref for Name {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

string_form!(Name, "Name", |schema| schema.pattern(Some("^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")));

/// What a message is sent to. A delivery's target is never a topic: that is resolved on acceptance.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Channel(Name),
    Route(Name),
    Topic(Name),
}

impl Target {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Channel(_) => "channel",
            Self::Route(_) => "route",
            Self::Topic(_) => "topic",
        }
    }

    pub fn name(&self) -> &Name {
        match self {
            Self::Channel(name) | Self::Route(name) | Self::Topic(name) => name,
        }
    }

    pub fn channel(&self) -> Option<&Name> {
        match self {
            Self::Channel(name) => Some(name),
            _ => None,
        }
    }

    /// The target that a document's three optional fields name, if exactly one is set.
    pub fn one_of(channel: &Option<Name>, route: &Option<Name>, topic: &Option<Name>) -> Option<Self> {
        match (channel, route, topic) {
            (Some(name), None, None) => Some(Self::Channel(name.clone())),
            (None, Some(name), None) => Some(Self::Route(name.clone())),
            (None, None, Some(name)) => Some(Self::Topic(name.clone())),
            _ => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind(), self.name())
    }
}

impl FromStr for Target {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            Some(("channel", name)) => name.parse().map(Self::Channel),
            Some(("route", name)) => name.parse().map(Self::Route),
            Some(("topic", name)) => name.parse().map(Self::Topic),
            _ => Err("expected channel:NAME, route:NAME or topic:NAME"),
        }
    }
}

string_form!(Target, "Target", |schema| schema.examples(["channel:ops-mail"]));
