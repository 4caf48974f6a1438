//! Signing in and out, for people in a browser.

use std::sync::LazyLock;
use std::time::Duration;

use actix_web::cookie::{Cookie, SameSite};
use actix_web::http::header;
use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse, delete, get, post, put};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::caller::service;
use super::{AdminToken, ApiError, ApiResult, Body, Caller, ServiceConfig, audit};
use crate::catalog::{
    Catalog, Document, Edit, Id, Kind, Role, User, password_hash, random_token, token_hash,
};
use crate::config::Config;
use crate::model::{Hash, Invalid, Name, Span, Time, hash_of};
use crate::store::Store;
use crate::store::control::Session;

const COOKIE: &str = "belfry_session";
const CSRF_HEADER: &str = "x-csrf-token";
const LIFETIME: Span = Span::days(7);
const ATTEMPTS_PER_PERIOD: u32 = 10;
const ATTEMPT_PERIOD: Span = Span::minutes(5);

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_session).service(sign_in).service(sign_out).service(change_password);
}

pub(super) struct SessionCookie(String);

impl SessionCookie {
    pub fn of(request: &HttpRequest) -> Option<Self> {
        // Other programs on the same host leave cookies too, and a malformed one must not hide ours.
        let headers = request.headers().get_all(header::COOKIE);
        let pairs =
            headers.filter_map(|value| str::from_utf8(value.as_bytes()).ok()).flat_map(|all| all.split(';'));
        let ours = pairs.filter_map(|pair| Cookie::parse(pair).ok()).find(|cookie| cookie.name() == COOKIE);
        ours.map(|cookie| Self(cookie.value().into()))
    }

    /// `None` if the session has ended.
    pub async fn caller(&self, request: &HttpRequest) -> ApiResult<Option<Caller>> {
        let stored =
            service::<Store>(request).read().await?.session(token_hash(&self.0), Time::now()).await?;
        let Some(session) = stored else { return Ok(None) };
        let caller = match session.user {
            None => Some(Caller::AdminToken),
            Some(name) => user_named(service::<Catalog>(request), &name),
        };
        Ok(caller.filter(|caller| session_of(caller, request).credential == session.credential))
    }

    /// A page of another origin cannot read this, and so cannot send it.
    fn csrf_token(&self) -> String {
        hex::encode(hash_of([&b"csrf"[..], self.0.as_bytes()]))
    }

    pub fn check_csrf(&self, request: &HttpRequest) -> ApiResult<()> {
        let sent = request.headers().get(CSRF_HEADER).and_then(|value| value.to_str().ok());
        if request.method().is_safe() || sent.map(token_hash) == Some(token_hash(&self.csrf_token())) {
            return Ok(());
        }
        Err(ApiError::forbidden("send the `csrf_token` of GET /v1/session in the header X-CSRF-Token"))
    }

    fn to_cookie(&self, request: &HttpRequest, lifetime: Duration) -> Cookie<'_> {
        let public_url = service::<Config>(request).public_url.as_ref();
        let connection = request.connection_info();
        let is_secure = connection.scheme() == "https"
            || public_url.is_some_and(|url| url.scheme() == "https" && url.authority() == connection.host());
        Cookie::build(COOKIE, &self.0)
            .path("/")
            .http_only(true)
            .same_site(SameSite::Strict)
            .secure(is_secure)
            .max_age(lifetime.try_into().unwrap_or_default())
            .finish()
    }
}

fn user_named(catalog: &Catalog, name: &Name) -> Option<Caller> {
    catalog.snapshot().users.get(name).map(|user| Caller::User(name.clone(), user.clone()))
}

fn session_of(caller: &Caller, request: &HttpRequest) -> Session {
    match caller {
        Caller::User(name, user) => Session { user: Some(name.clone()), credential: user.credential() },
        _ => {
            let token = &service::<AdminToken>(request).0[..];
            Session { user: None, credential: service::<Catalog>(request).cipher().keyed_hash([token]) }
        }
    }
}

