//! Group commit: whatever is waiting, new messages and outcomes alike, goes into one transaction.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{Acceptance, KeyReused, Ledger, LedgerTx, Prepared, Report};
use crate::model::{Delivery, DeliveryId, Event, Priority};
use crate::store::{Result, StoreError};
use crate::{sql, transact};

/// Keeps one commit short, so that an urgent message never waits long for the next.
const ROUND_BYTES: usize = 1 << 20;
const ROUND_SETTLEMENTS: usize = 2048;
/// How long outcomes wait for new messages to share a commit with.
const SETTLEMENT_LINGER: Duration = Duration::from_millis(10);
/// Once the oldest request has waited this long, new ones are refused.
const BEHIND: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const FAILURE_PAUSE: Duration = Duration::from_millis(200);

/// For each group of messages: what became of each, or why none was stored.
pub type Verdicts = Vec<Result<Vec<Acceptance>, KeyReused>>;

/// A delivery that the node lets go of, in its new state.
#[derive(Debug)]
pub struct Settlement {
    /// The term that owned it.
    pub term: i64,
    pub delivery: Delivery,
    pub events: Vec<Event>,
    pub report: Option<Report>,
}

struct Submission {
    groups: Vec<Vec<Prepared>>,
    weight: usize,
    queued_at: Instant,
    reply: oneshot::Sender<Result<Verdicts>>,
}

#[derive(Default)]
struct Inbox {
    submissions: VecDeque<Submission>,
    weight: usize,
    settlements: VecDeque<Settlement>,
    /// When the settlements stop waiting for company.
    settle_by: Option<Instant>,
    is_closed: bool,
}

pub struct Writer {
    ledger: Arc<Ledger>,
    inbox: Mutex<Inbox>,
    wake: Notify,
    max_weight: usize,
}

fn behind() -> StoreError {
    StoreError::Unavailable("it is behind with its writes".into())
}

impl Writer {
    pub fn new(ledger: Arc<Ledger>, max_weight: usize) -> Self {
        Self { ledger, inbox: Mutex::default(), wake: Notify::new(), max_weight }
    }

    /// Fails as [`Writer::accept`] would at present.
    pub fn check_room(&self) -> Result<()> {
        if self.inbox.lock().is_behind(self.max_weight) { Err(behind()) } else { Ok(()) }
    }

    /// Answers once the messages are synced to disk.
    pub async fn accept(&self, groups: Vec<Vec<Prepared>>) -> Result<Verdicts> {
        let (reply, answer) = oneshot::channel();
        let weight = groups.iter().flatten().map(Prepared::weight).sum();
        let is_urgent = matches!(groups.as_slice(), [only] if only.len() == 1 && is_urgent(&only[0]));
        let submission = Submission { groups, weight, queued_at: Instant::now(), reply };
        {
            let mut inbox = self.inbox.lock();
            if inbox.is_behind(self.max_weight) {
                return Err(behind());
            }
            inbox.weight += weight;
            // Behind those that have waited for long, so that urgent ones cannot starve the rest.
            let has_waited = |earlier: &Submission| earlier.queued_at.elapsed() > BEHIND / 4;
            let place = if is_urgent {
                inbox.submissions.iter().take_while(|s| has_waited(s)).count()
            } else {
                inbox.submissions.len()
            };
            inbox.submissions.insert(place, submission);
        }
        self.wake.notify_one();
        tokio::time::timeout(ANSWER_WITHIN, answer).await.map_err(|_| behind())?.map_err(|_| behind())?
    }

    /// Records outcomes soon, and keeps trying until they are committed.
    pub fn settle(&self, settlements: impl IntoIterator<Item = Settlement>) {
        let mut settlements = settlements.into_iter().peekable();
        if settlements.peek().is_none() {
            return;
        }
        let mut inbox = self.inbox.lock();
        let before = inbox.settle_by;
        for settlement in settlements {
            // The next delivery of a lane waits for this commit.
            let linger = if settlement.delivery.lane.is_some() { Duration::ZERO } else { SETTLEMENT_LINGER };
            if inbox.settle_by.is_none() || linger.is_zero() {
                inbox.settle_by = Some(Instant::now() + linger);
            }
            inbox.settlements.push_back(settlement);
        }
        if inbox.settle_by != before {
            self.wake.notify_one();
        }
    }

    /// Returns after the next commit, which takes the outcomes that wait now.
    pub async fn flush(&self) -> Result<()> {
        self.inbox.lock().settle_by = Some(Instant::now());
        self.accept(Vec::new()).await.map(drop)
    }

    /// How many outcomes are not yet on their way to the store.
    pub fn unsettled(&self) -> usize {
        self.inbox.lock().settlements.len()
    }

    /// Refuses new messages, and lets [`Writer::run`] return once all that waits is written.
    pub fn close(&self) {
        self.inbox.lock().is_closed = true;
        self.wake.notify_one();
    }

    pub async fn run(&self) {
        while let Some((submissions, settlements)) = self.next_round().await {
            match self.commit(&submissions, &settlements).await {
                Ok(verdicts) => {
                    let mut verdicts = verdicts.into_iter();
                    for Submission { groups, reply, .. } in submissions {
                        let _ = reply.send(Ok(verdicts.by_ref().take(groups.len()).collect()));
                    }
                }
                Err(error @ (StoreError::Unavailable(_) | StoreError::Deadlock)) => {
                    for submission in submissions {
                        let _ = submission.reply.send(Err(error.clone()));
                    }
                    self.settle(settlements);
                    tokio::time::sleep(FAILURE_PAUSE).await;
                }
                Err(_) => self.commit_one_by_one(submissions, settlements).await,
            }
        }
    }

