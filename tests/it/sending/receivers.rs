//! Whatever a receiver does is recorded as it was.

use std::time::{Duration, SystemTime};

use belfry::model::Time;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// Sends one message, with no retries, to a server that does `act` once the request has begun to arrive.
async fn attempt_on(belfry: &Belfry, timeout: &str, status: &str, act: impl AsyncFnOnce(TcpStream)) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let provider = json!({"type": "webhook", "url": format!("http://{}", listener.local_addr().unwrap())});
    let name = format!("raw-{}", listener.local_addr().unwrap().port());
    let channel = json!({"provider": provider, "timeout": timeout, "retry": {"delays": []}});
    belfry.put(&format!("/v1/channels/{name}"), channel).await.ok();
    let id = belfry.send_one(json!({"channel": name})).await;
    let serve = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        _ = stream.read(&mut [0; 4096]).await;
        act(stream).await;
        std::future::pending().await
    };
    tokio::select! {
        mut delivery = belfry.ends_as(&id, status) => delivery["attempts"][0].take(),
        never = serve => never,
    }
}

#[tokio::test]
async fn a_hang_a_reset_and_an_endless_body_each_end_the_attempt() {
    let belfry = Belfry::start().await;
    let hung = attempt_on(&belfry, "200ms", "dead", async |_stream| std::future::pending().await).await;
    assert_eq!((&hung["detail"], &hung["code"]), (&json!("timed out after 200ms"), &Value::Null));

    let reset = async |stream| socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
    assert_eq!(attempt_on(&belfry, "1m", "dead", reset).await["detail"], "connection reset");

    let babble = async |mut stream: TcpStream| stream.write_all(b"\x00\xffSSH-2.0\r\n\r\n").await.unwrap();
    assert_eq!(attempt_on(&belfry, "1m", "dead", babble).await["outcome"], "transient");

    for (code, status) in [(200, "sent"), (500, "dead")] {
        let flood = async |mut stream: TcpStream| {
            stream.write_all(format!("HTTP/1.1 {code} X\r\n\r\n").as_bytes()).await.unwrap();
            while stream.write_all(&[0xff, 0, 0x1b, b'a'].repeat(4096)).await.is_ok() {}
        };
        let flooded = attempt_on(&belfry, "1m", status, flood).await;
        assert_eq!(flooded["code"], code);
        assert!(flooded["reply"].as_str().unwrap_or_default().len() <= 1024);
    }
}

#[tokio::test]
async fn only_a_rejection_is_final_and_no_redirect_is_followed() {
    let (belfry, receiver) = with_hook(json!({"retry": {"delays": ["10ms"]}})).await;
    let elsewhere = format!("{}/elsewhere", receiver.url());
    for (codes, status) in [([400, 413, 415, 422], "dead"), ([302, 307, 404, 500], "sent")] {
        for code in codes {
            receiver.answer_next([Answer::status(code).header("location", &elsewhere)]);
            let id = belfry.send_one(json!({"channel": "hook"})).await;
            assert_eq!(belfry.ends_as(&id, status).await["attempts"][0]["code"], code);
        }
    }
    assert_eq!((receiver.count(), receiver.count_for("elsewhere")), (12, 0));
}

#[tokio::test]
async fn retry_after_is_obeyed_between_a_second_and_an_hour() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(900));
    let time = |value: &Value| text(value).parse::<Time>().unwrap();
    let long = [("600", 600..=660), (&date, 800..=960), ("99999999999999999999", 3600..=3660)];
    for (index, (asked, seconds)) in long.into_iter().enumerate() {
        let name = format!("long-{index}");
        belfry.webhook(&name, &receiver, json!({"retry": {"delays": ["10ms"]}})).await;
        receiver.answer(Answer::status(503).header("retry-after", asked));
        let waiting = belfry.waits_for(&belfry.send_one(json!({"channel": name})).await, "throttle").await;
        let wait = time(&waiting["due"]).since(time(&waiting["attempts"][0]["at"]));
        assert!(seconds.contains(&wait.as_secs()), "{asked}: {wait:?}");
    }

    let short = [(503, "0"), (429, "0"), (429, "-1"), (429, "soon"), (429, "Fri, 31 Dec 1999 23:59:59 GMT")];
    let mut seen = std::collections::HashSet::new();
    receiver.answer_with(move |request| {
        let (code, asked) = short[request.path[1..].parse::<usize>().unwrap()];
        if seen.insert(request.path.clone()) {
            Answer::status(code).header("retry-after", asked)
        } else {
            Answer::ok()
        }
    });
    let mut ids = Vec::new();
    for name in (0..short.len()).map(|index| index.to_string()) {
        belfry.webhook(&name, &receiver, json!({"retry": {"delays": ["10ms"]}})).await;
        ids.push(belfry.send_one(json!({"channel": name})).await);
    }
    for id in ids {
        let attempts = &belfry.ends_as(&id, "sent").await["attempts"];
        assert!(
            time(&attempts[1]["at"]).since(time(&attempts[0]["at"])) >= Duration::from_secs(1),
            "{attempts}"
        );
    }
}

#[tokio::test]
async fn a_denied_address_is_never_called_by_number_or_by_name() {
    let belfry = Belfry::builder().env("BELFRY_OUTBOUND_DENY", "127.0.0.0/8,::1/128").start().await;
    let receiver = Receiver::start().await;
    let channel = |url: &str| json!({"provider": {"type": "webhook", "url": url}});
    belfry.put("/v1/channels/hook", channel(receiver.url())).await.invalid("provider.url");
    belfry.put("/v1/channels/hook", channel(&receiver.url().replace("127.0.0.1", "localhost"))).await.ok();
    let waiting = belfry.waits_for(&belfry.send_one(json!({"channel": "hook"})).await, "retry").await;
    assert_eq!(waiting["attempts"][0]["outcome"], "channel_fault");
    assert_eq!(receiver.count(), 0);
}
