//! SMS vendors' reports on whether a message reached the phone.

use actix_web::web::{Data, Json};
use actix_web::{HttpRequest, HttpResponse, get, post};
use serde::Serialize;
use utoipa::ToSchema;

use super::{ApiError, ApiResult, Caller, Path, RawBody, Role, ServiceConfig};
use crate::catalog::{Catalog, Id, Kind};
use crate::intake::Intake;
use crate::model::Name;
use crate::providers::{Callback, ReceiptError};

pub fn routes(config: &mut ServiceConfig) {
    config.service(post_receipts).service(get_receipt_url);
}

/// Report delivery
///
/// For Aliyun, Tencent and Twilio, each in its own format. The token in the path stands in for a key.
#[utoipa::path(
    tag = "Channels",
    security(()),
    request_body(content = String, description = "As the channel's vendor sends it"),
    responses((status = 200, description = "Stored"), (status = 204, description = "Stored, for Twilio"))
)]
#[post("/v1/receipts/{channel}/{token}")]
async fn post_receipts(
    catalog: Data<Catalog>,
    intake: Data<Intake>,
    request: HttpRequest,
    path: Path<(Name, String)>,
    body: RawBody,
) -> ApiResult<HttpResponse> {
    let ((name, token), snapshot) = (path.0, catalog.snapshot());
    let unknown = || ApiError::not_found("such receipt URL");
    let channel = snapshot.channels.get(&name).filter(|_| catalog.is_receipt_token(&name, &token));
    let channel = channel.ok_or_else(unknown)?;
    let callback = Callback {
        // Not the request's own URL, which a proxy may have rewritten.
        url: channel.receipt_url.as_deref().unwrap_or_default(),
        signature: request.headers().get("x-twilio-signature").and_then(|value| value.to_str().ok()),
        body: &body.0,
    };
    let receipts = channel.provider.receipts(&callback).map_err(|error| match error {
        ReceiptError::Unsupported => unknown(),
        ReceiptError::BadSignature => ApiError::forbidden("the signature does not match"),
        ReceiptError::Malformed(invalid) => invalid.into(),
    })?;
    if !receipts.items.is_empty() {
        intake.record_receipts(&name, receipts.items).await?;
    }
    Ok(match receipts.answer {
        Some(json) => HttpResponse::Ok().content_type("application/json").body(json),
        None => HttpResponse::NoContent().finish(),
    })
}

#[derive(Serialize, ToSchema)]
struct ReceiptUrl {
    url: String,
}

/// Get the receipt URL
///
/// To be entered in an SMS vendor's console. Whoever has it can report on the channel's messages.
#[utoipa::path(tag = "Channels", responses((status = 200, body = ReceiptUrl)))]
#[get("/v1/channels/{name}/receipt-url")]
async fn get_receipt_url(
    caller: Caller,
    catalog: Data<Catalog>,
    name: Path<Name>,
) -> ApiResult<Json<ReceiptUrl>> {
    caller.require(Role::Admin)?;
    let snapshot = catalog.snapshot();
    let channel = snapshot.channels.get(&name.0).ok_or_else(|| Id::new(Kind::Channel, &name.0).missing())?;
    let no_address = || ApiError::conflict("set public_url first: it is where vendors reach this server");
    Ok(Json(ReceiptUrl { url: channel.receipt_url.clone().ok_or_else(no_address)? }))
}
