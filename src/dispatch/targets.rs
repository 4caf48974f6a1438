//! What the configuration says of a channel or a route, asked in the same way for both.

use std::sync::Arc;
use std::time::Duration;

use crate::catalog::{LiveChannel, Snapshot};
use crate::model::{Name, RetryPolicy, Target};

impl Snapshot {
    /// A channel's own name, or those of a route's members in the order listed.
    pub fn channel_names<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Name> {
        let route = if let Target::Route(name) = target { self.routes.get(name) } else { None };
        let members = route.into_iter().flat_map(|route| &route.channels).map(|member| &member.channel);
        target.channel().into_iter().chain(members)
    }

    pub fn channels_of<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Arc<LiveChannel>> {
        self.channel_names(target).filter_map(|name| self.channels.get(name))
    }

    /// `None` if there is no such channel or route.
    pub fn retry_policy(&self, target: &Target) -> Option<&RetryPolicy> {
        match target {
            Target::Channel(name) => self.channels.get(name).map(|channel| &channel.policy.retry),
            Target::Route(name) => self.routes.get(name).map(|route| &route.retry),
            Target::Topic(_) => None,
        }
    }

    pub fn max_age(&self, target: &Target) -> Option<Duration> {
        self.retry_policy(target).map(|retry| retry.max_age.0)
    }
}