#[derive(Serialize, ToSchema)]
struct SessionState {
    /// No user exists yet, so the admin token is the only way in.
    first_run: bool,
    /// Null when nobody is signed in.
    #[schema(required)]
    signed_in: Option<SignedIn>,
}

#[derive(Serialize, ToSchema)]
struct SignedIn {
    /// Null for the admin token.
    #[schema(required)]
    user: Option<Name>,
    role: Role,
    /// The apps that this person sees; null stands for all.
    #[schema(required)]
    apps: Option<Vec<Name>>,
    /// Goes in the header `X-CSRF-Token` of every request but a GET.
    csrf_token: String,
}

fn state(request: &HttpRequest, session: Option<(&SessionCookie, Caller)>) -> SessionState {
    let signed_in = session.map(|(cookie, caller)| SignedIn {
        user: session_of(&caller, request).user,
        role: caller.role().unwrap_or(Role::Viewer),
        apps: caller.visible_apps().map(Into::into),
        csrf_token: cookie.csrf_token(),
    });
    SessionState { first_run: service::<Catalog>(request).snapshot().users.is_empty(), signed_in }
}

/// Who is signed in
#[utoipa::path(tag = "Access", security(()), responses((status = 200, body = SessionState)))]
#[get("/v1/session")]
async fn get_session(request: HttpRequest, catalog: Data<Catalog>) -> ApiResult<HttpResponse> {
    catalog.refresh().await?;
    let session = match &SessionCookie::of(&request) {
        Some(cookie) => state(&request, cookie.caller(&request).await?.map(|caller| (cookie, caller))),
        None => state(&request, None),
    };
    Ok(HttpResponse::Ok().json(session))
}

/// Either `user` and `password`, or the admin `token`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SignIn {
    user: Option<String>,
    password: Option<String>,
    token: Option<String>,
}

/// Sign in
///
/// Sets the session cookie. After ten failures in five minutes, a user's sign-in is 429 for the rest of them.
#[utoipa::path(tag = "Access", security(()), request_body = SignIn, responses((status = 200, body = SessionState)))]
#[post("/v1/session")]
async fn sign_in(
    request: HttpRequest,
    store: Data<Store>,
    Body(form): Body<SignIn, 8192>,
) -> ApiResult<HttpResponse> {
    // Another site can submit a form, but cannot send this type without asking first.
    let content_type = request.headers().get(header::CONTENT_TYPE);
    if !content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json")) {
        return Err(ApiError::forbidden("sign in with `Content-Type: application/json`"));
    }
    let caller = match form {
        SignIn { user: Some(name), password: Some(password), token: None } => {
            let caller = check_password(&request, name.trim(), password).await?;
            caller.ok_or_else(|| ApiError::unauthorized("the user name or the password is wrong"))?
        }
        SignIn { user: None, password: None, token: Some(token) } => {
            let is_right = token_hash(token.trim()) == service::<AdminToken>(&request).0;
            is_right
                .then_some(Caller::AdminToken)
                .ok_or_else(|| ApiError::unauthorized("the admin token is wrong"))?
        }
        _ => return Err(Invalid::new("", "give either `user` and `password`, or `token`").into()),
    };
    audit(&store, &caller, "sign_in", caller.name(), None).await;
    open_session(&request, caller).await
}

async fn open_session(request: &HttpRequest, caller: Caller) -> ApiResult<HttpResponse> {
    let (cookie, session, now) = (SessionCookie(random_token("")), session_of(&caller, request), Time::now());
    let mut transaction = service::<Store>(request).write().await?;
    transaction.open_session(token_hash(&cookie.0), session, now, now + LIFETIME.0).await?;
    transaction.commit().await?;
    Ok(HttpResponse::Ok()
        .cookie(cookie.to_cookie(request, LIFETIME.0))
        .json(state(request, Some((&cookie, caller)))))
}

