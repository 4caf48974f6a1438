//! What the end of a call means for its channel and for its delivery.

use std::time::Duration;

use super::{Call, HealthChange, Now, Router};
use crate::dispatch::channel::ChannelState;
use crate::dispatch::health::Verdict;
use crate::dispatch::lines::Work;
use crate::model::{Health, Name, Outcome, Status, bounded_wait};

#[derive(Debug, Clone, Copy)]
pub enum CallEnd {
    /// `has_reached` is false if the message was refused before anything was sent.
    Answered { outcome: Outcome, was_slow: bool, has_reached: bool },
    /// This channel was not called; another may be. The outcome says whether it could be later.
    Skipped { outcome: Outcome, wait: Duration },
    /// No channel is to be called: the delivery already has its next state.
    Decided,
    /// The cluster has used up the channel's rate for this long.
    Limited(Duration),
}

impl Router {
    /// The third rule of isolation: a call that turns slow gives its slot in the normal pool back.
    pub fn turned_slow(&mut self, name: &Name, is_probe: bool, now: Now) {
        let Some(channel) = self.channels.get_mut(name) else { return };
        if !channel.in_quarantine_pool {
            channel.slots.give_back(1, &mut self.pools.normal);
        }
        self.judge(name, Some((Verdict::Slow, is_probe)), now);
    }

    pub fn recipient_wait(&self, channel: &Name, to: &str, now: Now) -> Option<Duration> {
        self.channels.get(channel)?.recipient_wait(to, now.steady)
    }

    pub fn finish(&mut self, Call { mut work, channel: live, is_probe }: Call, end: CallEnd, now: Now) {
        let name = &live.name;
        let has_backlog =
            self.targets.get(&work.delivery.target).is_some_and(|lines| lines.has_backlog(now.wall));
        let channel = self.channels.get_mut(name).expect("a channel's state stays while it has calls");
        let targets = channel.targets.clone();
        let mut wait = Duration::ZERO;
        let mut verdict = None;
        match end {
            CallEnd::Answered { outcome, was_slow, has_reached: true } => {
                wait = obey(channel, outcome, &work, now);
                let pool = self.pools.of(channel);
                match outcome {
                    Outcome::Accepted | Outcome::Rejected(_) if !was_slow || channel.in_quarantine_pool => {
                        channel.slots.earn(pool, live.policy.concurrency, has_backlog);
                    }
                    _ if !was_slow || channel.in_quarantine_pool => channel.slots.give_back(1, pool),
                    _ => {}
                }
                verdict = Some(match (outcome.is_failure(), was_slow) {
                    (false, false) => Verdict::Good,
                    (false, true) => Verdict::SlowSucceeded,
                    (true, false) => Verdict::Failed(work.delivery.id),
                    (true, true) => Verdict::SlowFailed(work.delivery.id),
                });
            }
            _ => channel.refund_rate(work.delivery.priority),
        }
        match end {
            CallEnd::Answered { outcome, .. } => channel.attempts.count(outcome.class()),
            CallEnd::Limited(wait) => channel.pause(wait, now.steady),
            _ => {}
        }
        let pool = self.pools.of(channel);
        channel.slots.end(pool);
        channel.has_probe_out &= !is_probe;
        channel.last_progress = now.steady;
        let is_open = self.judge(name, verdict.map(|verdict| (verdict, is_probe)), now) == Health::Open;

        match end {
            CallEnd::Answered { outcome: Outcome::Accepted, .. } => {
                work.delivery.tries += 1;
                work.delivery.end(Status::Sent, None, now.wall);
                self.settle(work);
            }
            // While the breaker is open, a failure is the channel's and costs the delivery nothing.
            CallEnd::Answered { outcome, .. } => self.move_on(work, name, outcome, wait, is_open, now),
            CallEnd::Skipped { outcome, wait } => self.move_on(work, name, outcome, wait, true, now),
            CallEnd::Decided => self.settle(work),
            CallEnd::Limited(_) => self.hold_first(work, now),
        }
        self.pump(&targets, now);
    }

    /// Passes a delivery that `channel` did not take to the next channel of its route, or ends its round.
    fn move_on(
        &mut self,
        mut work: Box<Work>,
        channel: &Name,
        outcome: Outcome,
        wait: Duration,
        is_spared: bool,
        now: Now,
    ) {
        let Work { round, delivery, .. } = &mut *work;
        let goes_on = round.note(channel, outcome, wait, is_spared, delivery.contact.is_some());
        if goes_on && self.snapshot.channel_names(&delivery.target).any(|name| !round.tried.contains(name)) {
            work.held_since = now.steady;
            self.hold_first(work, now);
        } else {
            self.conclude(work, now);
        }
    }

    fn hold_first(&mut self, work: Box<Work>, now: Now) {
        if self.is_draining || self.mandate.is_none_or(|mandate| mandate.term != work.term) {
            return self.release(work, now);
        }
        self.activate(&work.delivery.target, now).line_of(&work).held.push_front(work);
    }

    /// Feeds a verdict, or just the time, to a channel's health, and acts on a change.
    pub(super) fn judge(&mut self, name: &Name, verdict: Option<(Verdict, bool)>, now: Now) -> Health {
        let Some(channel) = self.channels.get_mut(name) else { return Health::Healthy };
        let (from, rules) = (channel.health.state(), channel.live.policy.health);
        match verdict {
            Some((verdict, is_probe)) => channel.health.record(verdict, is_probe, &rules, now.steady),
            None => channel.health.tick(&rules, now.steady),
        }
        let to = channel.health.state();
        if channel.in_quarantine_pool != channel.belongs_in_quarantine_pool() {
            let (normal, quarantine) = (&mut self.pools.normal, &mut self.pools.quarantine);
            let (old, new) =
                if channel.in_quarantine_pool { (quarantine, normal) } else { (normal, quarantine) };
            channel.slots.change_pool(old, new);
            channel.in_quarantine_pool ^= true;
        }
        if from != to {
            let is_recovery = from == Health::Open || to == Health::Healthy;
            let recovered = if is_recovery { channel.targets.to_vec() } else { Vec::new() };
            let why = channel.health.why().into();
            self.actions.health_changes.push(HealthChange {
                channel: name.clone(),
                from,
                to,
                why,
                recovered,
            });
        }
        to
    }
}

/// Does what a reply asks of the channel, and gives the wait that it puts on this delivery.
fn obey(channel: &mut ChannelState, outcome: Outcome, work: &Work, now: Now) -> Duration {
    match outcome {
        Outcome::Throttled { wait, scope } => {
            channel.throttle(wait, scope, work.delivery.to.as_deref(), now.steady)
        }
        Outcome::Transient { retry_after } => retry_after.map(bounded_wait).unwrap_or_default(),
        _ => {
            channel.end_throttles();
            Duration::ZERO
        }
    }
}
