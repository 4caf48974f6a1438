//! Frequency caps, decided under a lock on one row for each contact and category.

use std::collections::HashMap;

use super::LedgerTx;
use super::accept::Arriving;
use super::lanes::distinct;
use crate::model::{Category, Hash, MessageId, Name, RateLimit, Status, Time, hash_of};
use crate::store::{Json, OnConflict, Result};
use crate::{sql, values};

const INTO_CAPS: &str = "caps (hash, accepted, expires_at)";

#[derive(Debug, Clone)]
pub struct Cap {
    /// Of the contact and the category.
    hash: Hash,
    limits: Vec<RateLimit>,
}

impl Cap {
    /// `None` unless there is a contact, and a category with caps.
    pub fn of(contact: Option<&Name>, category: Option<(&Name, &Category)>) -> Option<Self> {
        let (name, category) = category.filter(|(_, category)| !category.caps.is_empty())?;
        Some(Self { hash: hash_of([contact?.as_bytes(), name.as_bytes()]), limits: category.caps.clone() })
    }
}

#[derive(Default)]
struct Tally {
    /// When each counted message was due, in order.
    times: Vec<i64>,
    expires_at: Time,
    /// A message counts once, however many channels it takes to the contact.
    last_counted: Option<MessageId>,
}

impl Tally {
    /// Counts a message that is due at `due`, or gives the limit that it would break.
    fn count(&mut self, limits: &[RateLimit], due: Time, now: Time) -> Result<(), RateLimit> {
        let longest = limits.iter().map(|limit| limit.per.0).max().unwrap_or_default();
        self.times.retain(|time| Time(*time) + longest > now);
        let position = self.times.partition_point(|time| *time <= due.0);
        self.times.insert(position, due.0);
        // Scheduled messages put times on both sides, so check each run of `count + 1` that includes this one.
        let is_broken = |limit: &&RateLimit| {
            let count = limit.count as usize;
            let around =
                &self.times[position.saturating_sub(count)..self.times.len().min(position + count + 1)];
            around.windows(count + 1).any(|run| Time(run[count]).since(Time(run[0])) < limit.per.0)
        };
        let broken = limits.iter().find(is_broken).copied();
        if broken.is_some() {
            self.times.remove(position);
        }
        self.expires_at = Time(self.times.last().copied().unwrap_or_default()) + longest;
        broken.map_or(Ok(()), Err)
    }
}

impl LedgerTx {
    pub(super) async fn apply_caps(&mut self, arriving: &mut [Arriving<'_>]) -> Result<()> {
        let hashes = distinct(arriving.iter().filter_map(|new| Some(new.plan.cap.as_ref()?.hash)));
        let blank = hashes.iter().map(|hash| values![hash, Json([0i64; 0]), 0i64]).collect();
        self.conn.insert(INTO_CAPS, blank, OnConflict::Add(&["expires_at"])).await?;
        let select = sql!("SELECT hash, accepted, expires_at FROM caps WHERE hash IN ");
        let stored: Vec<(Hash, Json<Vec<i64>>, Time)> = self.conn.all_in(select, &hashes, "").await?;
        let mut tallies: HashMap<_, _> = stored
            .into_iter()
            .map(|(hash, Json(times), expires_at)| (hash, Tally { times, expires_at, last_counted: None }))
            .collect();
        for Arriving { delivery, plan, .. } in arriving.iter_mut().filter(|new| new.delivery.is_pending()) {
            let Some(cap) = &plan.cap else { continue };
            let tally = tallies.entry(cap.hash).or_default();
            if tally.last_counted == Some(delivery.message_id) {
                continue;
            }
            match tally.count(&cap.limits, delivery.due, self.now) {
                Ok(()) => tally.last_counted = Some(delivery.message_id),
                Err(RateLimit { count, per }) => {
                    let reason = format!("the contact has reached the category's cap of {count} per {per}");
                    delivery.end(Status::Suppressed, Some(reason), self.now);
                }
            }
        }
        let rows =
            tallies.iter().map(|(hash, tally)| values![hash, Json(&tally.times), tally.expires_at]).collect();
        self.conn.insert(INTO_CAPS, rows, OnConflict::Replace(&["accepted", "expires_at"])).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Span;

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn no_window_holds_more_than_the_cap(count in 1u32..5, dues in prop::collection::vec(0i64..100, 1..60)) {
            let limit = RateLimit { count, per: Span::secs(10) };
            let mut tally = Tally::default();
            let passed: Vec<_> =
                dues.into_iter().filter(|due| tally.count(&[limit], Time(due * 1_000_000), Time(0)).is_ok()).collect();
            prop_assert!(!passed.is_empty());
            for start in 0..100 {
                prop_assert!(passed.iter().filter(|due| (start..start + 10).contains(*due)).count() <= count as usize);
            }
        }
    }
}
