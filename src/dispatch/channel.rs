//! What one node knows of one channel: its health, slots, rate limits and pauses.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::health::HealthMachine;
use super::limits::Limits;
use super::slots::Slots;
use crate::catalog::LiveChannel;
use crate::model::{Health, Pace, PoolChoice, Priority, RateLimit, Target, ThrottleScope, bounded_wait};
use crate::telemetry::AttemptCounters;

/// The node holds no more in memory than can start within about this long.
pub const HORIZON: Duration = Duration::from_secs(1);
/// A channel whose slots are all taken, and which has ended no call for this long, is not merely ramping up.
const STALLED_AFTER: Duration = Duration::from_millis(500);
const RECIPIENT_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSED_RECIPIENTS: usize = 1_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Its slots are taken, but more are being earned.
    Ramping,
    Full,
    Until(Instant),
    /// Paused, or open with a probe under way.
    Stopped,
}

/// Where deliveries would come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    /// They are in memory anyway, so an idle channel is trusted with a burst.
    FastPath,
    Store,
    /// The store, while intake is above `surge_rate`: nothing is read ahead.
    Surge,
}

/// Why a whole channel is waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holdup {
    Paused,
    BreakerOpen,
    RateLimit,
}

/// Counts events over the last two periods.
#[derive(Debug, Default)]
pub struct Meter {
    current: usize,
    previous: usize,
}

impl Meter {
    pub fn add(&mut self, count: usize) {
        self.current += count;
    }

    pub fn turn(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }

    /// The count of one period.
    pub fn rate(&self) -> usize {
        self.current.max(self.previous)
    }
}

pub struct ChannelState {
    pub live: Arc<LiveChannel>,
    /// The channel itself and the routes that it is in.
    pub targets: Arc<[Target]>,
    pub health: HealthMachine,
    pub slots: Slots,
    pub in_quarantine_pool: bool,
    pub has_probe_out: bool,
    /// Calls started, by the router's tick.
    pub starts: Meter,
    pub last_progress: Instant,
    pub attempts: AttemptCounters,
    limits: Limits,
    low_limits: Limits,
    paused_until: Instant,
    throttles_in_a_row: u32,
    paused_recipients: HashMap<String, Instant>,
}

/// Low priority leaves a fifth of everything to the others.
fn low_share(count: u32) -> u32 {
    (count / 5 * 4 + count % 5 * 4 / 5).max(1)
}

fn low_pace(limit: &RateLimit) -> Pace {
    let pace = limit.strict_pace();
    Pace { interval: pace.interval * 5 / 4, burst: low_share(pace.burst) }
}

/// The limits that a call of this priority must pass.
pub fn paces(limits: &[RateLimit], priority: Priority) -> Vec<Pace> {
    let low = limits.iter().filter(|_| priority == Priority::Low).map(low_pace);
    limits.iter().map(RateLimit::strict_pace).chain(low).collect()
}

impl ChannelState {
    pub fn new(live: Arc<LiveChannel>, attempts: AttemptCounters, now: Instant) -> Self {
        Self {
            targets: Arc::default(),
            health: HealthMachine::new(now),
            slots: Slots::default(),
            in_quarantine_pool: false,
            has_probe_out: false,
            starts: Meter::default(),
            last_progress: now,
            attempts,
            limits: Limits::new(now),
            low_limits: Limits::new(now),
            paused_until: now,
            throttles_in_a_row: 0,
            paused_recipients: HashMap::new(),
            live,
        }
    }

    /// `sharers` is the number of nodes that each keep to a part of its rate limits.
    pub fn configure(&mut self, live: Arc<LiveChannel>, targets: Arc<[Target]>, sharers: u32, now: Instant) {
        if live.config != self.live.config {
            self.health.probe_soon(now);
            self.paused_until = now;
        }
        let limits = &live.policy.rate_limits;
        self.limits.set(limits.iter().map(|limit| limit.strict_pace().shared_by(sharers)), now);
        self.low_limits.set(limits.iter().map(|limit| low_pace(limit).shared_by(sharers)), now);
        (self.live, self.targets) = (live, targets);
    }

    pub fn belongs_in_quarantine_pool(&self) -> bool {
        match self.live.policy.pool {
            PoolChoice::Auto => self.health.state() != Health::Healthy,
            pinned => pinned == PoolChoice::Quarantine,
        }
    }

    pub fn is_open(&self) -> bool {
        self.health.state() == Health::Open
    }

    fn slot_limit(&self, priority: Priority) -> u32 {
        let limit = self.slots.limit(self.live.policy.concurrency);
        if priority == Priority::Low { low_share(limit) } else { limit }
    }

