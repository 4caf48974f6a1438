use super::{find, once, rows_in, send};
use crate::support::{Answer, Belfry, Receiver, Value, eventually, json};

fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[tokio::test]
async fn a_timeline_tells_each_attempt() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    receiver.answer_next([Answer::status(503).body("try later")]);
    belfry.webhook("hook", &receiver, json!({"retry": {"delays": ["10ms"]}})).await;
    let ids = send(&belfry, json!({"channel": "hook", "body": "x"})).await;

    let delivery = once(&belfry, &ids[0], "status", "sent").await;
    assert_eq!(column(&delivery["timeline"], "kind"), json!(["accepted", "attempt", "attempt", "finished"]));
    assert_eq!(column(&delivery["attempts"], "outcome"), json!(["transient", "accepted"]));
    assert_eq!(column(&delivery["attempts"], "code"), json!([503, 200]));
    assert_eq!(delivery["attempts"][0]["reply"], "try later");
    assert_eq!(delivery["waiting_for"], Value::Null);
}

#[tokio::test]
async fn a_pending_delivery_says_what_it_waits_for() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({"paused": true})).await;
    let ordered = json!({"channel": "hook", "body": "x", "ordering_key": "k"});
    let (head, behind) = (send(&belfry, ordered.clone()).await, send(&belfry, ordered).await);
    let later = send(
        &belfry,
        json!({"channel": "hook", "body": "x", "send_at": "2036-01-01T00:00:00Z", "ttl": "1h"}),
    );

    assert_eq!(
        once(&belfry, &later.await[0], "waiting_for", "schedule").await["due"],
        "2036-01-01T00:00:00Z"
    );
    assert_eq!(once(&belfry, &behind[0], "waiting_for", "order").await["blocked_by"], head[0]);
    let listed = belfry.get("/v1/deliveries?status=pending").await.ok();
    assert_eq!(column(&listed["items"], "waiting_for"), json!(["schedule", "order", "paused"]));
}

