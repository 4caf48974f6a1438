//! A message's keys, and the fingerprints that tell a repeat from something new.

use crate::catalog::Cipher;
use crate::model::{MessageRequest, Name, Span, Time, hash_of, json};
use crate::store::ledger::{Key, KeyKind};

const IDEMPOTENCY_WINDOW: Span = Span::hours(24);
const DEDUP_WINDOW: Span = Span::minutes(30);

/// `content` is what has been moved out of `request`, as JSON.
pub(super) fn keys_of(
    request: &MessageRequest,
    content: &[u8],
    app: &Name,
    cipher: &Cipher,
    now: Time,
) -> Vec<Key> {
    if request.idempotency_key.is_none() && request.dedup_key.is_none() {
        return Vec::new();
    }
    let MessageRequest {
        channel, route, topic, to, event_type, tags, category, ordering_key, version, ..
    } = request;
    let substance =
        json::to_bytes(&(channel, route, topic, to, event_type, tags, category, ordering_key, version));
    let key = |kind: KeyKind, text: &String, window: Span, manner: &[u8]| {
        // Keyed, or a short sensitive code could be guessed from it.
        let fingerprint = cipher.keyed_hash([b"fingerprint".as_slice(), content, &substance, manner]);
        Key {
            kind,
            hash: hash_of([[kind as u8].as_slice(), app.as_bytes(), text.as_bytes()]),
            fingerprint: u128::from_le_bytes(fingerprint) as i64,
            expires_at: now + window.0,
        }
    };
    let idempotency = request.idempotency_key.as_ref().map(|text| {
        let MessageRequest { dedup_key, priority, send_at, delay, ttl, sensitive, .. } = request;
        let manner = json::to_bytes(&(dedup_key, priority, send_at, delay, ttl, sensitive));
        key(KeyKind::Idempotency, text, IDEMPOTENCY_WINDOW, &manner)
    });
    let dedup = request.dedup_key.as_ref().map(|text| {
        let by_content = key(KeyKind::Dedup, text, DEDUP_WINDOW, b"");
        request.repeat_rule.map_or(by_content, |rule| Key {
            fingerprint: rule.fingerprint,
            expires_at: now + rule.window.0,
            ..by_content
        })
    });
    idempotency.into_iter().chain(dedup).collect()
}
