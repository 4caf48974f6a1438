//! The baseline: actix-web to reqwest, with nothing checked and nothing stored.

use std::process::Command;

use actix_web::web::{Bytes, Data};
use actix_web::{App, HttpResponse, HttpServer, web};

use crate::load::Door;
use crate::process::Process;

pub const TARGET_VARIABLE: &str = "BELFRY_BENCH_RELAY_TO";

/// This same program, in a process of its own.
pub fn start(to: &str) -> (Process, Door) {
    let mut command = Command::new(std::env::current_exe().expect("this program has a path"));
    let (process, address) = Process::listening(command.env(TARGET_VARIABLE, to));
    (process, Door { address, token: "none".into(), path: "/".into(), content_type: crate::wire::JSON })
}

pub fn serve(to: &str) -> std::io::Result<()> {
    async fn forward(client: Data<reqwest::Client>, to: Data<reqwest::Url>, body: Bytes) -> HttpResponse {
        let request =
            client.post(reqwest::Url::clone(&to)).header("content-type", "application/json").body(body);
        match request.send().await {
            Ok(_) => HttpResponse::Accepted().finish(),
            Err(_) => HttpResponse::BadGateway().finish(),
        }
    }

    let to = Data::new(reqwest::Url::parse(to).expect("the receiver's URL"));
    let app = move || {
        let client = reqwest::Client::builder().no_proxy().build().expect("an HTTP client");
        App::new().app_data(Data::new(client)).app_data(to.clone()).route("/", web::post().to(forward))
    };
    actix_web::rt::System::new().block_on(async {
        let server = HttpServer::new(app).tcp_nodelay(true).bind("127.0.0.1:0")?;
        println!("listening on http://{}", server.addrs()[0]);
        server.run().await
    })
}
