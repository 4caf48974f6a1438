//! A document with its name beside its own fields, as lists and reads give it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{Ref, RefOr, Schema};
use utoipa::{IntoParams, ToSchema};

use super::{ApiResult, RawBody};
use crate::catalog::{Entry, Kind, Snapshot};
use crate::model::json::{self, RawJson};
use crate::model::{Name, require};

#[derive(Serialize)]
pub struct Named<T> {
    pub name: Name,
    #[serde(flatten)]
    pub document: T,
}

/// `allOf` cannot add a field to an object that refuses unknown ones.
pub fn schema_with_name<T: ToSchema>() -> RefOr<Schema> {
    let mut schema = T::schema();
    if let RefOr::T(Schema::Object(object)) = &mut schema {
        object.properties.shift_insert(0, "name".into(), Ref::from_schema_name(Name::name()).into());
        object.required.insert(0, "name".into());
    }
    schema
}

/// Declares `$name` as the OpenAPI schema of `Named<$type>`.
macro_rules! named_schema {
    ($name:ident, $type:ty) => {
        enum $name {}

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                $crate::api::named::schema_with_name::<$type>()
            }
        }

        impl utoipa::ToSchema for $name {}
    };
}
pub(super) use named_schema;

/// The body without its `name`, so that what was read can be written back as it is.
pub fn without_name<const LIMIT: usize>(body: &RawBody<LIMIT>, name: &Name) -> ApiResult<Vec<u8>> {
    let mut fields: BTreeMap<String, RawJson> = body.json()?;
    let written = fields.remove("name").map(|raw| json::parse::<Name>(raw.get().as_bytes()).ok());
    require(written.is_none_or(|written| written.as_ref() == Some(name)), "name", "differs from the path's")?;
    Ok(json::to_bytes(&fields))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NameQuery {
    /// Part of a name or, for a contact, of an address; in any case.
    pub q: Option<String>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
}

/// The definitions after `cursor` whose name has `q` in it, in the order of their names.
pub fn definitions_named(
    snapshot: &Snapshot,
    kind: Kind,
    q: Option<String>,
    cursor: Option<String>,
) -> impl Iterator<Item = (&Name, &Entry)> {
    let (after, part) = (cursor.unwrap_or_default(), q.unwrap_or_default().to_lowercase());
    snapshot.of_kind(kind).filter(move |(name, _)| ***name > *after && name.to_lowercase().contains(&part))
}
