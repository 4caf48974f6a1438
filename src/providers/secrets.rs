//! Keeps credentials in: masks them in settings, and scrubs them from what a provider replies.

use std::ops::Range;

use percent_encoding::percent_decode_str;

use crate::model::{Invalid, require};
use crate::render::percent_encode;

/// What a secret reads back as.
pub const MASK: &str = "********";

/// A setting that is, or holds, a secret.
pub(super) struct SecretField<'a> {
    pub field: String,
    pub value: &'a mut String,
    secrecy: Secrecy,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Secrecy {
    Whole,
    /// A URL's password, and its user if that is the secret.
    UrlPassword,
    /// A URL's credentials, its query values, and each part of its path that looks like a token.
    UrlTokens,
    /// All of a URL after its host: whoever has that can post.
    UrlPath,
}

impl<'a> SecretField<'a> {
    pub fn new(field: impl Into<String>, value: &'a mut String, secrecy: Secrecy) -> Self {
        Self { field: field.into(), value, secrecy }
    }

    pub fn whole(field: &str, value: &'a mut String) -> Self {
        Self::new(field, value, Secrecy::Whole)
    }

    pub fn optional(field: &str, value: &'a mut Option<String>) -> Option<Self> {
        value.as_mut().map(|value| Self::whole(field, value))
    }

    pub fn masked(&self) -> String {
        let mut masked = self.value.clone();
        for range in self.hidden(self.secrecy).into_iter().rev() {
            masked.replace_range(range, MASK);
        }
        masked
    }

    /// In order. Works on the text as written, which may be a template and so no URL yet.
    fn hidden(&self, secrecy: Secrecy) -> Vec<Range<usize>> {
        let text = self.value.as_str();
        let Some((_, rest)) = text.split_once("://").filter(|_| secrecy != Secrecy::Whole) else {
            return std::iter::once(0..text.len()).collect();
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let login = authority.rsplit_once('@').map_or("", |(login, _)| login);
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        // Some services take their key as the user, with no password, a dummy or the key again.
        let is_key = password.is_empty()
            || user == password
            || secrecy == Secrecy::UrlTokens && looks_like_token(user);
        let mut parts = vec![if is_key { user } else { "" }, password];
        match secrecy {
            Secrecy::UrlPath => parts.extend(tail.get(1..)),
            Secrecy::UrlTokens => {
                parts.extend(path.split('/').filter(|segment| looks_like_token(segment)));
                let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, v)| v));
                parts.extend(values.filter(|value| !value.starts_with('{')));
            }
            _ => {}
        }
        let start_of = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
        parts.retain(|part| !part.is_empty());
        parts.into_iter().map(|part| start_of(part)..start_of(part) + part.len()).collect()
    }
}

/// Very long, or with a part that is too long or too mixed to be a word.
fn looks_like_token(segment: &str) -> bool {
    let is_mixed = |word: &str| word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
    let is_random = |word: &str| word.len() >= 20 || word.len() >= 8 && is_mixed(word);
    !segment.starts_with('{') && (segment.len() >= 32 || segment.split(['-', '_', '.']).any(is_random))
}

/// Removes a channel's secrets from a reply, since servers like to echo the request that they refuse.
#[derive(Default)]
pub(super) struct Scrubber {
    /// Longest first, so that a secret which holds another is still found.
    secrets: Vec<String>,
}

impl Scrubber {
    pub fn new(fields: &[SecretField]) -> Result<Self, Invalid> {
        let mut scrubber = Self::default();
        for field in fields {
            let trimmed = field.value.trim();
            require(!trimmed.is_empty(), &field.field, "must not be empty")?;
            // A key file ends in a line break; a token that does was copied with one by mistake.
            let is_clean = trimmed == field.value || trimmed.contains(char::is_whitespace);
            require(is_clean, &field.field, "starts or ends with a space or a line break")?;
            let mut hidden = field.hidden(field.secrecy);
            if field.secrecy == Secrecy::UrlPath {
                hidden.extend(field.hidden(Secrecy::UrlTokens));
            }
            hidden.into_iter().for_each(|range| scrubber.add(&field.value[range]));
        }
        Ok(scrubber)
    }

    pub fn add(&mut self, secret: &str) {
        let spellings = [
            secret.to_owned(),
            secret.rsplit(' ').next().unwrap_or_default().to_owned(),
            secret.replace('/', "\\/"),
            percent_encode(secret).to_string(),
            percent_decode_str(secret).decode_utf8_lossy().into_owned(),
        ];
        for spelling in spellings {
            // Shorter ones would blot out ordinary text.
            if spelling.len() >= 4 && !self.secrets.contains(&spelling) {
                self.secrets.push(spelling);
            }
        }
        self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub fn scrub(&self, text: &mut String) {
        for secret in &self.secrets {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }
}
