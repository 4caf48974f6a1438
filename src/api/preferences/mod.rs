//! The page behind an unsubscribe link, and one-click unsubscribe (RFC 8058).

use std::collections::BTreeMap;

use actix_web::http::{StatusCode, header};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse, get, post};
use minijinja::Environment;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{ApiError, ApiResult, Path, RawBody, ServiceConfig};
use crate::catalog::{Catalog, Snapshot};
use crate::model::{Contact, Name};

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

pub fn routes(config: &mut ServiceConfig) {
    config.service(show_preferences).service(save_preferences);
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Link {
    contact: Name,
    category: Name,
    token: String,
}

impl Link {
    fn is_signed(&self, catalog: &Catalog) -> bool {
        catalog.is_preferences_token(&self.contact, &self.category, &self.token)
    }
}

#[derive(Serialize)]
struct Words {
    lang: &'static str,
    title: &'static str,
    invalid: &'static str,
    saved: &'static str,
    unsubscribe: &'static str,
    choose: &'static str,
    save: &'static str,
}

const ENGLISH: Words = Words {
    lang: "en",
    title: "Notification preferences",
    invalid: "This link is not valid any more. Use the one in a recent message.",
    saved: "Your choice is saved.",
    unsubscribe: "Unsubscribe from",
    choose: "Send me",
    save: "Save",
};

const CHINESE: Words = Words {
    lang: "zh-CN",
    title: "通知偏好设置",
    invalid: "此链接已失效，请使用最近一条消息中的链接。",
    saved: "您的选择已保存。",
    unsubscribe: "退订",
    choose: "我希望接收",
    save: "保存",
};

#[derive(Serialize)]
struct PageContent<'a> {
    words: Words,
    is_valid: bool,
    is_saved: bool,
    is_subscribed: bool,
    category: &'a Name,
    categories: Vec<(&'a Name, bool)>,
}

fn optional_categories(snapshot: &Snapshot) -> impl Iterator<Item = &Name> {
    snapshot.categories.iter().filter(|(_, category)| !category.required).map(|(name, _)| name)
}

/// It shows no address, since a link can be forwarded.
fn page(
    request: &HttpRequest,
    link: &Link,
    contact: Option<Contact>,
    snapshot: &Snapshot,
) -> ApiResult<HttpResponse> {
    let asked = request.headers().get(header::ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok());
    let language =
        contact.as_ref().and_then(|contact| contact.locale.as_deref()).or(asked).unwrap_or_default();
    let is_wanted = |name| contact.as_ref().is_some_and(|contact| !contact.opt_out.contains(name));
    let categories: BTreeMap<_, _> =
        optional_categories(snapshot).map(|name| (name, is_wanted(name))).collect();
    let content = PageContent {
        words: if language.to_lowercase().starts_with("zh") { CHINESE } else { ENGLISH },
        is_valid: contact.is_some(),
        is_saved: !request.method().is_safe(),
        is_subscribed: categories.get(&link.category) == Some(&true),
        category: &link.category,
        categories: categories.into_iter().collect(),
    };
    let html = Environment::new().render_named_str("page.html", include_str!("page.html"), Serde(&content));
    Ok(HttpResponse::build(if content.is_valid { StatusCode::OK } else { StatusCode::NOT_FOUND })
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::REFERRER_POLICY, "no-referrer"))
        .body(html.map_err(ApiError::internal)?))
}

/// The preference page
///
/// It changes nothing, since mail scanners follow links.
#[utoipa::path(tag = "Contacts", security(()), params(Link), responses(
    (status = 200, content_type = "text/html", body = String),
    (status = 404, content_type = "text/html", body = String),
))]
#[get("/preferences/{contact}/{category}/{token}")]
async fn show_preferences(
    request: HttpRequest,
    catalog: Data<Catalog>,
    link: Path<Link>,
) -> ApiResult<HttpResponse> {
    let mut contact = None;
    if link.0.is_signed(&catalog) {
        contact = catalog.contacts(std::slice::from_ref(&link.0.contact)).await?.into_values().next();
    }
    page(&request, &link.0, contact, &catalog.snapshot())
}

/// Unsubscribe, or save the preference page
///
/// Any body but the page's own form unsubscribes from the link's category.
#[utoipa::path(tag = "Contacts", security(()), params(Link), responses(
    (status = 200, content_type = "text/html", body = String),
    (status = 404, content_type = "text/html", body = String),
))]
#[post("/preferences/{contact}/{category}/{token}")]
async fn save_preferences(
    request: HttpRequest,
    catalog: Data<Catalog>,
    link: Path<Link>,
    body: RawBody<65_536>,
) -> ApiResult<HttpResponse> {
    let (link, snapshot) = (link.0, catalog.snapshot());
    let form: Vec<_> = url::form_urlencoded::parse(&body.0).collect();
    let has = |field: &str, value: &str| form.iter().any(|pair| pair.0 == field && pair.1 == value);
    let choices: Vec<(&Name, bool)> = if has("save", "") {
        optional_categories(&snapshot)
            .filter(|name| has("shown", name))
            .map(|name| (name, has("wanted", name)))
            .collect()
    } else {
        vec![(&link.category, false)]
    };
    let choose = |contact: &mut Contact| {
        contact.opt_out.retain(|name| choices.iter().all(|(chosen, _)| *chosen != name));
        contact
            .opt_out
            .extend(choices.iter().filter(|(_, is_wanted)| !is_wanted).map(|(name, _)| Name::clone(name)));
        contact.opt_out.sort();
    };
    let contact =
        if link.is_signed(&catalog) { catalog.update_contact(&link.contact, choose).await? } else { None };
    page(&request, &link, contact, &snapshot)
}
