//! What comes into memory: how much room there is, and what the scanner is to fetch.

use std::collections::hash_map::Entry;

use super::{Now, Router};
use crate::dispatch::channel::{ChannelState, HORIZON, Readiness, Supply};
use crate::dispatch::lines::{Line, Lines, Work};
use crate::model::{Priority, Queue, Target, Time};
use crate::store::ledger::{Owned, Room};

/// One claim is kept short, since intake waits for it, yet above what one commit of intake can add.
const MAX_CLAIM: usize = 1024;
/// While intake is light, many targets that wake at once are served a few at a time between its commits.
const GENTLE_CLAIM: usize = 32;

impl Router {
    fn is_surging(&self) -> bool {
        self.snapshot.settings.surge_rate.is_some_and(|rate| self.intake.rate() > rate as usize)
    }

    /// A target's lines, with a state for each of its channels.
    pub(super) fn activate(&mut self, target: &Target, now: Now) -> &mut Lines {
        if !self.targets.contains_key(target) {
            self.add_channels(target, now);
        }
        match self.targets.entry(target.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Lines::default()),
        }
    }

    fn room(&self, Queue { target, priority, app }: &Queue, lines: &Lines, supply: Supply, now: Now) -> Room {
        let priority = *priority;
        let appetite: usize =
            self.members(target).map(|channel| channel.appetite(priority, supply, now.steady)).sum();
        let count = if self.may_start(now) { lines.share(priority, app, appetite, now.wall) } else { 0 };
        // No target may hold more than is left free, so stuck ones never use up the budget between them.
        let bytes = self.budget.bytes.saturating_sub(self.weight).saturating_sub(lines.weight) / 2;
        let holds_none = lines.find(priority, app).is_none_or(|line| line.held.is_empty());
        let is_owed_one = holds_none && (lines.weight == 0 || priority == Priority::High);
        Room { count, bytes: bytes.max(usize::from(is_owed_one)) }
    }

    pub fn fast_path_room(&mut self, queue: &Queue, now: Now) -> Room {
        let Queue { target, priority, app } = queue;
        let has_backlog =
            self.activate(target, now).find(*priority, app).is_some_and(|line| line.has_backlog(now.wall));
        if has_backlog || (*priority != Priority::High && self.is_surging()) {
            return Room::default();
        }
        self.room(queue, &self.targets[target], Supply::FastPath, now)
    }

    /// What is worth claiming for a target now.
    fn claims<'a>(
        &'a self,
        target: &'a Target,
        lines: &'a Lines,
        now: Now,
    ) -> impl Iterator<Item = (Queue, Room)> {
        let due = move || lines.all.iter().filter(move |line| line.has_backlog(now.wall));
        // A probe goes to whichever delivery has waited longest, so that a poisoned urgent one is not every probe.
        let is_probing = self.members(target).all(ChannelState::is_open);
        let oldest = due().filter(move |_| is_probing).min_by_key(|line| line.stored_due);
        let supply = if self.is_surging() { Supply::Surge } else { Supply::Store };
        due().filter_map(move |line| {
            let queue = Queue { target: target.clone(), priority: line.priority, app: line.app.clone() };
            let room = match oldest {
                Some(oldest) if !std::ptr::eq(oldest, line) || lines.weight > 0 => return None,
                Some(_) => self.room(&queue, &Lines::default(), supply, now),
                None => self.room(&queue, lines, supply, now),
            };
            // Waiting until half is used makes for fewer and larger claims.
            let is_worth_it =
                room.bytes > 0 && room.count > 0 && room.count >= line.held.len().min(MAX_CLAIM);
            let has_space = line.held.is_empty() || room.bytes >= lines.weight.min(MAX_CLAIM << 10);
            (is_worth_it && has_space).then(|| (queue, Room { count: room.count.min(MAX_CLAIM), ..room }))
        })
    }

    /// Wakes the scanner if it can fetch something for `target`, or sets a timer for when it might.
    pub(super) fn check_hunger(&mut self, target: &Target, now: Now) {
        let Some(lines) = self.targets.get(target) else { return };
        if lines.all.iter().all(|line| line.stored_due.is_none()) || self.hungry.contains(target) {
            return;
        }
        if self.claims(target, lines, now).next().is_some() {
            self.hungry.insert(target.clone());
            self.actions.wakes_scanner = true;
            return;
        }
        let wakes = lines.all.iter().filter_map(|line| match line.stored_due?.since(now.wall) {
            // The tick comes back to anything further off.
            wait if wait > HORIZON => None,
            wait if !wait.is_zero() => Some(now.steady + wait),
            _ => {
                self.members(target).find_map(|channel| match channel.readiness(line.priority, now.steady) {
                    Readiness::Until(time) => Some(time),
                    _ => None,
                })
            }
        });
        if let Some(time) = wakes.min() {
            self.wake_at(target, time);
        }
    }

    pub fn is_hungry(&self) -> bool {
        !self.hungry.is_empty()
    }

    /// The scanner's next transaction.
    pub fn take_claims(&mut self, now: Now) -> Vec<(Queue, Room)> {
        let (mut claims, mut count) = (Vec::new(), 0);
        while count < self.last_accepted.saturating_mul(2).clamp(GENTLE_CLAIM, MAX_CLAIM)
            && let Some(target) = self.hungry.iter().next().cloned()
        {
            self.hungry.remove(&target);
            let start = claims.len();
            claims.extend(
                self.targets.get(&target).into_iter().flat_map(|lines| self.claims(&target, lines, now)),
            );
            count += claims[start..].iter().map(|(_, room)| room.count).sum::<usize>();
        }
        // Each room was measured as if it were the only one.
        let sharers = claims.len();
        claims.iter_mut().for_each(|(_, room)| room.bytes = room.bytes.div_ceil(sharers));
        claims
    }

    /// Takes in a commit: what became this node's own, and what is now known of the store's queues.
    pub fn hand_over(
        &mut self,
        owned: Vec<Owned>,
        drained: Vec<(Queue, Option<Time>)>,
        queued: Vec<(Queue, Time)>,
        now: Now,
    ) {
        let mut touched: Vec<Target> = Vec::new();
        let mut touch = |target: &Target| {
            if touched.last() != Some(target) {
                touched.push(target.clone());
            }
        };
        for (queue, due) in drained {
            self.activate(&queue.target, now).line(queue.priority, &queue.app, &[]).stored_due = due;
            touch(&queue.target);
        }
        for (queue, due) in queued {
            let line = self.activate(&queue.target, now).line(queue.priority, &queue.app, &[]);
            line.stored_due = Some(line.stored_due.map_or(due, |known| known.min(due)));
            touch(&queue.target);
        }
        for work in owned.into_iter().map(|owned| Work::new(owned, now.steady)) {
            touch(&work.delivery.target);
            self.weight += work.weight;
            let lines = self.activate(&work.delivery.target, now);
            lines.weight += work.weight;
            lines.line_of(&work).held.push_back(work);
        }
        touched.sort_unstable();
        touched.dedup();
        for target in touched {
            self.pump(&[target], now);
        }
        if self.is_draining {
            self.release_held(|_| true, now);
        }
    }

    pub fn count_accepted(&mut self, messages: usize) {
        self.intake.add(messages);
        if messages > 0 {
            self.last_accepted = messages;
        }
    }

    /// A target's queues that hold anything, with when each is due: by priority, then by whose turn it is.
    pub fn stored_queues(&self, target: &Target) -> Vec<(Queue, Time)> {
        let mut lines: Vec<_> = self.targets.get(target).into_iter().flat_map(|lines| &lines.all).collect();
        lines.sort_by_key(|line| (line.priority, line.last_turn));
        let queue =
            |line: &Line| Queue { target: target.clone(), priority: line.priority, app: line.app.clone() };
        lines.into_iter().filter_map(|line| Some((queue(line), line.stored_due?))).collect()
    }

    /// Notes that a pull consumer has been served from a queue.
    pub fn end_turn(&mut self, queue: &Queue, now: Now) {
        self.turns += 1;
        self.activate(&queue.target, now).line(queue.priority, &queue.app, &[]).last_turn = self.turns;
    }
}
