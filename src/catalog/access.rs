//! Users and app keys.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::coded_enum;
use crate::model::{Hash, Invalid, Name, Time, hash_of, require};
use crate::providers::MASK;

coded_enum! {
    /// Each role can do all that the one before it can.
    Role {
        /// Reads configuration and history.
        Viewer = 0 "viewer",
        /// Also sends, retries, cancels and pauses.
        Operator = 1 "operator",
        /// Also changes configuration, keys and users.
        Admin = 2 "admin",
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub role: Role,
    /// The apps whose messages a viewer or an operator sees. Left out, all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apps: Option<Vec<Name>>,
    /// At least 8 characters. It reads back as a mask; the mask, or leaving it out, keeps the stored one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
}

impl User {
    /// Turns the password as it was written into the hash that is stored in its place. Slow on purpose.
    pub(super) fn hash_password(&mut self, stored: Option<&User>) -> Result<(), Invalid> {
        let given = self.password.take().filter(|password| password != MASK);
        self.password = match (given, stored) {
            (None, None) => return Err(Invalid::new("password", "a new user needs one")),
            (None, Some(stored)) => stored.password.clone(),
            (Some(given), Some(stored)) if stored.has_password(&given) => stored.password.clone(),
            (Some(given), _) => {
                require((8..=1024).contains(&given.chars().count()), "password", "8 to 1,024 characters")?;
                Some(password_hash(&given))
            }
        };
        Ok(())
    }

    /// Slow on purpose.
    pub fn has_password(&self, password: &str) -> bool {
        let stored = self.password.as_deref().and_then(|hash| PasswordHash::new(hash).ok());
        stored.is_some_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
    }

    /// Changes with the password, and so ends the sessions that the old one opened.
    pub fn credential(&self) -> Hash {
        hash_of(self.password.as_deref().map(str::as_bytes))
    }
}

pub fn password_hash(password: &str) -> String {
    Argon2::default()
        .hash_password(password.as_bytes())
        .expect("the default parameters are valid")
        .to_string()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AppKey {
    pub app: Name,
    pub hash: Hash,
    pub label: Option<String>,
    pub created_at: Time,
}

impl AppKey {
    /// Sorts by age.
    pub fn id(&self) -> Name {
        let id = format!("key_{:013x}{}", self.created_at.0, hex::encode(&self.hash[..3]));
        id.parse().expect("hex digits make a name")
    }
}

/// All that is kept of a key or a session. Comparing these shows an attacker nothing by its timing.
pub fn token_hash(token: &str) -> Hash {
    hash_of([token.as_bytes()])
}
