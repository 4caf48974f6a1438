//! A channel as operators write it, and as it is used.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{
    ChannelPolicy, HealthRules, Invalid, Name, Outcome, PoolChoice, RateLimit, RetryPolicy, Settings, Span,
    require,
};
use crate::providers::{Addressing, Outgoing, Preview, Provider, ProviderConfig, Reply};

/// One provider account and its policy. What is left out follows the provider's defaults and the settings.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    pub provider: ProviderConfig,
    /// For one attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The most calls at once, per node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 10_000)]
    pub concurrency: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limits: Option<Vec<RateLimit>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolChoice>,
    /// A paused channel takes messages in and sends none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<RetryPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthRules>,
    /// The fields that show a default. Written back unchanged and still listed here, they go on following it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<String>,
}

/// Runs `$body` for each field that can follow a default, with the field's name as `$field`.
macro_rules! each_inheritable {
    (|$field:ident, $of:ident| $body:expr) => {
        each_inheritable!(@ $field, $of, $body, timeout concurrency rate_limits pool retry health)
    };
    (@ $field:ident, $of:ident, $body:expr, $($name:ident)+) => {$({
        let $field = stringify!($name);
        macro_rules! $of { ($holder:expr) => { $holder.$name }; }
        $body;
    })+};
}

impl Channel {
    pub fn of(provider: ProviderConfig) -> Self {
        Self {
            provider,
            timeout: None,
            concurrency: None,
            rate_limits: None,
            pool: None,
            paused: None,
            retry: None,
            health: None,
            inherited: Vec::new(),
        }
    }

    pub fn policy(&self, settings: &Settings) -> ChannelPolicy {
        let defaults = self.provider.defaults();
        ChannelPolicy {
            timeout: self.timeout.unwrap_or(defaults.timeout),
            concurrency: self.concurrency.unwrap_or(defaults.concurrency),
            rate_limits: self.rate_limits.clone().unwrap_or(defaults.rate_limits),
            pool: self.pool.unwrap_or_default(),
            paused: self.paused.unwrap_or_default(),
            retry: self.retry.clone().unwrap_or_default(),
            health: self.health.unwrap_or(settings.health),
        }
    }

    /// With every default filled in, and listed in `inherited`.
    pub fn effective(mut self, settings: &Settings) -> Self {
        let policy = self.policy(settings);
        self.paused = Some(policy.paused);
        each_inheritable!(|field, of| if of!(self).replace(of!(policy)).is_none() {
            self.inherited.push(field.into());
        });
        self
    }

    /// Undoes what reading did to it: puts back the masked secrets, and takes out the untouched defaults.
    pub(super) fn restore(&mut self, stored: Option<&Self>, settings: &Settings) -> Result<(), Invalid> {
        let stored = stored.map(|stored| &stored.provider);
        self.provider.keep_secrets(stored).map_err(|fault| fault.under("provider"))?;
        let shown = Self::of(stored.unwrap_or(&self.provider).clone()).policy(settings);
        let mut listed = std::mem::take(&mut self.inherited);
        each_inheritable!(|field, of| if listed.extract_if(.., |name| name == field).count() > 0 {
            of!(self).take_if(|value| *value == of!(shown));
        });
        // Only a channel that is to stay paused needs to say so.
        self.paused.take_if(|paused| !*paused);
        require(listed.is_empty(), "inherited", "lists a field that has no default to follow")
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let is_timeout = |span: Span| !span.0.is_zero() && span <= Span::minutes(10);
        require(self.timeout.is_none_or(is_timeout), "timeout", "must be longer than zero, and at most 10m")?;
        let is_concurrency = |calls| (1..=10_000).contains(&calls);
        require(self.concurrency.is_none_or(is_concurrency), "concurrency", "must be from 1 to 10000")?;
        RateLimit::validate_all(self.rate_limits.as_deref().unwrap_or_default(), "rate_limits")?;
        self.retry.iter().try_for_each(RetryPolicy::validate).map_err(|fault| fault.under("retry"))?;
        self.health.iter().try_for_each(HealthRules::validate).map_err(|fault| fault.under("health"))
    }
}

#[derive(Clone)]
pub struct LiveChannel {
    pub name: Name,
    pub policy: ChannelPolicy,
    pub config: ProviderConfig,
    pub provider: Arc<dyn Provider>,
    /// Where the vendor posts receipts, if `public_url` is set.
    pub receipt_url: Option<String>,
}

/// Stands for a stored channel that this node cannot use, as after a change of the deny list.
/// Its messages are kept and retried, and history shows the cause.
pub(super) struct Unusable(pub Invalid);

#[async_trait]
impl Provider for Unusable {
    fn addressing(&self) -> Addressing {
        Addressing::Label
    }

    fn check(&self, _: &Outgoing<'_>) -> Result<(), Invalid> {
        Ok(())
    }

    fn preview(&self, _: &Outgoing<'_>) -> Result<Preview, Invalid> {
        Err(self.0.clone())
    }

    async fn send(&self, _: &Outgoing<'_>) -> Reply {
        Reply::new(Outcome::ChannelFault, self.0.to_string())
    }
}
