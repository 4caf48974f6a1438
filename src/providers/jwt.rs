//! Signs the JSON Web Tokens that Google and Apple ask for.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::Reply;
use crate::model::Outcome;

pub(super) enum SigningKey {
    Rs256(Box<RsaKeyPair>),
    Es256(Box<EcdsaKeyPair>),
}

impl SigningKey {
    pub fn rsa(pem: &str) -> Option<Self> {
        RsaKeyPair::from_pkcs8(pkcs8(pem)?.secret_pkcs8_der()).ok().map(|key| Self::Rs256(key.into()))
    }

    pub fn p256(pem: &str) -> Option<Self> {
        let (algorithm, der) = (&ECDSA_P256_SHA256_FIXED_SIGNING, pkcs8(pem)?);
        let key = EcdsaKeyPair::from_pkcs8(algorithm, der.secret_pkcs8_der(), &SystemRandom::new());
        key.ok().map(|key| Self::Es256(key.into()))
    }

    pub fn token(&self, key_id: &str, claims: &Value) -> Result<String, Reply> {
        let algorithm = if matches!(self, Self::Rs256(_)) { "RS256" } else { "ES256" };
        let header = json!({"typ": "JWT", "alg": algorithm, "kid": key_id});
        let token = self.sign(&header.to_string(), &claims.to_string());
        token.map_err(|_| Reply::new(Outcome::ChannelFault, "the private key cannot sign"))
    }

    fn sign(&self, header: &str, claims: &str) -> Result<String, ring::error::Unspecified> {
        let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
        let signature = match self {
            Self::Rs256(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)?;
                BASE64.encode(signature)
            }
            Self::Es256(key) => BASE64.encode(key.sign(&SystemRandom::new(), signed.as_bytes())?),
        };
        Ok(format!("{signed}.{signature}"))
    }
}

/// A key that was pasted into a one-line field has lost the line breaks at its markers.
fn pkcs8(pem: &str) -> Option<PrivatePkcs8KeyDer<'static>> {
    let pem = pem
        .trim_start_matches('\u{feff}')
        .replace("KEY-----", "KEY-----\n")
        .replace("-----END", "\n-----END");
    PrivatePkcs8KeyDer::from_pem_slice(pem.trim().as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rs256_matches_googles_library() {
        let pem = include_str!("../../tests/it/providers/guessable-rsa-key.pem");
        for pem in [pem.to_owned(), pem.replace('\n', ""), pem.replace('\n', " "), pem.replace('\n', "\r\n")]
        {
            let token = SigningKey::rsa(&pem).unwrap().sign(
                r#"{"typ": "JWT", "alg": "RS256", "kid": "fake"}"#,
                concat!(
                    r#"{"iat": 1700000000, "exp": 1700003600, "iss": "fake@example.com", "#,
                    r#""aud": "https://oauth2.googleapis.com/token", "#,
                    r#""scope": "https://www.googleapis.com/auth/firebase.messaging"}"#
                ),
            );
            let signature = concat!(
                "F5SrX2_3B3h5PvidQ0XA2cA6ZdCC4Ec_Iip4sTJrDap0nY-wmG9rWSvj5OdVJbXL8KYaJPOILkuJ305t9hfPWDEdP1LW5l",
                "EopKNrj-DfnoHMW3VK2bv106seFW3UgkcZWOCzIwqWZtwaeNAhRuCWSczofTmGGVyThKNhrah0WqY8JXinP2NeV5A89-6_",
                "rPhfiiYtBMxy2b1h66BV83aXFZYpcCFd0KQNSCwVvgKp9ObGf2nlMw8IoeBe2_d0bQxkd_SGQsr_a8hvwDaDY2WxCjdKij",
                "PDEtxYpD095OwKkxArSmUX0e55-bm5QdUhzD0y9UVeGvJvEETaNZuU29EnXA"
            );
            assert_eq!(token.unwrap().rsplit('.').next(), Some(signature));
        }
    }
}
