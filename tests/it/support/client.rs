//! Requests to a running Belfry.

use std::sync::Arc;

use parking_lot::RwLock;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName};
use reqwest::{Method, RequestBuilder};

use super::{PATIENCE, Receiver, Value, json};

pub const PASSWORD: &str = "correct horse battery";

/// Cheap to clone. It follows its node to the new port after a restart.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub(super) base: Arc<RwLock<String>>,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub async fn of(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    /// The body, if the status is 2xx.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "got {}: {}", self.status, self.text);
        self.json
    }

    /// The body, if the status is this one.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    /// The cause, if this is a 422 that names `field` first.
    #[track_caller]
    pub fn invalid(self, field: &str) -> String {
        let problem = self.expect(422);
        assert_eq!(problem["errors"][0]["field"], field, "{problem}");
        problem["errors"][0]["cause"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no header {name} in {self:?}")).to_str().unwrap()
    }
}

impl Client {
    pub(super) fn new() -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_built_in_root_certs(false)
            .redirect(reqwest::redirect::Policy::none())
            .timeout(PATIENCE);
        Self { http: http.build().unwrap(), base: Arc::default(), headers: HeaderMap::new() }
    }

    /// Such as `http://127.0.0.1:41234`.
    pub fn url(&self) -> String {
        self.base.read().clone()
    }

    pub fn anonymous(&self) -> Self {
        Self { headers: HeaderMap::new(), ..self.clone() }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.anonymous().with_header(AUTHORIZATION.as_str(), &format!("Bearer {token}"))
    }

    /// For [`Reply::of`], where a request may fail or needs more than the methods below give.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url());
        self.http.request(method.parse::<Method>().unwrap(), url).headers(self.headers.clone())
    }

    /// The body goes as it is, and as JSON unless [`Client::with_header`] gave it another type.
    pub async fn raw(&self, method: &str, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        let mut request = self.request(method, path).body(body);
        if !self.headers.contains_key(CONTENT_TYPE) {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        Reply::of(request).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.request("GET", path)).await.unwrap()
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::of(self.request("DELETE", path)).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.raw("POST", path, body.to_string()).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.raw("PUT", path, body.to_string()).await
    }

    /// Makes a webhook channel to `receiver`. `policy` has the channel's other fields, and may add to `provider`.
    pub async fn webhook(&self, name: &str, receiver: &Receiver, mut policy: Value) {
        policy["provider"]["type"] = "webhook".into();
        policy["provider"]["url"] = format!("{}/{name}", receiver.url()).into();
        self.put(&format!("/v1/channels/{name}"), policy).await.ok();
    }

    /// Makes the app and a key, and gives a client that uses the key.
    pub async fn app(&self, name: &str, app: Value) -> Self {
        self.put(&format!("/v1/apps/{name}"), app).await.ok();
        let made = self.post(&format!("/v1/apps/{name}/keys"), json!({})).await.ok();
        self.with_token(made["key"].as_str().unwrap())
    }

    /// Makes the user, and gives a client that is signed in as them.
    pub async fn user(&self, name: &str, mut user: Value) -> Self {
        user["password"] = PASSWORD.into();
        self.put(&format!("/v1/users/{name}"), user).await.ok();
        self.sign_in(json!({"user": name, "password": PASSWORD})).await
    }

    pub async fn sign_in(&self, form: Value) -> Self {
        self.in_session(self.anonymous().post("/v1/session", form).await)
    }

    /// A client in the session that `reply` opened.
    pub fn in_session(&self, reply: Reply) -> Self {
        let client =
            self.anonymous().with_header("cookie", reply.header("set-cookie").split(';').next().unwrap());
        client.with_header("x-csrf-token", reply.ok()["signed_in"]["csrf_token"].as_str().unwrap())
    }
}
