//! The figures behind the overview's charts.

use actix_web::get;
use actix_web::web::{Data, Json};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{ApiResult, Caller, Query, Role, ServiceConfig};
use crate::history::{History, Overview};
use crate::model::{Span, require};

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_overview);
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OverviewQuery {
    /// How far back to look: up to `30d`, and `1h` if left out.
    range: Option<Span>,
}

/// Traffic, backlog and latency over time, for all nodes and apps
#[utoipa::path(tag = "History", params(OverviewQuery), responses((status = 200, body = Overview)))]
#[get("/v1/overview")]
async fn get_overview(
    caller: Caller,
    history: Data<History>,
    query: Query<OverviewQuery>,
) -> ApiResult<Json<Overview>> {
    caller.require_unscoped(Role::Viewer)?;
    let range = query.0.range.unwrap_or(Span::hours(1));
    require(range <= Overview::MAX_RANGE, "range", format_args!("at most {}", Overview::MAX_RANGE))?;
    Ok(Json(history.overview(range).await?))
}
