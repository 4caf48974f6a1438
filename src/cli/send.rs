//! `belfry send`

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use serde_json::{Value, json};

use super::EXIT_UNSENT;
use super::client::Server;
use super::output::{cell, piped_text, say, table};
use crate::model::json::{self, RawJson};
use crate::model::search::TagPair;
use crate::model::{Name, Span, Time};

/// Send a message
///
/// Without --body, --template or --data, the body is read from standard input. Without a channel, route or
/// topic, standard input is the whole message as JSON.
#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    message: Message,
    /// Wait this long for the outcome, and exit with 4 unless all was sent
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "30s")]
    wait: Option<Span>,
    #[command(flatten)]
    server: Server,
}

/// The server checks the values, so that each rule is written once.
#[derive(Args, Serialize)]
#[group(requires = "target")]
#[command(group = clap::ArgGroup::new("target").args(["channel", "route", "topic"]))]
struct Message {
    /// The channel to send to
    #[arg(long)]
    channel: Option<Name>,
    /// The route to send to
    #[arg(long)]
    route: Option<Name>,
    /// The topic to publish to
    #[arg(long)]
    topic: Option<Name>,
    /// An address; can be repeated
    #[arg(long)]
    #[serde(skip)]
    to: Vec<String>,
    /// A contact's name; can be repeated
    #[arg(long)]
    #[serde(skip)]
    contact: Vec<Name>,
    /// The title or subject
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// The text, sent as given
    #[arg(long, allow_hyphen_values = true)]
    body: Option<String>,
    #[arg(long, value_parser = ["text", "markdown", "html"])]
    format: Option<String>,
    /// A stored template, filled from --data
    #[arg(long)]
    template: Option<Name>,
    /// Chooses the template's variant
    #[arg(long)]
    locale: Option<String>,
    /// Any JSON, passed on byte for byte
    #[arg(long, value_name = "JSON", value_parser = |text: &str| json::parse::<RawJson>(text.as_bytes()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<RawJson>,
    /// An event name, for filters and search
    #[arg(long)]
    r#type: Option<String>,
    /// Can be repeated
    #[arg(long, value_name = "KEY:VALUE")]
    #[serde(skip)]
    tag: Vec<TagPair>,
    #[arg(long, value_parser = ["high", "normal", "low"])]
    priority: Option<String>,
    /// Whose opt-outs, caps and digest apply to contacts
    #[arg(long)]
    category: Option<Name>,
    /// Makes it safe to run the command again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Drops the message if it repeats this key's last one
    #[arg(long, value_name = "KEY")]
    dedup_key: Option<String>,
    /// Such as 2027-01-02T09:00:00+08:00
    #[arg(long, value_name = "TIME")]
    send_at: Option<Time>,
    /// Such as 30s, 5m or 2h
    #[arg(long, value_name = "DURATION")]
    delay: Option<Span>,
    /// How long after it is due an attempt may still start
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    /// Keep its content out of history
    #[arg(long)]
    sensitive: bool,
}

#[derive(Serialize)]
struct Request<'a> {
    #[serde(flatten)]
    message: &'a Message,
    to: Option<Vec<Value>>,
    tags: Value,
}

impl Message {
    fn into_json(mut self) -> anyhow::Result<Vec<u8>> {
        if self.channel.is_none() && self.route.is_none() && self.topic.is_none() {
            let hint = "give --channel, --route or --topic, or a message as JSON on standard input";
            return Ok(piped_text()?.context(hint)?.into());
        }
        if self.body.is_none() && self.template.is_none() && self.data.is_none() {
            self.body = piped_text()?;
        }
        let contacts = self.contact.iter().map(|name| json!({"contact": name}));
        let to: Vec<_> = self.to.iter().map(|address| json!(address)).chain(contacts).collect();
        let tags = self.tag.iter().map(|tag| (tag.key.as_str(), tag.value.as_str())).collect();
        Ok(json::to_bytes(&Request { message: &self, to: Some(to).filter(|to| !to.is_empty()), tags }))
    }
}

impl Arguments {
    pub async fn run(self, config_file: Option<&Path>) -> anyhow::Result<ExitCode> {
        let client = self.server.client(config_file)?;
        let request = client.request(Method::POST, "v1/messages").query(&[("wait", self.wait)]);
        let request = request.header(CONTENT_TYPE, "application/json").body(self.message.into_json()?);
        let answer = client.call(request).await?;
        let deliveries = answer["deliveries"].as_array().map(Vec::as_slice).unwrap_or_default();
        if self.server.json {
            say(format_args!("{answer:#}"))?;
        } else {
            let verb = if answer["duplicate"] == true { "A duplicate of" } else { "Accepted as" };
            let rows =
                deliveries.iter().map(|one| ["id", "to", "status", "reason"].map(|field| cell(&one[field])));
            say(format_args!(
                "{verb} {}\n{}",
                cell(&answer["id"]),
                table(["DELIVERY", "TO", "STATUS", "REASON"], rows)
            ))?;
        }
        let is_sent = |one: &Value| one["status"] == "sent" || one["status"] == "delivered";
        Ok(if self.wait.is_none() || deliveries.iter().all(is_sent) {
            ExitCode::SUCCESS
        } else {
            EXIT_UNSENT.into()
        })
    }
}
