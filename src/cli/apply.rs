//! `belfry export` and `belfry apply`

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::Args;
use reqwest::Method;
use serde_json::Value;
use similar::TextDiff;

use super::client::{Refused, Server};
use super::output::{piped_text, say};
use super::yaml::{self, Outline};
use crate::api::{Applied, AppliedChange};
use crate::config::decode_text;
use crate::model::Invalid;

const ENDPOINT: &str = "v1/configuration";

pub async fn export(server: Server, config_file: Option<&Path>) -> anyhow::Result<()> {
    let client = server.client(config_file)?;
    let document = client.call(client.request(Method::GET, ENDPOINT)).await?;
    let text = if server.json { format!("{:#}\n", yaml::escaped(document)) } else { yaml::write(document)? };
    Ok(say(text.strip_suffix('\n').unwrap_or(&text))?)
}

/// Make the configuration what a file says, all or nothing
#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// YAML or JSON, as `export` prints it, in which ${NAME} is an environment variable; - for standard input
    file: PathBuf,
    /// Show the differences, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete what the file does not name, in the sections that it has
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    server: Server,
}

impl Arguments {
    pub async fn run(self, config_file: Option<&Path>) -> anyhow::Result<()> {
        let cannot_read = || format!("cannot read {}", self.file.display());
        let text = self.text().with_context(cannot_read)?;
        let mut document = yaml::read(&text).with_context(cannot_read)?;
        let unset = yaml::expand(&mut document, |name| std::env::var(name).ok());
        if !unset.is_empty() {
            return Err(self.locate(&unset, &text));
        }
        let client = self.server.client(config_file)?;
        let request =
            client.request(Method::POST, ENDPOINT).query(&[("dry_run", self.dry_run), ("prune", self.prune)]);
        let answer =
            client.call(request.json(&document)).await.map_err(|error| match error.downcast_ref() {
                Some(Refused(problem)) if !problem.errors.is_empty() => self.locate(&problem.errors, &text),
                Some(Refused(problem)) if problem.status == 409 && self.prune => {
                    error.context("nothing was changed; --prune deletes what the file's sections do not name")
                }
                Some(Refused(problem)) if problem.status < 500 => error.context("nothing was changed"),
                _ => error,
            })?;
        if self.server.json {
            return Ok(say(format_args!("{answer:#}"))?);
        }
        self.report(&serde_json::from_value::<Applied>(answer)?.changes)
    }

    fn text(&self) -> anyhow::Result<String> {
        if self.file == Path::new("-") {
            return Ok(piped_text()?.unwrap_or_default() + "\n");
        }
        decode_text(&std::fs::read(&self.file)?)
    }

    fn locate(&self, faults: &[Invalid], text: &str) -> anyhow::Error {
        let outline = Outline::of(text);
        let lines = faults.iter().map(|fault| {
            format!("\n{}, line {}: {fault}", self.file.display(), outline.line(&fault.field).unwrap_or(1))
        });
        anyhow!("nothing was changed{}", lines.collect::<String>())
    }

    fn report(&self, changes: &[AppliedChange]) -> anyhow::Result<()> {
        for change in changes {
            let fields = if change.fields.is_empty() {
                String::new()
            } else {
                format!(" ({})", change.fields.join(", "))
            };
            say(format_args!("{} {}{fields}", change.action, change.subject))?;
            if self.dry_run {
                let as_text = |side: &Option<Value>| side.clone().map_or(Ok(String::new()), yaml::write);
                let (before, after) = (as_text(&change.before)?, as_text(&change.after)?);
                say(TextDiff::from_lines(&before, &after).unified_diff())?;
            }
        }
        let noun = if changes.len() == 1 { "change" } else { "changes" };
        Ok(match changes.len() {
            0 => say("No changes."),
            count if self.dry_run => say(format_args!("{count} {noun} to make; this was a dry run.")),
            count => say(format_args!("{count} {noun} made.")),
        }?)
    }
}
