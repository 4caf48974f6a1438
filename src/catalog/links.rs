//! Links whose token is their only proof: for vendors' receipts and for people's preferences.

use super::{Catalog, token_hash};
use crate::model::Name;

/// Where this installation can be reached, with no slash at the end.
#[derive(Debug, Clone, Default)]
pub struct Links {
    pub public_url: Option<String>,
    /// The address that it listens on, unless that is a wildcard. A person may reach it; a vendor cannot.
    pub listen_url: Option<String>,
}

impl Catalog {
    fn receipt_token(&self, channel: &Name) -> String {
        hex::encode(self.cipher.keyed_hash([&b"receipts"[..], channel.as_bytes()]))
    }

    pub(super) fn receipt_url(&self, channel: &Name) -> Option<String> {
        let base = self.links.public_url.as_ref()?;
        Some(format!("{base}/v1/receipts/{channel}/{}", self.receipt_token(channel)))
    }

    pub fn is_receipt_token(&self, channel: &Name, token: &str) -> bool {
        token_hash(token) == token_hash(&self.receipt_token(channel))
    }

    fn preferences_token(&self, contact: &Name, category: &Name) -> String {
        hex::encode(self.cipher.keyed_hash([&b"preferences"[..], contact.as_bytes(), category.as_bytes()]))
    }

    /// A GET shows the preference page, and a POST is the one-click unsubscribe of RFC 8058.
    pub fn unsubscribe_url(&self, contact: &Name, category: &Name) -> Option<String> {
        let base = self.links.public_url.as_ref().or(self.links.listen_url.as_ref())?;
        Some(format!("{base}/preferences/{contact}/{category}/{}", self.preferences_token(contact, category)))
    }

    pub fn is_preferences_token(&self, contact: &Name, category: &Name, token: &str) -> bool {
        token_hash(token) == token_hash(&self.preferences_token(contact, category))
    }
}
