//! Reading and writing channels, routes, topics, templates, categories, apps, users and the settings.

use std::collections::BTreeMap;

use actix_web::web::Data;
use actix_web::{HttpResponse, HttpResponseBuilder, delete, get, put};

use super::named::{NameQuery, Named, definitions_named, named_schema, without_name};
use super::precondition::{Precondition, etag};
use super::{ApiResult, Caller, Page, Path, Query, RawBody, Role, ServiceConfig, page_size};
use crate::catalog::{Catalog, Channel, Document, Edit, Entry, Id, Kind, Snapshot, User};
use crate::model::json::{self, RawJson};
use crate::model::{App, Category, Name, Route, Settings, Template, Topic};

/// Room for a topic with thousands of subscriptions.
pub(super) const MAX_DEFINITION_BYTES: usize = 4 << 20;

macro_rules! endpoints {
    ($($kind:ident $named:ident $tag:literal $all:literal $one:literal $list:ident $get:ident $put:ident $delete:ident;)+) => {
        pub fn routes(config: &mut ServiceConfig) {
            $(config.service($list).service($get).service($put).service($delete);)+
            config.service(get_settings).service(put_settings);
        }
        $(
        named_schema!($named, $kind);

        /// List, by name
        #[utoipa::path(tag = $tag, params(NameQuery), responses((status = 200, body = Page<$named>)))]
        #[get($all)]
        async fn $list(caller: Caller, catalog: Data<Catalog>, query: Query<NameQuery>) -> ApiResult<HttpResponse> {
            list(Kind::$kind, &caller, &catalog, query.0).await
        }

        /// Read
        #[utoipa::path(tag = $tag, responses((status = 200, body = $named, headers(("ETag" = String)))))]
        #[get($one)]
        async fn $get(caller: Caller, catalog: Data<Catalog>, name: Path<Name>) -> ApiResult<HttpResponse> {
            read(&Id::new(Kind::$kind, &name.0), &caller, &catalog).await
        }

        /// Create or replace
        #[utoipa::path(tag = $tag, params(Precondition), request_body = $kind, responses(
            (status = 200, description = "Replaced", body = $named, headers(("ETag" = String))),
            (status = 201, description = "Created", body = $named, headers(("ETag" = String))),
        ))]
        #[put($one)]
        async fn $put(
            caller: Caller,
            catalog: Data<Catalog>,
            name: Path<Name>,
            precondition: Precondition,
            body: RawBody<MAX_DEFINITION_BYTES>,
        ) -> ApiResult<HttpResponse> {
            caller.require(Role::Admin)?;
            let document = Document::parse(Kind::$kind, &without_name(&body, &name.0)?)?;
            write(&Id::new(Kind::$kind, &name.0), document, &caller, &catalog, &precondition).await
        }

        /// Delete
        ///
        /// While something refers to it, or it has pending deliveries, the answer is 409 and says what holds it.
        #[utoipa::path(tag = $tag, params(Precondition), responses((status = 204, description = "Deleted")))]
        #[delete($one)]
        async fn $delete(
            caller: Caller,
            catalog: Data<Catalog>,
            name: Path<Name>,
            precondition: Precondition,
        ) -> ApiResult<HttpResponse> {
            remove(&Id::new(Kind::$kind, &name.0), &caller, &catalog, &precondition).await
        }
        )+
    };
}

endpoints! {
    Channel NamedChannel "Channels" "/v1/channels" "/v1/channels/{name}"
        list_channels get_channel put_channel delete_channel;
    Route NamedRoute "Routes" "/v1/routes" "/v1/routes/{name}"
        list_routes get_route put_route delete_route;
    Topic NamedTopic "Topics" "/v1/topics" "/v1/topics/{name}"
        list_topics get_topic put_topic delete_topic;
    Template NamedTemplate "Templates" "/v1/templates" "/v1/templates/{name}"
        list_templates get_template put_template delete_template;
    Category NamedCategory "Contacts" "/v1/categories" "/v1/categories/{name}"
        list_categories get_category put_category delete_category;
    App NamedApp "Apps" "/v1/apps" "/v1/apps/{name}"
        list_apps get_app put_app delete_app;
    User NamedUser "Access" "/v1/users" "/v1/users/{name}"
        list_users get_user put_user delete_user;
}

/// Read the settings
#[utoipa::path(tag = "Configuration", responses((status = 200, body = Settings, headers(("ETag" = String)))))]
#[get("/v1/settings")]
async fn get_settings(caller: Caller, catalog: Data<Catalog>) -> ApiResult<HttpResponse> {
    read(&Id::settings(), &caller, &catalog).await
}

