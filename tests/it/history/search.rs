use belfry::model::Span;

use super::archive::Archive;
use super::{find, ids_of, rows_in, send};
use crate::support::{Belfry, Client, json};

#[tokio::test]
async fn every_filter_finds_what_a_plain_reading_of_all_rows_finds() {
    let belfry = Belfry::start().await;
    let store = belfry.store().await;
    let archive = Archive::write(&store, Span::days(20), 150).await;
    assert!(rows_in(&store, "blocks").await > 300);

    let (message, delivery) = &archive.0[archive.0.len() / 2];
    let (id, middle) = (message.id.to_string(), delivery.created_at.to_string());
    let recent = archive.0[40].1.created_at.to_string();
    let searches: &[&[(&str, &str)]] = &[
        &[("limit", "1000")],
        &[("to", "u7@example.com"), ("limit", "2")],
        &[("contact", "li"), ("limit", "7")],
        &[("status", "pending"), ("limit", "11")],
        &[("status", "dead"), ("reason", "cause 1"), ("channel", "c0")],
        &[("status", "sent"), ("channel", "c5")],
        &[("route", "r")],
        &[("app", "a6")],
        &[("type", "t7")],
        &[("tag", "k:v6"), ("limit", "5")],
        &[("q", "Word6."), ("limit", "5")],
        &[("type", "t0"), ("tag", "k:v1"), ("app", "a1"), ("channel", "c0"), ("q", "Word0")],
        &[("message_id", &id)],
        &[("since", &middle), ("until", &recent), ("app", "a3")],
        &[("since", &recent)],
        &[("open_at", &middle), ("limit", "9")],
        &[("open_at", &recent), ("status", "sent")],
    ];
    for filters in searches {
        let expected = archive.expected(filters);
        assert!(!expected.is_empty(), "{filters:?}");
        assert_eq!(find(&belfry, filters).await, expected, "{filters:?}");
    }
    assert_eq!(find(&belfry, &[("to", "nobody@example.com")]).await, [""; 0]);
}

#[tokio::test]
async fn a_full_block_is_sealed_and_loses_nobody() {
    let mut belfry = Belfry::start().await;
    let to: Vec<_> = (0..2100).map(|number| format!("user{number}")).collect();
    let ids = send(&belfry, json!({"channel": "log", "to": to, "body": "x", "delay": "1h"})).await;
    belfry.kill();
    belfry.boot().await;
    let later = send(&belfry, json!({"channel": "log", "to": "user0", "body": "x"})).await;

    assert!(rows_in(&belfry.store().await, "blocks WHERE terms IS NOT NULL").await > 0);
    assert_eq!(find(&belfry, &[("to", "user0")]).await, [later[0].as_str(), &ids[0]]);
    for number in [1957, 1958, 1959, 2099] {
        assert_eq!(find(&belfry, &[("to", &to[number])]).await, [ids[number].as_str()]);
    }
}

