use super::*;

#[tokio::test]
async fn an_upload_tells_its_columns_or_why_it_cannot_be_read() {
    let belfry = Belfry::start().await;
    let gbk = encoding_rs::GBK.encode("客户名单\r\n手机,姓名\r\n013800138000,李雷\r\n").0.into_owned();
    assert!(belfry.raw("POST", "/v1/uploads", gbk.clone()).await.invalid("encoding").contains("line 1"));
    let csv = belfry.raw("POST", "/v1/uploads?encoding=gbk", gbk).await.expect(201);
    assert_eq!((&csv["columns"], &csv["rows"]), (&json!(["手机", "姓名"]), &json!(1)));
    assert_eq!(csv["sample"], json!([["013800138000", "李雷"]]));

    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet().write(0, 0, "Read me").unwrap();
    book.add_worksheet().set_name("People").unwrap().write_column(0, 0, ["Phone", "007"]).unwrap();
    let bytes = book.save_to_buffer().unwrap();
    belfry.raw("POST", "/v1/uploads?sheet=nope", bytes.clone()).await.invalid("sheet");
    let xlsx = belfry.raw("POST", "/v1/uploads?sheet=people", bytes).await.expect(201);
    assert_eq!((&xlsx["sheets"], &xlsx["sample"]), (&json!(["Sheet1", "People"]), &json!([["007"]])));

    belfry.raw("POST", "/v1/uploads", "").await.invalid("file");
    belfry.raw("POST", "/v1/uploads", format!("to{}x\n", ",".repeat(300))).await.expect(413);
    let form = belfry.with_header("content-type", "multipart/form-data; boundary=b");
    form.raw("POST", "/v1/uploads", "--b\r\n").await.expect(415);
}

#[tokio::test]
async fn an_upload_is_kept_while_a_job_needs_it_and_then_removed_from_the_database() {
    let (mut belfry, _receiver) = with_hook(json!({})).await;
    let id = upload(&belfry, "to\nli\n").await;
    let (path, message) = (
        format!("/v1/uploads/{}", id.as_str().unwrap()),
        json!({"channel": "hook", "body": "1234", "sensitive": true}),
    );
    let later = json!({"kind": "broadcast", "upload": id, "to_column": "to", "message": message, "start_at": "2100-01-01T00:00:00Z"});
    let job = belfry.post("/v1/jobs", later).await.expect(202);
    assert_eq!(
        (&job["samples"], &job["request"]["message"]["body"]),
        (&json!([]), &json!(belfry::providers::MASK))
    );
    belfry.delete(&path).await.expect(409);
    steer(&belfry, &job, "cancel").await.ok();
    belfry.delete(&path).await.expect(204);
    belfry.get(&path).await.expect(404);

    belfry.restart().await;
    let (store, id) = (belfry.store().await, id.as_str().unwrap().parse().unwrap());
    let has_rows = async || store.read().await.unwrap().upload_chunk(id, 0, false).await.unwrap().is_some();
    until("its rows are deleted", async || !has_rows().await).await;
}
