//! A message as a caller writes it.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::schema::{ArrayBuilder, ObjectBuilder, OneOfBuilder, Schema, Type};
use utoipa::openapi::{Ref, RefOr};

use super::json::{self, RawJson};
use super::{Format, Invalid, Name, Options, Priority, Span, Tags, Time, require};

pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
pub const MAX_BATCH_BYTES: usize = 16 << 20;
pub const MAX_BATCH_MESSAGES: usize = 1_000;
pub const MAX_DELIVERIES_PER_REQUEST: usize = 10_000;
/// The scanner reads hundreds of deliveries at once, before it knows their sizes.
const MAX_RECIPIENT_DATA_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageRequest {
    /// Exactly one of `channel`, `route` and `topic`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Name>,
    /// One delivery each. Left out where the channel is its own destination.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Recipients>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Sent as given; never read as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// A stored template, filled from `data`, in place of `title`, `body` and `format`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub data: Option<RawJson>,
    /// An event name, for filters and search.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub tags: Tags,
    /// Provider extras, by provider type.
    #[serde(default, skip_serializing_if = "Options::is_empty")]
    #[schema(value_type = std::collections::BTreeMap<String, serde_json::Value>)]
    pub options: Options,
    /// For safe retries. Per app, for 24 hours: the same request is a duplicate, another one is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// Against repeats. Per app, for 30 minutes: the same content as the key's last message is a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedup_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    /// Whose opt-outs, caps and digest apply to contacts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Span>,
    /// How long after it is due an attempt may still start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// Per key, subscription and recipient: one at a time, in accepted order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordering_key: Option<String>,
    /// With `ordering_key`: a version that is not above the highest seen is suppressed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    /// Content and replies are never shown: encrypted while pending, erased after.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
    #[serde(skip)]
    pub repeat_rule: Option<RepeatRule>,
}

/// Replaces the window and the content fingerprint of `dedup_key`, for a format with its own idea of a repeat.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RepeatRule {
    pub window: Span,
    pub fingerprint: i64,
}

/// Keeps an explicit `null`, which is data like any other.
pub(super) fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<RawJson>, D::Error> {
    RawJson::deserialize(deserializer).map(Some)
}

/// An address or a contact, with data that only this recipient's delivery sees.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Recipient {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<RawJson>,
}

impl Recipient {
    pub fn validate(&self) -> Result<(), Invalid> {
        require(
            self.address.is_some() != self.contact.is_some(),
            "",
            "give exactly one of address and contact",
        )?;
        let Some(data) = &self.data else { return Ok(()) };
        let fits = data.get().len() <= MAX_RECIPIENT_DATA_BYTES;
        require(fits, "data", format_args!("at most {MAX_RECIPIENT_DATA_BYTES} bytes for one recipient"))?;
        require(
            data.get().starts_with('{'),
            "data",
            "must be an object, whose keys overlay the message's data",
        )?;
        data.check_depth("data")
    }
}

/// One recipient or a list, each an address or an object.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Recipients(pub Vec<Recipient>);

/// One item of a list. `#[serde(untagged)]` would lose both raw data and the cause of an error.
struct Listed(Recipient);

trait RecipientShape: Sized {
    fn one(recipient: Recipient) -> Self;
    fn list(recipients: Vec<Recipient>) -> Option<Self>;
}

impl RecipientShape for Listed {
    fn one(recipient: Recipient) -> Self {
        Self(recipient)
    }
    fn list(_: Vec<Recipient>) -> Option<Self> {
        None
    }
}

impl RecipientShape for Recipients {
    fn one(recipient: Recipient) -> Self {
        Self(vec![recipient])
    }
    fn list(recipients: Vec<Recipient>) -> Option<Self> {
        Some(Self(recipients))
    }
}

struct ShapeVisitor<T>(PhantomData<T>);

impl<'de, T: RecipientShape> Visitor<'de> for ShapeVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"an address as a string, {"address": …} or {"contact": …}"#)
    }

    fn visit_str<E: de::Error>(self, address: &str) -> Result<T, E> {
        Ok(T::one(Recipient { address: Some(address.into()), ..Recipient::default() }))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        Recipient::deserialize(MapAccessDeserializer::new(map)).map(T::one)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        let listed =
            json::at_most::<_, Listed>(SeqAccessDeserializer::new(items), MAX_DELIVERIES_PER_REQUEST)?;
        T::list(listed.into_iter().map(|item| item.0).collect())
            .ok_or_else(|| de::Error::invalid_type(de::Unexpected::Seq, &self))
    }
}

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor(PhantomData))
    }
}

impl<'de> Deserialize<'de> for Recipients {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor(PhantomData))
    }
}

impl utoipa::PartialSchema for Recipients {
    fn schema() -> RefOr<Schema> {
        let one = || {
            OneOfBuilder::new()
                .item(ObjectBuilder::new().schema_type(Type::String))
                .item(Ref::from_schema_name(Recipient::name()))
        };
        one().item(ArrayBuilder::new().items(one())).into()
    }
}

impl ToSchema for Recipients {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((Recipient::name().into(), <Recipient as utoipa::PartialSchema>::schema()));
        Recipient::schemas(schemas);
    }
}