    fn rate_wait(&self, priority: Priority, now: Instant) -> Duration {
        let low = if priority == Priority::Low { self.low_limits.wait(1, now) } else { Duration::ZERO };
        self.limits.wait(1, now).max(low)
    }

    pub fn readiness(&self, priority: Priority, now: Instant) -> Readiness {
        let policy = &self.live.policy;
        if policy.paused || self.has_probe_out {
            return Readiness::Stopped;
        }
        let mut free_at = self.paused_until.max(now + self.rate_wait(priority, now));
        if self.is_open() {
            free_at = free_at.max(self.health.next_probe());
        }
        // A probe must not wait for the hung calls that opened the breaker.
        let limit = if self.is_open() { policy.concurrency } else { self.slot_limit(priority) };
        if free_at > now {
            Readiness::Until(free_at)
        } else if self.slots.calls < limit {
            Readiness::Ready
        } else if self.slots.limit(policy.concurrency) < policy.concurrency
            && now < self.last_progress + STALLED_AFTER
        {
            Readiness::Ramping
        } else {
            Readiness::Full
        }
    }

    /// How many deliveries it could start within the horizon.
    pub fn appetite(&self, priority: Priority, supply: Supply, now: Instant) -> usize {
        let policy = &self.live.policy;
        if self.is_open() {
            return usize::from(self.readiness(priority, now) == Readiness::Ready);
        }
        if policy.paused || self.paused_until > now {
            return 0;
        }
        let free = self.slot_limit(priority).saturating_sub(self.slots.calls) as usize;
        let by_slots = match priority {
            Priority::Normal | Priority::Low if supply == Supply::Surge => free,
            _ if self.slots.calls == 0 && supply == Supply::FastPath => {
                policy.concurrency as usize + self.starts.rate() * 4
            }
            _ => usize::from(priority == Priority::High) + (free + self.starts.rate()) * 4,
        };
        let low =
            if priority == Priority::Low { self.low_limits.available(HORIZON, now) } else { usize::MAX };
        by_slots.min(self.limits.available(HORIZON, now)).min(low)
    }

    pub fn holdup(&self, now: Instant) -> Option<Holdup> {
        match self.readiness(Priority::Normal, now) {
            _ if self.live.policy.paused => Some(Holdup::Paused),
            _ if self.is_open() => Some(Holdup::BreakerOpen),
            Readiness::Until(_) => Some(Holdup::RateLimit),
            _ => None,
        }
    }

    /// For a call that [`ChannelState::readiness`] has allowed.
    pub fn take_rate(&mut self, priority: Priority, now: Instant) {
        let _ = self.limits.take(1, now);
        if priority == Priority::Low {
            let _ = self.low_limits.take(1, now);
        }
    }

    pub fn refund_rate(&mut self, priority: Priority) {
        self.limits.refund();
        if priority == Priority::Low {
            self.low_limits.refund();
        }
    }

    pub fn pause(&mut self, wait: Duration, now: Instant) {
        self.paused_until = self.paused_until.max(now + wait);
    }

    /// Obeys a provider's throttle, and gives the wait that it puts on this one delivery.
    pub fn throttle(
        &mut self,
        asked: Option<Duration>,
        scope: ThrottleScope,
        to: Option<&str>,
        now: Instant,
    ) -> Duration {
        if scope == ThrottleScope::Recipient {
            let wait = asked.map_or(RECIPIENT_PAUSE, bounded_wait);
            if let Some(to) = to.filter(|_| self.paused_recipients.len() < MAX_PAUSED_RECIPIENTS) {
                self.paused_recipients.insert(to.into(), now + wait);
            }
            return wait;
        }
        // Calls that were under way together are one throttle, not several in a row.
        self.throttles_in_a_row += u32::from(self.paused_until <= now);
        let doubling = Duration::from_secs(1 << self.throttles_in_a_row.saturating_sub(1).min(6));
        self.pause(asked.map_or(doubling, bounded_wait), now);
        Duration::ZERO
    }

    pub fn end_throttles(&mut self) {
        self.throttles_in_a_row = 0;
    }

    pub fn recipient_wait(&self, to: &str, now: Instant) -> Option<Duration> {
        self.paused_recipients.get(to)?.checked_duration_since(now)
    }

    pub fn forget_lapsed_pauses(&mut self, now: Instant) {
        self.paused_recipients.retain(|_, until| *until > now);
    }

    /// Whether it holds nothing that a fresh state would not.
    pub fn is_forgettable(&self, now: Instant) -> bool {
        let is_quiet = self.slots.calls == 0 && now > self.last_progress + Duration::from_secs(3600);
        is_quiet && self.health.state() == Health::Healthy && self.limits.is_rested(now)
    }
}
