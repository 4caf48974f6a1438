//! An app's keys.

use actix_web::web::{Data, Json};
use actix_web::{HttpResponse, delete, get, post};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ApiResult, Caller, Page, PageQuery, Path, Query, RawBody, Role, ServiceConfig, page_size};
use crate::catalog::{
    AppKey, Catalog, ChangeError, Document, Edit, Id, Kind, Snapshot, random_token, token_hash,
};
use crate::model::{Name, Time, require};

pub fn routes(config: &mut ServiceConfig) {
    config.service(create_key).service(list_keys).service(revoke_key);
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KeyRequest {
    /// What the key is for.
    #[schema(max_length = 200)]
    label: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct NewKey {
    id: Name,
    /// Shown this once: only its hash is stored.
    key: String,
}

#[derive(Serialize, ToSchema)]
struct KeySummary {
    id: Name,
    label: Option<String>,
    created_at: Time,
    /// Right to within 15 seconds.
    last_used_at: Option<Time>,
}

fn keys_of<'a>(
    app: &'a Name,
    snapshot: &'a Snapshot,
) -> Result<impl Iterator<Item = (&'a Name, &'a AppKey)>, ChangeError> {
    snapshot.apps.get(app).ok_or_else(|| Id::new(Kind::App, app).missing())?;
    Ok(snapshot.of_kind(Kind::Key).filter_map(move |(id, entry)| match &entry.document {
        Document::Key(key) if key.app == *app => Some((id, &**key)),
        _ => None,
    }))
}

/// Make a key
#[utoipa::path(tag = "Apps", request_body = Option<KeyRequest>, responses((status = 201, body = NewKey)))]
#[post("/v1/apps/{name}/keys")]
async fn create_key(
    caller: Caller,
    catalog: Data<Catalog>,
    name: Path<Name>,
    body: RawBody,
) -> ApiResult<HttpResponse> {
    caller.require(Role::Admin)?;
    let request: Option<KeyRequest> = if body.0.is_empty() { None } else { body.json()? };
    let label = request.unwrap_or_default().label;
    require(
        label.as_ref().is_none_or(|label| label.chars().count() <= 200),
        "label",
        "at most 200 characters",
    )?;
    let key = random_token("bfk_");
    let stored = AppKey { app: name.0, hash: token_hash(&key), label, created_at: Time::now() };
    let id = Id::new(Kind::Key, &stored.id());
    let add = |snapshot: &Snapshot| {
        keys_of(&stored.app, snapshot)
            .map(|_| vec![Edit::put(id.clone(), Document::Key(stored.clone().into()))])
    };
    catalog.change(&caller.name(), add).await?;
    Ok(HttpResponse::Created().json(NewKey { id: id.name, key }))
}

/// List keys, oldest first
#[utoipa::path(tag = "Apps", params(PageQuery), responses((status = 200, body = Page<KeySummary>)))]
#[get("/v1/apps/{name}/keys")]
async fn list_keys(
    caller: Caller,
    catalog: Data<Catalog>,
    name: Path<Name>,
    query: Query<PageQuery>,
) -> ApiResult<Json<Page<KeySummary>>> {
    caller.require(Role::Admin)?;
    let (size, after) = (page_size(query.0.limit)?, query.0.cursor.unwrap_or_default());
    let snapshot = catalog.refresh().await?;
    let keys: Vec<_> = keys_of(&name.0, &snapshot)?.filter(|(id, _)| ***id > *after).take(size + 1).collect();
    let uses = catalog.last_uses(&keys.iter().map(|(id, _)| Name::clone(id)).collect::<Vec<_>>()).await?;
    let summaries = keys.into_iter().map(|(id, key)| {
        let last_used_at = uses.get(id).copied();
        (
            id,
            KeySummary { id: id.clone(), label: key.label.clone(), created_at: key.created_at, last_used_at },
        )
    });
    Ok(Json(Page::of(summaries, size)))
}

/// Revoke a key
#[utoipa::path(tag = "Apps", responses((status = 204, description = "Revoked")))]
#[delete("/v1/apps/{name}/keys/{id}")]
async fn revoke_key(
    caller: Caller,
    catalog: Data<Catalog>,
    path: Path<(Name, Name)>,
) -> ApiResult<HttpResponse> {
    caller.require(Role::Admin)?;
    let (app, id) = (path.0.0, Id::new(Kind::Key, &path.0.1));
    let revoke = |snapshot: &Snapshot| {
        keys_of(&app, snapshot)?.find(|(name, _)| **name == id.name).ok_or_else(|| id.missing())?;
        Ok(vec![Edit::delete(id.clone())])
    };
    catalog.change(&caller.name(), revoke).await?;
    Ok(HttpResponse::NoContent().finish())
}
