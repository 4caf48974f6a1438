//! Other systems' formats, read as messages to a topic.

pub mod alertmanager;
pub mod cloudevents;

use crate::model::{MAX_MESSAGE_BYTES, MessageRequest, Name, RepeatRule, hash_of};

/// Leaves room in a message for a short text and the tags.
const MAX_DATA_BYTES: usize = MAX_MESSAGE_BYTES - (128 << 10);

/// A message that is a duplicate of the topic's last one with the same `identity`, as far as `rule` says.
fn publication(topic: &Name, format: &str, identity: [&str; 2], rule: RepeatRule) -> MessageRequest {
    let hash = hash_of([&**topic, identity[0], identity[1]].map(str::as_bytes));
    MessageRequest {
        topic: Some(topic.clone()),
        dedup_key: Some(format!("{format}:{}", hex::encode(hash))),
        repeat_rule: Some(rule),
        ..MessageRequest::default()
    }
}
