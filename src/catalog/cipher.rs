//! Encryption at rest. The secret key encrypts only a keyring, and the keyring's keys do the work.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};

use crate::model::{Hash, keyed_hash_of};
use crate::store::StoreError;

type Key = [u8; 32];
const SALT_BYTES: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("it was encrypted with another key, or is damaged")]
pub struct Unreadable;

impl From<Unreadable> for StoreError {
    fn from(error: Unreadable) -> Self {
        Self::Corrupt(error.to_string())
    }
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system gives random bytes");
    bytes
}

/// `prefix`, then 192 random bits that are safe in a URL, a header and a shell.
pub fn random_token(prefix: &str) -> String {
    format!("{prefix}{}", URL_SAFE_NO_PAD.encode(random::<24>()))
}

#[derive(Clone)]
pub struct SecretKey(Key);

impl SecretKey {
    pub fn generate() -> Self {
        Self(random())
    }

    pub fn to_base64(&self) -> String {
        STANDARD.encode(self.0)
    }
}

impl FromStr for SecretKey {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = STANDARD.decode(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or("a secret key is 32 bytes in base64; make one with `openssl rand -base64 32`")
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretKey")
    }
}

/// Each value gets a key of its own, since random 96-bit nonces are unsafe after a few billion messages.
fn single_use(key: &Key, salt: &[u8]) -> (LessSafeKey, Nonce) {
    let derived = UnboundKey::new(&CHACHA20_POLY1305, blake3::keyed_hash(key, salt).as_bytes());
    (LessSafeKey::new(derived.expect("the key has 32 bytes")), Nonce::assume_unique_for_key([0; 12]))
}

/// The salt, the ciphertext and its tag, after `header`.
fn encrypt(key: &Key, header: &[u8], plain: &[u8]) -> Vec<u8> {
    let salt = random::<SALT_BYTES>();
    let mut sealed =
        Vec::with_capacity(header.len() + SALT_BYTES + plain.len() + CHACHA20_POLY1305.tag_len());
    for part in [header, &salt, plain] {
        sealed.extend_from_slice(part);
    }
    let (key, nonce) = single_use(key, &salt);
    let tag = key.seal_in_place_separate_tag(nonce, Aad::empty(), &mut sealed[header.len() + SALT_BYTES..]);
    sealed.extend_from_slice(tag.expect("the value is below 256 GiB").as_ref());
    sealed
}

fn decrypt(key: &Key, sealed: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let (salt, rest) = sealed.split_at_checked(SALT_BYTES).ok_or(Unreadable)?;
    let (key, nonce) = single_use(key, salt);
    let mut plain = rest.to_vec();
    let length = key.open_in_place(nonce, Aad::empty(), &mut plain).map_err(|_| Unreadable)?.len();
    plain.truncate(length);
    Ok(plain)
}

#[derive(Clone)]
pub struct Cipher {
    hash_key: Key,
    /// The last one encrypts. Earlier ones still open messages from before a rekey.
    data_keys: Vec<Key>,
}

impl Cipher {
    pub fn generate() -> Self {
        Self { hash_key: random(), data_keys: vec![random()] }
    }

    pub(super) fn from_keyring(keyring: &[u8], secret: &SecretKey) -> Result<Self, Unreadable> {
        match decrypt(&secret.0, keyring)?.as_chunks() {
            ([hash_key, data_keys @ ..], []) => Ok(Self { hash_key: *hash_key, data_keys: data_keys.into() }),
            _ => Err(Unreadable),
        }
    }

    pub(super) fn to_keyring(&self, secret: &SecretKey) -> Vec<u8> {
        encrypt(&secret.0, &[], &[&self.hash_key, self.data_keys.as_flattened()].concat())
    }

    pub(super) fn with_new_data_key(&self) -> Self {
        Self { hash_key: self.hash_key, data_keys: [&self.data_keys[..], &[random()]].concat() }
    }

    pub fn seal(&self, plain: &[u8]) -> Vec<u8> {
        let index = self.data_keys.len() - 1;
        encrypt(&self.data_keys[index], &(index as u16).to_be_bytes(), plain)
    }

    pub fn open(&self, sealed: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let (index, rest) = sealed.split_first_chunk().ok_or(Unreadable)?;
        decrypt(self.data_keys.get(usize::from(u16::from_be_bytes(*index))).ok_or(Unreadable)?, rest)
    }

    /// A digest that nobody can compute or test guesses against without the key. A rekey does not change it.
    pub fn keyed_hash<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
        keyed_hash_of(&self.hash_key, parts)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_rekey_keeps_old_values_and_hashes_and_hides_new_values_from_the_old_keyring() {
        let (old, secret) = (Cipher::generate(), SecretKey::generate());
        let keyring = old.with_new_data_key().to_keyring(&secret);
        let new = Cipher::from_keyring(&keyring, &secret).unwrap();
        assert_eq!(new.open(&old.seal(b"code")).unwrap(), b"code");
        assert_eq!(new.keyed_hash([&b"a"[..]]), old.keyed_hash([&b"a"[..]]));
        assert!(old.open(&new.seal(b"code")).is_err());
        assert!(Cipher::from_keyring(&keyring, &SecretKey::generate()).is_err());
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn only_an_untouched_value_opens(plain: Vec<u8>, place: prop::sample::Index) {
            let cipher = Cipher::generate();
            let mut sealed = cipher.seal(&plain);
            prop_assert_eq!(cipher.open(&sealed).unwrap(), plain);
            let place = place.index(sealed.len());
            prop_assert!(cipher.open(&sealed[..place]).is_err());
            sealed[place] ^= 1;
            prop_assert!(cipher.open(&sealed).is_err());
        }
    }
}