#[tokio::test]
async fn data_reads_back_byte_for_byte_unless_it_is_sensitive() {
    let belfry = Belfry::start().await;
    let data = r#"{"z":  12345678901234567890123, "a": [1.50, "\u00e9"]}"#;
    for sensitive in [false, true] {
        let message = format!(
            r#"{{"channel": "log", "title": "1.50", "data": {data}, "to": {{"address": "li", "data": {data}}},
                "sensitive": {sensitive}, "delay": "1h"}}"#
        );
        let accepted = belfry.raw("POST", "/v1/messages", message).await.expect(202);
        let ids = [("messages", &accepted["id"]), ("deliveries", &accepted["deliveries"][0]["id"])];
        for (kind, id) in ids {
            let text = belfry.get(&format!("/v1/{kind}/{}", id.as_str().unwrap())).await.text;
            assert_eq!((text.contains(data), text.contains(r#""1.50""#)), (!sensitive, !sensitive), "{text}");
        }
    }
}

#[tokio::test]
async fn an_app_sees_nothing_of_another() {
    let belfry = Belfry::start().await;
    let app = json!({"targets": ["channel:log"]});
    let (shop, bank) = (belfry.app("shop", app.clone()).await, belfry.app("bank", app).await);
    let ids = send(&shop, json!({"channel": "log", "body": "x"})).await;
    let message = once(&shop, &ids[0], "status", "sent").await["message_id"].as_str().unwrap().to_owned();

    let clerk = belfry.user("clerk", json!({"role": "viewer", "apps": ["bank"]})).await;
    for outsider in [bank, clerk] {
        outsider.get(&format!("/v1/deliveries/{}", ids[0])).await.expect(404);
        outsider.get(&format!("/v1/messages/{message}")).await.expect(404);
        outsider.get("/v1/overview").await.expect(403);
        assert_eq!(find(&outsider, &[("app", "shop")]).await, [""; 0]);
        assert_eq!(find(&outsider, &[("message_id", &message)]).await, [""; 0]);
        assert_eq!(outsider.get("/v1/deliveries.csv").await.text.lines().count(), 1);
    }
    assert_eq!(find(&shop, &[]).await, ids);
}

#[tokio::test]
async fn an_export_spans_pages_and_holds_no_formula() {
    let belfry = Belfry::start().await;
    let to: Vec<_> = (0..1001).map(|number| format!("@user{number}")).collect();
    send(&belfry, json!({"channel": "log", "to": to, "body": "=1+1,\"订单\"\nok", "delay": "1h"})).await;

    let export = belfry.get("/v1/deliveries.csv?channel=log").await;
    assert_eq!(export.header("content-type"), "text/csv; charset=utf-8");
    let rows: Vec<Value> =
        csv::Reader::from_reader(export.text.as_bytes()).deserialize().map(cells).collect();
    assert_eq!(rows.len(), 1001);
    assert_eq!((&rows[1000]["to"], &rows[0]["preview"]), (&json!("'@user0"), &json!("'=1+1,\"订单\"\nok")));
}

fn cells(row: csv::Result<std::collections::BTreeMap<String, String>>) -> Value {
    json!(row.unwrap())
}

#[tokio::test]
async fn dead_letters_are_grouped_by_channel_and_cause() {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    receiver.answer_with(|request| Answer::status(if request.json()["body"] == "big" { 413 } else { 400 }));
    let mut ids = Vec::new();
    for (channel, body) in [("a", "bad"), ("a", "bad"), ("a", "big"), ("b", "bad")] {
        belfry.webhook(channel, &receiver, json!({})).await;
        ids.extend(send(&belfry, json!({"channel": channel, "body": body})).await);
        once(&belfry, ids.last().unwrap(), "status", "dead").await;
    }

    let groups = belfry.get("/v1/dead-letters").await.ok();
    assert_eq!(column(&groups["items"], "count"), json!([2, 1, 1]));
    assert_eq!(column(&groups["items"], "channel"), json!(["a", "b", "a"]));
    assert_eq!(groups["complete"], true);
    let filter = groups["items"][0]["filter"].as_object().unwrap();
    let filter: Vec<_> = filter.iter().map(|(key, value)| (key.as_str(), value.as_str().unwrap())).collect();
    assert_eq!(find(&belfry, &filter).await, [ids[1].as_str(), &ids[0]]);
    let stranger = belfry.app("stranger", json!({})).await;
    assert_eq!(stranger.get("/v1/dead-letters").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn the_overview_sums_traffic_and_an_idle_node_adds_nothing() {
    let mut belfry = Belfry::start().await;
    belfry.restart().await;
    assert_eq!(rows_in(&belfry.store().await, "rollups").await, 0);
    send(&belfry, json!({"channel": "log", "to": ["a", "b"], "body": "x"})).await;

    let overview = eventually("the overview has it", async || {
        Some(belfry.get("/v1/overview?range=1d").await.ok()).filter(|overview| overview["total"]["sent"] == 2)
    });
    let overview = overview.await;
    assert_eq!((&overview["step"], overview["points"].as_array().unwrap().len()), (&json!("5m"), 288));
    assert_eq!(overview["total"]["accepted"], 1);
    assert!(overview["total"]["latency_p99_ms"].as_f64().unwrap() > 0.0);
    assert_eq!(belfry.get("/v1/overview?range=0s").await.ok()["points"].as_array().unwrap().len(), 1);
    belfry.get("/v1/overview?range=31d").await.invalid("range");
}

#[tokio::test]
async fn a_message_gives_its_tags_once_however_many_deliveries_it_has() {
    let belfry = Belfry::start().await;
    let message = json!({"channel": "log", "body": "x", "to": ["li", "mo"], "tags": {"shop": "eu"}});
    let id = belfry.submit(message).await.expect(202)["id"].take();
    let stored = belfry.get(&format!("/v1/messages/{}", id.as_str().unwrap())).await.ok();
    assert_eq!(stored["tags"], json!({"shop": "eu"}));
    assert_eq!(column(&stored["deliveries"], "tags"), json!([{}, {}]));
}
