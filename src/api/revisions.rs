//! A template's past.

use actix_web::get;
use actix_web::web::{Data, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::page::position_before;
use super::{ApiResult, Caller, Page, PageQuery, Path, Query, Role, ServiceConfig, page_size};
use crate::catalog::{Id, Kind};
use crate::model::{Name, Template, Time};
use crate::store::Store;
use crate::store::control::Revision;

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_revisions);
}

#[derive(Serialize, ToSchema)]
struct TemplateRevision {
    /// Rises with each save, though not by one.
    revision: i64,
    created_at: Time,
    author: String,
    template: Template,
}

/// List revisions, newest first
///
/// A message is sent with the revision that was current when it was accepted. To go back, save an old one again.
#[utoipa::path(tag = "Templates", params(PageQuery), responses((status = 200, body = Page<TemplateRevision>)))]
#[get("/v1/templates/{name}/revisions")]
async fn list_revisions(
    caller: Caller,
    store: Data<Store>,
    name: Path<Name>,
    query: Query<PageQuery>,
) -> ApiResult<Json<Page<TemplateRevision>>> {
    caller.require(Role::Viewer)?;
    let (size, cursor) = (page_size(query.0.limit)?, query.0.cursor.as_deref());
    let found = store.read().await?.revisions(&name.0, position_before(cursor)?, size + 1).await?;
    if found.is_empty() && cursor.is_none() {
        return Err(Id::new(Kind::Template, &name.0).missing().into());
    }
    let listed = |Revision { id, created_at, author, template, .. }| {
        (id, TemplateRevision { revision: id, created_at, author, template })
    };
    Ok(Json(Page::of(found.into_iter().map(listed), size)))
}
