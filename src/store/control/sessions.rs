//! People's sessions, and the count of attempts to open one.

use crate::model::{Hash, Name, Time};
use crate::store::{Conn, OnConflict, Result};
use crate::{sql, values};

#[derive(Debug)]
pub struct Session {
    /// `None` for a sign-in with the admin token.
    pub user: Option<Name>,
    /// A digest of the password or token that opened it.
    pub credential: Hash,
}

impl Conn {
    pub async fn session(&mut self, hash: Hash, now: Time) -> Result<Option<Session>> {
        let sql =
            sql!("SELECT user_name, credential FROM sessions WHERE hash = ? AND expires_at > ?", hash, now);
        Ok(self.first(sql).await?.map(|(user, credential)| Session { user, credential }))
    }

    pub async fn open_session(&mut self, hash: Hash, session: Session, now: Time, ends: Time) -> Result<()> {
        self.execute(sql!("DELETE FROM sessions WHERE expires_at <= ?", now)).await?;
        let row = values![hash, session.user, session.credential, ends];
        self.insert("sessions (hash, user_name, credential, expires_at)", vec![row], OnConflict::Fail)
            .await?;
        Ok(())
    }

    pub async fn end_session(&mut self, hash: Hash) -> Result<()> {
        self.execute(sql!("DELETE FROM sessions WHERE hash = ?", hash)).await.map(drop)
    }

    /// Counts one more attempt, and gives the count and the end of its period, which is `ends` if it is new.
    pub async fn count_sign_in(&mut self, hash: Hash, now: Time, ends: Time) -> Result<(u32, Time)> {
        self.execute(sql!("DELETE FROM sign_in_attempts WHERE expires_at <= ?", now)).await?;
        let row = values![hash, 1_i64, ends];
        self.insert(
            "sign_in_attempts (hash, attempts, expires_at)",
            vec![row],
            OnConflict::Add(&["attempts"]),
        )
        .await?;
        let count =
            self.first(sql!("SELECT attempts, expires_at FROM sign_in_attempts WHERE hash = ?", hash));
        Ok(count.await?.unwrap_or((1, ends)))
    }

    pub async fn forget_sign_ins(&mut self, hash: Hash) -> Result<()> {
        self.execute(sql!("DELETE FROM sign_in_attempts WHERE hash = ?", hash)).await.map(drop)
    }
}
