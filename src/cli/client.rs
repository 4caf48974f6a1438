//! The client commands' way to a server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use crate::api::Problem;
use crate::config::Config;
use crate::server::installation::{admin_token_file, read_secret};

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct Server {
    /// Left out, the server that this folder and configuration describe
    #[arg(long, env = "BELFRY_URL", hide_env_values = true)]
    url: Option<String>,
    /// An app key or the admin token. Without --url too, that server's own admin token
    #[arg(long, env = "BELFRY_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// The same command may work later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail)]
pub struct Refused(pub Problem);

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

impl Server {
    pub fn client(&self, config_file: Option<&Path>) -> anyhow::Result<Client> {
        let given =
            |value: &Option<String>| Some(value.as_ref()?.trim().to_owned()).filter(|text| !text.is_empty());
        // A local token is never sent to an address that was named apart from it, nor through a proxy.
        let is_local = given(&self.url).is_none();
        let (url, token) = match (given(&self.url), given(&self.token)) {
            (Some(url), token) => (url, token),
            (None, token) => {
                let config = Config::load(config_file)?;
                let token = match token.or(config.admin_token.as_ref().map(|token| token.expose().into())) {
                    None => read_secret(&admin_token_file(&config))?,
                    token => token,
                };
                let address = match config.listen.rsplit_once(':') {
                    Some(("0.0.0.0", port)) => format!("127.0.0.1:{port}"),
                    Some(("[::]", port)) => format!("[::1]:{port}"),
                    _ => config.listen,
                };
                (format!("http://{address}"), token)
            }
        };
        let base = Url::parse(&format!("{}/", url.trim_end_matches('/'))).ok();
        let base = base.filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("BELFRY_URL: expected an address such as http://127.0.0.1:8080")?;
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(120));
        if is_local || matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        let token = token.context("set BELFRY_TOKEN to an app key or the admin token")?;
        Ok(Client { http: http.build()?, base, token })
    }
}

impl Client {
    /// `path` has no slash at its start, so that a server can stand under a prefix.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base)).bearer_auth(&self.token)
    }

    pub async fn call(&self, request: RequestBuilder) -> anyhow::Result<Value> {
        let server = self.base.origin().ascii_serialization();
        let unreachable = |error: reqwest::Error| {
            let cause = anyhow!(error).root_cause().to_string();
            Unavailable(format!(
                "no answer from {server} ({cause}); is Belfry running there? BELFRY_URL names another"
            ))
        };
        let response = request.send().await.map_err(unreachable)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let unexpected = format!("{server} answered {status}, and not as Belfry does");
        if status.is_success() {
            return serde_json::from_slice(&body).context(unexpected);
        }
        let problem = serde_json::from_slice::<Problem>(&body).ok();
        if status == StatusCode::TOO_MANY_REQUESTS || (502..=504).contains(&status.as_u16()) {
            bail!(Unavailable(problem.map_or(unexpected, |problem| problem.detail)));
        }
        bail!(Refused(problem.context(unexpected)?))
    }
}