/// The ids of the deliveries, oldest first.
pub async fn send_samples(client: &Client) -> Vec<String> {
    let messages = [
        r#""title": "Order PAID", "body": "Thanks, Émile.\nSecond line", "tags": {"shop": "eu", "tier": "a"}"#.into(),
        r#""body": "您的订单已发货", "type": "shipped""#.into(),
        r#""data": {"note": "\u8ba2\u5355 \u00c9MILE", "path": "a\/b \"c\"", "order": 12345678901234567890123}"#.into(),
        r#""body": "100% of_all C:\\dir ПРИВЕТ 🔔", "to": [{"address": "Zed", "data": {"code": "own-77"}}]"#.into(),
        r#""body": "hidden paid", "data": {"pin": "hidden"}, "sensitive": true, "delay": "1h""#.into(),
        format!(r#""body": "{}needle""#, "hay ".repeat(20_000)),
    ];
    let mut ids = Vec::new();
    for fields in messages {
        let reply = client.raw("POST", "/v1/messages", format!(r#"{{"channel": "log", {fields}}}"#)).await;
        ids.extend(ids_of(&reply.expect(202)["deliveries"]));
    }
    ids
}

/// What text search must answer about the samples, with the search index and without.
pub async fn check_text_search(client: &Client, ids: &[String]) {
    let check = async |filters: &[(&str, &str)], expected: &[usize]| {
        let expected: Vec<_> = expected.iter().map(|index| ids[*index].as_str()).collect();
        assert_eq!(find(client, filters).await, expected, "{filters:?}");
    };
    let phrases: &[(&str, &[usize])] = &[
        ("paid", &[0]),
        (" ER pai ", &[0]),
        ("émile", &[2, 0]),
        ("emile", &[]),
        (".\nsecond", &[0]),
        ("paid thanks", &[]),
        ("订单", &[2, 1]),
        ("货", &[1]),
        ("订单已发货", &[1]),
        ("发订", &[]),
        ("a/b \"c\"", &[2]),
        ("12345678901234567890123", &[2]),
        ("note", &[]),
        ("u8ba2", &[]),
        ("%", &[3]),
        ("f_a", &[3]),
        ("o_der", &[]),
        ("*", &[]),
        ("c:\\d", &[3]),
        ("привет", &[3]),
        ("🔔", &[3]),
        ("zed", &[3]),
        ("own-77", &[3]),
        ("hidden", &[]),
        ("hay needle", &[5]),
    ];
    for (phrase, expected) in phrases {
        check(&[("q", phrase), ("limit", "1")], expected).await;
    }
    check(&[("q", "订单"), ("type", "shipped")], &[1]).await;
    check(
        &[("q", "émile"), ("tag", "shop:eu"), ("tag", "tier:a"), ("channel", "log"), ("app", "default")],
        &[0],
    )
    .await;
    check(&[("q", "émile"), ("tag", "shop:eu"), ("tag", "tier:b")], &[]).await;
    check(&[("q", "own"), ("to", "Zed")], &[3]).await;
    let stranger = client.app("stranger", json!({})).await;
    assert_eq!(find(&stranger, &[("q", "paid")]).await, [""; 0]);
}

#[tokio::test]
async fn text_search_in_sql() {
    let belfry = Belfry::start().await;
    check_text_search(&belfry, &send_samples(&belfry).await).await;
}

#[tokio::test]
async fn text_search_in_a_sealed_block() {
    let belfry = Belfry::start().await;
    let ids = send_samples(&belfry).await;
    let to: Vec<_> = (0..2100).map(|number| format!("user{number}")).collect();
    let crowd =
        send(&belfry, json!({"channel": "log", "to": to, "body": "To everyone", "delay": "1h"})).await;
    assert_eq!(rows_in(&belfry.store().await, "block_texts").await, 16);
    check_text_search(&belfry, &ids).await;
    assert_eq!(find(&belfry, &[("q", "everyone"), ("limit", "1000")]).await.len(), crowd.len());
    assert_eq!(find(&belfry, &[("q", "USER1234")]).await, [crowd[1234].as_str()]);
}

#[tokio::test]
async fn an_address_is_found_however_it_is_spelt() {
    let belfry = Belfry::start().await;
    belfry.put("/v1/settings", json!({"default_region": "CN"})).await.ok();
    let ids =
        send(&belfry, json!({"channel": "log", "to": ["+8613800000000", "li@example.com"], "body": "x"}))
            .await;
    assert_eq!(find(&belfry, &[("to", "138 0000 0000")]).await, ids[..1]);
    assert_eq!(find(&belfry, &[("to", "li@EXAMPLE.com ")]).await, ids[1..]);
    assert_eq!(ids_of(&belfry.get("/v1/deliveries?to=+8613800000000").await.ok()["items"]), ids[..1]);
}

#[tokio::test]
async fn a_bad_query_is_refused_by_field() {
    let belfry = Belfry::start().await;
    let long = format!("q={}", "x".repeat(257));
    for query in [
        "status=lost",
        "since=today",
        "tag=plain",
        "q=",
        &long,
        "limit=0",
        "limit=x",
        "cursor=7",
        "app=a&app=b",
        "too=x",
    ] {
        belfry.get(&format!("/v1/deliveries?{query}")).await.invalid(query.split('=').next().unwrap());
    }
    let extremes = "since=0000-01-01T00:00:00Z&open_at=9999-01-01T00:00:00Z&message_id=msg_7fffffffffffffff";
    for query in [extremes, "cursor=dlv_0000000000000000", "q=%00%ff&to=%00&reason=%00"] {
        assert_eq!(
            belfry.get(&format!("/v1/deliveries?{query}")).await.ok(),
            json!({"items": [], "next": null})
        );
    }
}
