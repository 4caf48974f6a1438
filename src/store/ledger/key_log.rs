//! Idempotency keys on their way into SQLite's table of keys.
//!
//! Keys are random, so each one written straight to the table dirties a page of its own. A busy node instead
//! appends a commit's keys to a log as one row and keeps them in memory, which it can as the only writer.
//! A cursor laps the keys in hash order and moves them into the table, where neighbours then share a page.

use std::collections::BTreeMap;

use super::keys::Entry;
use crate::model::{Hash, MessageId, Time};
use crate::sql;
use crate::store::{Conn, Dialect, Result, Store};

/// About 16 MB. The more there are, the more of them share a page.
const KEPT_IN_MEMORY: usize = 256 << 10;
/// Fewer keys than this gain nothing from the log, and would only make it long to read at the next start.
const WORTH_LOGGING: usize = 8;
const SMALLEST_MOVE: usize = 512;
const ENTRY_BYTES: usize = 40;

/// Where the cursor stands: it has moved the keys below `hash` in this lap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    lap: i64,
    hash: u128,
}

impl Position {
    /// Where the cursor will meet a key that is added while it stands here.
    fn meeting(self, hash: u128) -> Self {
        Self { lap: self.lap + i64::from(hash < self.hash), hash }
    }
}

#[derive(Debug)]
pub(super) struct KeyLog {
    /// By the hash as a number, which sorts as the table does and compares faster.
    recent: BTreeMap<u128, Entry>,
    capacity: usize,
    cursor: Position,
    /// What to put back if the running transaction fails.
    undo: Vec<(u128, Option<Entry>)>,
    committed_cursor: Position,
}

impl Default for KeyLog {
    fn default() -> Self {
        let (recent, cursor, undo) = Default::default();
        Self { recent, capacity: KEPT_IN_MEMORY, cursor, undo, committed_cursor: cursor }
    }
}

fn encode((hash, entry): &(Hash, Entry)) -> impl Iterator<Item = u8> {
    let numbers = [entry.fingerprint, entry.message_id.0, entry.expires_at.0];
    hash.iter().copied().chain(numbers.into_iter().flat_map(i64::to_le_bytes))
}

fn decode(bytes: &[u8; ENTRY_BYTES]) -> (u128, Entry) {
    let word = |index: usize| bytes.as_chunks::<8>().0[index];
    let number = |index| i64::from_le_bytes(word(index));
    let hash = u128::from(u64::from_be_bytes(word(0))) << 64 | u128::from(u64::from_be_bytes(word(1)));
    (hash, Entry { fingerprint: number(2), message_id: MessageId(number(3)), expires_at: Time(number(4)) })
}

impl KeyLog {
    /// Reads back the keys that had not reached the table. On MySQL, where they can only have come with a
    /// copy from SQLite, it moves them all.
    pub async fn open(store: &Store, now: Time) -> Result<Self> {
        let (mut conn, mut log) = (store.write().await?, Self::default());
        let lock = conn.dialect().for_update();
        let last = sql!("SELECT lap, position FROM key_log ORDER BY id DESC LIMIT 1").push(lock);
        let position = |lap, hash: Hash| Position { lap, hash: u128::from_be_bytes(hash) };
        log.cursor = conn.first(last).await?.map(|(lap, hash)| position(lap, hash)).unwrap_or_default();
        let mut after = 0;
        loop {
            let page = sql!(
                "SELECT id, lap, position, entries FROM key_log WHERE id > ? ORDER BY id LIMIT 64",
                after
            );
            let rows: Vec<(i64, i64, Hash, Vec<u8>)> = conn.all(page).await?;
            let Some(last) = rows.last() else { break };
            after = last.0;
            for (_, lap, hash, entries) in rows {
                let is_left = |(key, entry): &(u128, Entry)| {
                    position(lap, hash).meeting(*key) >= log.cursor && entry.expires_at > now
                };
                log.recent.extend(entries.as_chunks().0.iter().map(decode).filter(is_left));
            }
        }
        if conn.dialect() == Dialect::MySql && after > 0 {
            let all =
                std::mem::take(&mut log.recent).into_iter().map(|(hash, entry)| (hash.to_be_bytes(), entry));
            conn.put_keys(&all.collect::<Vec<_>>()).await?;
            conn.execute(sql!("DELETE FROM key_log")).await?;
        }
        conn.commit().await?;
        log.committed();
        Ok(log)
    }

