//! Contacts.

use actix_web::web::Data;
use actix_web::{HttpResponse, HttpResponseBuilder, delete, get, put};

use super::named::{NameQuery, Named, named_schema, without_name};
use super::precondition::{Precondition, etag};
use super::{ApiError, ApiResult, Caller, Page, Path, Query, RawBody, Role, ServiceConfig, audit, page_size};
use crate::catalog::Catalog;
use crate::model::{Contact, Name, hash_of, json};
use crate::providers::normalize_address;
use crate::store::Store;
use crate::store::control::PendingUse;

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_contacts).service(get_contact).service(put_contact).service(delete_contact);
}

named_schema!(NamedContact, Contact);

fn version(contact: &Contact) -> String {
    hex::encode(&hash_of([&json::to_bytes(contact)[..]])[..8])
}

fn show(mut response: HttpResponseBuilder, name: Name, contact: Contact) -> HttpResponse {
    response.insert_header(etag(version(&contact))).json(Named { name, document: contact })
}

fn missing(name: &Name) -> ApiError {
    ApiError::not_found(format_args!("contact:{name}"))
}

/// What people do to contacts is audited. An app that keeps them in step with its own users is not.
async fn audit_person(store: &Store, caller: &Caller, action: &str, name: &Name) {
    if caller.role().is_some() {
        audit(store, caller, action, format_args!("contact:{name}"), None).await;
    }
}

/// List and search, by name
///
/// A search looks through a bounded number of contacts for each page, so a page can be empty and have a `next`.
#[utoipa::path(tag = "Contacts", params(NameQuery), responses((status = 200, body = Page<NamedContact>)))]
#[get("/v1/contacts")]
async fn list_contacts(
    caller: Caller,
    catalog: Data<Catalog>,
    store: Data<Store>,
    query: Query<NameQuery>,
) -> ApiResult<HttpResponse> {
    let (snapshot, query) = (catalog.snapshot(), query.0);
    caller.require_contacts(Role::Viewer, &snapshot)?;
    let (size, after) = (page_size(query.limit)?, query.cursor.unwrap_or_default());
    let text = query.q.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(|text| {
        let is_spaced = text.contains([' ', '-', '(']);
        let phone = normalize_address("phone", text, snapshot.settings.default_region.as_deref()).ok();
        phone.filter(|_| is_spaced && !text.contains(char::is_alphabetic)).unwrap_or_else(|| text.into())
    });
    let (found, next) = store.read().await?.search_contacts(text.as_deref(), &after, size).await?;
    let items = found.into_iter().map(|(name, document)| Named { name, document }).collect();
    Ok(HttpResponse::Ok().json(Page { items, next: next.as_ref().map(Name::to_string) }))
}

/// Read
#[utoipa::path(tag = "Contacts", responses((status = 200, body = NamedContact, headers(("ETag" = String)))))]
#[get("/v1/contacts/{name}")]
async fn get_contact(caller: Caller, catalog: Data<Catalog>, name: Path<Name>) -> ApiResult<HttpResponse> {
    caller.require_contacts(Role::Viewer, &catalog.snapshot())?;
    let found = catalog.contacts(std::slice::from_ref(&name.0)).await?.into_iter().next();
    let (name, contact) = found.ok_or_else(|| missing(&name.0))?;
    Ok(show(HttpResponse::Ok(), name, contact))
}

/// Create or replace
///
/// A body without `opt_out` keeps the stored opt-outs, so that an update cannot undo an unsubscribe by accident.
#[utoipa::path(tag = "Contacts", params(Precondition), request_body = Contact, responses(
    (status = 200, description = "Replaced", body = NamedContact, headers(("ETag" = String))),
    (status = 201, description = "Created", body = NamedContact, headers(("ETag" = String))),
))]
#[put("/v1/contacts/{name}")]
async fn put_contact(
    caller: Caller,
    catalog: Data<Catalog>,
    store: Data<Store>,
    name: Path<Name>,
    precondition: Precondition,
    body: RawBody<65_536>,
) -> ApiResult<HttpResponse> {
    caller.require_contacts(Role::Admin, &catalog.snapshot())?;
    let name = name.0;
    let mut contact: Contact = json::parse(&without_name(&body, &name)?)?;
    catalog.validate_contact(&mut contact)?;
    let sets_opt_outs = body.json::<serde_json::Value>()?.get("opt_out").is_some();

    let mut transaction = store.write().await?;
    let mut stored = transaction.lock_contact(&name).await?;
    if stored.is_none() && !transaction.reserve_contact(&name).await? {
        stored = transaction.lock_contact(&name).await?;
    }
    let is_new = stored.is_none();
    precondition.check(stored.as_ref().map(version))?;
    if let Some(stored) = stored.filter(|_| !sets_opt_outs) {
        contact.opt_out = stored.opt_out;
    }
    transaction.put_contacts(&[(name.clone(), contact.clone())]).await?;
    transaction.commit().await?;

    audit_person(&store, &caller, if is_new { "create" } else { "update" }, &name).await;
    Ok(show(if is_new { HttpResponse::Created() } else { HttpResponse::Ok() }, name, contact))
}

/// Delete
///
/// Its messages stay in history; the job `erase` removes those too.
#[utoipa::path(tag = "Contacts", params(Precondition), responses((status = 204, description = "Deleted")))]
#[delete("/v1/contacts/{name}")]
async fn delete_contact(
    caller: Caller,
    catalog: Data<Catalog>,
    store: Data<Store>,
    name: Path<Name>,
    precondition: Precondition,
) -> ApiResult<HttpResponse> {
    caller.require_contacts(Role::Admin, &catalog.snapshot())?;
    let name = name.0;
    if store.read().await?.has_pending(PendingUse::Contact(&name)).await? {
        let holder = "its pending deliveries; let them finish, cancel them, or erase it";
        return Err(ApiError::conflict(format_args!("contact:{name} is held by {holder}")));
    }
    let mut transaction = store.write().await?;
    let stored = transaction.lock_contact(&name).await?.ok_or_else(|| missing(&name))?;
    precondition.check(Some(version(&stored)))?;
    transaction.delete_contact(&name).await?;
    transaction.commit().await?;
    audit_person(&store, &caller, "delete", &name).await;
    Ok(HttpResponse::NoContent().finish())
}
