//! How an attempt ended. Retry, health, failover and metrics read nothing else of a provider's reply.

use std::time::Duration;

use crate::coded_enum;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// The provider asks for a pause, with its length if it named one.
    Throttled {
        wait: Option<Duration>,
        scope: ThrottleScope,
    },
    /// Worth trying again, and no sooner than `retry_after`.
    Transient {
        retry_after: Option<Duration>,
    },
    /// The channel's credentials or settings are wrong.
    ChannelFault,
    /// This message will never pass this channel.
    Rejected(Rejection),
    /// The access token has lapsed. A provider refreshes it and resends once before it reports a fault.
    TokenExpired,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThrottleScope {
    Channel,
    Recipient,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rejection {
    /// Its content or options; another channel of a route may still take it.
    Message,
    /// Its address; no channel that uses the same address will take it.
    Recipient,
    /// A push token that the vendor calls dead, to be dropped from its contact.
    DeadAddress,
}

coded_enum! {
    OutcomeClass {
        Accepted = 0 "accepted",
        Throttled = 1 "throttled",
        Transient = 2 "transient",
        ChannelFault = 3 "channel_fault",
        Rejected = 4 "rejected",
    }
}

impl Outcome {
    pub const TRANSIENT: Self = Self::Transient { retry_after: None };

    pub fn class(self) -> OutcomeClass {
        match self {
            Self::Accepted => OutcomeClass::Accepted,
            Self::Throttled { .. } => OutcomeClass::Throttled,
            Self::Transient { .. } => OutcomeClass::Transient,
            Self::ChannelFault | Self::TokenExpired => OutcomeClass::ChannelFault,
            Self::Rejected(_) => OutcomeClass::Rejected,
        }
    }

    /// Whether it counts against the channel's health. A refusal or a throttle shows a provider at work.
    pub fn is_failure(self) -> bool {
        matches!(self.class(), OutcomeClass::Transient | OutcomeClass::ChannelFault)
    }
}
