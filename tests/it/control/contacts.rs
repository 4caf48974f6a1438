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
    belfry.put("/v1/settings", json!({"default_region": "CN"})).await.ok();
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
