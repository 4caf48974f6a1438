//! A channel's `provider` object, and the list of provider types.

use std::sync::Arc;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::secrets::{MASK, Scrubber, SecretField};
use super::*;
use crate::model::{Invalid, RateLimit, Span};

/// What each provider's settings can do.
pub(super) trait Settings {
    fn defaults(&self) -> ProviderDefaults;

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        Vec::new()
    }

    /// Where the secrets are sent. Stored ones are never sent to a new place.
    fn destination(&self) -> &str {
        ""
    }

    /// `scrubber` knows the values of [`Settings::secrets`].
    fn build(&self, outbound: &Outbound, scrubber: Scrubber) -> Result<Arc<dyn Provider>, Invalid>;

    /// What a channel of this type would send if it set nothing that it can leave out.
    fn sample_preview(outgoing: &Outgoing) -> Result<Preview, Invalid>
    where
        Self: Sized;
}

/// What a channel gets where it sets nothing itself.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ProviderDefaults {
    pub timeout: Span,
    pub concurrency: u32,
    pub rate_limits: Vec<RateLimit>,
}

impl ProviderDefaults {
    pub(super) fn new(concurrency: u32, rate_limits: &[(u32, Span)]) -> Self {
        let rate_limits = rate_limits.iter().map(|&(count, per)| RateLimit { count, per }).collect();
        Self { timeout: Span::secs(15), concurrency, rate_limits }
    }
}

macro_rules! provider_types {
    ($($kind:literal $variant:ident($settings:ty),)+) => {
        pub const PROVIDER_TYPES: &[&str] = &[$($kind),+];

        #[derive(Clone, PartialEq, Serialize)]
        #[serde(tag = "type")]
        pub enum ProviderConfig {
            $(#[serde(rename = $kind)] $variant(Box<$settings>),)+
        }

        impl ProviderConfig {
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $kind,)+ }
            }

            fn settings(&self) -> &dyn Settings {
                match self { $(Self::$variant(settings) => &**settings,)+ }
            }

            fn settings_mut(&mut self) -> &mut dyn Settings {
                match self { $(Self::$variant(settings) => &mut **settings,)+ }
            }

            fn of_kind(kind: &str, fields: Value) -> Option<Result<Self, Invalid>> {
                match kind {
                    $($kind => Some(from_value(fields).map(Self::$variant)),)+
                    _ => None,
                }
            }
        }

        /// A preview that needs no channel. `None` if `kind` is no provider type.
        pub fn sample_preview(kind: &str, outgoing: &Outgoing) -> Option<Result<Preview, Invalid>> {
            match kind {
                $($kind => Some(<$settings>::sample_preview(outgoing)),)+
                _ => None,
            }
        }

        impl PartialSchema for ProviderConfig {
            fn schema() -> RefOr<Schema> {
                OneOfBuilder::new()$(.item(tagged($kind, <$settings>::schema())))+.into()
            }
        }

        impl ToSchema for ProviderConfig {
            fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
                $(<$settings>::schemas(schemas);)+
            }
        }
    };
}

provider_types! {
    "webhook" Webhook(webhook::WebhookConfig),
    "smtp" Smtp(smtp::SmtpConfig),
    "log" Log(log::LogConfig),
    "pull" Pull(PullConfig),
    "wecom" Wecom(chat::wecom::Wecom),
    "wecom_app" WecomApp(chat::wecom_app::WecomApp),
    "dingtalk" Dingtalk(chat::dingtalk::Dingtalk),
    "feishu" Feishu(chat::feishu::Feishu),
    "wechat" Wechat(chat::wechat::Wechat),
    "slack" Slack(chat::slack::Slack),
    "slack_bot" SlackBot(chat::slack_bot::SlackBot),
    "discord" Discord(chat::discord::Discord),
    "telegram" Telegram(chat::telegram::Telegram),
    "teams" Teams(chat::teams::Teams),
    "aliyun_sms" AliyunSms(sms::aliyun::AliyunSms),
    "tencent_sms" TencentSms(sms::tencent::TencentSms),
    "twilio" Twilio(sms::twilio::Twilio),
    "fcm" Fcm(push::fcm::Fcm),
    "apns" Apns(push::apns::Apns),
    "ntfy" Ntfy(push::ntfy::Ntfy),
    "pagerduty" Pagerduty(push::pagerduty::Pagerduty),
}

