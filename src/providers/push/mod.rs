//! Push notifications and paging.

pub mod apns;
pub mod fcm;
pub mod ntfy;
pub mod pagerduty;

use crate::render::{Fitted, Limit, Rendered};

/// Well past what a lock screen shows, and small enough to leave the body most of a 4 KB payload.
fn title_of(content: &Rendered) -> Option<Fitted<String>> {
    content.heading().map(|title| Limit::Bytes(500).shorten(title))
}
