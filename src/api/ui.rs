//! The admin UI and the API reference, served from the binary.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use rust_embed::Embed;

use super::{ApiError, ApiResult};

/// Styles may be inline because component libraries write them so. Scripts may not.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self' data:; font-src 'self' data:; connect-src 'self'; manifest-src 'self'; base-uri 'none'; \
    form-action 'self'; frame-ancestors 'none'";

#[derive(Embed)]
#[folder = "admin-ui/dist"]
struct Bundle;

fn page(content_type: &str) -> HttpResponseBuilder {
    let mut response = HttpResponse::Ok();
    response
        .content_type(content_type)
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::REFERRER_POLICY, "no-referrer"));
    response
}

fn header_has(request: &HttpRequest, name: header::HeaderName, part: &str) -> bool {
    request
        .headers()
        .get(name)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| value.contains(part))
}

/// A file of the bundle or, for a browser that opens one of the UI's own addresses, its one page.
pub(super) fn file(request: &HttpRequest) -> Option<HttpResponse> {
    let path = request.path().strip_prefix('/')?;
    let is_hashed = path.starts_with("assets/");
    let is_page = path.is_empty() || !is_hashed && header_has(request, header::ACCEPT, "text/html");
    let file = Bundle::get(path).or_else(|| Bundle::get("index.html").filter(|_| is_page))?;
    let mut response = page(file.metadata.mimetype());
    let caching = if is_hashed { "public, max-age=31536000, immutable" } else { "no-cache" };
    response.insert_header((header::CACHE_CONTROL, caching)).insert_header((header::VARY, "Accept-Encoding"));
    if !header_has(request, header::ACCEPT_ENCODING, "gzip") {
        return Some(response.body(file.data));
    }
    static PACKED: Mutex<BTreeMap<[u8; 32], Bytes>> = Mutex::new(BTreeMap::new());
    let packed = PACKED.lock().entry(file.metadata.sha256_hash()).or_insert_with(|| gzip(&file.data)).clone();
    Some(response.insert_header((header::CONTENT_ENCODING, "gzip")).body(packed))
}

fn gzip(plain: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain).and_then(|()| encoder.finish()).expect("writing to memory cannot fail").into()
}

pub(super) async fn docs(request: HttpRequest) -> ApiResult<HttpResponse> {
    let Some(path) = request.path().strip_prefix("/docs/") else {
        return Ok(HttpResponse::Found().insert_header((header::LOCATION, "docs/")).finish());
    };
    let config = utoipa_swagger_ui::Config::from("../openapi.json").use_base_layout().validator_url("none");
    let file = utoipa_swagger_ui::serve(path, Arc::new(config)).map_err(ApiError::internal)?;
    let file = file.ok_or_else(|| ApiError::not_found("such file"))?;
    Ok(page(&file.content_type).body(file.bytes))
}
