//! A channel's health on one node: a pure state machine over the verdicts on its calls.

use std::time::{Duration, Instant};

use crate::model::{DeliveryId, Health, HealthRules};

const BUCKETS: usize = 10;
/// Failures in a row that open the breaker of a channel too quiet to fill its window.
pub const STREAK: u32 = 5;
const FIRST_PROBE_GAP: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// It has passed the slow threshold, and may still be running.
    Slow,
    Failed(DeliveryId),
    /// The end of a call that was counted as slow.
    SlowSucceeded,
    SlowFailed(DeliveryId),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u32,
    pub bad: u32,
    pub failed: u32,
}

/// A sliding window, as a ring of time buckets.
#[derive(Debug)]
struct Window {
    buckets: [Counts; BUCKETS],
    current: usize,
    current_since: Instant,
}

impl Window {
    fn new(now: Instant) -> Self {
        Self { buckets: Default::default(), current: 0, current_since: now }
    }

    fn slide(&mut self, length: Duration, now: Instant) {
        if now >= self.current_since + length {
            *self = Self::new(now);
        }
        while now >= self.current_since + length / BUCKETS as u32 {
            self.current_since += length / BUCKETS as u32;
            self.current = (self.current + 1) % BUCKETS;
            self.buckets[self.current] = Counts::default();
        }
    }

    fn add(&mut self, calls: bool, bad: bool, failed: bool) {
        let bucket = &mut self.buckets[self.current];
        bucket.calls += u32::from(calls);
        bucket.bad += u32::from(bad);
        bucket.failed += u32::from(failed);
    }

    fn total(&self) -> Counts {
        self.buckets.iter().fold(Counts::default(), |sum, bucket| Counts {
            calls: sum.calls + bucket.calls,
            bad: sum.bad + bucket.bad,
            failed: sum.failed + bucket.failed,
        })
    }
}

#[derive(Debug, Default)]
struct Streak {
    length: u32,
    first: Option<DeliveryId>,
    /// One poisoned message must not open the breaker by itself.
    has_several: bool,
}

#[derive(Debug)]
pub struct HealthMachine {
    state: Health,
    since: Instant,
    why: String,
    window: Window,
    failures: Streak,
    good_in_a_row: u32,
    probe_gap: Duration,
    next_probe: Instant,
}

impl HealthMachine {
    pub fn new(now: Instant) -> Self {
        Self {
            state: Health::Healthy,
            since: now,
            why: String::new(),
            window: Window::new(now),
            failures: Streak::default(),
            good_in_a_row: 0,
            probe_gap: FIRST_PROBE_GAP,
            next_probe: now,
        }
    }

    pub fn state(&self) -> Health {
        self.state
    }

    pub fn since(&self) -> Instant {
        self.since
    }

    /// Why it entered this state; empty if it has never changed.
    pub fn why(&self) -> &str {
        &self.why
    }

    pub fn counts(&self) -> Counts {
        self.window.total()
    }

    /// While open: when the next probe may start.
    pub fn next_probe(&self) -> Instant {
        self.next_probe
    }

    /// New settings deserve a probe at once.
    pub fn probe_soon(&mut self, now: Instant) {
        (self.next_probe, self.probe_gap) = (now, FIRST_PROBE_GAP);
    }

    pub fn tick(&mut self, rules: &HealthRules, now: Instant) {
        self.window.slide(rules.window.0, now);
        if self.state == Health::Quarantined && now >= self.since + rules.cooldown.0 {
            self.good_in_a_row = 0;
            self.enter(Health::Probing, "its cooldown is over".into(), now);
        }
    }

    /// Counts a call. While the breaker is open, only a probe's end counts.
    pub fn record(&mut self, verdict: Verdict, is_probe: bool, rules: &HealthRules, now: Instant) {
        self.tick(rules, now);
        let failure = match verdict {
            Verdict::Failed(delivery) | Verdict::SlowFailed(delivery) => Some(delivery),
            _ => None,
        };
        if self.state == Health::Open {
            if is_probe && verdict != Verdict::Slow {
                self.end_probe(failure.is_none(), rules, now);
            }
            return;
        }
        let is_new = matches!(verdict, Verdict::Good | Verdict::Slow | Verdict::Failed(_));
        let is_bad = is_new && verdict != Verdict::Good;
        self.window.add(is_new, is_bad, failure.is_some());
        match failure {
            Some(delivery) => {
                self.failures.length += 1;
                self.failures.has_several |= *self.failures.first.get_or_insert(delivery) != delivery;
            }
            None if verdict != Verdict::Slow => self.failures = Streak::default(),
            None => {}
        }
        if verdict == Verdict::Good {
            self.good_in_a_row = self.good_in_a_row.saturating_add(1);
            if self.state == Health::Probing && self.good_in_a_row >= rules.recover_after {
                self.window = Window::new(now);
                self.enter(Health::Healthy, format!("{} good calls in a row", self.good_in_a_row), now);
            }
        }
        // The call that brings the window up to `min_calls` may be a good one.
        self.judge(is_bad, rules, now);
    }

