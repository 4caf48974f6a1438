//! One delivery on its way out, and its content once a template has been applied.

use std::borrow::Cow;

use serde_json::Value;

use super::CompiledTemplate;
use super::escape::unshield;
use crate::model::json::RawJson;
use crate::model::{Content, DeliveryId, Format, Invalid, Name, Priority, Tags, Time};

#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub id: DeliveryId,
    pub created_at: Time,
    pub channel: &'a Name,
    /// As the provider normalised it.
    pub to: Option<&'a str>,
    pub event_type: Option<&'a str>,
    pub tags: &'a Tags,
    pub content: &'a Content,
    /// Laid over the content's `data`, key by key.
    pub recipient_data: Option<&'a RawJson>,
    /// Replaces the content's title, body and format.
    pub template: Option<&'a CompiledTemplate>,
    pub locale: Option<&'a str>,
    pub priority: Priority,
    pub expires_at: Option<Time>,
    pub sensitive: bool,
    pub unsubscribe_url: Option<&'a str>,
    /// Where the vendor is asked to report the final result.
    pub receipt_url: Option<&'a str>,
    pub traceparent: Option<&'a str>,
}

/// A delivery's content for one provider type, before that provider's markup and limits.
pub struct Rendered<'a> {
    pub(super) title: Option<Cow<'a, str>>,
    /// In Markdown from a template, values are still shielded.
    pub(super) body: Option<Cow<'a, str>>,
    pub format: Format,
    /// Those of this provider type.
    pub options: Option<Value>,
}

impl<'a> Outgoing<'a> {
    pub fn render(&self, provider: &str) -> Result<Rendered<'a>, Invalid> {
        let mut rendered = match self.template {
            Some(template) => template.render(self, provider)?,
            None => Rendered {
                title: self.content.title.as_deref().map(Cow::Borrowed),
                body: self.content.body.as_deref().map(Cow::Borrowed),
                format: self.content.format.unwrap_or_default(),
                options: None,
            },
        };
        if let Some(options) = self.content.options.get(provider) {
            rendered.overlay_options(options.clone());
        }
        Ok(rendered)
    }
}

impl Rendered<'_> {
    pub(super) fn overlay_options(&mut self, upper: Value) {
        match (&mut self.options, upper) {
            (Some(Value::Object(lower)), Value::Object(upper)) => lower.extend(upper),
            (lower, upper) => *lower = Some(upper),
        }
    }

    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// The body in its own format, for a receiver that reads the format itself.
    pub fn source(&self) -> Option<Cow<'_, str>> {
        let body = self.body.as_ref()?;
        Some(match (body, self.format) {
            (Cow::Owned(templated), Format::Markdown) => templated.chars().map(unshield).collect(),
            _ => Cow::Borrowed(body),
        })
    }
}