    pub fn get(&self, hash: &Hash, now: Time) -> Option<Entry> {
        self.recent.get(&u128::from_be_bytes(*hash)).filter(|entry| entry.expires_at > now).copied()
    }

    /// Stores keys that are not in use. They must never change before they expire.
    pub async fn add(&mut self, conn: &mut Conn, keys: &[(Hash, Entry)], now: Time) -> Result<()> {
        if keys.len() < WORTH_LOGGING {
            return conn.put_keys(keys).await;
        }
        self.move_surplus(conn, now).await?;
        let entries: Vec<u8> = keys.iter().flat_map(encode).collect();
        let (lap, position) = (self.cursor.lap, self.cursor.hash.to_be_bytes());
        conn.execute(sql!(
            "INSERT INTO key_log (lap, position, entries) VALUES (?, ?, ?)",
            lap,
            position,
            entries
        ))
        .await?;
        for (hash, entry) in keys {
            let hash = u128::from_be_bytes(*hash);
            self.undo.push((hash, self.recent.insert(hash, *entry)));
        }
        Ok(())
    }

    async fn move_surplus(&mut self, conn: &mut Conn, now: Time) -> Result<()> {
        let surplus = self.recent.len().saturating_sub(self.capacity);
        if surplus < SMALLEST_MOVE.min(self.capacity) {
            return Ok(());
        }
        let mut ahead = self.recent.range(self.cursor.hash..).map(|(hash, entry)| (*hash, *entry));
        let moved: Vec<_> = ahead.by_ref().take(surplus).collect();
        match ahead.next() {
            Some((hash, _)) => self.cursor.hash = hash,
            None => {
                // Whatever was logged before this lap began has now been moved.
                conn.execute(sql!("DELETE FROM key_log WHERE lap < ?", self.cursor.lap)).await?;
                self.cursor = Position { lap: self.cursor.lap + 1, hash: 0 };
            }
        }
        self.undo.extend(moved.iter().map(|(hash, _)| (*hash, self.recent.remove(hash))));
        let live = moved.into_iter().filter(|(_, entry)| entry.expires_at > now);
        conn.put_keys(&live.map(|(hash, entry)| (hash.to_be_bytes(), entry)).collect::<Vec<_>>()).await
    }

    pub fn committed(&mut self) {
        self.undo.clear();
        self.committed_cursor = self.cursor;
    }

    /// Takes back whatever has not been committed.
    pub fn roll_back(&mut self) {
        for (hash, earlier) in self.undo.drain(..).rev() {
            match earlier {
                Some(entry) => self.recent.insert(hash, entry),
                None => self.recent.remove(&hash),
            };
        }
        self.cursor = self.committed_cursor;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::StoreLocation;

    #[tokio::test]
    async fn committed_keys_and_no_others_outlive_failures_and_restarts() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&StoreLocation::Sqlite(folder.path().join("keys.db"))).await.unwrap();
        let (mut random, now) = (fastrand::Rng::with_seed(2027), Time(0));
        let open = async || KeyLog { capacity: 40, ..KeyLog::open(&store, now).await.unwrap() };
        let (mut log, mut offered) = (open().await, Vec::new());
        for step in 0..300 {
            let entry = Entry { fingerprint: -step, message_id: MessageId(step), expires_at: Time(1) };
            let keys: Vec<_> =
                (0..random.usize(1..30)).map(|_| (random.u128(..).to_be_bytes(), entry)).collect();
            let (mut conn, commits) = (store.write().await.unwrap(), random.u8(..5) > 0);
            log.add(&mut conn, &keys, now).await.unwrap();
            if commits {
                conn.commit().await.unwrap();
                log.committed();
            } else {
                drop(conn);
                log.roll_back();
            }
            offered.extend(keys.into_iter().map(|(hash, entry)| (hash, commits.then_some(entry))));
            if random.u8(..10) == 0 {
                let before = log.recent;
                log = open().await;
                assert_eq!(log.recent, before);
            }
        }
        assert!(log.cursor.lap > 10 && log.recent.len() < 200);
        let (mut conn, hashes) =
            (store.read().await.unwrap(), offered.iter().map(|(hash, _)| *hash).collect::<Vec<_>>());
        let stored: BTreeMap<_, _> = conn.key_entries(&hashes, "").await.unwrap().into_iter().collect();
        for (hash, expected) in offered {
            assert_eq!(log.get(&hash, now).or(stored.get(&hash).copied()), expected);
        }
        assert!(conn.first::<i64>(sql!("SELECT COUNT(*) FROM key_log")).await.unwrap().unwrap() < 30);
    }
}
