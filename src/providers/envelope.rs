//! The JSON that a webhook posts by default, and that a pull channel hands out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Outgoing, Preview, render_plain};
use crate::model::json::RawJson;
use crate::model::{DeliveryId, Invalid, Time};
use crate::render::Rendered;

#[derive(Serialize)]
struct Envelope<'a> {
    id: DeliveryId,
    #[serde(rename = "type")]
    event_type: Option<&'a str>,
    timestamp: Time,
    to: Option<&'a str>,
    title: Option<&'a str>,
    body: Option<Cow<'a, str>>,
    data: Option<Cow<'a, RawJson>>,
}

/// For a pull channel; a webhook picks the template's `webhook` variant instead.
pub fn envelope(outgoing: &Outgoing) -> Result<Vec<u8>, Invalid> {
    Ok(wrap(outgoing, &render_plain(outgoing, super::pull::KIND)?))
}

pub(super) fn wrap(outgoing: &Outgoing, rendered: &Rendered) -> Vec<u8> {
    let envelope = Envelope {
        id: outgoing.id,
        event_type: outgoing.event_type,
        timestamp: outgoing.created_at,
        to: outgoing.to,
        title: rendered.title(),
        body: rendered.source(),
        data: data_of(outgoing),
    };
    let known_bytes = envelope.body.as_ref().map_or(0, |body| body.len())
        + envelope.data.as_ref().map_or(0, |data| data.get().len());
    let mut json = Vec::with_capacity(known_bytes + 256);
    serde_json::to_writer(&mut json, &envelope).expect("an envelope has a JSON form");
    json
}

/// The message's data untouched, or with the recipient's keys laid over it and each value untouched.
pub fn data_of<'a>(outgoing: &Outgoing<'a>) -> Option<Cow<'a, RawJson>> {
    let (shared, own) = (outgoing.content.data.as_ref(), outgoing.recipient_data);
    let fields = |data: &'a RawJson| serde_json::from_str::<BTreeMap<String, &RawValue>>(data.get()).ok();
    let merged = shared.zip(own).and_then(|(shared, own)| {
        let mut merged = fields(shared)?;
        merged.extend(fields(own)?);
        Some(Cow::Owned(RawJson::of(&merged)))
    });
    merged.or(own.or(shared).map(Cow::Borrowed))
}

pub(super) fn preview_wrapped(outgoing: &Outgoing, kind: &str) -> Result<Preview, Invalid> {
    let rendered = render_plain(outgoing, kind)?;
    Ok(preview(&rendered, &wrap(outgoing, &rendered)))
}

pub(super) fn preview(rendered: &Rendered, payload: &[u8]) -> Preview {
    Preview {
        title: rendered.title().map(Into::into),
        body: rendered.source().map(Into::into),
        payload: String::from_utf8_lossy(payload).into(),
        ..Preview::default()
    }
}
