//! Uploaded rows. They are in the database so that any node can go on with a job.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::JobStatus;
use crate::model::{Time, UploadId};
use crate::store::{Conn, Json, OnConflict, Result};
use crate::{sql, values};

impl Conn {
    pub async fn start_upload(&mut self, id: UploadId, expires_at: Time) -> Result<()> {
        self.insert("uploads (id, expires_at)", vec![values![id, expires_at]], OnConflict::Fail)
            .await
            .map(drop)
    }

    pub async fn put_upload_chunk(&mut self, id: UploadId, position: u32, content: Vec<u8>) -> Result<()> {
        let row = values![id, position, content];
        self.insert(
            "upload_chunks (upload_id, position, content)",
            vec![row],
            OnConflict::Replace(&["content"]),
        )
        .await
        .map(drop)
    }

    pub async fn complete_upload(
        &mut self,
        id: UploadId,
        description: &(impl Serialize + Sync),
    ) -> Result<()> {
        self.execute(sql!("UPDATE uploads SET description = ? WHERE id = ?", Json(description), id))
            .await
            .map(drop)
    }

    pub async fn upload<T: DeserializeOwned>(&mut self, id: UploadId) -> Result<Option<T>> {
        let select = sql!("SELECT description FROM uploads WHERE id = ? AND description IS NOT NULL", id);
        Ok(self.first::<Json<T>>(select).await?.map(|description| description.0))
    }

    /// Locks a complete upload against being given up. False if there is none.
    pub async fn lock_upload(&mut self, id: UploadId) -> Result<bool> {
        let select = sql!("SELECT id FROM uploads WHERE id = ? AND description IS NOT NULL", id);
        Ok(self.first::<UploadId>(select.push(self.dialect().for_update())).await?.is_some())
    }

    /// `lock` is for a chunk that is about to be changed.
    pub async fn upload_chunk(&mut self, id: UploadId, position: u32, lock: bool) -> Result<Option<Vec<u8>>> {
        let select =
            sql!("SELECT content FROM upload_chunks WHERE upload_id = ? AND position = ?", id, position);
        self.first(select.push(if lock { self.dialect().for_update() } else { "" })).await
    }

    pub async fn uploads_expiring_by(&mut self, time: Time) -> Result<Vec<UploadId>> {
        self.all(sql!("SELECT id FROM uploads WHERE expires_at <= ?", time)).await
    }

    /// Hides it and lets it expire, unless a job that has not ended needs it.
    pub async fn give_up_upload(&mut self, id: UploadId) -> Result<bool> {
        self.lock_upload(id).await?;
        let holder =
            sql!("SELECT 1 FROM jobs WHERE status < ? AND upload_id = ? LIMIT 1", JobStatus::Done, id);
        if self.first::<i64>(holder).await?.is_some() {
            return Ok(false);
        }
        self.execute(sql!("UPDATE uploads SET description = NULL, expires_at = 0 WHERE id = ?", id)).await?;
        Ok(true)
    }

    /// Deletes a few chunks or, if none are left, the upload. False once it is gone.
    pub async fn shrink_upload(&mut self, id: UploadId) -> Result<bool> {
        let first: Option<Option<i64>> =
            self.first(sql!("SELECT MIN(position) FROM upload_chunks WHERE upload_id = ?", id)).await?;
        let delete = match first.flatten() {
            Some(first) => {
                sql!("DELETE FROM upload_chunks WHERE upload_id = ? AND position < ?", id, first + 16)
            }
            None => sql!("DELETE FROM uploads WHERE id = ?", id),
        };
        Ok(self.execute(delete).await? > 0)
    }
}
