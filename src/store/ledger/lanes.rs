//! Ordering. A lane's row is locked by whatever joins or leaves it, and only its head stands in a queue.

use std::collections::HashMap;

use super::LedgerTx;
use crate::model::{Delivery, DeliveryId, Hash, Status, WaitingFor};
use crate::store::{OnConflict, Result};
use crate::{sql, values};

const INTO_LANES: &str = "lanes (lane, last_position, version, used_at)";

struct Lane {
    last_position: i64,
    version: Option<i64>,
    head: Option<DeliveryId>,
}

pub(super) fn distinct(hashes: impl Iterator<Item = Hash>) -> Vec<Hash> {
    let mut hashes: Vec<_> = hashes.collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

impl LedgerTx {
    async fn lock_lanes(&mut self, lanes: &[Hash]) -> Result<()> {
        let rows = lanes.iter().map(|lane| values![lane, 0i64, None::<i64>, self.now]).collect();
        self.conn.insert(INTO_LANES, rows, OnConflict::Replace(&["used_at"])).await.map(drop)
    }

    async fn read_lanes(&mut self, lanes: &[Hash]) -> Result<HashMap<Hash, Lane>> {
        let select = sql!(
            "SELECT lane, last_position, version,
               (SELECT delivery_id FROM lane_members m WHERE m.lane = lanes.lane ORDER BY position LIMIT 1)
             FROM lanes WHERE lane IN "
        );
        let rows: Vec<(Hash, _, _, _)> = self.conn.all_in(select, lanes, "").await?;
        Ok(rows
            .into_iter()
            .map(|(lane, last_position, version, head)| (lane, Lane { last_position, version, head }))
            .collect())
    }

    /// Puts each ordered delivery at the back of its lane, or suppresses it if its version is stale.
    /// Each comes with its version and whether it is sent again, when it may have the highest version seen, which is then its own.
    pub(super) async fn join_lanes(
        &mut self,
        mut joining: Vec<(&mut Delivery, Option<i64>, bool)>,
    ) -> Result<()> {
        joining.retain(|(delivery, ..)| delivery.lane.is_some() && delivery.is_pending());
        let hashes = distinct(joining.iter().filter_map(|(delivery, ..)| delivery.lane));
        self.lock_lanes(&hashes).await?;
        let mut lanes = self.read_lanes(&hashes).await?;
        let mut members = Vec::new();
        for (delivery, version, again) in joining {
            let Some(lane) = delivery.lane.and_then(|hash| lanes.get_mut(&hash)) else { continue };
            if let (Some(version), Some(highest)) = (version, lane.version)
                && (version < highest || (version == highest && !again))
            {
                let reason = format!("version {version} is stale: {highest} was accepted before");
                delivery.end(Status::Suppressed, Some(reason), self.now);
                continue;
            }
            lane.version = lane.version.max(version);
            lane.last_position += 1;
            members.push(values![delivery.lane, lane.last_position, delivery.id]);
            if *lane.head.get_or_insert(delivery.id) != delivery.id {
                delivery.waiting_for = WaitingFor::Order;
            }
        }
        let rows = lanes
            .iter()
            .map(|(hash, lane)| values![hash, lane.last_position, lane.version, self.now])
            .collect();
        self.conn.insert(INTO_LANES, rows, OnConflict::Replace(&["last_position", "version"])).await?;
        self.conn
            .insert("lane_members (lane, position, delivery_id)", members, OnConflict::Fail)
            .await
            .map(drop)
    }

    /// Takes ended deliveries out of their lanes, and lets each lane's next one go.
    pub(super) async fn leave_lanes(&mut self, ended: &[Delivery]) -> Result<()> {
        let hashes = distinct(ended.iter().filter_map(|delivery| delivery.lane));
        if hashes.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> =
            ended.iter().filter(|delivery| delivery.lane.is_some()).map(|delivery| delivery.id).collect();
        self.lock_lanes(&hashes).await?;
        self.conn.execute_in(sql!("DELETE FROM lane_members WHERE delivery_id IN "), &ids).await?;
        let heads: Vec<_> = self.read_lanes(&hashes).await?.values().filter_map(|lane| lane.head).collect();
        let mut promoted = self.lock(&heads).await?;
        promoted.retain(|head| head.is_pending() && head.waiting_for == WaitingFor::Order);
        for head in &mut promoted {
            head.waiting_for = WaitingFor::Turn;
        }
        self.advance(promoted).await
    }
}
