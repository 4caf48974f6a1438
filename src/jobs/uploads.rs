//! Taking in a spreadsheet. It is read once, and its rows are stored in encrypted chunks.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::run::MAX_STEP;
use super::sheet::{self, HEAD_ROWS, Header, Origin, ReadOptions, Row, SheetError};
use super::{JobError, Jobs, fresh_id};
use crate::model::{Span, Time, UploadId};
use crate::store::Result;

const LIFETIME: Span = Span::hours(24);
const CHUNK_BYTES: usize = 256 << 10;
const SAMPLE_ROWS: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    pub id: UploadId,
    #[serde(flatten)]
    pub origin: Origin,
    /// As templates know them: in lower case, with `_` between words.
    pub columns: Vec<String>,
    /// How many are below the header and not empty.
    pub rows: u64,
    /// How many rows that are not empty stand above those: the header, and any titles.
    pub head_rows: u64,
    pub created_by: String,
    /// It is deleted then, or once no unfinished job needs it.
    pub expires_at: Time,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct NewUpload {
    #[serde(flatten)]
    pub upload: Upload,
    /// The first rows, each in the order of `columns`.
    pub sample: Vec<Vec<String>>,
}

fn read_chunks(
    file: File,
    options: &ReadOptions,
    chunks: &mpsc::Sender<Vec<Row>>,
) -> Result<Origin, SheetError> {
    let send = |chunk| chunks.blocking_send(chunk).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    let origin = sheet::read(file, options, |row| {
        if chunk.len() == MAX_STEP || (bytes >= CHUNK_BYTES && chunk.len() >= HEAD_ROWS) {
            bytes = 0;
            send(std::mem::take(&mut chunk))?;
        }
        bytes += row.cells.iter().map(|cell| cell.len() + 3).sum::<usize>();
        chunk.push(row);
        Ok(())
    })?;
    send(chunk)?;
    Ok(origin)
}

impl Jobs {
    pub async fn add_upload(
        &self,
        file: File,
        options: ReadOptions,
        created_by: String,
    ) -> Result<NewUpload, JobError> {
        let (id, expires_at) = (UploadId(fresh_id()), Time::now() + LIFETIME.0);
        let mut transaction = self.store.write().await?;
        transaction.start_upload(id, expires_at).await?;
        transaction.commit().await?;
        let stored = async {
            let (origin, head, rows) = self.store_rows(id, file, options).await?;
            let header = Header::guess(&head, &origin)?;
            let values = |row| header.fields(row).map(|(_, value)| value.to_owned()).collect();
            let sample = head.iter().skip(header.height).take(SAMPLE_ROWS).map(values).collect();
            let head_rows = header.height as u64;
            let upload = Upload {
                id,
                origin,
                columns: header.names(),
                rows: rows - head_rows,
                head_rows,
                created_by,
                expires_at,
            };
            let mut transaction = self.store.write().await?;
            transaction.complete_upload(id, &upload).await?;
            transaction.commit().await?;
            Ok(NewUpload { upload, sample })
        };
        let outcome = stored.await;
        if outcome.is_err() {
            // Should this fail too, the upload expires.
            _ = self.delete_upload(id).await;
        }
        outcome
    }

    /// Gives the first chunk, and the number of all rows.
    async fn store_rows(
        &self,
        id: UploadId,
        file: File,
        options: ReadOptions,
    ) -> Result<(Origin, Vec<Row>, u64), JobError> {
        let turn = self.reading.clone().lock_owned().await;
        let (sender, mut chunks) = mpsc::channel(2);
        let reader = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            read_chunks(file, &options, &sender)
        });
        let (mut head, mut position, mut rows) = (None, 0, 0);
        while let Some(chunk) = chunks.recv().await {
            let (sealed, mut transaction) = (self.seal(&chunk), self.store.write().await?);
            transaction.put_upload_chunk(id, position, sealed).await?;
            transaction.commit().await?;
            (position, rows) = (position + 1, rows + chunk.len() as u64);
            head.get_or_insert(chunk);
        }
        let origin = reader.await.unwrap_or_else(|_| Err(sheet::unreadable("it is damaged")))?;
        Ok((origin, head.unwrap_or_default(), rows))
    }

    pub async fn upload(&self, id: UploadId) -> Result<Option<Upload>> {
        self.store.read().await?.upload(id).await
    }

    /// False if an unfinished job needs it. Its rows go within a minute.
    pub async fn delete_upload(&self, id: UploadId) -> Result<bool> {
        let mut transaction = self.store.write().await?;
        let is_free = transaction.give_up_upload(id).await?;
        transaction.commit().await?;
        Ok(is_free)
    }

    pub(super) async fn upload_chunk(&self, id: UploadId, position: u32) -> Result<Option<Vec<Row>>> {
        let sealed = self.store.read().await?.upload_chunk(id, position, false).await?;
        sealed.map(|sealed| self.unseal(&sealed)).transpose()
    }
}
