//! Feeds a queue no faster than it empties. What a broadcast has not handed over can still be paused.

use std::time::Duration;

use tokio::time::Instant;

use super::JobError;
use super::run::{MAX_STEP, Run};
use crate::model::{Queue, Time};
use crate::store::ledger::Observer;

const FIRST_STEP: usize = 16;
/// Fewer rows than this are not worth a transaction of their own while the channel is busy.
const WORTHWHILE_ROOM: usize = MAX_STEP / 4;
/// How long to wait for room on the fast path, which saves each delivery a read and a write.
const PATIENCE: Duration = Duration::from_millis(10);
const NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(250);
/// About how much of the channel's time a step may fill.
const STEP_TIME: Duration = Duration::from_secs(1);

pub struct Flow {
    /// Where the last step's deliveries went.
    pub queue: Option<Queue>,
    /// The size of a step that has to wait in the queue.
    size: usize,
}

impl Flow {
    pub fn new() -> Self {
        Self { queue: None, size: FIRST_STEP }
    }

    /// Waits until the queue can take more, and gives how many.
    pub async fn room(&mut self, run: &Run<'_>) -> Result<usize, JobError> {
        if run.job.dry_run {
            return Ok(MAX_STEP);
        }
        let Some(queue) = &self.queue else { return Ok(self.size) };
        let started = Instant::now();
        let fast_room =
            || Some(run.jobs.dispatcher.fast_path_room(queue).count).filter(|room| *room >= WORTHWHILE_ROOM);
        while fast_room().is_none() && run.jobs.store.read().await?.has_backlog(queue, Time::now()).await? {
            run.sleep((started.elapsed() / 4).clamp(NAP, LONGEST_NAP)).await?;
        }
        self.size = match started.elapsed() {
            waited if waited < STEP_TIME / 2 => MAX_STEP.min(self.size * 2),
            waited if waited > STEP_TIME => (self.size / 2).max(1),
            _ => self.size,
        };
        let emptied = Instant::now();
        while fast_room().is_none() && emptied.elapsed() < PATIENCE {
            run.sleep(NAP).await?;
        }
        Ok(fast_room().unwrap_or(self.size))
    }
}