    /// After the database refused some row: its neighbours must not fail with it.
    async fn commit_one_by_one(&self, submissions: Vec<Submission>, settlements: Vec<Settlement>) {
        for submission in submissions {
            let verdicts = self.commit(std::slice::from_ref(&submission), &[]).await;
            let _ = submission.reply.send(verdicts);
        }
        for settlement in settlements {
            if let Err(error) = self.commit(&[], std::slice::from_ref(&settlement)).await {
                tracing::error!(delivery = %settlement.delivery.id, %error, "cannot record an outcome");
                // The provider's words are the only part that the database can object to.
                let delivery = Delivery { reason: None, ..settlement.delivery };
                self.settle([Settlement { delivery, events: Vec::new(), report: None, ..settlement }]);
                tokio::time::sleep(FAILURE_PAUSE).await;
            }
        }
    }

    async fn next_round(&self) -> Option<(Vec<Submission>, Vec<Settlement>)> {
        loop {
            let settle_by = {
                let mut inbox = self.inbox.lock();
                let is_due = inbox.settle_by.is_some_and(|time| inbox.is_closed || time <= Instant::now());
                if is_due || !inbox.submissions.is_empty() {
                    return Some(inbox.take_round());
                }
                if inbox.is_closed {
                    return None;
                }
                inbox.settle_by
            };
            match settle_by {
                Some(time) => _ = tokio::time::timeout_at(time.into(), self.wake.notified()).await,
                None => self.wake.notified().await,
            }
        }
    }

    async fn commit(&self, submissions: &[Submission], settlements: &[Settlement]) -> Result<Verdicts> {
        let groups: Vec<&[Prepared]> =
            submissions.iter().flat_map(|s| &s.groups).map(Vec::as_slice).collect();
        let written = transact!(self.ledger, |tx| {
            tx.settle(settlements).await?;
            tx.accept(&groups).await
        });
        written.await.inspect_err(|error| self.ledger.report_failure(error))
    }
}

fn is_urgent(prepared: &Prepared) -> bool {
    matches!(prepared.deliveries.as_slice(), [only] if only.delivery.priority == Priority::High)
}

impl Inbox {
    fn is_behind(&self, max_weight: usize) -> bool {
        let is_stalled = self.submissions.front().is_some_and(|oldest| oldest.queued_at.elapsed() > BEHIND);
        self.is_closed || self.weight >= max_weight || is_stalled
    }

    fn take_round(&mut self) -> (Vec<Submission>, Vec<Settlement>) {
        let (mut submissions, mut weight) = (Vec::new(), 0);
        while weight < ROUND_BYTES
            && let Some(submission) = self.submissions.pop_front()
        {
            self.weight -= submission.weight;
            // A caller that has been told 503 will send it again.
            if submission.queued_at.elapsed() < ANSWER_WITHIN {
                weight += submission.weight;
                submissions.push(submission);
            }
        }
        // Outcomes cost a commit three statements however few they are, so they gather for a moment first.
        let is_ripe = self.settle_by.is_some_and(|time| time <= Instant::now() + SETTLEMENT_LINGER / 2);
        let count = if is_ripe || self.is_closed { self.settlements.len().min(ROUND_SETTLEMENTS) } else { 0 };
        let settlements = self.settlements.drain(..count).collect();
        self.settle_by = self.settle_by.filter(|_| !self.settlements.is_empty());
        (submissions, settlements)
    }
}

impl LedgerTx {
    async fn settle(&mut self, settlements: &[Settlement]) -> Result<()> {
        // An attempt is recorded even when its term has ended; the delivery is then another node's.
        self.events.extend(settlements.iter().flat_map(|settlement| settlement.events.iter().cloned()));
        let term = self.term;
        let owned = || settlements.iter().filter(move |settlement| settlement.term == term);
        let waiting: Vec<_> = owned().filter(|s| s.delivery.is_pending()).map(|s| s.delivery.id).collect();
        let dialect = self.conn.dialect();
        let flags = sql!("SELECT id, cancel_requested FROM deliveries")
            .push(dialect.by_primary_key())
            .push("WHERE id IN ");
        let flags: Vec<(DeliveryId, bool)> = self.conn.all_in(flags, &waiting, dialect.for_update()).await?;
        let cancelled: HashSet<_> =
            flags.into_iter().filter_map(|(id, is_set)| is_set.then_some(id)).collect();

        let mut deliveries: Vec<_> = owned().map(|settlement| settlement.delivery.clone()).collect();
        for delivery in &mut deliveries {
            if cancelled.contains(&delivery.id) {
                delivery.end_cancelled(self.now);
            } else if delivery.is_pending() {
                self.effects.postponed.push(delivery.message_id);
            } else {
                delivery.finished_at = Some(self.now);
            }
        }
        self.save(deliveries).await?;
        self.match_receipts(&owned().filter_map(|settlement| settlement.report.clone()).collect::<Vec<_>>())
            .await
    }
}
