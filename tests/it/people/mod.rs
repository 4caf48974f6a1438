mod caps;
mod contacts;
mod digests;
mod wishes;

use crate::support::*;

/// A node with the channel `hook`, the contacts `li` and `mo`, and the category `news`.
async fn with_news(category: Value) -> (Belfry, Receiver) {
    let (belfry, receiver) = with_hook(json!({})).await;
    belfry.put("/v1/categories/news", category).await.ok();
    for name in ["li", "mo"] {
        belfry.put(&format!("/v1/contacts/{name}"), json!({})).await.ok();
    }
    (belfry, receiver)
}

/// `extra` has the message's other fields.
fn news_for(contact: &str, mut extra: Value) -> Value {
    let fields = extra.as_object_mut().unwrap();
    for (field, value) in
        [("channel", json!("hook")), ("category", json!("news")), ("to", json!({"contact": contact}))]
    {
        fields.entry(field).or_insert(value);
    }
    extra
}
