//! The settings of a channel whose consumers fetch their messages.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::config::Settings;
use super::secrets::Scrubber;
use super::{
    Addressing, Outbound, Outgoing, Preview, Provider, ProviderDefaults, Reply, envelope, render_plain,
};
use crate::model::{Invalid, Outcome, Span, require};

pub(super) const KIND: &str = "pull";

/// A queue: consumers receive messages over HTTP and acknowledge them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PullConfig {
    /// How long a received message stays hidden from other consumers. Default: 30s.
    pub visibility: Span,
    /// A message that was received this often and never acknowledged is dead. Default: 10.
    #[schema(minimum = 1)]
    pub max_receives: u32,
}

impl Default for PullConfig {
    fn default() -> Self {
        Self { visibility: Span::secs(30), max_receives: 10 }
    }
}

impl Settings for PullConfig {
    fn defaults(&self) -> ProviderDefaults {
        ProviderDefaults::new(128, &[])
    }

    fn sample_preview(outgoing: &Outgoing) -> Result<Preview, Invalid> {
        envelope::preview_wrapped(outgoing, KIND)
    }

    fn build(&self, _: &Outbound, _: Scrubber) -> Result<Arc<dyn Provider>, Invalid> {
        let allowed = Span(Duration::from_millis(10))..=Span::hours(12);
        require(allowed.contains(&self.visibility), "visibility", "must be from 10ms to 12h")?;
        require((1..=1000).contains(&self.max_receives), "max_receives", "must be from 1 to 1000")?;
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Provider for PullConfig {
    fn addressing(&self) -> Addressing {
        Addressing::Label
    }

    fn check(&self, outgoing: &Outgoing<'_>) -> Result<(), Invalid> {
        render_plain(outgoing, KIND).map(drop)
    }

    fn preview(&self, outgoing: &Outgoing<'_>) -> Result<Preview, Invalid> {
        Self::sample_preview(outgoing)
    }

    async fn send(&self, _: &Outgoing<'_>) -> Reply {
        Reply::new(Outcome::ChannelFault, "a pull channel sends nothing; its consumers receive")
    }
}
