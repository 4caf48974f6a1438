//! Idempotency and dedup keys. The table's primary key decides between nodes.

use std::collections::HashMap;

use super::key_log::KeyLog;
use super::{Acceptance, Prepared};
use crate::model::{Hash, MessageId, Time};
use crate::store::{Conn, Dialect, FromRow, OnConflict, Result, Row, Value};
use crate::{sql, values};

const INTO_KEYS: &str = "message_keys (hash, fingerprint, message_id, expires_at)";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyKind {
    /// Another fingerprint under the same key is an error.
    Idempotency,
    /// Another fingerprint under the same key is a new message.
    Dedup,
}

#[derive(Debug, Clone, Copy)]
pub struct Key {
    pub kind: KeyKind,
    /// Of the app, the kind and the caller's key.
    pub hash: Hash,
    pub fingerprint: i64,
    pub expires_at: Time,
}

/// The index, in its group, of a message whose idempotency key belongs to a different request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyReused(pub usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub fingerprint: i64,
    pub message_id: MessageId,
    pub expires_at: Time,
}

impl Entry {
    fn of(key: &Key, message_id: MessageId) -> Self {
        Self { fingerprint: key.fingerprint, message_id, expires_at: key.expires_at }
    }

    fn row(&self, hash: &Hash) -> [Value; 4] {
        values![hash, self.fingerprint, self.message_id, self.expires_at]
    }
}

impl FromRow for Entry {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self { fingerprint: row.take()?, message_id: row.take()?, expires_at: row.take()? })
    }
}

impl Conn {
    pub(super) async fn put_keys(&mut self, keys: &[(Hash, Entry)]) -> Result<()> {
        let rows = keys.iter().map(|(hash, entry)| entry.row(hash)).collect();
        self.insert(INTO_KEYS, rows, OnConflict::Replace(&["fingerprint", "message_id", "expires_at"]))
            .await
            .map(drop)
    }

    pub(super) async fn key_entries(
        &mut self,
        hashes: &[Hash],
        lock: &'static str,
    ) -> Result<Vec<(Hash, Entry)>> {
        let select = sql!("SELECT hash, fingerprint, message_id, expires_at FROM message_keys");
        self.all_in(select.push(self.dialect().by_primary_key()).push("WHERE hash IN "), hashes, lock).await
    }

    /// The earlier message that each key stands for, if every one of them is a plain repeat.
    pub async fn repeats_of(&mut self, keys: &[Key], now: Time) -> Result<Option<Vec<MessageId>>> {
        let hashes: Vec<_> = keys.iter().map(|key| key.hash).collect();
        let stored: HashMap<_, _> = self.key_entries(&hashes, "").await?.into_iter().collect();
        let repeated = |key: &Key| {
            let entry = stored.get(&key.hash)?;
            (entry.expires_at > now && entry.fingerprint == key.fingerprint).then_some(entry.message_id)
        };
        Ok(keys.iter().map(repeated).collect())
    }
}

struct Page {
    kind: KeyKind,
    /// What is stored now.
    stored: Option<Entry>,
    /// What is to be stored, after the messages judged so far.
    valid: Option<Entry>,
}

/// The keys of one transaction, locked. What the judging changes is written back when it is closed.
pub(super) struct KeyBook(HashMap<Hash, Page>);

impl KeyBook {
    pub async fn open(
        conn: &mut Conn,
        log: &KeyLog,
        messages: &[&Prepared],
        ids: &[MessageId],
        now: Time,
    ) -> Result<Self> {
        let mut pages = HashMap::with_capacity(messages.len());
        // On MySQL only an insert can lock a key that is new. Nearly all are, and then nothing needs reading.
        let inserts_first = conn.dialect() == Dialect::MySql;
        for (prepared, id) in messages.iter().zip(ids) {
            for key in &prepared.keys {
                let stored = inserts_first.then(|| Entry::of(key, *id));
                pages.entry(key.hash).or_insert(Page { kind: key.kind, stored, valid: None });
            }
        }
        // Every node locks in the same order.
        let mut hashes: Vec<Hash> = pages.keys().copied().collect();
        hashes.sort_unstable();
        let rows = hashes.iter().filter_map(|hash| Some(pages[hash].stored?.row(hash))).collect();
        if conn.insert(INTO_KEYS, rows, OnConflict::Skip).await? < hashes.len() as u64 {
            let in_table = conn.key_entries(&hashes, conn.dialect().for_update()).await?;
            let in_log = hashes.iter().filter_map(|hash| Some((*hash, log.get(hash, now)?)));
            for (hash, found) in in_table.into_iter().chain(in_log) {
                if let Some(page) = pages.get_mut(&hash).filter(|page| page.stored != Some(found)) {
                    (page.stored, page.valid) =
                        (Some(found), Some(found).filter(|entry| entry.expires_at > now));
                }
            }
        }
        Ok(Self(pages))
    }

    pub fn judge(&mut self, group: &[Prepared], ids: &[MessageId]) -> Result<Vec<Acceptance>, KeyReused> {
        let mut undo = Vec::new();
        let mut verdicts = Vec::with_capacity(group.len());
        for (index, (prepared, &id)) in group.iter().zip(ids).enumerate() {
            let Ok(original) = self.original_of(&prepared.keys) else {
                for (hash, earlier) in undo.into_iter().rev() {
                    self.set(&hash, earlier);
                }
                return Err(KeyReused(index));
            };
            for key in &prepared.keys {
                let earlier = self.0[&key.hash].valid;
                // A repeat takes only a free idempotency key, so that its own retries get the same answer.
                if original.is_none() || (key.kind == KeyKind::Idempotency && earlier.is_none()) {
                    undo.push((key.hash, earlier));
                    self.set(&key.hash, Some(Entry::of(key, original.unwrap_or(id))));
                }
            }
            verdicts.push(original.map_or(Acceptance::New(id, Vec::new()), Acceptance::Duplicate));
        }
        Ok(verdicts)
    }

    fn original_of(&self, keys: &[Key]) -> Result<Option<MessageId>, ()> {
        for key in keys {
            match self.0[&key.hash].valid {
                Some(entry) if entry.fingerprint == key.fingerprint => return Ok(Some(entry.message_id)),
                Some(_) if key.kind == KeyKind::Idempotency => return Err(()),
                _ => {}
            }
        }
        Ok(None)
    }

    fn set(&mut self, hash: &Hash, valid: Option<Entry>) {
        self.0.entry(*hash).and_modify(|page| page.valid = valid);
    }

    pub async fn close(self, conn: &mut Conn, log: &mut KeyLog, now: Time) -> Result<()> {
        let (mut logged, mut changed, mut unused) = (Vec::new(), Vec::new(), Vec::new());
        let has_log = conn.dialect() == Dialect::Sqlite;
        for (hash, page) in self.0 {
            match page.valid {
                valid if valid == page.stored => {}
                Some(entry) if has_log && page.kind == KeyKind::Idempotency => logged.push((hash, entry)),
                Some(entry) => changed.push((hash, entry)),
                None => unused.push(hash),
            }
        }
        log.add(conn, &logged, now).await?;
        conn.put_keys(&changed).await?;
        conn.execute_in(sql!("DELETE FROM message_keys WHERE hash IN "), &unused).await.map(drop)
    }
}
