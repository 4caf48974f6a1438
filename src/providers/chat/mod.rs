//! Chat services.

pub mod dingtalk;
pub mod discord;
pub mod feishu;
pub mod slack;
pub mod slack_bot;
pub mod teams;
pub mod telegram;
pub mod wechat;
pub mod wecom;
pub mod wecom_app;

use serde::Deserialize;

use super::vendor::{BAD_MESSAGE, Text};
use crate::model::Outcome;

const MAX_MENTIONS: usize = 50;

/// The options of a provider that has only mentions.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct MentionOptions {
    mention: Mentions,
}

/// `"all"`, and members' ids. An id holds nothing that could end the tag it is put in.
#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<Text>")]
struct Mentions {
    all: bool,
    members: Vec<String>,
}

impl TryFrom<Vec<Text>> for Mentions {
    type Error = String;

    fn try_from(names: Vec<Text>) -> Result<Self, String> {
        // A template may render an entry to nothing.
        let names = names.into_iter().map(|name| name.0).filter(|name| !name.is_empty());
        let (all, members): (Vec<_>, Vec<_>) = names.partition(|name| name == "all" || name == "@all");
        let is_id = |id: &String| {
            id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.@+&".contains(&byte))
        };
        if members.len() > MAX_MENTIONS || !members.iter().all(is_id) {
            return Err(format!(r#"expected up to {MAX_MENTIONS} member ids, or "all""#));
        }
        Ok(Self { all: !all.is_empty(), members })
    }
}

impl Mentions {
    /// The line that mentions them, with its line break; empty for nobody.
    fn line(&self, everyone: &str, member: impl Fn(&str) -> String) -> String {
        let tags =
            self.all.then(|| everyone.to_owned()).into_iter().chain(self.members.iter().map(|id| member(id)));
        let line = tags.collect::<Vec<_>>().join(" ");
        if line.is_empty() { line } else { format!("\n{line}") }
    }

    /// Phone numbers, and the other ids.
    fn phones_and_ids(&self) -> (Vec<&str>, Vec<&str>) {
        let is_phone = |id: &&str| {
            id.starts_with('+')
                || id.len() == 11 && id.starts_with('1') && id.bytes().all(|b| b.is_ascii_digit())
        };
        self.members.iter().map(String::as_str).partition(is_phone)
    }
}

/// A robot in keyword mode refuses any message that lacks its keyword.
fn with_keyword(text: String, keyword: Option<&str>) -> String {
    match keyword {
        Some(keyword) if !text.contains(keyword) => format!("{text}\n\n{keyword}"),
        _ => text,
    }
}

fn missing_keyword(keyword: Option<&str>) -> Outcome {
    if keyword.is_some() { Outcome::ChannelFault } else { BAD_MESSAGE }
}
