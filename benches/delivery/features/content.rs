//! What is rendered, encrypted or looked up on the way.

use std::rc::Rc;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{Plain, compare, jobs, nothing, post, put_many, send};
use crate::load::{CONNECTIONS, USUAL_BYTES, delivery_rate, keyed};
use crate::node::Node;
use crate::sink::Tap;

pub async fn rows() {
    let template = json!({"title": "Order {{ order }}", "body": "Thank you. Order {{ order }} is paid: {{ note | upper }}"});
    let templates = async |node: &Node, count| put_many(node, "templates", count, template.clone()).await;
    compare("templates", Plain::Single, 100, templates, async |node, count| {
        send(node, 1, || format!(r#""channel":"hook","template":"n{}""#, fastrand::usize(..count))).await
    })
    .await;
    compare("sensitive, payload bytes", Plain::Single, USUAL_BYTES, nothing, async |node, bytes| {
        post(node, "/v1/messages", 1, || keyed(r#""channel":"hook","sensitive":true"#, bytes)).await
    })
    .await;
    let contacts = async |node: &Node, count| {
        node.put("/v1/categories/news", json!({"caps": [{"count": 1000, "per": "1s"}]})).await;
        jobs::import_contacts(node, count).await;
    };
    compare("contacts, with a cap", Plain::Single, 1_000, contacts, async |node, count| {
        let to = || json!({"contact": format!("n{}", fastrand::usize(..count))});
        send(node, 1, || format!(r#""channel":"hook","category":"news","to":{}"#, to())).await
    })
    .await;
    let chat = async |node: &Node, _| {
        let provider = json!({"type": "slack", "url": node.sink.url("hook")});
        node.put("/v1/channels/out", json!({"provider": provider, "concurrency": 128, "rate_limits": []}))
            .await;
    };
    compare("Slack, Markdown bytes", Plain::Single, 300, chat, async |node, bytes| {
        markdown(node, "", bytes).await
    })
    .await;
    compare("SMTP, Markdown bytes", Plain::Single, 1_000, mail_server, async |node, bytes| {
        markdown(node, r#""to":"li@example.com","#, bytes).await
    })
    .await;
}

async fn markdown(node: &Node, to: &str, bytes: usize) -> f64 {
    let paragraph = |_| {
        format!(
            "Your order **{0}** left our warehouse this morning, and should be with you within three days. \
             You can [follow it](https://shop.example.com/o/{0}) on its way.\\n\\n",
            fastrand::u32(..)
        )
    };
    let fields = || {
        let body: String = (0..bytes.div_ceil(170)).map(paragraph).collect();
        format!(r#""channel":"out",{to}"title":"Shipped","format":"markdown","body":"{body}""#)
    };
    let count = node.round / 3;
    delivery_rate(&node.tap, count, node.door.flood(CONNECTIONS, count, || keyed(&fields(), 64))).await
}

async fn mail_server(node: &Node, _: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let url = format!("smtp://{}", listener.local_addr().expect("a bound address"));
    node.put(
        "/v1/channels/out",
        json!({"provider": {"type": "smtp", "url": url, "from": "shop@example.com"}}),
    )
    .await;
    let tap = node.tap.clone();
    tokio::task::spawn_local(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::task::spawn_local(take_mail(stream, tap.clone()));
        }
    });
}

async fn take_mail(stream: TcpStream, tap: Rc<Tap>) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut line, mut in_data) = (BufReader::new(stream), Vec::new(), false);
    stream.write_all(b"220 bench\r\n").await?;
    while stream.read_until(b'\n', &mut line).await? > 0 {
        match (in_data, line.as_slice()) {
            (false, b"DATA\r\n") => stream.write_all(b"354 go on\r\n").await.map(|()| in_data = true)?,
            (true, b".\r\n") => {
                in_data = false;
                tap.record(b"");
                stream.write_all(b"250 ok\r\n").await?;
            }
            (true, _) => {}
            (false, _) => stream.write_all(b"250 ok\r\n").await?,
        }
        line.clear();
    }
    Ok(())
}
