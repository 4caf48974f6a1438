//! Writes messages to the server's log.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::config::Settings;
use super::secrets::Scrubber;
use super::{
    Addressing, Outbound, Outgoing, Preview, Provider, ProviderDefaults, Reply, envelope, render_plain,
};
use crate::model::Invalid;

const KIND: &str = "log";

/// Writes each message to the server's log.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LogConfig {}

impl Settings for LogConfig {
    fn defaults(&self) -> ProviderDefaults {
        ProviderDefaults::new(128, &[])
    }

    fn sample_preview(outgoing: &Outgoing) -> Result<Preview, Invalid> {
        envelope::preview_wrapped(outgoing, KIND)
    }

    fn build(&self, _: &Outbound, _: Scrubber) -> Result<Arc<dyn Provider>, Invalid> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Provider for LogConfig {
    fn addressing(&self) -> Addressing {
        Addressing::Label
    }

    fn check(&self, outgoing: &Outgoing<'_>) -> Result<(), Invalid> {
        render_plain(outgoing, KIND).map(drop)
    }

    fn preview(&self, outgoing: &Outgoing<'_>) -> Result<Preview, Invalid> {
        Self::sample_preview(outgoing)
    }

    async fn send(&self, outgoing: &Outgoing<'_>) -> Reply {
        let Outgoing { id, channel, to, event_type, .. } = *outgoing;
        if outgoing.sensitive {
            tracing::info!(delivery = %id, %channel, to, "sensitive message");
            return Reply::accepted();
        }
        let rendered = match render_plain(outgoing, KIND) {
            Ok(rendered) => rendered,
            Err(invalid) => return Reply::unsendable(invalid).cleaned(&Scrubber::default()),
        };
        let (title, body, data) = (rendered.title(), rendered.source(), envelope::data_of(outgoing));
        let (body, data) = (body.as_deref(), data.as_ref().map(|data| data.get()));
        tracing::info!(delivery = %id, %channel, to, event_type, title, body, data, "message");
        Reply::accepted()
    }
}
