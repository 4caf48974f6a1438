//! The release binary with default settings, in a folder and a database of its own.

use std::fmt;
use std::process::Command;
use std::rc::Rc;

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, MySqlConnection};
use tempfile::TempDir;

use crate::load::Door;
use crate::process::Process;
use crate::sink::{Sink, Tap};
use crate::wire::JSON;

const ADMIN_TOKEN: &str = "bench-admin-token";
const SECRET_KEY: &str = "YmVuY2gtc2VjcmV0LWtleS0wMTIzNDU2Nzg5YWJjZGU=";
const SIGNING_SECRET: &str = "whsec_YmVuY2gtc2lnbmluZy1zZWNyZXQtMDEyMw==";
pub const DATABASE: &str = "belfry_bench";

/// The URL that `tests/servers start` gave for a server, if it is running.
pub fn server_url(name: &str) -> Option<String> {
    std::env::var(format!("BELFRY_TEST_{name}_URL")).ok()
}

/// Settings for an empty MySQL database with Redis, if both servers are running.
pub async fn on_mysql(database: &str) -> Option<Vec<(&'static str, String)>> {
    let (mysql, redis) = (server_url("MYSQL")?, server_url("REDIS")?);
    let mut connection = MySqlConnection::connect(&mysql).await.expect("MySQL answers");
    let renew = format!("DROP DATABASE IF EXISTS {database}; CREATE DATABASE {database}");
    sqlx::raw_sql(AssertSqlSafe(renew)).execute(&mut connection).await.expect("an empty database");
    let mut url = url::Url::parse(&mysql).expect("a URL");
    url.set_path(database);
    Some(vec![
        ("BELFRY_DATABASE_URL", url.into()),
        ("BELFRY_REDIS_URL", redis),
        ("BELFRY_SECRET_KEY", SECRET_KEY.into()),
    ])
}

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Sqlite,
    MySql,
}

impl Store {
    pub const ALL: [Self; 2] = [Self::Sqlite, Self::MySql];
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Sqlite { "SQLite" } else { "MySQL and Redis" })
    }
}

/// It has the app `bench`, whose key `door` holds, and the signed webhook channel `hook`, which ends in `tap`.
pub struct Node {
    pub process: Process,
    pub door: Door,
    pub sink: Sink,
    pub tap: Rc<Tap>,
    pub folder: TempDir,
    /// How many deliveries take it about a second.
    pub round: usize,
    /// Read at each start.
    pub settings: Vec<(&'static str, String)>,
    client: reqwest::Client,
}

fn command(folder: &TempDir, settings: &[(&str, String)]) -> Command {
    let mut command =
        Command::new(std::env::var("BELFRY_BIN").unwrap_or(env!("CARGO_BIN_EXE_belfry").into()));
    command.env("BELFRY_DATA_DIR", folder.path()).env("BELFRY_ADMIN_TOKEN", ADMIN_TOKEN);
    command.env("BELFRY_LISTEN", "127.0.0.1:0").env("BELFRY_LOG", "error").envs(settings.iter().cloned());
    command
}

impl Node {
    pub async fn start() -> Self {
        Self::with(Vec::new()).await
    }

    /// `None` if its servers are not running.
    pub async fn on(store: Store) -> Option<Self> {
        Self::in_database(store, DATABASE).await
    }

    /// For a second node at the same time.
    pub async fn in_database(store: Store, database: &str) -> Option<Self> {
        Some(match store {
            Store::Sqlite => Self::start().await,
            Store::MySql => Self { round: 15_000, ..Self::with(on_mysql(database).await?).await },
        })
    }

    pub async fn with(settings: Vec<(&'static str, String)>) -> Self {
        // Beside the build, since /tmp may be in memory, where a sync costs nothing.
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder");
        let (process, address) = Process::listening(&mut command(&folder, &settings));
        let (sink, client) =
            (Sink::start(), reqwest::Client::builder().no_proxy().build().expect("an HTTP client"));
        let door = Door { address, token: String::new(), path: "/v1/messages".into(), content_type: JSON };
        let mut node =
            Self { process, door, tap: sink.tap("hook"), sink, folder, round: 30_000, settings, client };
        node.webhook("hook", "hook", json!({})).await;
        node.door = node.app("bench").await;
        node
    }

    /// `kill -9`, and a new start.
    pub fn crash(&mut self) {
        self.process.kill();
        (self.process, self.door.address) = Process::listening(&mut command(&self.folder, &self.settings));
    }

    /// The binary as a client of this node.
    pub fn cli(&self) -> Command {
        let mut command = command(&self.folder, &self.settings);
        command.env("BELFRY_URL", format!("http://{}", self.door.address)).env("BELFRY_TOKEN", ADMIN_TOKEN);
        command
    }

    /// As the admin. Anything but success ends the run.
    pub async fn call(&self, method: &str, path: &str, body: impl Into<reqwest::Body>) -> Value {
        let request = self
            .client
            .request(method.parse().expect("a method"), format!("http://{}{path}", self.door.address));
        let reply = request.bearer_auth(ADMIN_TOKEN).body(body).send().await.expect("Belfry answers");
        let (status, text) = (reply.status(), reply.text().await.expect("a body"));
        assert!(status.is_success(), "{method} {path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.call("GET", path, "").await
    }

    pub async fn put(&self, path: &str, body: Value) {
        self.call("PUT", path, body.to_string()).await;
    }

    pub fn webhook_to(&self, tap: &str) -> Value {
        json!({"provider": {"type": "webhook", "url": self.sink.url(tap), "secret": SIGNING_SECRET}})
    }

    pub async fn webhook(&self, name: &str, tap: &str, mut policy: Value) {
        policy["provider"] = self.webhook_to(tap)["provider"].take();
        self.put(&format!("/v1/channels/{name}"), policy).await;
    }

    /// An app that may do everything.
    pub async fn app(&self, name: &str) -> Door {
        let app = json!({"targets": ["channel:*", "route:*", "topic:*", "receive:*"], "contacts": true});
        self.put(&format!("/v1/apps/{name}"), app).await;
        let key = self.call("POST", &format!("/v1/apps/{name}/keys"), "{}").await;
        Door { token: key["key"].as_str().expect("a key").into(), ..self.door.clone() }
    }
}