    fn judge(&mut self, is_bad: bool, rules: &HealthRules, now: Instant) {
        let Counts { calls, bad, failed } = self.window.total();
        let has_enough = calls >= rules.min_calls;
        if self.failures.has_several && (self.failures.length >= STREAK || (has_enough && failed >= calls)) {
            self.probe_gap = FIRST_PROBE_GAP.min(rules.cooldown.0);
            self.next_probe = now + self.probe_gap;
            self.enter(Health::Open, format!("{} calls in a row failed", self.failures.length), now);
        } else if self.state == Health::Probing && is_bad {
            self.enter(Health::Quarantined, "a call failed or was slow during probing".into(), now);
        } else if self.state == Health::Healthy
            && has_enough
            && f64::from(bad) >= f64::from(calls) * rules.bad_ratio
        {
            let why = format!("{bad} of {calls} calls within {} failed or were slow", rules.window);
            self.enter(Health::Quarantined, why, now);
        }
    }

    fn end_probe(&mut self, has_succeeded: bool, rules: &HealthRules, now: Instant) {
        if has_succeeded {
            (self.window, self.failures) = (Window::new(now), Streak::default());
            self.window.add(true, false, false);
            self.enter(Health::Quarantined, "a probe succeeded".into(), now);
        } else {
            self.probe_gap = (self.probe_gap * 2).min(rules.cooldown.0);
            self.next_probe = now + self.probe_gap;
        }
    }

    fn enter(&mut self, state: Health, why: String, now: Instant) {
        (self.state, self.why, self.since) = (state, why, now);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn verdicts() -> impl Strategy<Value = Vec<(Verdict, bool, u64)>> {
        let delivery = (0i64..3).prop_map(DeliveryId);
        let verdict = prop_oneof![
            Just(Verdict::Good),
            Just(Verdict::Slow),
            Just(Verdict::SlowSucceeded),
            delivery.clone().prop_map(Verdict::Failed),
            delivery.prop_map(Verdict::SlowFailed),
        ];
        prop::collection::vec((verdict, any::<bool>(), 0u64..4000), 0..200)
    }

    #[test]
    fn old_calls_slide_out_of_the_window() {
        let (rules, start) = (HealthRules::default(), Instant::now());
        let mut machine = HealthMachine::new(start);
        for second in 0..120 {
            machine.record(Verdict::Slow, false, &rules, start + Duration::from_secs(2 * second));
            assert!(machine.counts().calls <= 15);
        }
        assert_eq!(machine.state(), Health::Healthy);
    }

    #[test]
    fn half_of_twenty_calls_quarantine_and_one_poisoned_message_never_opens() {
        let (rules, now) = (HealthRules::default(), Instant::now());
        let mut machine = HealthMachine::new(now);
        for call in 0..20 {
            assert_eq!(machine.state(), Health::Healthy);
            machine.record(if call % 2 == 0 { Verdict::Slow } else { Verdict::Good }, false, &rules, now);
        }
        for _ in 0..100 {
            assert_eq!(machine.state(), Health::Quarantined);
            machine.record(Verdict::Failed(DeliveryId(1)), false, &rules, now);
        }
        machine.record(Verdict::Failed(DeliveryId(2)), false, &rules, now);
        assert_eq!(machine.state(), Health::Open);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn it_moves_only_along_the_diagram_and_always_recovers(steps in verdicts()) {
            use Health::*;
            let (rules, mut now) = (HealthRules { min_calls: 6, ..HealthRules::default() }, Instant::now());
            let mut machine = HealthMachine::new(now);
            for (verdict, is_probe, millis) in steps {
                now += Duration::from_millis(millis);
                machine.tick(&rules, now);
                let before = machine.state();
                machine.record(verdict, is_probe, &rules, now);
                let step = (before, machine.state());
                let is_drawn = matches!(step, (_, Open | Quarantined) | (Probing, Healthy));
                prop_assert!(step.0 == step.1 || is_drawn, "{step:?}");
                prop_assert!(before != Open || is_probe || machine.state() == Open);
                prop_assert!(machine.next_probe() <= now + rules.cooldown.0);
            }
            for _ in 0..2 * 30 + rules.recover_after + 1 {
                now += Duration::from_secs(1);
                machine.record(Verdict::Good, true, &rules, now);
            }
            prop_assert_eq!(machine.state(), Healthy);
        }
    }
}
