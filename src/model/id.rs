//! Ids: a millisecond and a counter in the high bits, the node's slot in the low ones.

use std::fmt;
use std::str::FromStr;

use super::Time;
use crate::string_form;

/// How many nodes can run at once. It is also the distance between two ids that one node makes in a row.
pub const SLOTS: i64 = 1 << 10;
const IDS_PER_MILLI: i64 = 1 << 12;
const EPOCH_MILLIS: i64 = 1_767_225_600_000;

/// The lowest id that can be made at `time`. Ids run ahead of the clock at times, and never behind it.
pub fn first_id_at(time: Time) -> i64 {
    (time.0 / 1000 - EPOCH_MILLIS).max(1).saturating_mul(IDS_PER_MILLI * SLOTS)
}

/// The millisecond that an id stands for.
pub fn time_of_id(id: i64) -> Time {
    Time((id / (IDS_PER_MILLI * SLOTS) + EPOCH_MILLIS) * 1000)
}

#[derive(Debug)]
pub struct IdSource {
    next: i64,
}

impl IdSource {
    pub fn new(slot: i64, highest_stored: i64) -> Self {
        Self { next: (highest_stored / SLOTS + 1) * SLOTS + slot }
    }

    /// A message id, with the ids of its deliveries reserved behind it.
    pub fn message(&mut self, deliveries: usize, now: Time) -> MessageId {
        let id = self.next.max(first_id_at(now) + self.next % SLOTS);
        self.next = id + (deliveries as i64 + 1) * SLOTS;
        MessageId(id)
    }
}

macro_rules! prefixed_id {
    ($type:ident, $name:literal, $prefix:literal) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
        pub struct $type(pub i64);

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{:016x}"), self.0)
            }
        }

        impl FromStr for $type {
            type Err = &'static str;
            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.strip_prefix($prefix)
                    .filter(|digits| digits.len() == 16 && digits.bytes().all(|b| b.is_ascii_hexdigit()))
                    .and_then(|digits| i64::from_str_radix(digits, 16).ok())
                    .map(Self)
                    .ok_or(concat!("expected an id: ", $prefix, " and 16 hex digits"))
            }
        }

        string_form!($type, $name, |schema| schema.pattern(Some(concat!(
            "^",
            $prefix,
            "[0-7][0-9a-f]{15}$"
        ))));
    };
}

prefixed_id!(MessageId, "MessageId", "msg_");
prefixed_id!(DeliveryId, "DeliveryId", "dlv_");
prefixed_id!(JobId, "JobId", "job_");
prefixed_id!(UploadId, "UploadId", "upl_");

impl MessageId {
    /// A message's deliveries follow it in id order, so finding them needs no index.
    pub fn delivery(self, index: usize) -> DeliveryId {
        DeliveryId(self.0.saturating_add((index as i64 + 1) * SLOTS))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn ids_rise_and_keep_their_slot_whatever_the_clock_does(
            slot in 0..SLOTS,
            stored in 0i64..1 << 58,
            steps in prop::collection::vec((1usize..10_000, 1_790_000_000_000_000i64..1_790_000_000_900_000), 1..50),
        ) {
            let mut source = IdSource::new(slot, stored);
            let mut highest = stored;
            for (deliveries, now) in steps {
                let id = source.message(deliveries, Time(now));
                prop_assert!(id.0 > highest);
                prop_assert_eq!(id.0 % SLOTS, slot);
                prop_assert_eq!(id.to_string().parse(), Ok(id));
                highest = id.delivery(deliveries - 1).0;
            }
        }
    }
}
