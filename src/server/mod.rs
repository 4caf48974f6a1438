//! Starts a node's parts, and stops them in order.

mod banner;
mod http;
pub mod installation;
mod process;

use actix_web::web::{Data, ServiceConfig};
use tokio_util::sync::CancellationToken;

use self::http::Listener;
use self::installation::Installation;
use crate::api::AdminToken;
use crate::config::Config;
use crate::telemetry::Dependencies;

pub async fn serve(config: Config) -> anyhow::Result<()> {
    process::start_logging(&config)?;
    let open_files = process::raise_open_file_limit();
    let stop_requested = process::stop_signal()?;
    let lock = installation::lock(&config)?;
    let listener = Listener::bind(&config.listen)?;
    let Installation { store, catalog } =
        Installation::open_or_create(&config, listener.links(&config)).await?;
    let admin_token = AdminToken::new(&installation::admin_token(&config)?);
    let is_first_start = catalog.seed().await?;

    let stop = CancellationToken::new();
    let following = tokio::spawn(catalog.clone().run(stop.clone()));

    let services = {
        let (config, store, catalog) =
            (Data::new(config.clone()), Data::new(store.clone()), Data::from(catalog));
        let (admin_token, dependencies) = (Data::new(admin_token), Data::new(Dependencies::default()));
        move |app: &mut ServiceConfig| {
            app.app_data(config)
                .app_data(store)
                .app_data(catalog)
                .app_data(admin_token)
                .app_data(dependencies);
        }
    };
    let url = listener.url();
    let server = listener.serve(services, &config, open_files, stop_requested)?;
    banner::print(&config, &url, is_first_start);
    server.await?;

    stop.cancel();
    following.await?;
    store.close().await;
    drop(lock);
    tracing::info!("stopped");
    Ok(())
}
