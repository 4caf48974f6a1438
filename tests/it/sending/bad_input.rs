//! Each kind of bad request gets a 4xx that names its field and cause, and stores nothing.

use crate::support::*;

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

#[tokio::test]
async fn an_invalid_field_is_named_with_its_cause() {
    let belfry = Belfry::start().await;
    let (long, deep) = ("x".repeat(256), serde_json::from_str::<Value>(&nested(65)).unwrap());
    let many_tags: Value = (0..65).map(|number| (number.to_string(), json!(""))).collect();
    for (mut message, field, cause) in [
        (json!({"channel": null}), "channel", "exactly one"),
        (json!({"topic": "orders"}), "channel", "exactly one"),
        (json!({"channel": "nope"}), "channel", "no channel nope"),
        (json!({"channel": "no such"}), "channel", "name"),
        (json!({"channel": null, "route": "log"}), "route", "no route log"),
        (json!({"channel": null, "topic": "log"}), "topic", "no topic log"),
        (json!({"boddy": "x"}), "boddy", "unknown field"),
        (json!({"body": 5}), "body", "string"),
        (json!({"format": "rtf"}), "format", "markdown"),
        (json!({"priority": "urgent"}), "priority", "high"),
        (json!({"sensitive": "yes"}), "sensitive", "boolean"),
        (json!({"template": "nope"}), "template", "no template nope"),
        (json!({"template": "nope", "body": "x"}), "template", "not both"),
        (json!({"category": "nope"}), "category", "no category nope"),
        (json!({"to": []}), "to", "empty"),
        (json!({"to": 5}), "to", "an address"),
        (json!({"to": [["a"]]}), "to[0]", "an address"),
        (json!({"to": ["a", ""]}), "to[1]", "1 to 4096 bytes"),
        (json!({"to": "a\r\nb"}), "to[0]", "control characters"),
        (json!({"to": "x".repeat(4097)}), "to[0]", "4096 bytes"),
        (json!({"to": [{}]}), "to[0]", "exactly one"),
        (json!({"to": [{"adress": "a"}]}), "to[0].adress", "unknown field"),
        (json!({"to": {"contact": "nobody"}}), "to[0].contact", "no contact nobody"),
        (json!({"to": {"address": "a", "data": [1]}}), "to[0].data", "an object"),
        (json!({"to": {"address": "a", "data": {"a": deep}}}), "to[0].data", "nested"),
        (json!({"to": {"address": "a", "data": {"a": "x".repeat(65_536)}}}), "to[0].data", "at most"),
        (json!({"to": vec!["a"; 10_001]}), "to", "at most 10000"),
        (json!({"data": deep}), "data", "nested"),
        (json!({"type": long}), "type", "255 bytes"),
        (json!({"locale": long}), "locale", "35 bytes"),
        (json!({"tags": {"a": 1}}), "tags.a", "string"),
        (json!({"tags": {"a:b": "c"}}), "tags", "colon"),
        (json!({"tags": {"a": "x".repeat(1025)}}), "tags.a", "1024 bytes"),
        (json!({"tags": many_tags}), "tags", "at most 64"),
        (json!({"options": {"slak": {}}}), "options.slak", "provider type"),
        (json!({"idempotency_key": ""}), "idempotency_key", "1 to 255"),
        (json!({"dedup_key": long}), "dedup_key", "1 to 255"),
        (json!({"ordering_key": long}), "ordering_key", "1 to 255"),
        (json!({"ordering_key": "k", "delay": "1s"}), "ordering_key", "delay"),
        (json!({"version": 1}), "version", "ordering_key"),
        (json!({"ordering_key": "k", "version": u64::MAX}), "version", "invalid value"),
        (json!({"delay": "soon"}), "delay", "duration"),
        (json!({"delay": "-5s"}), "delay", "duration"),
        (json!({"delay": "99999999999999999999d"}), "delay", "duration"),
        (json!({"delay": "1s", "send_at": "2030-01-01T00:00:00Z"}), "delay", "not both"),
        (json!({"send_at": "2030-01-01T00:00:00"}), "send_at", "offset"),
        (json!({"send_at": "9000-01-01T00:00:00Z"}), "send_at", "ahead"),
        (json!({"ttl": "0s"}), "ttl", "longer than zero"),
    ] {
        message.as_object_mut().unwrap().entry("channel").or_insert("log".into());
        let told = belfry.submit(message).await.invalid(field);
        assert!(told.contains(cause), "{field}: {told}");
    }
    for query in ["wait=2h", "wait=5", "wiat=5s"] {
        let problem =
            belfry.post(&format!("/v1/messages?{query}"), json!({"channel": "log"})).await.expect(422);
        assert!(text(&problem["detail"]).contains(&query[..4]), "{problem}");
    }
    assert!(belfry.deliveries_where("").await.is_empty());
}

#[tokio::test]
async fn a_malformed_or_oversized_body_is_refused_whole() {
    let belfry = Belfry::start().await;
    let with = |field: &str, value: &str| format!(r#"{{"channel": "log", "{field}": {value}}}"#);
    let batch = |message: &str, count| format!(r#"{{"messages": [{}]}}"#, vec![message; count].join(","));
    let too_long = with("body", &format!("{:?}", "x".repeat(1 << 20)));
    let wide = with("to", &json!(vec!["a"; 6_000]).to_string());
    let cases: [(&str, Vec<u8>, u16); _] = [
        ("", "".into(), 400),
        ("", "channel=log".into(), 400),
        ("", r#"{"channel": "log""#.into(), 400),
        ("", r#"{"channel": "log"} x"#.into(), 400),
        ("", b"{\"channel\": \"log\", \"body\": \"\xff\"}".into(), 400),
        ("", b"{\"channel\": \"log\", \"data\": \"\xff\"}".into(), 400),
        ("", "null".into(), 422),
        ("", r#"["log"]"#.into(), 422),
        ("", with("channel", r#""log""#).into(), 422),
        ("", with("body", r#""\ud800""#).into(), 422),
        ("", with("data", &nested(200_000)).into(), 422),
        ("", with("options", &format!(r#"{{"log": {}}}"#, nested(200_000))).into(), 422),
        ("", too_long.clone().into(), 413),
        ("/batch", "{}".into(), 422),
        ("/batch", batch("", 0).into(), 422),
        ("/batch", batch(r#"{"channel": "log"}"#, 1_001).into(), 422),
        ("/batch", batch(&wide, 2).into(), 422),
        ("/batch", batch(&too_long, 1).into(), 422),
        ("/batch", batch(&too_long, 16).into(), 413),
    ];
    for (index, (path, body, status)) in cases.into_iter().enumerate() {
        let reply = belfry.raw("POST", &format!("/v1/messages{path}"), body).await;
        assert_eq!(reply.status, status, "case {index}: {}", reply.text);
        assert_eq!(reply.header("content-type"), "application/problem+json");
        assert!(!text(&reply.json["detail"]).is_empty());
    }
    assert!(belfry.deliveries_where("").await.is_empty());
}
