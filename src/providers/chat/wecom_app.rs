//! Messages from a WeCom application to one member.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::wecom::classify;
use crate::model::Format;
use crate::providers::token::{Token, TokenCache};
use crate::providers::vendor::*;

/// What one member may get. WeCom drops the rest and still reports success.
const MEMBER_LIMITS: [(usize, Duration); 2] = [(30, Duration::from_secs(60)), (1000, HOUR)];
const HOUR: Duration = Duration::from_secs(3600);

/// A WeCom (企业微信) application. Recipients are members' userids.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WecomApp {
    /// The company's id (企业ID).
    corp_id: String,
    /// The application's AgentId.
    agent_id: u32,
    /// The application's Secret.
    #[schema(format = Password)]
    secret: String,
    /// Default: https://qyapi.weixin.qq.com.
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<String>,
}

impl Vendor for WecomApp {
    const KIND: &str = "wecom_app";
    type Options = NoOptions;
    type State = (TokenCache, Mutex<RecentCalls>);

    fn defaults(&self) -> ProviderDefaults {
        ProviderDefaults::new(16, &[(10_000, Span::minutes(1))])
    }

    fn url(&self) -> (&'static str, &str) {
        ("base_url", self.base_url.as_deref().unwrap_or("https://qyapi.weixin.qq.com"))
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        vec![SecretField::whole("secret", &mut self.secret)]
    }

    fn addressing(&self) -> Addressing {
        Addressing::Required(Self::KIND)
    }

    fn compose(&self, outgoing: &Outgoing, content: &Rendered, _: NoOptions) -> Result<Draft, Invalid> {
        require_text(content)?;
        let (kind, dialect) = match content.format {
            Format::Text => ("text", &dialect::TAGGED_TEXT),
            _ => ("markdown", &dialect::WECOM),
        };
        let text = content.titled_document().write_within(dialect, Limit::Bytes(2048));
        // WeCom's duplicate check is left off: it goes by content, so it would drop intended repeats too.
        let payload = json!({
            "touser": recipient(outgoing, None)?,
            "agentid": self.agent_id,
            "msgtype": kind,
            kind: {"content": text.value},
        });
        Ok(Draft::new(payload, text))
    }

    async fn deliver(&self, call: Call<'_, Self>, payload: Value) -> Result<Reply, Reply> {
        let (Call { endpoint, state: (tokens, recent), outgoing }, payload) = (call, &payload);
        if let Some(wait) = recent.lock().admit(outgoing.to.unwrap_or_default(), Instant::now()) {
            return Err(Reply::new(throttle_recipient(wait.as_secs() + 1), "WeCom's limit for one member"));
        }
        let fetch = || async {
            let query = [("corpid", &*self.corp_id), ("corpsecret", &self.secret)];
            let answer = endpoint.get(endpoint.at(&["cgi-bin", "gettoken"], &query)).await?;
            Token::granted_in(&answer).ok_or_else(|| answer.refusal("errcode", classify))
        };
        let send = |token: String| async move {
            let url = endpoint.at(&["cgi-bin", "message", "send"], &[("access_token", &token)]);
            let answer = endpoint.post_json(url, &[], payload).await?;
            let (reply, json) = (answer.by_code("errcode", classify), answer.json());
            let is_listed = |field: &&str| json[field].as_str().is_some_and(|members| !members.is_empty());
            Ok(match ["invaliduser", "unlicenseduser"].into_iter().find(is_listed) {
                Some(field) if reply.outcome == Outcome::Accepted => answer.coded(field, Some(BAD_RECIPIENT)),
                _ => reply,
            })
        };
        tokens.with_token(fetch, send).await
    }
}

/// When this node called for each member in the last hour.
#[derive(Default)]
pub(in crate::providers) struct RecentCalls(HashMap<String, Vec<Instant>>);

impl RecentCalls {
    /// Counts a call, or says how long it must wait.
    fn admit(&mut self, member: &str, now: Instant) -> Option<Duration> {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, calls| calls.last().is_some_and(|last| now - *last < HOUR));
        }
        let calls = self.0.entry(member.to_ascii_lowercase()).or_default();
        calls.retain(|call| now - *call < HOUR);
        let waits = MEMBER_LIMITS
            .iter()
            .filter_map(|&(count, per)| per.checked_sub(now - calls[calls.len().checked_sub(count)?]));
        let wait = waits.max();
        calls.extend(wait.is_none().then_some(now));
        wait
    }
}