impl ProviderConfig {
    pub fn defaults(&self) -> ProviderDefaults {
        self.settings().defaults()
    }

    pub fn pull(&self) -> Option<&PullConfig> {
        match self {
            Self::Pull(config) => Some(config),
            _ => None,
        }
    }

    /// As the API shows it.
    pub fn masked(&self) -> Self {
        let mut masked = self.clone();
        for secret in masked.settings_mut().secrets() {
            *secret.value = secret.masked();
        }
        masked
    }

    /// Puts the stored secrets in place of the masks that were written back.
    pub fn keep_secrets(&mut self, stored: Option<&Self>) -> Result<(), Invalid> {
        let mut stored = stored.filter(|stored| stored.kind() == self.kind()).cloned();
        if let (Self::Webhook(new), Some(Self::Webhook(stored))) = (&*self, &mut stored) {
            stored.retire_secret_for(new);
        }
        let known = stored.as_mut().map(|stored| stored.settings_mut().secrets()).unwrap_or_default();
        let mut first_kept = None;
        for secret in self.settings_mut().secrets().into_iter().filter(|secret| secret.value.contains(MASK)) {
            let same = |old: &&SecretField| {
                old.field.eq_ignore_ascii_case(&secret.field) && old.masked() == *secret.value
            };
            let cause = "holds a mask that stands for no stored value; write it in full";
            secret.value.clone_from(known.iter().find(same).ok_or(Invalid::new(&secret.field, cause))?.value);
            first_kept.get_or_insert(secret.field);
        }
        match first_kept.zip(stored) {
            Some((field, stored)) if stored.settings().destination() != self.settings().destination() => {
                Err(Invalid::new(field, "the destination changed, so this secret must be written again"))
            }
            _ => Ok(()),
        }
    }

    /// Checks the settings, and does no I/O.
    pub fn build(&self, outbound: &Outbound) -> Result<Arc<dyn Provider>, Invalid> {
        let scrubber = Scrubber::new(&self.clone().settings_mut().secrets())?;
        self.settings().build(outbound, scrubber)
    }
}

impl std::fmt::Debug for ProviderConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(&self.masked()).map_err(|_| std::fmt::Error)?)
    }
}

/// Serde's own tagged enums forget which field was wrong.
impl<'de> Deserialize<'de> for ProviderConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = Map::deserialize(deserializer)?;
        let kind = fields.remove("type").ok_or_else(|| D::Error::missing_field("type"))?;
        let config = kind.as_str().and_then(|kind| Self::of_kind(kind, fields.into()));
        let unknown = || Invalid::new("type", format_args!("expected one of {}", PROVIDER_TYPES.join(", ")));
        config.unwrap_or_else(|| Err(unknown())).map_err(D::Error::custom)
    }
}

pub(super) fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause: String = error.inner().to_string().chars().take(600).collect();
        Invalid::new(error.path().to_string().trim_start_matches('.'), cause)
    })
}

/// One flat object for each type, since `allOf` cannot extend an object that refuses unknown fields.
fn tagged(kind: &str, mut schema: RefOr<Schema>) -> RefOr<Schema> {
    if let RefOr::T(Schema::Object(object)) = &mut schema {
        let tag = ObjectBuilder::new().schema_type(Type::String).enum_values(Some([kind]));
        let fields = std::mem::take(&mut object.properties);
        object.properties = [("type".to_owned(), tag.into())].into_iter().chain(fields).collect();
        object.required.insert(0, "type".into());
        object.title = Some(kind.into());
    }
    schema
}
