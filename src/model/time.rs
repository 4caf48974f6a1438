//! Instants and durations, as the API spells them and the store keeps them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use utoipa::openapi::{KnownFormat, SchemaFormat};

use crate::string_form;

/// Microseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(micros(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl FromStr for Time {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<Timestamp>()
            .map(Time::from)
            .map_err(|_| "expected an RFC 3339 time with an offset, such as 2027-01-02T09:00:00+08:00".into())
    }
}

string_form!(Time, "Time", "an RFC 3339 time", |schema| schema
    .format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime))));

/// A duration written as a whole number and a unit: `250ms`, `30s`, `5m`, `2h`, `3d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Span(pub Duration);

const UNITS_IN_MILLIS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

impl Span {
    pub const MAX: Span = Span::days(3650);

    pub const fn secs(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    pub const fn minutes(count: u64) -> Self {
        Self::secs(count * 60)
    }

    pub const fn hours(count: u64) -> Self {
        Self::minutes(count * 60)
    }

    pub const fn days(count: u64) -> Self {
        Self::hours(count * 24)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis() as u64;
        let fitting =
            UNITS_IN_MILLIS.iter().find(|(_, size)| millis >= *size && millis.is_multiple_of(*size));
        let (unit, size) = fitting.unwrap_or(&("s", 1));
        write!(f, "{}{unit}", millis / size)
    }
}

impl FromStr for Span {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let size = UNITS_IN_MILLIS.iter().find(|(name, _)| *name == unit && !count.is_empty());
        let (_, size) = size.ok_or(r#"expected a duration such as "250ms", "30s", "5m", "2h" or "3d""#)?;
        let millis = count.parse::<u64>().ok().and_then(|count| count.checked_mul(*size));
        millis
            .map(|millis| Span(Duration::from_millis(millis)))
            .filter(|span| *span <= Span::MAX)
            .ok_or_else(|| format!("a duration is at most {}", Span::MAX))
    }
}

string_form!(Span, "Duration", r#"a duration such as "30s""#, |schema| schema
    .pattern(Some("^[0-9]+(ms|s|m|h|d)$"))
    .examples(["30s"]));

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_need_a_number_and_a_known_unit() {
        assert_eq!("90m".parse(), Ok(Span::secs(5400)));
        for bad in ["", "5", "s", "1.5s", "-1s", "5 s", "1w", "99999999999999999999d", "3651d"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }

    #[test]
    fn times_need_an_offset() {
        assert_eq!("1970-01-01T08:00:01+08:00".parse(), Ok(Time(1_000_000)));
        assert!("2027-01-02T09:00:00".parse::<Time>().is_err());
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn durations_read_back_as_written(millis in 0u64..315_360_000_000) {
            let span = Span(Duration::from_millis(millis));
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }
    }
}
