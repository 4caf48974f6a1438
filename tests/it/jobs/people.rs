use super::*;

#[tokio::test]
async fn an_import_adds_to_contacts_and_takes_back_no_opt_out() {
    let (belfry, receiver) = with_hook(json!({})).await;
    belfry.put("/v1/settings", json!({"default_region": "CN"})).await.ok();
    belfry.put("/v1/categories/news", json!({})).await.ok();
    belfry
        .put("/v1/contacts/li", json!({"addresses": {"email": "li@example.com"}, "opt_out": ["news"]}))
        .await
        .ok();
    let csv = "ID,Email,手机,Time Zone,Quiet hours,Opt-outs,Shoe size\nli,,138 0000 0000,,,\njo,jo@example.com,,Europe/Berlin,22:00-07:00,\n\
               mo,not mail,,,,\nal,,,,,yes\nli,other@example.com,,,,\n";
    let upload = upload(&belfry, csv).await;
    let mut request = json!({"kind": "import", "upload": upload, "contact_column": "id", "columns": {"phone": "手机"}, "dry_run": true});
    assert_eq!(counts(&run(&belfry, request.clone()).await), [5, 2, 2, 1]);
    belfry.get("/v1/contacts/jo").await.expect(404);

    request["dry_run"] = false.into();
    let job = run(&belfry, request).await;
    assert_eq!(job["ignored_columns"], json!(["shoe_size"]));
    assert_eq!(job["problems"][1]["cause"], "opt_out: there is no category yes");
    assert!(job["problems"][0]["cause"].as_str().unwrap().starts_with("addresses.email: "), "{job}");
    let li = belfry.get("/v1/contacts/li").await.ok();
    assert_eq!(li["addresses"], json!({"email": "li@example.com", "phone": "+8613800000000"}));
    assert_eq!(li["opt_out"], json!(["news"]));
    assert_eq!(
        belfry.get("/v1/contacts/jo").await.ok()["quiet_hours"],
        json!({"from": "22:00", "to": "07:00"})
    );

    let message = json!({"channel": "hook", "body": "News", "category": "news", "priority": "high"});
    let broadcast =
        json!({"kind": "broadcast", "upload": upload, "contact_column": "id", "message": message});
    assert_eq!(counts(&run(&belfry, broadcast).await), [5, 2, 2, 1]);
    assert_eq!(receiver.wait_for(1).await[0].json()["to"], "jo");
    assert_eq!(deliveries(&belfry, "status=suppressed").await[0]["contact"], "li");
}

#[tokio::test]
async fn erasing_a_contact_leaves_no_trace_of_them_and_spares_others() {
    let (belfry, receiver) = with_hook(json!({})).await;
    belfry.put("/v1/contacts/lilei", json!({"addresses": {"email": "lilei@example.com"}})).await.ok();
    let mut messages = Vec::new();
    for message in [
        json!({"channel": "hook", "to": {"contact": "lilei"}, "body": "Dear lilei"}),
        json!({"channel": "hook", "to": "lilei@example.com", "body": "Dear lilei", "delay": "1h"}),
        json!({"channel": "hook", "to": [{"address": "lilei@example.com", "data": {"name": "lilei"}}, "jo@example.com"], "body": "Dear all"}),
    ] {
        messages.push(belfry.post("/v1/messages", message).await.ok()["id"].take());
    }
    receiver.wait_for(3).await;
    let upload = upload(&belfry, "email,name\nLiLei@Example.com,lilei\njo@example.com,Jo\n").await;

    assert_eq!(run(&belfry, json!({"kind": "erase", "contact": "lilei", "dry_run": true})).await["total"], 3);
    belfry.get("/v1/contacts/lilei").await.ok();
    assert_eq!(counts(&run(&belfry, json!({"kind": "erase", "contact": "lilei"})).await), [3, 3, 0, 0]);
    belfry.get("/v1/contacts/lilei").await.expect(404);
    assert_eq!(deliveries(&belfry, "status=cancelled").await.len(), 1);

    let message = json!({"channel": "hook", "body": "Sale"});
    let preview = json!({"kind": "broadcast", "upload": upload, "to_column": "email", "message": message, "dry_run": true});
    let mut shown = run(&belfry, preview).await.to_string();
    let messages = messages.iter().map(|id| format!("/v1/messages/{}", id.as_str().unwrap()));
    for path in messages.chain(["/v1/deliveries".into(), "/v1/jobs".into(), "/v1/audit".into()]) {
        shown += &belfry.get(&path).await.ok().to_string();
    }
    assert!(!shown.to_lowercase().contains("lilei"), "{shown}");
    assert!(shown.contains("jo@example.com") && shown.contains("Dear all"), "{shown}");
}

#[tokio::test]
async fn a_broadcast_under_way_leaves_out_whoever_is_erased_meanwhile() {
    let (belfry, receiver) = with_hook(json!({"paused": true})).await;
    let upload = upload(&belfry, &format!("Title\nto\n{}\nli@example.com", recipients(39).join("\n"))).await;
    let message = json!({"channel": "hook", "body": "Sale"});
    let request = json!({"kind": "broadcast", "upload": upload, "to_column": "to", "message": message});
    let job = belfry.post("/v1/jobs", request).await.expect(202);
    job_when(&belfry, &job, |job| job["done"] != 0).await;
    run(&belfry, json!({"kind": "erase", "to": "li@example.com"})).await;

    belfry.switch("hook", "resume").await;
    assert_eq!(counts(&job_when(&belfry, &job, |job| job["status"] == "done").await), [40, 39, 1, 0]);
    let mut reached: Vec<_> =
        receiver.wait_for(39).await.iter().map(|sent| text(&sent.json()["to"])).collect();
    reached.sort();
    assert_eq!(reached, recipients(39));
}

#[tokio::test]
async fn erasing_an_address_waits_for_a_call_under_way() {
    let (belfry, receiver) = with_hook(json!({})).await;
    receiver.answer(Answer::hang());
    let addresses = json!({"email": "li@example.com", "phone": "+8613800000000"});
    belfry.put("/v1/contacts/li", json!({"addresses": addresses})).await.ok();
    belfry.post("/v1/messages", json!({"channel": "hook", "to": "+8613800000000", "body": "x"})).await.ok();
    receiver.wait_for(1).await;
    let job = belfry.post("/v1/jobs", json!({"kind": "erase", "to": "+86 138 0000 0000"})).await.expect(202);
    assert_eq!(job_when(&belfry, &job, |job| job["total"] == 1).await["status"], "running");
    receiver.release();
    job_when(&belfry, &job, |job| job["status"] == "done").await;
    assert_eq!(deliveries(&belfry, "").await[0]["to"], Value::Null);
    assert_eq!(belfry.get("/v1/contacts/li").await.ok()["addresses"], json!({"email": "li@example.com"}));
}
