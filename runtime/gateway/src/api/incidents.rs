//! Outages, and the uptime that follows from them.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use mamori_alerts::{Incident, IncidentFilter, IncidentPage, Uptime};
use mamori_core::clock::before;

use super::daemon::State;
use super::extract::{Query, cursor, limit};
use super::language::AcceptLanguage;
use super::problem::redacted;
use crate::wire::{IncidentQuery, Problem};

const UPTIME_PERIOD: Duration = Duration::from_hours(30 * 24);

/// Outages, newest first, with the blips that nobody was told of.
#[utoipa::path(
    get, path = "/v1/incidents", operation_id = "incidents", params(IncidentQuery),
    responses((status = OK, body = Vec<Incident>)),
)]
pub async fn list(
    daemon: State,
    language: AcceptLanguage,
    Query(query): Query<IncidentQuery>,
) -> Result<Json<Vec<Incident>>, Problem> {
    let filter = IncidentFilter {
        since: query.since,
        after: cursor(query.before, query.before_id)?,
        limit: Some(limit(query.limit)?),
    };
    let IncidentPage { mut incidents, store_error } = daemon.api.alerts.history(filter).await;
    if let Some(error) = store_error.filter(|_| query.complete) {
        return Err(error.into());
    }
    let wording = language.wording(&daemon.api.context.timezone);
    for Incident { failure, services, .. } in &mut incidents {
        let worded = wording.as_ref().map(|wording| wording.failure(failure));
        failure.error = redacted(worded.as_ref().unwrap_or(&failure.error));
        services.named = services.named.iter().map(redacted).collect();
    }
    Ok(Json(incidents))
}

/// How well each broker has worked in the last 30 days, while this daemon watched it.
#[utoipa::path(get, path = "/v1/uptime", responses((status = OK, body = BTreeMap<String, Uptime>)))]
pub async fn uptime(daemon: State) -> Result<Json<BTreeMap<String, Uptime>>, Problem> {
    Ok(Json(daemon.api.alerts.uptime(before(daemon.now(), UPTIME_PERIOD)).await?))
}
