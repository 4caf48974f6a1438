//! Installation-wide settings that operators change at run time.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{HealthRules, Name, Recipients, Span};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Calls at once, per node, shared by healthy channels.
    pub normal_pool: u32,
    /// Calls at once, per node, shared by unhealthy channels and by calls that have turned slow.
    pub quarantine_pool: u32,
    /// Messages a second, per node, above which all but high priority wait for idle capacity.
    pub surge_rate: Option<u32>,
    /// For channels that have no health rules of their own.
    pub health: HealthRules,
    /// How long a finished message stays in history.
    pub retention: Span,
    /// A channel that is told of dead deliveries and health changes.
    pub alert_channel: Option<Name>,
    /// Who gets the alerts, if `alert_channel` takes addresses.
    pub alert_to: Option<Recipients>,
    /// The country of phone numbers that are written without a country code, such as `CN` or `US`.
    pub default_region: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            normal_pool: 1024,
            quarantine_pool: 128,
            surge_rate: None,
            health: HealthRules::default(),
            retention: Span::days(30),
            alert_channel: None,
            alert_to: None,
            default_region: None,
        }
    }
}
