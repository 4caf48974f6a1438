//! The audit log.

use std::fmt::Display;

use actix_web::get;
use actix_web::web::{Data, Json};
use serde::Deserialize;
use utoipa::IntoParams;

use super::page::position_before;
use super::{ApiResult, Caller, Page, Query, ServiceConfig, page_size};
use crate::catalog::Role;
use crate::model::Time;
use crate::store::Store;
use crate::store::control::{AuditEntry, AuditFilter};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_audit);
}

/// Records something that has been done. It cannot be undone by now, so a failure goes to the server's log.
///
/// `action` is a verb such as `retry`. `detail` must hold no secret, address or content.
pub async fn audit(
    store: &Store,
    caller: &Caller,
    action: &str,
    subject: impl Display,
    detail: Option<String>,
) {
    let (actor, subject) = (caller.name(), subject.to_string());
    let entry = AuditEntry { at: Time::now(), actor, action: action.into(), subject, detail };
    let record = async {
        let mut transaction = store.write().await?;
        transaction.add_to_audit(vec![entry.clone()]).await?;
        transaction.commit().await
    };
    if let Err(error) = record.await {
        tracing::error!(%error, ?entry, "cannot write to the audit log");
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AuditQuery {
    /// Such as `user:li`.
    actor: Option<String>,
    action: Option<String>,
    /// Such as `channel:ops-mail`.
    subject: Option<String>,
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<u32>,
}

/// Who changed what, newest first
#[utoipa::path(tag = "Access", params(AuditQuery), responses((status = 200, body = Page<AuditEntry>)))]
#[get("/v1/audit")]
async fn list_audit(
    caller: Caller,
    store: Data<Store>,
    query: Query<AuditQuery>,
) -> ApiResult<Json<Page<AuditEntry>>> {
    caller.require(Role::Admin)?;
    let (size, query) = (page_size(query.0.limit)?, query.0);
    let filter = AuditFilter {
        actor: query.actor.as_deref(),
        action: query.action.as_deref(),
        subject: query.subject.as_deref(),
        before: position_before(query.cursor.as_deref())?,
    };
    Ok(Json(Page::of(store.read().await?.audit(filter, size + 1).await?, size)))
}
