//! The OpenAPI document: what the handlers declare, and what they all share.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::http::header::ContentType;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_actix_web::AppExt;

use super::{Problem, routes};
use crate::model::{DeliveryId, JobId, MessageId, Name, Priority, Span, Status, Time, UploadId};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Belfry",
        description = "Send notifications, read their history, and configure channels.\n\n\
            Errors are RFC 9457 problem documents. Unknown fields are refused. Lists come a page at a time: \
            pass a page's `next` as `cursor`."
    ),
    // Parameters name these, and only bodies bring their schemas along.
    components(schemas(Problem, Name, Span, Time, MessageId, DeliveryId, JobId, UploadId, Priority, Status))
)]
struct Base;

pub fn document() -> Value {
    let (_, declared) =
        actix_web::App::new().into_utoipa_app().openapi(Base::openapi()).configure(routes).split_for_parts();
    let mut document = serde_json::to_value(declared).expect("the document has a JSON form");
    document["security"] = json!([{"token": []}]);
    document["components"]["securitySchemes"] = json!({
        "token": {"type": "http", "scheme": "bearer", "description": "An app key, or the admin token."},
    });
    document["components"]["responses"] = json!({"Problem": {
        "description": "400 not JSON, 401, 403, 404, 409, 412 changed meanwhile, 413 too large, 422 invalid, \
            429 over a limit, 503 overloaded. The last two carry `Retry-After`.",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        members(item).for_each(|operation| complete(path, operation));
    }
    document
}

/// Adds what a handler need not spell out: its path's names, and the errors.
fn complete(path: &str, operation: &mut Value) {
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    for name in path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}')) {
        if !parameters.iter().any(|listed| listed["in"] == "path" && listed["name"] == name) {
            let schema = json!({"$ref": "#/components/schemas/Name"});
            parameters.push(json!({"name": name, "in": "path", "required": true, "schema": schema}));
        }
    }
    if !parameters.is_empty() {
        operation["parameters"] = parameters.into();
    }
    for response in members(&mut operation["responses"]).filter(|response| response["description"].is_null())
    {
        response["description"] = "".into();
    }
    operation["responses"]["default"] = json!({"$ref": "#/components/responses/Problem"});
}

fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|object| object.values_mut())
}

pub(super) async fn serve() -> HttpResponse {
    static TEXT: LazyLock<String> = LazyLock::new(|| document().to_string());
    HttpResponse::Ok().content_type(ContentType::json()).body(TEXT.as_str())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_operation_declares_just_the_parameters_of_its_path() {
        for (path, item) in document()["paths"].as_object_mut().unwrap() {
            for operation in members(item) {
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                let names =
                    parameters.filter(|one| one["in"] == "path").filter_map(|one| one["name"].as_str());
                let steps: Vec<_> = names.map(|name| format!("{{{name}}}")).collect();
                assert_eq!(steps, path.split('/').filter(|step| step.starts_with('{')).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn every_reference_resolves_and_every_operation_has_its_own_id() {
        let mut document = document();
        let text = document.to_string();
        for reference in text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()) {
            assert!(document.pointer(reference).is_some(), "{reference} is not in the document");
        }
        let mut ids = HashSet::new();
        for operation in members(&mut document["paths"]).flat_map(members) {
            assert!(
                ids.insert(operation["operationId"].clone()),
                "{} is used twice",
                operation["operationId"]
            );
        }
    }
}
