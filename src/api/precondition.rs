//! `ETag`, `If-Match` and `If-None-Match`, against lost edits.

use std::fmt::Display;
use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::http::header::{self, HeaderName};
use actix_web::{FromRequest, HttpRequest};
use utoipa::IntoParams;

use super::{ApiError, ApiResult};
use crate::catalog::ChangeError;

#[derive(IntoParams)]
#[into_params(parameter_in = Header, rename_all = "kebab-case")]
pub struct Precondition {
    /// The `ETag` that was read. If it has changed since, the answer is 412.
    #[param(nullable = false)]
    if_match: Option<String>,
    /// `*` to create, and never replace.
    #[param(nullable = false)]
    if_none_match: Option<String>,
}

impl Precondition {
    /// `current` is the stored thing's version, if there is one.
    pub fn check(&self, current: Option<impl Display>) -> Result<(), ChangeError> {
        let current = current.map(|version| version.to_string());
        // Proxies that compress a reply weaken its tag, and shells eat quotes.
        let lists_current = |tags: &str| {
            let mut tags = tags.split(',').map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"'));
            current.as_ref().is_some_and(|current| tags.any(|tag| tag == "*" || tag == current))
        };
        let holds = self.if_match.as_deref().is_none_or(lists_current)
            && !self.if_none_match.as_deref().is_some_and(lists_current);
        if holds { Ok(()) } else { Err(ChangeError::Stale) }
    }
}

pub fn etag(version: impl Display) -> (HeaderName, String) {
    (header::ETAG, format!("\"{version}\""))
}

impl FromRequest for Precondition {
    type Error = ApiError;
    type Future = Ready<ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let text =
            |name| request.headers().get(name).map(|tags| String::from_utf8_lossy(tags.as_bytes()).into());
        ready(Ok(Self { if_match: text(header::IF_MATCH), if_none_match: text(header::IF_NONE_MATCH) }))
    }
}