/// Replace the settings
///
/// What is left out goes back to its default.
#[utoipa::path(tag = "Configuration", params(Precondition), request_body = Settings,
    responses((status = 200, body = Settings, headers(("ETag" = String)))))]
#[put("/v1/settings")]
async fn put_settings(
    caller: Caller,
    catalog: Data<Catalog>,
    precondition: Precondition,
    body: RawBody,
) -> ApiResult<HttpResponse> {
    caller.require(Role::Admin)?;
    let object: BTreeMap<String, RawJson> = body.json()?;
    let document = Document::parse(Kind::Settings, &json::to_bytes(&object))?;
    write(&Id::settings(), document, &caller, &catalog, &precondition).await
}

fn require_reader(kind: Kind, caller: &Caller) -> ApiResult<()> {
    caller.require(if kind == Kind::User { Role::Admin } else { Role::Viewer })
}

fn is_visible(kind: Kind, name: &Name, caller: &Caller) -> bool {
    kind != Kind::App || caller.may_see(name)
}

fn shown(name: &Name, entry: &Entry, snapshot: &Snapshot) -> Named<Document> {
    let document = match entry.document.masked() {
        Document::Channel(channel) => {
            Document::Channel(Channel::clone(&channel).effective(&snapshot.settings).into())
        }
        other => other,
    };
    Named { name: name.clone(), document }
}

/// A channel that shows the settings' health rules changes with them.
fn version(id: &Id, snapshot: &Snapshot) -> Option<i64> {
    let entry = snapshot.entries.get(id)?;
    let follows = matches!(&entry.document, Document::Channel(channel) if channel.health.is_none());
    Some(entry.version).max(follows.then(|| version(&Id::settings(), snapshot)).flatten())
}

fn show(mut response: HttpResponseBuilder, id: &Id, snapshot: &Snapshot) -> ApiResult<HttpResponse> {
    let (entry, version) = snapshot.entries.get(id).zip(version(id, snapshot)).ok_or_else(|| id.missing())?;
    let named = shown(&id.name, entry, snapshot);
    response.insert_header(etag(version));
    Ok(if id.kind == Kind::Settings { response.json(named.document) } else { response.json(named) })
}

async fn list(
    kind: Kind,
    caller: &Caller,
    catalog: &Data<Catalog>,
    query: NameQuery,
) -> ApiResult<HttpResponse> {
    require_reader(kind, caller)?;
    let (size, snapshot) = (page_size(query.limit)?, catalog.refresh().await?);
    let found = definitions_named(&snapshot, kind, query.q, query.cursor)
        .filter(|(name, _)| is_visible(kind, name, caller))
        .map(|(name, entry)| (name, shown(name, entry, &snapshot)));
    Ok(HttpResponse::Ok().json(Page::of(found, size)))
}

async fn read(id: &Id, caller: &Caller, catalog: &Data<Catalog>) -> ApiResult<HttpResponse> {
    require_reader(id.kind, caller)?;
    if !is_visible(id.kind, &id.name, caller) {
        return Err(id.missing().into());
    }
    show(HttpResponse::Ok(), id, &*catalog.refresh().await?)
}

async fn write(
    id: &Id,
    document: Document,
    caller: &Caller,
    catalog: &Data<Catalog>,
    precondition: &Precondition,
) -> ApiResult<HttpResponse> {
    let put = |snapshot: &Snapshot| {
        precondition.check(version(id, snapshot))?;
        Ok(vec![Edit::put(id.clone(), document.clone())])
    };
    let changed = catalog.change(&caller.name(), put).await?;
    let is_new = changed.changes.iter().any(|change| change.before.is_none());
    show(if is_new { HttpResponse::Created() } else { HttpResponse::Ok() }, id, &changed.snapshot)
}

async fn remove(
    id: &Id,
    caller: &Caller,
    catalog: &Data<Catalog>,
    precondition: &Precondition,
) -> ApiResult<HttpResponse> {
    caller.require(Role::Admin)?;
    let delete = |snapshot: &Snapshot| {
        precondition.check(Some(version(id, snapshot).ok_or_else(|| id.missing())?))?;
        Ok(vec![Edit::delete(id.clone())])
    };
    catalog.change(&caller.name(), delete).await?;
    Ok(HttpResponse::NoContent().finish())
}
