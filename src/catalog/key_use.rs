//! When each app key was last used: noted in memory, and stored now and then.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Catalog, LiveKey};
use crate::model::{Hash, Name, Time};
use crate::store::Result;

impl Catalog {
    /// The app key with this hash.
    pub fn use_key(&self, hash: &Hash) -> Option<Arc<LiveKey>> {
        let key = self.snapshot.load().keys.get(hash)?.clone();
        if key.unsaved_use.load(Relaxed) == 0 {
            key.unsaved_use.store(Time::now().0, Relaxed);
        }
        Some(key)
    }

    /// Right to within the time between two saves.
    pub async fn last_uses(&self, ids: &[Name]) -> Result<HashMap<Name, Time>> {
        self.save_key_uses().await?;
        self.store.read().await?.key_uses(ids).await
    }

    pub(super) async fn save_key_uses(&self) -> Result<()> {
        let snapshot = self.snapshot();
        let mut used: Vec<_> =
            snapshot.keys.values().filter(|key| key.unsaved_use.load(Relaxed) != 0).collect();
        if used.is_empty() {
            return Ok(());
        }
        // Nodes that lock rows in one order cannot deadlock.
        used.sort_by_key(|key| &key.id);
        let uses = used.iter().map(|key| (key.id.clone(), Time(key.unsaved_use.load(Relaxed))));
        let uses = uses.filter(|(_, at)| at.0 != 0).collect();
        let mut transaction = self.store.write().await?;
        transaction.put_key_uses(uses).await?;
        transaction.commit().await?;
        used.iter().for_each(|key| key.unsaved_use.store(0, Relaxed));
        Ok(())
    }
}
