//! A contact is reached at the address that each channel takes.

use crate::support::*;

/// The route `reach`, which falls back from the channel `push` to `sms`, both on the one mock.
async fn with_push_and_sms() -> (Belfry, Receiver) {
    let (belfry, vendors) = (Belfry::start().await, Receiver::start().await);
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem();
    let push = json!({
        "type": "apns", "team_id": "TEAM123456", "key_id": "KEY1234567", "private_key": key,
        "topic": "com.example.app", "base_url": vendors.url(),
    });
    let sms = json!({
        "type": "twilio", "account_sid": format!("AC{}", "0".repeat(32)), "auth_token": "the-auth-token",
        "from": "+15005550006", "base_url": vendors.url(),
    });
    belfry.put("/v1/channels/push", json!({"provider": push})).await.ok();
    belfry.put("/v1/channels/sms", json!({"provider": sms})).await.ok();
    belfry.put("/v1/routes/reach", json!({"channels": [{"channel": "push"}, {"channel": "sms"}]})).await.ok();
    vendors.answer_with(|request| match &*request.path {
        "/3/device/a11e" => Answer::ok(),
        "/3/device/dead" => Answer::status(410).body(r#"{"reason": "Unregistered"}"#),
        _ => Answer::status(201).body(r#"{"sid": "SM1"}"#),
    });
    (belfry, vendors)
}

#[tokio::test]
async fn a_route_falls_back_to_the_address_that_works_and_drops_a_dead_token() {
    let (belfry, _vendors) = with_push_and_sms().await;
    let phone = "+8613800000000";
    for (name, addresses, channel, to, attempts) in [
        ("both", json!({"apns": "a11e", "phone": phone}), "push", "a11e", 1),
        ("no-app", json!({"phone": phone}), "sms", phone, 1),
        ("uninstalled", json!({"apns": "dead", "phone": phone}), "sms", phone, 2),
    ] {
        belfry.put(&format!("/v1/contacts/{name}"), json!({"addresses": addresses})).await.ok();
        let id = belfry.send_one(json!({"route": "reach", "to": {"contact": name}, "body": "hi"})).await;
        let sent = belfry.ends_as(&id, "sent").await;
        assert_eq!([&sent["contact"], &sent["channel"], &sent["to"]], [name, channel, to]);
        assert_eq!(sent["attempts"].as_array().unwrap().len(), attempts);
    }
    assert_eq!(belfry.get("/v1/contacts/uninstalled").await.ok()["addresses"], json!({"phone": phone}));
}

#[tokio::test]
async fn a_missing_address_is_a_recorded_reason_and_addresses_are_read_at_each_attempt() {
    let (belfry, vendors) = with_push_and_sms().await;
    belfry.switch("sms", "pause").await;
    let set_phone = async |name: &str, phone: &str| {
        belfry.put(&format!("/v1/contacts/{name}"), json!({"addresses": {"phone": phone}})).await.ok();
    };
    belfry.put("/v1/contacts/unknown", json!({})).await.ok();
    set_phone("moved", "+8613800000001").await;
    set_phone("gone", "+8613800000002").await;
    let to = ["unknown", "moved", "gone"].map(|name| json!({"contact": name}));
    let ids = belfry.fan_out(json!({"channel": "sms", "to": to, "body": "hi"})).await;
    assert_eq!(belfry.ends_as(&ids[0], "dead").await["reason"], "the contact has no phone address");

    set_phone("unknown", "+8613800000003").await;
    belfry.act_on(&ids[0], "retry").await.expect(202);
    set_phone("moved", "+8613800000004").await;
    belfry.act_on(&ids[2], "cancel").await.ok();
    belfry.delete("/v1/contacts/gone").await.ok();
    belfry.act_on(&ids[2], "retry").await.expect(202);
    belfry.switch("sms", "resume").await;
    assert_eq!(belfry.ends_as(&ids[0], "sent").await["to"], "+8613800000003");
    assert_eq!(belfry.ends_as(&ids[1], "sent").await["to"], "+8613800000004");
    assert_eq!(belfry.ends_as(&ids[2], "dead").await["reason"], "its contact has been deleted");
    assert_eq!(vendors.count(), 2);
}

#[tokio::test]
async fn a_contacts_locale_picks_the_variant_unless_the_message_names_one() {
    let (belfry, receiver) = with_hook(json!({})).await;
    let variants = json!([{"locale": "zh", "body": "你好"}, {"locale": "de", "body": "Hallo"}]);
    belfry.put("/v1/templates/greet", json!({"body": "Hello", "variants": variants})).await.ok();
    belfry.put("/v1/contacts/li", json!({"locale": "zh-CN"})).await.ok();
    let shop = belfry.app("shop", json!({"targets": ["channel:hook"], "contacts": true})).await;
    for locale in [json!(null), json!("de")] {
        let message =
            json!({"channel": "hook", "to": {"contact": "li"}, "template": "greet", "locale": locale});
        shop.ends_as(&shop.send_one(message).await, "sent").await;
    }
    assert_eq!(receiver.bodies(), ["你好", "Hallo"]);
    assert_eq!(receiver.received()[0].json()["to"], "li");
}
