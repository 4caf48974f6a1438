//! A TCP proxy on loopback that fails on demand, so that a test need not touch a shared server.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Network {
    Working,
    /// Connections are closed, new ones too.
    Cut,
    /// Connections are taken and stay open, but nothing passes.
    BlackHole,
}

/// Which half of a MySQL `COMMIT` is lost with its connection.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lost {
    Request,
    Reply,
}

type Trap = Arc<Mutex<Option<(&'static str, Lost)>>>;

pub struct Proxy {
    url: Url,
    network: watch::Sender<Network>,
    trap: Trap,
}

impl Proxy {
    pub fn to(server: &str) -> Self {
        let mut url = Url::parse(server).unwrap();
        let upstream = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let ((network, watched), trap) = (watch::channel(Network::Working), Trap::default());
        let serving = serve(listener, upstream, watched, trap.clone());
        // On a thread of its own, so that it keeps passing bytes while the test blocks.
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(serving);
        });
        Self { url, network, trap }
    }

    pub fn url(&self) -> String {
        self.url.to_string()
    }

    pub fn set(&self, network: Network) {
        self.network.send_replace(network);
    }

    /// Breaks the next commit on a connection that has carried `marker`.
    pub fn break_commit(&self, marker: &'static str, lost: Lost) {
        *self.trap.lock() = Some((marker, lost));
    }

    pub fn has_broken_commit(&self) -> bool {
        self.trap.lock().is_none()
    }
}

async fn serve(
    listener: std::net::TcpListener,
    upstream: String,
    network: watch::Receiver<Network>,
    trap: Trap,
) {
    let (listener, mut owner) = (TcpListener::from_std(listener).unwrap(), network.clone());
    let accepting = async {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, upstream.clone(), network.clone(), trap.clone()));
        }
    };
    tokio::select! {
        () = accepting => {}
        _ = owner.wait_for(|_| false) => {}
    }
}

async fn relay(mut client: TcpStream, upstream: String, network: watch::Receiver<Network>, trap: Trap) {
    let Ok(mut server) = TcpStream::connect(upstream).await else { return };
    _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let (mut is_marked, loses_reply, mut cut) = (false, Mutex::new(false), network.clone());
    let request_passes = |bytes: &[u8]| {
        let mut trap = trap.lock();
        let Some((marker, lost)) = *trap else { return true };
        is_marked |= bytes.windows(marker.len()).any(|window| window == marker.as_bytes());
        if is_marked && bytes.ends_with(b"COMMIT") {
            (*trap, *loses_reply.lock()) = (None, true);
            return lost == Lost::Reply;
        }
        true
    };
    tokio::select! {
        biased;
        _ = cut.wait_for(|network| *network == Network::Cut) => {}
        _ = pump(from_client, to_server, network.clone(), request_passes) => {}
        _ = pump(from_server, to_client, network, |_| !*loses_reply.lock()) => {}
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut network: watch::Receiver<Network>,
    mut passes: impl FnMut(&[u8]) -> bool,
) -> Option<()> {
    let mut buffer = vec![0; 32 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        // A black hole swallows the end of a connection too.
        network.wait_for(|network| *network == Network::Working).await.ok()?;
        let bytes = Some(&buffer[..read.ok()?]).filter(|bytes| !bytes.is_empty() && passes(bytes))?;
        to.write_all(bytes).await.ok()?;
    }
}
