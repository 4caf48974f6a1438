//! `belfry redrive`

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use super::EXIT_UNSENT;
use super::client::{Client, Server, Unavailable};
use super::history::Filter;
use super::output::{cell, progress_bar, say};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How many polls in a row may go unanswered, as while the server restarts.
const MISSED_POLLS: u32 = 150;

/// Send dead deliveries again, at a steady pace
///
/// This starts a job on the server, which goes on if the command is interrupted.
#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    /// Deliveries a second [default: 100]
    #[arg(long)]
    rate: Option<u32>,
    /// Count them, and send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    server: Server,
}

impl Arguments {
    pub async fn run(self, config_file: Option<&Path>) -> anyhow::Result<ExitCode> {
        let client = self.server.client(config_file)?;
        let pace = self.rate.map(|count| json!({"count": count, "per": "1s"}));
        let request = json!({"kind": "redrive", "filter": self.filter.to_json(), "rate_limit": pace, "dry_run": self.dry_run});
        let job = follow(&client, client.call(client.request(Method::POST, "v1/jobs").json(&request)).await?)
            .await?;
        let [id, status, done, skipped, error] =
            ["id", "status", "done", "skipped", "error"].map(|field| cell(&job[field]));
        if self.server.json {
            say(format_args!("{job:#}"))?;
        } else {
            let verb = if self.dry_run { "would be" } else { "were" };
            say(format_args!("{done} {verb} queued again, and {skipped} skipped ({id})."))?;
        }
        match status.as_str() {
            "done" if self.dry_run || job["skipped"] == 0 => Ok(ExitCode::SUCCESS),
            "done" => Ok(EXIT_UNSENT.into()),
            "failed" => bail!("{id} failed: {error}"),
            _ => bail!("{id} is {status}"),
        }
    }
}

/// The job, once it runs no more.
async fn follow(client: &Client, mut job: Value) -> anyhow::Result<Value> {
    let (id, bar, mut missed) = (cell(&job["id"]), progress_bar(0), 0);
    bar.set_message(id.clone());
    while job["status"] == "running" || job["status"] == "scheduled" {
        bar.set_length(job["total"].as_u64().unwrap_or(0));
        bar.set_position(job["processed"].as_u64().unwrap_or(0));
        tokio::time::sleep(POLL_INTERVAL).await;
        match client.call(client.request(Method::GET, &format!("v1/jobs/{id}"))).await {
            Ok(latest) => (job, missed) = (latest, 0),
            Err(error) if error.is::<Unavailable>() && missed < MISSED_POLLS => missed += 1,
            // Not `Unavailable`: running the command again would start a second job.
            Err(error) => bail!("lost sight of {id}, which goes on: {error}"),
        }
    }
    bar.finish_and_clear();
    Ok(job)
}
