//! What a node sets up in its own process: logging, the open-file limit and signals.

use std::io::IsTerminal;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::config::{Config, LogFormat};

pub fn start_logging(config: &Config) -> anyhow::Result<()> {
    // Otherwise malformed requests, or a broker that is down, would fill the log.
    let filter = EnvFilter::try_new(format!("actix_http::h1=off,lapin=off,{}", config.log));
    let filter = filter.context("log: expected a filter such as warn,belfry=info")?;
    // A log that cannot be written, as on a full disk, must not take the node down with it.
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    match config.log_format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
    Ok(())
}

/// Gives the limit that holds from now on.
pub fn raise_open_file_limit() -> usize {
    const USUAL_LIMIT: u64 = 1024;
    rlimit::increase_nofile_limit(1 << 20).unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot raise the limit on open files");
        USUAL_LIMIT
    }) as usize
}

/// Cancelled by SIGTERM or SIGINT. A second Ctrl-C ends the process at once.
pub fn stop_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let requested = CancellationToken::new();
    let request = requested.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping, once the calls in flight have ended");
        request.cancel();
        interrupt.recv().await;
        std::process::exit(130);
    });
    Ok(requested)
}
