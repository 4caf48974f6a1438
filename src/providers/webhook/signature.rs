//! The Standard Webhooks signature.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;

use crate::model::Invalid;

/// Signs with each key, so that receivers can change over at their own pace.
pub struct Signer(pub Vec<hmac::Key>);

pub fn parse_key(field: &str, secret: &str) -> Result<hmac::Key, Invalid> {
    let key = secret.strip_prefix("whsec_").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    key.filter(|key| key.len() >= 16).map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key)).ok_or_else(|| {
        Invalid::new(
            field,
            "expected whsec_ and 16 or more bytes in base64, as from `openssl rand -base64 32`",
        )
    })
}

impl Signer {
    pub fn sign(&self, id: &str, timestamp: &[u8], body: &[u8]) -> String {
        let mut header = String::with_capacity(48 * self.0.len());
        for key in &self.0 {
            let mut mac = hmac::Context::with_key(key);
            [id.as_bytes(), b".", timestamp, b".", body].iter().for_each(|part| mac.update(part));
            header.push_str(if header.is_empty() { "v1," } else { " v1," });
            BASE64_STANDARD.encode_string(mac.sign(), &mut header);
        }
        header
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_match_the_reference_library() {
        let secrets = ["whsec_ZmFrZS1uZXctc2VjcmV0LTAwMDAwMDAw", "whsec_ZmFrZS1vbGQtc2VjcmV0LTAwMDAwMDAw"];
        let signer = Signer(secrets.map(|secret| parse_key("secret", secret).unwrap()).into());
        assert_eq!(
            signer.sign("msg_fake1", b"1700000000", br#"{"type":"test.ping"}"#),
            "v1,uTemXLaDyDOhTakBoWKrswcdzn/IFVqISGrO382HsxI= v1,QTbkJlMPBuwXCFqIcq7aZh0ulyfod5t73ZsQXG6ypY0="
        );
    }
}
