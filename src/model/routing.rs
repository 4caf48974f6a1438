//! Routes and topics: the targets that stand for several channels.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Digest, Name, Priority, Recipients, RetryPolicy, Span, Target};

/// Several channels for one job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    #[serde(default)]
    pub strategy: Strategy,
    pub channels: Vec<RouteMember>,
    /// Applies once every channel has failed.
    #[serde(default)]
    pub retry: RetryPolicy,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// In the order listed.
    #[default]
    Failover,
    /// At random, in proportion to the weights.
    Weighted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteMember {
    pub channel: Name,
    #[serde(default = "one")]
    #[schema(minimum = 1, default = 1)]
    pub weight: u32,
}

fn one() -> u32 {
    1
}

/// Fan-out to subscriptions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Topic {
    pub subscriptions: Vec<Subscription>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    pub name: Name,
    /// Exactly one of `channel` and `route`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Name>,
    /// Left out, the message's own recipients are used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Recipients>,
    /// Used in place of the message's own content or template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Name>,
    /// An EventBridge event pattern over `{"type", "tags", "data"}`. Left out, everything matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

impl Subscription {
    pub fn target(&self) -> Option<Target> {
        Target::one_of(&self.channel, &self.route, &None)
    }
}
