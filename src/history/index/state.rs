//! Which monthly indexes there should be, and which there are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Failure;
use super::client::Client;
use crate::model::{DeliveryId, Time, json};
use crate::store::{Conn, Store, StoreError};

/// Each index's UUID by its month. An index that was deleted and made again has another UUID.
pub type Indexes = BTreeMap<String, String>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub indexes: Indexes,
    pub refill: Option<Refill>,
}

/// A walk through all deliveries, newest first.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Refill {
    pub before: DeliveryId,
    pub since: Time,
}

/// The state, with the bytes that it was read from.
pub struct Stored {
    pub state: State,
    bytes: Option<Vec<u8>>,
}

impl Stored {
    pub async fn load(conn: &mut Conn) -> Result<Self, StoreError> {
        let bytes = conn.index_state().await?;
        let state = bytes.as_deref().map(serde_json::from_slice).transpose();
        let state = state.map_err(|error| StoreError::Corrupt(error.to_string()))?;
        Ok(Self { state: state.unwrap_or_default(), bytes })
    }

    pub async fn save(&mut self, store: &Store) -> Result<(), Failure> {
        let bytes = json::to_bytes(&self.state);
        let mut transaction = store.write().await?;
        if !transaction.replace_index_state(self.bytes.as_deref(), &bytes).await? {
            return Err(Failure::Overtaken);
        }
        transaction.commit().await?;
        self.bytes = Some(bytes);
        Ok(())
    }
}

pub struct Survey {
    pub stored: Stored,
    pub found: Indexes,
}

impl Survey {
    pub async fn take(client: &Client, store: &Store) -> Result<Self, Failure> {
        let stored = Stored::load(&mut store.read().await?).await?;
        Ok(Self { stored, found: client.indexes().await? })
    }

    /// Whether the index was never filled, or has lost a month.
    pub fn has_lost(&self) -> bool {
        let is_there = |(month, uuid)| self.found.get(month) == Some(uuid);
        self.stored.bytes.is_none() || !self.stored.state.indexes.iter().all(is_there)
    }

    pub fn is_whole(&self) -> bool {
        !self.has_lost() && self.stored.state.refill.is_none()
    }
}
