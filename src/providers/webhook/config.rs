//! A webhook's settings, and all that is worked out from them once.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::signature::{Signer, parse_key};
use super::{Body, Expect, KIND, Webhook};
use crate::model::{Invalid, require};
use crate::providers::config::Settings;
use crate::providers::outbound::{basic_credentials, url_credentials};
use crate::providers::secrets::{MASK, Scrubber, Secrecy, SecretField};
use crate::providers::{Outbound, Outgoing, Preview, Provider, ProviderDefaults, envelope};
use crate::render::{Escape, Snippet};

const JSON: &str = "application/json";
const PUBLIC_HEADERS: [&str; 4] = ["accept", "accept-language", "content-type", "user-agent"];
const RESERVED_HEADERS: [&str; 6] = [
    "connection",
    "content-length",
    "transfer-encoding",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

/// An HTTP request to a receiver of your own.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    /// Its path and query may be templates. Its password, query values and path tokens read back masked.
    #[schema(examples("https://billing.internal/paid"))]
    url: String,
    /// Default: POST. A GET has no body.
    #[serde(default)]
    method: Method,
    /// Sent with every request. Their values read back masked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    /// `whsec_` and a key in base64. Signs each request as Standard Webhooks describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = Password)]
    secret: Option<String>,
    /// Also signs, while receivers change over. The mask here, beside a new `secret`, means the one replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = Password)]
    previous_secret: Option<String>,
    /// What counts as success. Default: any 2xx status.
    #[serde(default, skip_serializing_if = "Expect::is_default")]
    expect: Expect,
    /// The body: `envelope` (default), the message's bare `data`, or a template.
    #[serde(default)]
    payload: Payload,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    #[default]
    Post,
    Put,
    Patch,
    Delete,
    Get,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"expected "envelope", "data" or {"template": …, "content_type": …}"#)]
enum Payload {
    Named(#[schema(inline)] NamedPayload),
    Template {
        /// The body in Jinja syntax. Values are escaped for the content type.
        #[schema(content_media_type = "text/plain")]
        template: String,
        /// Default: application/json.
        #[serde(skip_serializing_if = "Option::is_none")]
        content_type: Option<String>,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum NamedPayload {
    Envelope,
    Data,
}

impl Default for Payload {
    fn default() -> Self {
        Self::Named(NamedPayload::Envelope)
    }
}

impl Settings for WebhookConfig {
    fn defaults(&self) -> ProviderDefaults {
        ProviderDefaults::new(128, &[])
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        let mut secrets = vec![SecretField::new("url", &mut self.url, Secrecy::UrlTokens)];
        secrets.extend(SecretField::optional("secret", &mut self.secret));
        secrets.extend(SecretField::optional("previous_secret", &mut self.previous_secret));
        for (name, value) in &mut self.headers {
            if !PUBLIC_HEADERS.contains(&name.to_ascii_lowercase().as_str()) {
                secrets.push(SecretField::whole(&format!("headers.{name}"), value));
            }
        }
        secrets
    }

    fn destination(&self) -> &str {
        &self.url
    }

    fn sample_preview(outgoing: &Outgoing) -> Result<Preview, Invalid> {
        envelope::preview_wrapped(outgoing, KIND)
    }

    fn build(&self, outbound: &Outbound, mut scrubber: Scrubber) -> Result<Arc<dyn Provider>, Invalid> {
        self.expect.validate()?;
        let (url, url_template) = self.parse_url(outbound)?;
        let mut headers = self.parse_headers()?;
        if let Some((user, password)) = url_credentials(&url) {
            let credentials = basic_credentials(&user, &password);
            scrubber.add(&credentials);
            headers.entry(AUTHORIZATION).or_insert(header_value("url", &format!("Basic {credentials}"))?);
        }
        let keys = [("secret", &self.secret), ("previous_secret", &self.previous_secret)];
        let keys = keys.iter().filter_map(|(field, secret)| Some(parse_key(field, secret.as_ref()?)));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let method = match self.method {
            Method::Post => http::Method::POST,
            Method::Put => http::Method::PUT,
            Method::Patch => http::Method::PATCH,
            Method::Delete => http::Method::DELETE,
            Method::Get => http::Method::GET,
        };
        Ok(Arc::new(Webhook {
            outbound: outbound.clone(),
            scrubber,
            method,
            url,
            url_template,
            body: self.compile_body(&mut headers)?,
            headers,
            signer: (!keys.is_empty()).then_some(Signer(keys)),
            expect: self.expect.clone(),
        }))
    }
}

impl WebhookConfig {
    /// Lets `new` keep this one's secret as its previous one, though nobody can read it.
    pub(in crate::providers) fn retire_secret_for(&mut self, new: &Self) {
        if new.secret.as_deref().is_some_and(|secret| secret != MASK) && new.secret != self.secret {
            self.previous_secret.clone_from(&self.secret);
        }
    }

    fn parse_url(&self, outbound: &Outbound) -> Result<(Url, Option<Box<Snippet>>), Invalid> {
        let Some(start) = ["{{", "{%", "{#"].iter().filter_map(|open| self.url.find(open)).min() else {
            return Ok((outbound.url("url", &self.url)?, None));
        };
        let fixed = &self.url[..start];
        let host_is_closed = fixed
            .split_once("://")
            .is_some_and(|(_, rest)| rest.trim_start_matches(['/', '\\']).contains(['/', '?']));
        require(host_is_closed, "url", "only the path and the query can be templates")?;
        Ok((outbound.url("url", fixed)?, Some(Box::new(Snippet::compile("url", &self.url, Escape::Url)?))))
    }

    fn parse_headers(&self) -> Result<HeaderMap, Invalid> {
        require(self.headers.len() <= 64, "headers", "at most 64 headers")?;
        let parsed = self.headers.iter().map(|(name, value)| {
            let field = format!("headers.{name}");
            let name = HeaderName::try_from(name).map_err(|_| Invalid::new(&field, "not a header name"))?;
            require(!RESERVED_HEADERS.contains(&name.as_str()), &field, "Belfry sets this header itself")?;
            Ok((name, header_value(&field, value)?))
        });
        parsed.collect()
    }

    /// Also settles the content type.
    fn compile_body(&self, headers: &mut HeaderMap) -> Result<Body, Invalid> {
        if self.method == Method::Get {
            require(self.payload == Payload::default(), "payload", "a GET has no body")?;
            return Ok(Body::None);
        }
        if let Payload::Template { content_type: Some(content_type), .. } = &self.payload {
            headers.insert(CONTENT_TYPE, header_value("payload.content_type", content_type)?);
        }
        let content_type = headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(JSON));
        Ok(match &self.payload {
            Payload::Named(NamedPayload::Envelope) => Body::Envelope,
            Payload::Named(NamedPayload::Data) => Body::Data,
            Payload::Template { template, .. } => {
                let escape = escape_for(content_type.to_str().unwrap_or_default());
                Body::Template(Box::new(Snippet::compile("payload.template", template, escape)?))
            }
        })
    }
}

fn escape_for(content_type: &str) -> Escape {
    match content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "application/x-www-form-urlencoded" => Escape::Form,
        media if media.ends_with("json") => Escape::Json,
        media if media.ends_with("xml") || media.ends_with("html") => Escape::Html,
        _ => Escape::None,
    }
}

fn header_value(field: &str, text: &str) -> Result<HeaderValue, Invalid> {
    text.try_into().map_err(|_| Invalid::new(field, "a header cannot hold control characters"))
}

/// They travel in the `Authorization` header.
pub(super) fn strip_credentials(url: &mut Url) {
    if url.authority().contains('@') {
        _ = (url.set_password(None), url.set_username(""));
    }
}
