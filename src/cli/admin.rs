//! `belfry admin`: the way back in for whoever can reach the server's files.

use anyhow::{Context, ensure};
use clap::Subcommand;

use super::output::{piped_text, say};
use crate::catalog::{Document, Edit, Id, Kind, Role, Snapshot, User, random_token};
use crate::config::Config;
use crate::model::Name;
use crate::server::installation::{self, Installation};

#[derive(Subcommand)]
pub enum Command {
    /// Print the admin token
    Token {
        /// Replace it first; the server takes the new one at its next start
        #[arg(long)]
        reset: bool,
    },
    /// Give a user a new password, which is printed, and end their sessions
    Password {
        user: Name,
        /// Read the password from standard input
        #[arg(long)]
        stdin: bool,
        /// Make the user, as an admin, if there is none of this name
        #[arg(long)]
        create: bool,
    },
}

impl Command {
    pub async fn run(self, config: &Config) -> anyhow::Result<()> {
        installation::require_existing(config)?;
        match self {
            Self::Token { reset: false } => say(installation::admin_token(config)?)?,
            Self::Token { reset: true } => {
                ensure!(
                    config.admin_token.is_none(),
                    "the token is set by BELFRY_ADMIN_TOKEN or the file; change it there"
                );
                say(installation::replace_admin_token(config)?)?;
                eprintln!("Restart the server: until then, the old token works and this one does not.");
            }
            Self::Password { user, stdin: true, create } => {
                let password = piped_text()?.context("pipe the password into standard input")?;
                set_password(config, &user, &password, create).await?;
            }
            Self::Password { user, stdin: false, create } => {
                let password = random_token("");
                set_password(config, &user, &password, create).await?;
                say(password)?;
            }
        }
        Ok(())
    }
}

async fn set_password(config: &Config, name: &Name, password: &str, may_create: bool) -> anyhow::Result<()> {
    let Installation { store, catalog } = Installation::open(config).await?;
    catalog.seed().await?;
    let exists = catalog.snapshot().users.contains_key(name);
    ensure!(exists || may_create, "there is no user:{name}; --create makes one, as an admin");
    let id = Id::new(Kind::User, name);
    let edit = |snapshot: &Snapshot| {
        let new_admin = User { role: Role::Admin, apps: None, password: None };
        let user = snapshot.users.get(name).map_or(new_admin, |user| User::clone(user));
        Ok(vec![Edit::put(
            id.clone(),
            Document::User(User { password: Some(password.into()), ..user }.into()),
        )])
    };
    catalog.change("command-line", edit).await?;
    store.close().await;
    Ok(())
}
