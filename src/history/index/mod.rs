//! The search index in Elasticsearch or OpenSearch. It holds copies only, and offers candidates for text search.
//!
//! The database records which monthly indexes Belfry has made. Any difference from what the cluster has
//! means that documents were lost, and SQL answers until they are back.

mod client;
mod document;
mod feed;
mod placement;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use self::client::{Client, IndexError};
use self::feed::Feed;
use self::state::Survey;
use crate::model::{DeliveryId, Time};
use crate::store::history::Query;
use crate::store::{Store, StoreError};
use crate::telemetry::{Dependencies, Dependency};

const FEED_TICK: Duration = Duration::from_millis(400);
const WATCH_TICK: Duration = Duration::from_secs(1);
const DISOWN_TICK: Duration = Duration::from_secs(5);
/// Further behind than this, the index is not asked.
const MAX_LAG: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("another node changed the search index's state")]
    Overtaken,
}

pub struct SearchIndex {
    client: Client,
    store: Store,
    dependencies: Arc<Dependencies>,
}

impl SearchIndex {
    pub fn new(
        url: &str,
        ca_files: &[PathBuf],
        store: Store,
        dependencies: Arc<Dependencies>,
    ) -> anyhow::Result<Self> {
        Ok(Self { client: Client::new(url, ca_files)?, store, dependencies })
    }

    /// Every node watches the index, and the one that leads feeds it.
    pub async fn run(&self, leads: watch::Receiver<bool>) {
        let mut feed = Feed::new(&self.client, &self.store);
        loop {
            let is_leading = *leads.borrow();
            let result = async {
                let survey = Survey::take(&self.client, &self.store).await?;
                if is_leading { feed.step(survey).await } else { Ok(false) }
            };
            let result = result.await;
            if result.is_ok() {
                self.dependencies.mark_up(Dependency::Elasticsearch);
            }
            let has_more = self.noting_failure(result);
            if let Some(lag) = self.noting_failure(self.lag().await) {
                self.dependencies.set_lag(Dependency::Elasticsearch, lag);
            }
            match has_more {
                Some(true) => {}
                Some(false) if is_leading => sleep(FEED_TICK).await,
                _ => sleep(WATCH_TICK).await,
            }
        }
    }

    fn noting_failure<T>(&self, result: Result<T, Failure>) -> Option<T> {
        match &result {
            Err(Failure::Index(error)) => self.dependencies.mark_down(Dependency::Elasticsearch, error),
            Err(error) => tracing::debug!(%error, "the search index has to wait"),
            Ok(_) => {}
        }
        result.ok()
    }

    /// The age of the oldest change that the index lacks, or of the refill under way.
    async fn lag(&self) -> Result<Duration, Failure> {
        let mut conn = self.store.read().await?;
        let refill = state::Stored::load(&mut conn).await?.state.refill.map(|refill| refill.since);
        let oldest = conn.oldest_change_at().await?.into_iter().chain(refill).min();
        Ok(oldest.map_or(Duration::ZERO, |time| Time::now().since(time)))
    }

    /// The months to search, if the index is up, whole and not far behind at this moment.
    pub async fn current_months(&self) -> Option<Vec<String>> {
        if !self.dependencies.is_up(Dependency::Elasticsearch) {
            return None;
        }
        let survey = self.noting_failure(Survey::take(&self.client, &self.store).await)?;
        let is_current = survey.is_whole() && self.noting_failure(self.lag().await)? <= MAX_LAG;
        let months: Vec<_> = survey.stored.state.indexes.into_keys().collect();
        (is_current && !months.is_empty()).then_some(months)
    }

    /// The newest `limit` ids below `before` that may match, or `None` if the index failed.
    pub async fn candidates(
        &self,
        months: &[String],
        query: &Query<'_>,
        before: DeliveryId,
        limit: usize,
    ) -> Option<Vec<DeliveryId>> {
        let found = self.client.search(months, &document::search_request(query, before, limit)).await;
        self.noting_failure(found.map_err(Failure::from))
    }
}

/// For a node without an index. Its changes reach no outbox, so an index that others keep has to be rebuilt.
pub async fn disown(store: &Store) {
    loop {
        if let Err(error) = forget_state(store).await {
            tracing::debug!(%error, "cannot mark the search index as stale");
        }
        sleep(DISOWN_TICK).await;
    }
}

async fn forget_state(store: &Store) -> Result<(), StoreError> {
    if store.read().await?.index_state().await?.is_none() {
        return Ok(());
    }
    let mut transaction = store.write().await?;
    transaction.forget_index_state().await?;
    transaction.commit().await
}
