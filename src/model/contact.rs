//! People, and the rules that keep them from getting too much.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, RateLimit, Span, Time};
use crate::string_form;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Contact {
    /// By kind: `email`, `phone`, or a provider type such as `fcm` or `telegram`.
    pub addresses: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    /// An IANA name such as `Asia/Shanghai`; needed with `quiet_hours`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_hours: Option<QuietHours>,
    /// Categories that this person does not want.
    pub opt_out: Vec<Name>,
}

impl Contact {
    /// When the quiet hours that hold at `now` end, or `None` outside them.
    pub fn quiet_until(&self, now: Time) -> Option<Time> {
        let hours = self.quiet_hours?;
        let zone = TimeZone::get(self.time_zone.as_deref()?).ok()?;
        let mut at = now.timestamp();
        // A clock change can jump over the end of the hours or back into them, so walk from change to change.
        loop {
            let clock = zone.to_datetime(at).time();
            if !hours.contain(clock) {
                return Some(Time::from(at)).filter(|end| *end > now);
            }
            let mut left = clock.duration_until(hours.to.0);
            if left.is_negative() {
                left += jiff::SignedDuration::from_hours(24);
            }
            let end = at.checked_add(left).ok()?;
            at = zone.following(at).next().map_or(end, |change| change.timestamp().min(end));
        }
    }
}

/// A topic can send to contacts for an app that has no access to them, and must not show it their addresses.
pub fn hide_contact_address(to: &mut Option<String>, contact: Option<&Name>) {
    to.take_if(|_| contact.is_some());
}

/// From `from` up to `to` on the contact's clock, across midnight if `to` is the earlier.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuietHours {
    pub from: ClockTime,
    pub to: ClockTime,
}

impl QuietHours {
    fn contain(&self, clock: jiff::civil::Time) -> bool {
        let (from, to) = (self.from.0, self.to.0);
        if from <= to { from <= clock && clock < to } else { from <= clock || clock < to }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ClockTime(pub jiff::civil::Time);

impl fmt::Display for ClockTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0.hour(), self.0.minute())
    }
}

impl FromStr for ClockTime {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        jiff::civil::Time::strptime("%H:%M", text)
            .map(Self)
            .map_err(|_| "expected a time of day such as 22:00")
    }
}

string_form!(ClockTime, "ClockTime", |schema| schema.examples(["22:00"]));

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Category {
    /// Its messages pass opt-outs and quiet hours, and carry no unsubscribe link.
    pub required: bool,
    /// Per contact; a message past a cap is suppressed.
    pub caps: Vec<RateLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

/// What arrives within `window` of a first message goes out as one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Digest {
    pub window: Span,
    /// Gets the merged messages as `items`, and their number as `count`. Left out, they are listed as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Name>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn contact(zone: &str, from: &str, to: &str) -> Contact {
        let quiet_hours = Some(QuietHours { from: from.parse().unwrap(), to: to.parse().unwrap() });
        Contact { time_zone: Some(zone.into()), quiet_hours, ..Contact::default() }
    }

    #[test]
    fn quiet_hours_end_on_the_local_clock() {
        for (zone, from, to, now, end) in [
            (
                "Asia/Shanghai",
                "22:00",
                "07:00",
                "2027-01-02T23:30:00+08:00",
                Some("2027-01-03T07:00:00+08:00"),
            ),
            ("Asia/Shanghai", "22:00", "07:00", "2027-01-02T07:00:00+08:00", None),
            (
                "Europe/Berlin",
                "22:00",
                "07:00",
                "2027-03-27T23:00:00+01:00",
                Some("2027-03-28T07:00:00+02:00"),
            ),
            (
                "Europe/Berlin",
                "22:00",
                "02:30",
                "2027-03-27T23:00:00+01:00",
                Some("2027-03-28T03:00:00+02:00"),
            ),
            (
                "Europe/Berlin",
                "22:00",
                "02:30",
                "2027-10-31T02:10:00+01:00",
                Some("2027-10-31T02:30:00+01:00"),
            ),
            (
                "Europe/Berlin",
                "22:00",
                "03:00",
                "2027-10-31T02:10:00+02:00",
                Some("2027-10-31T03:00:00+01:00"),
            ),
        ] {
            let until = contact(zone, from, to).quiet_until(now.parse().unwrap());
            assert_eq!(until, end.map(|end| end.parse().unwrap()), "{zone} {from}-{to} at {now}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_wait_ends_outside_quiet_hours(from in 0..24, to in 0..24, minute in 0i64..4320) {
            let contact = contact("America/New_York", &format!("{from}:30"), &format!("{to}:30"));
            let now = Time("2027-03-13T00:00:00Z".parse::<Time>().unwrap().0 + minute * 60_000_000);
            if let Some(end) = contact.quiet_until(now) {
                prop_assert!(end > now && end.since(now) <= Span::hours(47).0);
                prop_assert_eq!(contact.quiet_until(end), None);
            }
        }
    }
}
