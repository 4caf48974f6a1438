//! A channel's `provider` object: its errors, its secrets and its schema.

use belfry::providers::{MASK, OutboundConfig, PROVIDER_TYPES, ProviderConfig};
use serde_json::{Value, json};
use utoipa::PartialSchema;

use super::{config, try_build};

const KEY: &str = "whsec_ZmFrZS1uZXctc2VjcmV0LTAwMDAwMDAw";
const OLD_KEY: &str = "whsec_ZmFrZS1vbGQtc2VjcmV0LTAwMDAwMDAw";

fn webhook(mut settings: Value) -> Value {
    settings["type"] = "webhook".into();
    settings.as_object_mut().unwrap().entry("url").or_insert("http://hooks.test/a".into());
    settings
}

#[test]
fn a_wrong_shape_is_named() {
    for (settings, expected) in [
        (json!({"type": "fax"}), "type: expected one of webhook, smtp"),
        (json!({"type": "webhook"}), "missing field `url`"),
        (json!({"type": "log", "level": 1}), "unknown field `level`"),
        (json!({"type": "pull", "visibility": 5}), "visibility: invalid type"),
        (webhook(json!({"expect": {"status": ["ok"]}})), "expect.status[0]: invalid type"),
        (webhook(json!({"payload": "raw"})), "payload: expected \"envelope\""),
    ] {
        let error = serde_json::from_value::<ProviderConfig>(settings).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_wrong_value_is_named_and_never_quoted() {
    let smtp = |url: &str| json!({"type": "smtp", "url": url, "from": "a@example.com"});
    for (settings, field) in [
        (webhook(json!({"url": "ftp://hooks.test/hunter2"})), "url"),
        (webhook(json!({"url": "http://{{ host }}/hunter2"})), "url"),
        (webhook(json!({"url": "http://hooks.test{{ rest }}"})), "url"),
        (webhook(json!({"secret": "hunter2"})), "secret"),
        (webhook(json!({"headers": {"X-Key": "hunter2\r\nX: y"}})), "headers.X-Key"),
        (webhook(json!({"headers": {"Webhook-Id": "1"}})), "headers.Webhook-Id"),
        (webhook(json!({"payload": {"template": "{{"}})), "payload.template"),
        (webhook(json!({"expect": {"json": {"code": 0}}})), "expect.json"),
        (smtp("smtp://user:hunter2@mail.test"), "url"),
        (smtp("smtps://user:hunter2/#@mail.test"), "url"),
        (json!({"type": "telegram", "token": ""}), "token"),
        (json!({"type": "telegram", "token": "hunter2\n"}), "token"),
        (json!({"type": "ntfy", "topic": "a/b"}), "topic"),
        (json!({"type": "fcm", "service_account": "hunter2"}), "service_account"),
        (json!({"type": "pull", "max_receives": 0}), "max_receives"),
    ] {
        let invalid = try_build(settings, &OutboundConfig::default()).err().expect(field);
        assert!(invalid.field == field && !invalid.cause.contains("hunter2"), "{invalid}");
    }
}

#[test]
fn only_the_secret_parts_of_a_url_are_masked() {
    for (url, masked) in [
        ("https://billing.internal/hooks/order-paid-v2", "https://billing.internal/hooks/order-paid-v2"),
        ("https://key:@h.test/", "https://********:@h.test/"),
        ("https://key:key@h.test/", "https://********:********@h.test/"),
        ("https://Ab3dEf6hIj9kLm:X@h.test/", "https://********:********@h.test/"),
        ("https://u:p@h.test/a?key=k&id={{ id }}", "https://u:********@h.test/a?key=********&id={{ id }}"),
        (
            "https://token@h.test/hook/Ab3dEf6hIj9kLm/{{ order_number_2 }}",
            "https://********@h.test/hook/********/{{ order_number_2 }}",
        ),
        ("https://h.test/3f2b8c1e-7a4d-4e9b-8c2f-1a2b3c4d5e6f", "https://h.test/********"),
    ] {
        assert_eq!(json!(config(webhook(json!({"url": url}))).masked())["url"], masked);
    }
    let smtp =
        config(json!({"type": "smtp", "url": "smtp://u@x.test:p@h.test?tls=required", "from": "a@x.test"}));
    assert_eq!(json!(smtp.masked())["url"], "smtp://u@x.test:********@h.test?tls=required");
}

#[test]
fn masks_keep_secrets_only_for_the_same_destination() {
    let headers = |key: &str| json!({"Authorization": key, "Accept": "*/*"});
    let stored = config(webhook(json!({"secret": OLD_KEY, "headers": headers("Bearer abc")})));
    assert_eq!(json!(stored.masked())["headers"], headers(MASK));
    let kept = |settings, stored| {
        let mut new = config(webhook(settings));
        new.keep_secrets(stored).map(|()| json!(new)).map_err(|invalid| invalid.field)
    };
    assert_eq!(kept(json!({"secret": MASK, "headers": headers(MASK)}), Some(&stored)), Ok(json!(stored)));
    assert_eq!(kept(json!({"secret": MASK}), None), Err("secret".into()));
    assert_eq!(
        kept(json!({"secret": MASK, "url": "http://other.test/a"}), Some(&stored)),
        Err("secret".into())
    );
    assert_eq!(kept(json!({"headers": {"X-Echo": MASK}}), Some(&stored)), Err("headers.X-Echo".into()));
    let rotated = kept(json!({"secret": KEY, "previous_secret": MASK}), Some(&stored)).unwrap();
    assert_eq!([&rotated["secret"], &rotated["previous_secret"]], [KEY, OLD_KEY]);
}

#[test]
fn the_schema_describes_every_field_of_every_type() {
    let schema = json!(ProviderConfig::schema());
    let types = schema["oneOf"].as_array().unwrap();
    assert_eq!(types.len(), PROVIDER_TYPES.len());
    for (schema, kind) in types.iter().zip(PROVIDER_TYPES) {
        assert_eq!(schema["properties"]["type"]["enum"], json!([kind]));
        for (name, field) in schema["properties"].as_object().unwrap().iter().skip(1) {
            assert!(field.to_string().contains("description"), "{kind}.{name}");
        }
    }
}
