//! Pausing a channel: the one change of configuration that is open to operators.

use actix_web::web::Data;
use actix_web::{HttpResponse, post};

use super::{ApiResult, Caller, Path, Role, ServiceConfig};
use crate::catalog::{Catalog, Channel, Document, Edit, Id, Kind, Snapshot};
use crate::model::Name;

pub fn routes(config: &mut ServiceConfig) {
    config.service(pause_channel).service(resume_channel);
}

/// Pause
///
/// The channel goes on taking messages in, and sends none.
#[utoipa::path(tag = "Channels", responses((status = 204, description = "Paused")))]
#[post("/v1/channels/{name}/pause")]
async fn pause_channel(caller: Caller, catalog: Data<Catalog>, name: Path<Name>) -> ApiResult<HttpResponse> {
    set_paused(true, &name.0, &caller, &catalog).await
}

/// Resume
#[utoipa::path(tag = "Channels", responses((status = 204, description = "Resumed")))]
#[post("/v1/channels/{name}/resume")]
async fn resume_channel(caller: Caller, catalog: Data<Catalog>, name: Path<Name>) -> ApiResult<HttpResponse> {
    set_paused(false, &name.0, &caller, &catalog).await
}

async fn set_paused(
    paused: bool,
    name: &Name,
    caller: &Caller,
    catalog: &Data<Catalog>,
) -> ApiResult<HttpResponse> {
    caller.require_unscoped(Role::Operator)?;
    let id = Id::new(Kind::Channel, name);
    let edit = |snapshot: &Snapshot| {
        let Some(Document::Channel(channel)) = snapshot.document(&id) else { return Err(id.missing()) };
        let channel = Channel { paused: Some(paused), ..Channel::clone(channel) };
        Ok(vec![Edit::put(id.clone(), Document::Channel(channel.into()))])
    };
    catalog.change(&caller.name(), edit).await?;
    Ok(HttpResponse::NoContent().finish())
}
