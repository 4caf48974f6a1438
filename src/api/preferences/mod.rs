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
    fn if_signed(path: Option<Path<Self>>, catalog: &Catalog) -> Option<Self> {
        Some(path?.0).filter(|link| catalog.is_preferences_token(&link.contact, &link.category, &link.token))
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
    /// The link's own category, while the contact still gets it.
    subscribed_to: Option<Name>,
    categories: Vec<(&'a Name, bool)>,
}

fn optional_categories(snapshot: &Snapshot) -> impl Iterator<Item = &Name> {
    snapshot.categories.iter().filter(|(_, category)| !category.required).map(|(name, _)| name)
}

/// It shows no address, since a link can be forwarded. `opened` is `None` for a link that leads to nobody.
fn page(
    request: &HttpRequest,
    opened: Option<(Link, Contact)>,
    snapshot: &Snapshot,
) -> ApiResult<HttpResponse> {
    let (category, contact) = opened.map(|(link, contact)| (link.category, contact)).unzip();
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
        subscribed_to: category.filter(|name| categories.get(name) == Some(&true)),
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
    link: Option<Path<Link>>,
) -> ApiResult<HttpResponse> {
    let snapshot = catalog.snapshot();
    let Some(link) = Link::if_signed(link, &catalog) else { return page(&request, None, &snapshot) };
    let contact = catalog.contacts(std::slice::from_ref(&link.contact)).await?.into_values().next();
    page(&request, Some(link).zip(contact), &snapshot)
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
    link: Option<Path<Link>>,
    body: RawBody<65_536>,
) -> ApiResult<HttpResponse> {
    let snapshot = catalog.snapshot();
    let Some(link) = Link::if_signed(link, &catalog) else { return page(&request, None, &snapshot) };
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
    let contact = catalog.update_contact(&link.contact, choose).await?;
    page(&request, Some(link).zip(contact), &snapshot)
}
