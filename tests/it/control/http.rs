//! What holds for every request, and what is served besides the API.

use crate::support::*;

#[tokio::test]
async fn every_refusal_is_a_problem_document() {
    let belfry = Belfry::start().await;
    let deep = format!(r#"{{"options": {}1{}}}"#, r#"{"a":"#.repeat(5000), "}".repeat(5000));
    for (method, path, body, status) in [
        ("PUT", "/v1/templates/t", b"{".to_vec(), 400),
        ("PUT", "/v1/templates/t", b"{\"body\": \"\xff\"}".to_vec(), 400),
        ("PUT", "/v1/templates/t", b"[]".to_vec(), 422),
        ("PUT", "/v1/templates/t", deep.into_bytes(), 422),
        ("PUT", "/v1/contacts/c", vec![b' '; 70_000], 413),
        ("GET", "/v1/templates?sort=name", Vec::new(), 422),
        ("GET", "/v1/templates/%ff", Vec::new(), 404),
        ("GET", "/v1/nothing", Vec::new(), 404),
        ("PATCH", "/v1/channels/log", Vec::new(), 405),
    ] {
        let reply = belfry.raw(method, path, body).await;
        assert_eq!(reply.header("content-type"), "application/problem+json", "{method} {path}");
        assert_eq!(reply.expect(status)["status"], status);
    }
    assert_eq!(belfry.raw("PATCH", "/v1/settings", "").await.header("allow"), "GET, PUT");
    belfry.raw("PUT", "/v1/templates/t", "\u{feff}{}\r\n").await.expect(201);
}

#[tokio::test]
async fn the_reference_is_open_to_all_and_needs_no_network() {
    let belfry = Belfry::start().await;
    let visitor = belfry.anonymous();
    assert_eq!(visitor.get("/openapi.json").await.ok(), super::run(&belfry, "openapi").await.json());
    assert_eq!(visitor.get("/docs").await.header("location"), "docs/");
    let page = visitor.get("/docs/").await;
    assert!(page.header("content-security-policy").contains("script-src 'self';"));
    let files: Vec<_> =
        page.text.split(" src=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(!files.is_empty());
    for file in files {
        visitor.get(&format!("/docs/{file}")).await.expect(200);
    }
}

#[tokio::test]
async fn the_admin_ui_opens_at_any_of_its_addresses_and_its_assets_are_packed_and_cached() {
    let belfry = Belfry::start().await;
    let browser = belfry.anonymous().with_header("accept", "text/html");
    let page = browser.get("/channels/ops.mail").await;
    assert_eq!(
        (&page.text, page.header("cache-control")),
        (&belfry.anonymous().get("/").await.text, "no-cache")
    );
    assert!(page.header("content-security-policy").contains("script-src 'self';"));
    for missing in ["/assets/gone.js", "/v1/gone"] {
        browser.get(missing).await.expect(404);
    }

    let script = page.text.split(" src=\"").nth(1).unwrap().split('"').next().unwrap();
    let plain = browser.get(script).await;
    assert!(plain.header("cache-control").contains("immutable"));
    let as_sent = reqwest::Client::builder().no_proxy().no_gzip().build().unwrap();
    let packed = as_sent.get(belfry.url() + script).header("accept-encoding", "gzip").send().await.unwrap();
    let packed = packed.bytes().await.unwrap();
    assert!(std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap() == plain.text);
}
