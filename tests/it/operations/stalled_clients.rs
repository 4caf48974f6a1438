//! Clients that stall hold up nobody, and are dropped.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::*;

/// Where a client may stop: before its request, in its head, in a later request's head, and in its body.
fn beginnings() -> [String; 5] {
    let post = format!("POST /v1/messages HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n");
    [
        String::new(),
        format!("{post}X-Endless: "),
        "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\nGET /healthz HTTP/1.1\r\nX-Endless: ".into(),
        format!("{post}Content-Length: 100000\r\n\r\n{{"),
        // Refused at once, which leaves its body unread.
        "POST /v1/messages HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n{".into(),
    ]
}

async fn begin(belfry: &Belfry, beginning: &str) -> TcpStream {
    let mut stream = TcpStream::connect(belfry.url().trim_start_matches("http://")).await.unwrap();
    stream.write_all(beginning.as_bytes()).await.unwrap();
    stream
}

async fn rest_until_closed(mut stream: TcpStream) -> String {
    let mut text = String::new();
    timeout(PATIENCE, stream.read_to_string(&mut text)).await.unwrap().unwrap();
    text
}

#[tokio::test]
async fn an_oversized_body_or_an_unfinished_head_is_refused_and_its_client_dropped() {
    let (belfry, [silent, in_head, in_later_head, in_body, _]) = (Belfry::start().await, beginnings());
    let oversized = in_body.replace("100000", "1000000000");
    let refusals = [(silent, 408), (in_head, 408), (in_later_head, 408), (oversized, 413)];
    join_all(refusals.map(async |(beginning, status)| {
        let replies = rest_until_closed(begin(&belfry, &beginning).await).await;
        assert!(replies.contains(&format!("HTTP/1.1 {status}")), "{replies}");
    }))
    .await;
}

#[tokio::test]
async fn others_are_served_while_many_clients_stall() {
    let belfry = Belfry::start().await;
    let mut stalled = Vec::new();
    for beginning in beginnings().iter().cycle().take(200) {
        stalled.push(begin(&belfry, beginning).await);
    }
    let sent = belfry.post("/v1/messages?wait=30s", json!({"channel": "log", "body": "a"})).await.ok();
    assert_eq!(sent["deliveries"][0]["status"], "sent");
    // The last to stall in a body is still waiting, so it was not its end that made room.
    assert_eq!(stalled[198].try_read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_chunked_body_keeps_its_connection_only_if_it_is_read() {
    let belfry = Belfry::start().await;
    let head = "POST /v1/messages HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n";
    let message = json!({"channel": "log", "body": "a"}).to_string();
    let whole = format!("{:x}\r\n{message}\r\n0\r\n\r\n", message.len());
    let request = format!("{head}Authorization: Bearer {ADMIN_TOKEN}\r\n\r\n{whole}");
    let mut stream = begin(&belfry, &request).await;
    assert_eq!(stream.read_u8().await.unwrap(), b'H');
    stream.write_all(format!("{head}\r\nff\r\n{{").as_bytes()).await.unwrap();
    let replies = rest_until_closed(stream).await;
    let (accepted, refused) = replies.split_once("HTTP/1.1 401").expect(&replies);
    assert!(accepted.contains("202 Accepted") && refused.contains("connection: close"), "{replies}");
}

#[tokio::test]
#[ignore = "needs 12 s, for the server's own time limits"]
async fn a_client_that_stalls_or_trickles_is_dropped() {
    let belfry = Belfry::start().await;
    let is_dropped = async |beginning: String, trickle: &[u8]| {
        let mut stream = begin(&belfry, &beginning).await;
        until(&format!("{beginning:?} with {trickle:?} is dropped"), async || {
            match timeout(Duration::from_millis(500), stream.read(&mut [0; 1024])).await {
                Ok(read) => read.unwrap_or(0) == 0,
                Err(_) => stream.write_all(trickle).await.is_err(),
            }
        })
        .await;
    };
    let clients = [&b""[..], b"X"].into_iter().flat_map(|trickle| beginnings().map(|start| (start, trickle)));
    join_all(clients.map(|(beginning, trickle)| is_dropped(beginning, trickle))).await;
}
