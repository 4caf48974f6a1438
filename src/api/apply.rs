//! All configuration as one document, for `belfry export` and `belfry apply`.

use std::collections::{BTreeMap, BTreeSet};

use actix_web::web::{Data, Json};
use actix_web::{get, post};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::{ObjectBuilder, Ref, RefOr, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::{ApiError, ApiResult, Caller, Query, RawBody, Role, ServiceConfig};
use crate::catalog::{Catalog, Change, ChangeError, Document, Edit, Id, Kind, Snapshot};
use crate::model::json::{self, JsonError, RawJson};
use crate::model::{Invalid, Name};

const MAX_CONFIGURATION_BYTES: usize = 32 << 20;

pub fn routes(config: &mut ServiceConfig) {
    config.service(export_configuration).service(apply_configuration);
}

/// Keys are left out: they are made by the server, and shown once.
fn sections() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Key)
}

/// Where a definition stands in the document.
fn place(id: &Id) -> String {
    match id.kind {
        Kind::Settings => id.kind.plural().into(),
        kind => format!("{}.{}", kind.plural(), id.name),
    }
}

/// The settings, and each other kind as a map by name.
#[derive(Deserialize)]
struct Configuration(BTreeMap<String, RawJson>);

impl PartialSchema for Configuration {
    fn schema() -> RefOr<Schema> {
        let closed = ObjectBuilder::new().additional_properties(Some(AdditionalProperties::FreeForm(false)));
        let with_section = |all: ObjectBuilder, kind: Kind| {
            let one: RefOr<Schema> = Ref::from_schema_name(format!("{kind:?}")).into();
            match kind {
                Kind::Settings => all.property(kind.plural(), one),
                _ => all.property(kind.plural(), ObjectBuilder::new().additional_properties(Some(one))),
            }
        };
        sections().fold(closed, with_section).into()
    }
}

impl ToSchema for Configuration {}

struct Wanted {
    documents: BTreeMap<Id, Document>,
    /// Those that the document has a section for, be it empty.
    kinds: BTreeSet<Kind>,
}

impl Configuration {
    fn parse(self) -> Result<Wanted, Vec<Invalid>> {
        let (mut documents, mut kinds, mut faults) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        let under = |place: &str, error| match error {
            JsonError::Invalid(fault) => fault.under(place),
            syntax => Invalid::new(place, syntax),
        };
        for (section, content) in self.0 {
            let Some(kind) = sections().find(|kind| kind.plural() == section) else {
                let known: Vec<_> = sections().map(Kind::plural).collect();
                faults.push(Invalid::new(section, format_args!("expected one of {}", known.join(", "))));
                continue;
            };
            kinds.insert(kind);
            let members: Option<BTreeMap<Name, RawJson>> = match kind {
                Kind::Settings => Some([(Id::settings().name, content)].into()),
                _ => json::parse(content.get().as_bytes()).unwrap_or_else(|error| {
                    faults.push(under(&section, error));
                    None
                }),
            };
            for (name, content) in members.into_iter().flatten() {
                let id = Id { kind, name };
                // In YAML, a name with nothing under it is null.
                let content = if content.get() == "null" { "{}" } else { content.get() };
                match Document::parse(kind, content.as_bytes()) {
                    Ok(document) => _ = documents.insert(id, document),
                    Err(error) => faults.push(under(&place(&id), error)),
                }
            }
        }
        if faults.is_empty() { Ok(Wanted { documents, kinds }) } else { Err(faults) }
    }
}

/// Export all configuration
///
/// As it was written, without the defaults that channels follow. Secrets are masks; keys and contacts are left out.
#[utoipa::path(tag = "Configuration", responses((status = 200, body = Configuration)))]
#[get("/v1/configuration")]
async fn export_configuration(caller: Caller, catalog: Data<Catalog>) -> ApiResult<Json<Map<String, Value>>> {
    caller.require(Role::Admin)?;
    let snapshot = catalog.refresh().await?;
    let section = |kind: Kind| {
        let members =
            snapshot.of_kind(kind).map(|(name, entry)| (&**name, entry.document.masked().to_value()));
        let content = match kind {
            Kind::Settings => Document::Settings(snapshot.settings.clone().into()).to_value(),
            _ => members.collect(),
        };
        (kind.plural().into(), content)
    };
    Ok(Json(sections().map(section).collect()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct ApplyQuery {
    /// Check and report, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Delete what the document does not name, in the sections that it has.
    #[serde(default)]
    prune: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// Empty if all was as the document says.
    pub changes: Vec<AppliedChange>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AppliedChange {
    /// Such as `channel:ops-mail`.
    pub subject: String,
    /// `create`, `update` or `delete`.
    pub action: String,
    /// For an update: the fields that differ, be it only behind a mask.
    pub fields: Vec<String>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl From<&Change> for AppliedChange {
    fn from(change: &Change) -> Self {
        let shown = |document: &Option<Document>| {
            document
                .as_ref()
                .filter(|_| change.id.kind != Kind::Key)
                .map(|document| document.masked().to_value())
        };
        Self {
            subject: change.id.to_string(),
            action: change.action().into(),
            fields: change.fields(),
            before: shown(&change.before),
            after: shown(&change.after),
        }
    }
}

/// Apply configuration, all or nothing
#[utoipa::path(tag = "Configuration", params(ApplyQuery), request_body = Configuration,
    responses((status = 200, body = Applied)))]
#[post("/v1/configuration")]
async fn apply_configuration(
    caller: Caller,
    catalog: Data<Catalog>,
    query: Query<ApplyQuery>,
    body: RawBody<MAX_CONFIGURATION_BYTES>,
) -> ApiResult<Json<Applied>> {
    caller.require(Role::Admin)?;
    let Wanted { documents, kinds } = body.json::<Configuration>()?.parse()?;
    let default_app = Id::new(Kind::App, &Name::default_app());
    let is_pruned = |id: &&Id| {
        query.0.prune && kinds.contains(&id.kind) && !documents.contains_key(id) && **id != default_app
    };
    let edits = |snapshot: &Snapshot| {
        let puts = documents.iter().map(|(id, document)| Edit::put(id.clone(), document.clone()));
        Ok(puts.chain(snapshot.entries.keys().filter(is_pruned).cloned().map(Edit::delete)).collect())
    };
    let outcome = if query.0.dry_run {
        catalog.rehearse(edits).await
    } else {
        catalog.change(&caller.name(), edits).await
    };
    let changed = outcome.map_err(|error| match error {
        ChangeError::Invalid(faults) => {
            faults.into_iter().map(|(id, fault)| fault.under(place(&id))).collect::<Vec<_>>().into()
        }
        other => ApiError::from(other),
    })?;
    Ok(Json(Applied { changes: changed.changes.iter().map(Into::into).collect() }))
}
