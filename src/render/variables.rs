//! What a template can see of a delivery.

use std::sync::Arc;

use minijinja::value::{Object, ValueKind, merge_maps};
use minijinja::{Value, context};

use super::Outgoing;
use crate::model::json::RawJson;
use crate::model::{DeliveryId, Invalid, Name, Time};

/// The keys of `data`, and behind them the parts of the message itself.
#[derive(Debug, Clone)]
pub struct Variables(Value);

#[derive(Debug)]
struct Scope {
    data: Option<Value>,
    title: Option<Value>,
    body: Option<Value>,
    event_type: Option<Value>,
    to: Option<Value>,
    tags: Option<Value>,
    unsubscribe_url: Option<Value>,
    id: DeliveryId,
    created_at: Time,
    channel: Name,
}

impl Variables {
    pub fn new(outgoing: &Outgoing, title: Option<&str>, body: Option<&str>) -> Result<Self, Invalid> {
        let is_map = |value: &Value| value.kind() == ValueKind::Map;
        let data = match (parse(outgoing.content.data.as_ref())?, parse(outgoing.recipient_data)?) {
            (Some(shared), Some(own)) if is_map(&shared) && is_map(&own) => Some(merge_maps([shared, own])),
            (shared, own) => own.or(shared),
        };
        let tags = outgoing.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        Ok(Self(Value::from_object(Scope {
            data,
            title: title.map(Value::from),
            body: body.map(Value::from),
            event_type: outgoing.event_type.map(Value::from),
            to: outgoing.to.map(Value::from),
            tags: (tags.len() > 0).then(|| Value::from_pairs(tags)),
            unsubscribe_url: outgoing.unsubscribe_url.map(Value::from),
            id: outgoing.id,
            created_at: outgoing.created_at,
            channel: outgoing.channel.clone(),
        })))
    }

    pub(super) fn root(&self) -> Value {
        self.0.clone()
    }
}

fn parse(data: Option<&RawJson>) -> Result<Option<Value>, Invalid> {
    data.map(|data| serde_json::from_str(data.get())).transpose().map_err(|error| Invalid::new("data", error))
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let given = self.data.as_ref().and_then(|data| data.as_object()?.get_value(key));
        given.or_else(|| match key.as_str()? {
            "data" => self.data.clone(),
            "title" => self.title.clone(),
            "body" => self.body.clone(),
            "type" => self.event_type.clone(),
            "to" => self.to.clone(),
            "tags" => Some(self.tags.clone().unwrap_or_else(|| context! {})),
            "unsubscribe_url" => self.unsubscribe_url.clone(),
            // Not at the top, where a forgotten `id` in the data would pass for the delivery's.
            "delivery" => Some(Value::from_pairs([
                ("id", self.id.to_string()),
                ("timestamp", self.created_at.to_string()),
                ("channel", self.channel.to_string()),
            ])),
            _ => None,
        })
    }
}