/// Takes as long for a user that does not exist, and never more than one core.
async fn check_password(request: &HttpRequest, name: &str, password: String) -> ApiResult<Option<Caller>> {
    static TURN: Semaphore = Semaphore::const_new(1);
    static NOBODY: LazyLock<User> = LazyLock::new(|| User {
        role: Role::Viewer,
        apps: None,
        password: Some(password_hash(&random_token(""))),
    });

    let wait = Duration::from_secs(5);
    let busy = |_| ApiError::too_many_requests("too many people are signing in", wait);
    let _turn = tokio::time::timeout(wait, TURN.acquire()).await.map_err(busy)?;
    let (store, catalog) = (service::<Store>(request), service::<Catalog>(request));
    catalog.refresh().await?;
    let claimed = name.parse().ok().and_then(|name| user_named(catalog, &name));
    // A new password starts a new count, which is how an admin lets a locked-out user back in.
    let credential =
        claimed.as_ref().map(|caller| session_of(caller, request).credential).unwrap_or_default();
    let account = catalog.cipher().keyed_hash([&b"sign-in"[..], name.as_bytes(), &credential]);
    count_attempt(store, account).await?;
    let check = move || match &claimed {
        Some(Caller::User(_, user)) => user.has_password(&password).then_some(claimed)?,
        _ => NOBODY.has_password(&password).then_some(None)?,
    };
    let caller = web::block(check).await.map_err(ApiError::internal)?;
    if caller.is_some() {
        let mut transaction = store.write().await?;
        transaction.forget_sign_ins(account).await?;
        transaction.commit().await?;
    } else {
        tracing::warn!(peer = request.peer_addr().map(|peer| peer.ip().to_string()), "a sign-in failed");
    }
    Ok(caller)
}

/// In the database, so that the limit holds across nodes and restarts.
async fn count_attempt(store: &Store, account: Hash) -> ApiResult<()> {
    let now = Time::now();
    let mut transaction = store.write().await?;
    let (attempts, ends) = transaction.count_sign_in(account, now, now + ATTEMPT_PERIOD.0).await?;
    transaction.commit().await?;
    if attempts > ATTEMPTS_PER_PERIOD {
        return Err(ApiError::too_many_requests("too many failed sign-ins for this user", ends.since(now)));
    }
    Ok(())
}

/// Sign out
#[utoipa::path(tag = "Access", responses((status = 204, description = "The session has ended")))]
#[delete("/v1/session")]
async fn sign_out(request: HttpRequest, _caller: Caller, store: Data<Store>) -> ApiResult<HttpResponse> {
    if let Some(cookie) = SessionCookie::of(&request) {
        let mut transaction = store.write().await?;
        transaction.end_session(token_hash(&cookie.0)).await?;
        transaction.commit().await?;
    }
    Ok(HttpResponse::NoContent()
        .cookie(SessionCookie(String::new()).to_cookie(&request, Duration::ZERO))
        .finish())
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PasswordChange {
    current_password: String,
    password: String,
}

/// Change your own password
///
/// Ends all of your sessions, and opens a new one.
#[utoipa::path(tag = "Access", request_body = PasswordChange, responses((status = 200, body = SessionState)))]
#[put("/v1/session/password")]
async fn change_password(
    request: HttpRequest,
    caller: Caller,
    catalog: Data<Catalog>,
    Body(form): Body<PasswordChange, 8192>,
) -> ApiResult<HttpResponse> {
    let Caller::User(name, _) = &caller else {
        return Err(ApiError::forbidden("only a user has a password"));
    };
    let checked = check_password(&request, name, form.current_password).await?;
    checked.ok_or_else(|| Invalid::new("current_password", "is wrong"))?;
    let id = Id::new(Kind::User, name);
    catalog
        .change(&caller.name(), |snapshot| {
            let user = snapshot.users.get(name).ok_or_else(|| id.missing())?;
            let changed = User { password: Some(form.password.clone()), ..User::clone(user) };
            Ok(vec![Edit::put(id.clone(), Document::User(changed.into()))])
        })
        .await?;
    open_session(&request, user_named(&catalog, name).ok_or_else(|| id.missing())?).await
}
