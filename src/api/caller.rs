//! Who is calling, and what they may do.

use std::future::{Ready, ready};
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::header;
use actix_web::web::Data;
use actix_web::{FromRequest, HttpRequest};
use futures_util::future::{Either, LocalBoxFuture};

use super::{ApiError, ApiResult, session};
use crate::catalog::{Catalog, LiveKey, Role, Snapshot, User, token_hash};
use crate::model::{Hash, Name};

/// The hash of this node's admin token.
#[derive(Debug)]
pub struct AdminToken(pub(super) Hash);

impl AdminToken {
    pub fn new(token: &str) -> Self {
        Self(token_hash(token))
    }
}

/// As a handler's argument, it refuses a request that proves no identity. The handler then checks the role.
#[derive(Clone)]
pub enum Caller {
    AdminToken,
    Key(Arc<LiveKey>),
    User(Name, Arc<User>),
}

impl Caller {
    /// As the audit log shows it.
    pub fn name(&self) -> String {
        match self {
            Self::AdminToken => "admin-token".into(),
            Self::Key(key) => format!("key:{}/{}", key.app, key.id),
            Self::User(name, _) => format!("user:{name}"),
        }
    }

    /// `None` for an app key.
    pub fn role(&self) -> Option<Role> {
        match self {
            Self::AdminToken => Some(Role::Admin),
            Self::Key(_) => None,
            Self::User(_, user) => Some(user.role),
        }
    }

    /// An admin is not bound by the grants of the app that it sends as.
    pub fn is_admin(&self) -> bool {
        self.role() == Some(Role::Admin)
    }

    /// The apps whose messages it may see; `None` stands for all.
    pub fn visible_apps(&self) -> Option<&[Name]> {
        match self {
            Self::Key(key) => Some(std::slice::from_ref(&key.app)),
            Self::User(_, user) if user.role != Role::Admin => user.apps.as_deref(),
            _ => None,
        }
    }

    pub fn may_see(&self, app: &Name) -> bool {
        self.visible_apps().is_none_or(|apps| apps.contains(app))
    }

    /// Admits people of at least this role, and no app key.
    pub fn require(&self, role: Role) -> ApiResult<()> {
        match self.role() {
            Some(held) if held >= role => Ok(()),
            Some(_) => Err(ApiError::forbidden(format_args!("this needs the role {}", role.as_str()))),
            None => Err(ApiError::forbidden("an app key cannot do this; use the admin token or sign in")),
        }
    }

    /// Admits people of at least this role, and app keys.
    pub fn require_or_key(&self, role: Role) -> ApiResult<()> {
        if matches!(self, Self::Key(_)) { Ok(()) } else { self.require(role) }
    }

    /// Admits people of at least this role who see every app.
    pub fn require_unscoped(&self, role: Role) -> ApiResult<()> {
        self.require(role)?;
        match self.visible_apps() {
            None => Ok(()),
            Some(_) => Err(ApiError::forbidden("this concerns every app, and your user is limited to some")),
        }
    }

    /// A key's app; for a person who may send, the first of their apps or else `default`.
    pub fn sends_as(&self) -> ApiResult<Name> {
        self.require_or_key(Role::Operator)?;
        match self.visible_apps() {
            None => Ok(Name::default_app()),
            Some(apps) => {
                apps.first().cloned().ok_or_else(|| ApiError::forbidden("your user has no app to send as"))
            }
        }
    }

    pub fn sees_contacts(&self, snapshot: &Snapshot) -> bool {
        snapshot.opens_contacts_to(self.visible_apps())
    }

    pub fn require_contacts(&self, role: Role, snapshot: &Snapshot) -> ApiResult<()> {
        self.require_or_key(role)?;
        if self.sees_contacts(snapshot) {
            return Ok(());
        }
        Err(ApiError::forbidden(r#"contacts are open only to an app with "contacts": true"#))
    }

    fn from_bearer(request: &HttpRequest, authorization: &header::HeaderValue) -> ApiResult<Self> {
        let credentials = authorization.to_str().ok().and_then(|text| text.split_once(' '));
        let (_, token) = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| ApiError::unauthorized("expected the header `Authorization: Bearer TOKEN`"))?;
        let hash = token_hash(token.trim());
        match service::<Catalog>(request).use_key(&hash) {
            Some(key) => Ok(Self::Key(key)),
            None if hash == service::<AdminToken>(request).0 => Ok(Self::AdminToken),
            None => Err(ApiError::unauthorized("the token is neither an app key nor the admin token")),
        }
    }
}

pub(super) fn service<T: 'static>(request: &HttpRequest) -> &Data<T> {
    request.app_data().expect("the server registers every service")
}

impl FromRequest for Caller {
    type Error = ApiError;
    type Future = Either<Ready<ApiResult<Self>>, LocalBoxFuture<'static, ApiResult<Self>>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        if let Some(authorization) = request.headers().get(header::AUTHORIZATION) {
            return Either::Left(ready(Self::from_bearer(request, authorization)));
        }
        let missing = || ApiError::unauthorized("send the header `Authorization: Bearer TOKEN`, or sign in");
        match session::SessionCookie::of(request) {
            None => Either::Left(ready(Err(missing()))),
            Some(cookie) => {
                let request = request.clone();
                Either::Right(Box::pin(async move {
                    let caller = cookie.caller(&request).await?.ok_or_else(missing)?;
                    cookie.check_csrf(&request)?;
                    Ok(caller)
                }))
            }
        }
    }
}
