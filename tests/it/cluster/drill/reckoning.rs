//! What the senders, the receiver, the database and the index each say, compared.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::time::{Duration, Instant};

use belfry::model::Status;
use belfry::sql;
use belfry::store::Store;
use parking_lot::Mutex;

use super::faults::Faults;
use super::load::Load;
use crate::cluster::traffic::Arrivals;
use crate::support::*;

const PAGE: usize = 10_000;

/// By delivery id: its status and `update_time`.
type States = HashMap<i64, (String, i64)>;

#[derive(Default, PartialEq)]
pub struct Reckoning {
    accepted: u64,
    by_broker: u64,
    /// By the kind of fault at which they were in flight.
    repeats: BTreeMap<Option<&'static str>, usize>,
    /// Each must be zero.
    flaws: Vec<(&'static str, usize)>,
}

async fn stored(store: &Store) -> Option<States> {
    let select = sql!("SELECT id, status, update_time FROM deliveries");
    let rows: Vec<(i64, Status, i64)> = store.read().await.ok()?.all(select).await.ok()?;
    Some(rows.into_iter().map(|(id, status, time)| (id, (status.as_str().into(), time))).collect())
}

async fn indexed(documents: &str) -> Option<States> {
    let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
    let (mut states, mut after) = (States::new(), 0);
    loop {
        let query = json!({"size": PAGE, "sort": ["id"], "search_after": [after], "_source": ["id", "status", "update_time"]});
        let search = http.post(format!("{documents}/_search?filter_path=hits.hits._source")).json(&query);
        let page = Reply::of(search).await.ok().filter(|reply| reply.status == 200)?.json;
        let Some(hits) = page["hits"]["hits"].as_array() else { return Some(states) };
        for document in hits.iter().map(|hit| &hit["_source"]) {
            after = document["id"].as_i64()?;
            states.insert(after, (document["status"].as_str()?.into(), document["update_time"].as_i64()?));
        }
    }
}

impl Reckoning {
    /// Counts until all is well, or nothing has changed for long.
    pub async fn settle(
        load: &Load,
        arrivals: &Mutex<Arrivals>,
        store: &Store,
        documents: &str,
        faults: &Faults<'_>,
    ) -> Self {
        let (mut last, mut changed_at) = (Self::default(), Instant::now());
        while !last.is_clean() && changed_at.elapsed() < PATIENCE {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let (rows, index) =
                (stored(store).await.unwrap_or_default(), indexed(documents).await.unwrap_or_default());
            let next = Self::of(load, &arrivals.lock(), &rows, &index, faults);
            if next != last {
                (last, changed_at) = (next, Instant::now());
            }
        }
        last
    }

    fn of(load: &Load, arrivals: &Arrivals, rows: &States, index: &States, faults: &Faults) -> Self {
        let accepted = load.numbered.get();
        let received: HashSet<i64> = arrivals
            .taken
            .values()
            .map(|(id, _)| id.parse::<belfry::model::DeliveryId>().unwrap().0)
            .collect();
        let ids: HashSet<_> = rows.keys().chain(index.keys()).collect();
        let mut repeats = BTreeMap::new();
        for time in &arrivals.repeats {
            *repeats.entry(faults.blame(*time)).or_default() += 1;
        }
        let flaws = vec![
            ("lost", (0..accepted).filter(|number| !arrivals.taken.contains_key(number)).count()),
            ("stuck", rows.values().filter(|(status, _)| status != "sent").count()),
            ("out of order", arrivals.out_of_order),
            ("stored twice", arrivals.under_another_id),
            (
                "differing between receiver and database",
                received.symmetric_difference(&rows.keys().copied().collect()).count(),
            ),
            (
                "differing between index and database",
                ids.into_iter().filter(|id| rows.get(id) != index.get(id)).count(),
            ),
            ("repeats not in flight at a fault", repeats.remove(&None).unwrap_or_default()),
        ];
        Self { accepted, by_broker: load.published.get(), repeats, flaws }
    }

    pub fn is_clean(&self) -> bool {
        self.accepted > 0 && self.flaws.iter().all(|(_, count)| *count == 0)
    }
}

impl fmt::Display for Reckoning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:8}  accepted, {} of them through the broker", self.accepted, self.by_broker)?;
        for (fault, count) in &self.repeats {
            writeln!(f, "{count:8}  repeats in flight at {}", fault.unwrap_or_default())?;
        }
        self.flaws.iter().try_for_each(|(name, count)| writeln!(f, "{count:8}  {name}"))
    }
}
