//! Contacts, and the page on which they choose what they get.

use belfry::catalog::{Catalog, Links};
use belfry::providers::Outbound;

use super::column;
use crate::support::*;

/// The path of the link that a mail to `li` in the category `news` carries.
async fn link(belfry: &Belfry) -> String {
    let links = Links { public_url: Some(String::new()), listen_url: None };
    let outbound = Outbound::new(&Default::default()).unwrap();
    let catalog =
        Catalog::open(belfry.store().await, &SECRET_KEY.parse().unwrap(), outbound, links).await.unwrap();
    catalog.unsubscribe_url(&"li".parse().unwrap(), &"news".parse().unwrap()).unwrap()
}

async fn with_categories() -> Belfry {
    let belfry = Belfry::start().await;
    for (name, required) in [("news", false), ("offers", false), ("bills", true)] {
        belfry.put(&format!("/v1/categories/{name}"), json!({"required": required})).await.ok();
    }
    belfry.put("/v1/contacts/li", json!({"addresses": {"email": "li@example.com"}})).await.ok();
    belfry
}

async fn opt_outs(belfry: &Belfry) -> Value {
    belfry.get("/v1/contacts/li").await.ok()["opt_out"].take()
}

#[tokio::test]
async fn addresses_are_normalised_and_found_as_people_type_them() {
    let belfry = Belfry::start().await;
    belfry.put("/v1/settings", json!({"default_region": "cn"})).await.ok();
    let li = json!({"addresses": {"phone": "138 0000 0000", "email": "Li@Example.com"}});
    assert_eq!(belfry.put("/v1/contacts/u1", li).await.ok()["addresses"]["phone"], "+8613800000000");
    belfry.put("/v1/contacts/u2", json!({})).await.ok();
    for (text, names) in
        [("LI@example", &["u1"][..]), ("138 0000 0000", &["u1"]), ("u", &["u1", "u2"]), ("%25", &[])]
    {
        assert_eq!(
            column(&belfry.get(&format!("/v1/contacts?q={text}")).await.ok(), "name"),
            names,
            "{text}"
        );
    }
}

#[tokio::test]
async fn one_click_unsubscribes_and_nothing_else_does() {
    let belfry = with_categories().await;
    let (link, person) = (link(&belfry).await, belfry.anonymous());
    let page = person.get(&link).await;
    assert!(
        page.text.contains("offers") && !page.text.contains("bills") && !page.text.contains("example.com")
    );
    person.raw("POST", &link.replace("news", "offers"), "List-Unsubscribe=One-Click").await.expect(404);
    assert!(person.get("/preferences/li/%20/x").await.text.contains("This link is not valid"));
    assert_eq!(opt_outs(&belfry).await, json!([]));

    for _ in 0..2 {
        person.raw("POST", &link, "List-Unsubscribe=One-Click").await.expect(200);
    }
    belfry.put("/v1/contacts/li", json!({"locale": "zh-CN"})).await.ok();
    assert_eq!(opt_outs(&belfry).await, json!(["news"]));
    assert!(person.get(&link).await.text.contains("通知偏好设置"));
}

#[tokio::test]
async fn the_page_saves_just_the_choices_that_it_showed() {
    let belfry = with_categories().await;
    belfry.put("/v1/contacts/li", json!({"opt_out": ["news", "retired"]})).await.ok();
    belfry.put("/v1/categories/later", json!({})).await.ok();
    let form = "wanted=news&shown=news&shown=offers&shown=bills&save=";
    assert!(belfry.anonymous().raw("POST", &link(&belfry).await, form).await.text.contains("saved"));
    assert_eq!(opt_outs(&belfry).await, json!(["offers", "retired"]));
}

#[tokio::test]
async fn an_app_without_contacts_can_neither_read_nor_search_their_addresses() {
    let (belfry, vendor) = (with_categories().await, Receiver::start().await);
    vendor.answer(Answer::status(400).body("no topic lis-phone"));
    belfry
        .put("/v1/channels/push", json!({"provider": {"type": "ntfy", "base_url": vendor.url()}}))
        .await
        .ok();
    belfry.put("/v1/contacts/li", json!({"addresses": {"ntfy": "lis-phone"}})).await.ok();
    let subscription = json!({"name": "s", "channel": "push", "to": {"contact": "li"}});
    belfry.put("/v1/topics/orders", json!({"subscriptions": [subscription]})).await.ok();
    let shop = belfry.app("shop", json!({"targets": ["topic:orders"]})).await;
    let operator = belfry.user("jo", json!({"role": "operator", "apps": ["shop"]})).await;
    let id = shop.send_one(json!({"topic": "orders", "body": "Paid"})).await;
    assert_eq!(belfry.ends_as(&id, "dead").await["attempts"][0]["reply"], "no topic lis-phone");

    for path in [&format!("/v1/deliveries/{id}"), "/v1/deliveries", "/v1/deliveries.csv"] {
        let shown = shop.get(path).await.text;
        assert!(shown.contains(&id) && !shown.contains("lis-phone"), "{shown}");
    }
    for (field, value, found) in [("q", "paid", 1), ("q", "lis-", 0), ("to", "lis-phone", 0)] {
        let query = format!("{field}={value}");
        assert_eq!(belfry.deliveries_where(&query).await.len(), 1, "{query}");
        assert_eq!(shop.deliveries_where(&query).await.len(), found, "{query}");
        let count = json!({"kind": "redrive", "filter": {field: value}, "dry_run": true});
        assert_eq!(operator.post("/v1/jobs", count).await.ok()["total"], found, "{query}");
    }
}
