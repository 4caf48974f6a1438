use std::collections::HashSet;

use super::*;

async fn to_many(client: &Client, recipients: &[String]) -> Value {
    let upload = upload(client, &format!("to\n{}", recipients.join("\n"))).await;
    json!({"kind": "broadcast", "upload": upload, "to_column": "to", "message": {"channel": "hook", "body": "Sale"}})
}

#[tokio::test]
async fn the_preview_shows_what_the_broadcast_then_does() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let template =
        json!({"body": "{{ greeting }} {{ firstName }}, code {{ code }}, {{ 10 // (parts | int) }} each"});
    belfry.put("/v1/templates/sale", template).await.ok();
    let csv = "\u{feff}January\r\n\r\nE-Mail ;FIRST NAME;Code;Parts\r\nli@example.com;Li;007;1\r\n;Nobody;1;1\r\n\
               jo@example.com;Jo;1,38E+10;1\r\nLI@example.com;Li;008;1\r\nmo@example.com;Mo;9;0\r\n\
               mo@example.com;{{ Mo }};9;2\r\n";
    let message = json!({"channel": "hook", "template": "sale", "data": {"greeting": "Hi"}});
    let mut request = json!({"kind": "broadcast", "upload": upload(&belfry, csv).await, "to_column": "email", "message": message, "dry_run": true});

    let preview = run(&belfry, request.clone()).await;
    assert_eq!(counts(&preview), [6, 2, 3, 1]);
    assert_eq!(preview["samples"][0]["body"], "Hi Li, code 007, 10 each");
    assert_eq!(preview["samples"].as_array().unwrap().len(), 2, "a repeated row is no sample");
    let problems = belfry.get(&format!("{}/problems?limit=3", path(&preview))).await.ok();
    for (index, (item, cause)) in
        [("row 5", "no recipient"), ("row 6", "rounded"), ("row 7", "repeats")].into_iter().enumerate()
    {
        let problem = &problems["items"][index];
        assert!(problem["item"] == item && problem["cause"].as_str().unwrap().contains(cause), "{problem}");
    }
    let rest = format!("{}/problems?cursor={}", path(&preview), problems["next"].as_str().unwrap());
    assert_eq!(belfry.get(&rest).await.ok()["items"][0]["item"], "row 8");
    assert!(deliveries(&belfry, "").await.is_empty());

    request["dry_run"] = false.into();
    let job = run(&belfry, request).await;
    assert_eq!((counts(&job), &job["problems"]), (counts(&preview), &preview["problems"]));
    let mut bodies: Vec<_> =
        receiver.wait_for(2).await.iter().map(|sent| sent.json()["body"].to_string()).collect();
    bodies.sort();
    assert_eq!(bodies, [r#""Hi Li, code 007, 10 each""#, r#""Hi {{ Mo }}, code 9, 5 each""#]);
    let sent = deliveries(&belfry, &format!("tag=belfry.job:{}", job["id"].as_str().unwrap())).await;
    assert_eq!((sent.len(), &sent[0]["priority"]), (2, &json!("low")));
}

#[tokio::test]
async fn a_broadcast_that_cannot_work_is_refused_at_once() {
    let (belfry, _receiver) = with_hook(json!({})).await;
    belfry.put("/v1/templates/sale", json!({"body": "{{ name }}"})).await.ok();
    let request = to_many(&belfry, &recipients(2)).await;
    for (part, value, field, cause) in [
        ("to_column", json!("phone"), "to_column", "the file has to"),
        ("upload", json!("upl_0000000000000001"), "upload", "no such upload"),
        ("topic", json!("orders"), "topic", "not a field of broadcast"),
        ("message", json!({"channel": "gone"}), "message.channel", "gone"),
        ("message", json!({"channel": "hook", "delay": "1h"}), "message.delay", "start_at"),
        ("message", json!({"channel": "hook", "template": "sale"}), "message", "row 2"),
    ] {
        let mut bad = request.clone();
        bad[part] = value;
        let said = belfry.post("/v1/jobs", bad).await.invalid(field);
        assert!(said.contains(cause), "{said}");
    }
}

#[tokio::test]
async fn a_broadcast_waits_for_its_channel_and_cancelling_it_leaves_nothing_to_send() {
    let (belfry, receiver) = with_hook(json!({"paused": true})).await;
    let job = belfry.post("/v1/jobs", to_many(&belfry, &recipients(600)).await).await.expect(202);
    job_when(&belfry, &job, |job| job["done"] != 0).await;
    // Another job gets through the whole file meanwhile.
    let mut dry = to_many(&belfry, &recipients(600)).await;
    dry["dry_run"] = true.into();
    run(&belfry, dry).await;

    let handed_over = steer(&belfry, &job, "cancel").await.ok()["done"].as_u64().unwrap();
    assert!(handed_over <= 16, "{handed_over}");
    until_there_are(&belfry, handed_over as usize, "status=cancelled").await;
    assert_eq!((deliveries(&belfry, "status=pending").await.len(), receiver.count()), (0, 0));
}

#[tokio::test]
async fn a_broadcast_fails_without_using_up_rows_and_can_be_resumed() {
    let (belfry, receiver) = with_hook(json!({"paused": true})).await;
    let mut request = to_many(&belfry, &recipients(40)).await;
    request["message"] = json!({"channel": "hook", "body": "Sale", "category": "news"});
    belfry.put("/v1/categories/news", json!({})).await.ok();
    let job = belfry.post("/v1/jobs", request).await.expect(202);
    belfry.delete("/v1/categories/news").await.ok();
    belfry.webhook("hook", &receiver, json!({})).await;
    let failed = job_when(&belfry, &job, |job| job["status"] == "failed").await;
    assert_eq!(failed["error"], "message.category: there is no category news");

    belfry.put("/v1/categories/news", json!({})).await.ok();
    steer(&belfry, &job, "resume").await.ok();
    assert_eq!(counts(&job_when(&belfry, &job, |job| job["status"] == "done").await), [40, 40, 0, 0]);
}

/// Starts a broadcast whose last rows repeat its first, and holds it in the middle.
async fn start_and_hold(belfry: &Belfry, receiver: &Receiver) -> Value {
    let mut answered = 0..150;
    receiver.answer_with(move |_| answered.next().map_or(Answer::hang(), |_| Answer::ok()));
    let request = to_many(belfry, &[recipients(2000), recipients(20)].concat()).await;
    let job = belfry.post("/v1/jobs", request).await.expect(202);
    receiver.wait_for(151).await;
    assert!(belfry.get(&path(&job)).await.ok()["done"].as_u64().unwrap() < 2000);
    job
}

async fn assert_each_has_one_delivery(belfry: &Belfry, receiver: &Receiver, job: &Value) {
    assert_eq!(counts(&job_when(belfry, job, |job| job["status"] == "done").await), [2020, 2000, 0, 20]);
    until_there_are(belfry, 0, "status=pending").await;
    let sent = |request: &Received| {
        (request.json()["to"].as_str().unwrap().to_owned(), request.headers["webhook-id"].clone())
    };
    let distinct: HashSet<_> = receiver.received().iter().map(sent).collect();
    let mut reached: Vec<_> = distinct.into_iter().map(|(to, _)| to).collect();
    reached.sort();
    assert_eq!(reached, recipients(2000));
}

#[tokio::test]
async fn killed_in_the_middle_it_misses_nobody_and_gives_nobody_a_second_delivery() {
    let (mut belfry, receiver) = tokio::join!(Belfry::builder().sqlite().start(), Receiver::start());
    belfry.webhook("hook", &receiver, json!({"concurrency": 16})).await;
    let job = start_and_hold(&belfry, &receiver).await;
    belfry.kill();
    receiver.answer(Answer::ok());
    belfry.boot().await;
    assert_each_has_one_delivery(&belfry, &receiver, &job).await;
}

mod cluster {
    use super::*;

    #[tokio::test]
    #[ignore = "needs MySQL"]
    async fn another_node_takes_over_a_dead_leaders_broadcast() {
        required_env("BELFRY_TEST_MYSQL_URL");
        let (mut leader, receiver) = with_hook(json!({"concurrency": 16})).await;
        let job = start_and_hold(&leader, &receiver).await;
        leader.kill();
        receiver.answer(Answer::ok());
        assert_each_has_one_delivery(&leader.second_node().await, &receiver, &job).await;
    }
}
