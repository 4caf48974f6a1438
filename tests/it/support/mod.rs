//! One call gives a test a Belfry of its own.

mod client;
mod database;
mod node;
mod receiver;
mod sending;

use std::time::{Duration, Instant};

pub use client::{Client, PASSWORD, Reply};
pub use database::Database;
pub use node::{ADMIN_TOKEN, Belfry, Builder, SECRET_KEY};
pub use receiver::{Answer, Received, Receiver};
pub use sending::{text, with_hook};
pub use serde_json::{Value, json};

/// Generous, since it is only ever used up by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(40);

/// Asks until there is an answer: `eventually("it is sent", async || …).await`.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(5));
    loop {
        if let Some(answer) = probe().await {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

/// [`eventually`], for a condition.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// For a test that needs a real server: it fails, rather than passes, without one.
pub fn required_env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("this test needs {name}; tests/servers starts the servers"))
}
