//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::Config;
use crate::{api, server};

/// Self-hosted notification dispatch. Without a command, it runs the server.
#[derive(Parser)]
#[command(name = "belfry", version)]
struct Arguments {
    /// The server's TOML file; BELFRY_* variables override it
    #[arg(long, global = true, env = "BELFRY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve,
    /// Print the OpenAPI document
    Openapi,
}

pub async fn run() -> ExitCode {
    match execute(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("belfry: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn execute(arguments: Arguments) -> anyhow::Result<()> {
    match arguments.command.unwrap_or(Command::Serve) {
        Command::Serve => server::serve(Config::load(arguments.config.as_deref())?).await?,
        Command::Openapi => println!("{:#}", api::openapi_document()),
    }
    Ok(())
}
