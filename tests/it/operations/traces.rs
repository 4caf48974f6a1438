//! A caller's trace goes on to the webhook, and to a collector if there is one.

use crate::support::*;

const TRACE: &str = "1f2e3d4c5b6a79881f2e3d4c5b6a7988";
const CALLER: &str = "a1b2c3d4e5f60718";

fn traceparent(flags: &str) -> String {
    format!("00-{TRACE}-{CALLER}-{flags}")
}

/// The header that reaches the webhook when the caller sends this one.
async fn passed_on(belfry: &Belfry, traceparent: &str, message: Value) -> Option<String> {
    let receiver = Receiver::start().await;
    belfry.webhook("hook", &receiver, json!({})).await;
    belfry.with_header("traceparent", traceparent).post("/v1/messages", message).await.expect(202);
    receiver.wait_for(1).await[0].headers.get("traceparent").cloned()
}

fn plain() -> Value {
    json!({"channel": "hook", "body": "private"})
}

async fn exporting_to(collector: &Receiver) -> Belfry {
    Belfry::builder().env("BELFRY_OTLP_ENDPOINT", collector.url().replace("//", "//li:pw@")).start().await
}

#[tokio::test]
async fn without_a_collector_a_valid_header_is_passed_on_as_it_is() {
    let (belfry, header) = (Belfry::start().await, traceparent("01"));
    let from_the_database = json!({"channel": "hook", "body": "a", "delay": "50ms"});
    assert_eq!(passed_on(&belfry, &header, plain()).await.as_ref(), Some(&header));
    assert_eq!(passed_on(&belfry, &header, from_the_database).await, Some(header));
    assert_eq!(passed_on(&belfry, "00-not-a-trace", plain()).await, None);
}

#[tokio::test]
async fn spans_link_the_caller_to_the_webhook_and_are_sent_before_a_stop() {
    let collector = Receiver::start().await;
    let mut belfry = exporting_to(&collector).await;
    let header = passed_on(&belfry, &traceparent("01"), plain()).await.unwrap();
    let ["00", TRACE, attempt, "01"] = header.split('-').collect::<Vec<_>>()[..] else { panic!("{header}") };
    assert_ne!(attempt, CALLER);
    belfry.stop().await;

    let exports = collector.received();
    assert_eq!(
        (&*exports[0].path, &*exports[0].headers["content-type"]),
        ("/v1/traces", "application/x-protobuf")
    );
    assert_eq!(exports[0].headers["authorization"], "Basic bGk6cHc=");
    let spans: String = exports.iter().map(|export| hex::encode(&export.body)).collect();
    // In protobuf, a span starts with its trace (field 1) and its id (2); its parent is 4 and its name 5.
    let id_of = |parent: &str, name: &str| {
        let end = spans.find(&format!("2208{parent}2a{:02x}{}", name.len(), hex::encode(name))).expect(name);
        assert!(spans[..end - 16].ends_with(&format!("0a10{TRACE}1208")));
        &spans[end - 16..end]
    };
    assert_eq!(id_of(id_of(CALLER, "accept"), "attempt"), attempt);
    assert!(!spans.contains(&hex::encode("private")));
}

#[tokio::test]
async fn a_trace_that_the_caller_does_not_sample_is_carried_and_not_exported() {
    let collector = Receiver::start().await;
    let mut belfry = exporting_to(&collector).await;
    let header = passed_on(&belfry, &traceparent("00"), plain()).await.unwrap();
    assert!(header.contains(TRACE) && header.ends_with("-00"), "{header}");
    belfry.stop().await;
    assert_eq!(collector.count(), 0);
}

#[tokio::test]
async fn a_hung_collector_holds_up_no_message() {
    let collector = Receiver::start().await;
    collector.answer(Answer::hang());
    let soon = Belfry::builder().env("OTEL_BSP_SCHEDULE_DELAY", 10);
    let belfry = soon.env("BELFRY_OTLP_ENDPOINT", collector.url()).start().await;
    passed_on(&belfry, &traceparent("01"), plain()).await.unwrap();
    collector.wait_for(1).await;
    assert!(passed_on(&belfry, &traceparent("01"), plain()).await.unwrap().contains(TRACE));
}
