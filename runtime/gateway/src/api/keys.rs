//! Stand-in keys.

use axum::Json;
use http::StatusCode;
use mamori_core::Broker;
use mamori_core::config::{ParseError, check_name};

use super::daemon::{Api, State};
use super::extract::Path;
use crate::wire::{BrokerAccess, Problem, RevokedKeys};

/// A service's stand-in keys, and where its calls go. They are the same until they are revoked.
#[utoipa::path(
    get, path = "/v1/keys/{service}", operation_id = "keys", params(("service" = String, Path)),
    responses((status = OK, body = Vec<BrokerAccess>)),
)]
pub async fn issue(
    daemon: State,
    Path(service): Path<String>,
) -> Result<Json<Vec<BrokerAccess>>, Problem> {
    let Api { brokers, keys, context, .. } = &daemon.api;
    let access = |broker: &Broker| {
        let (section, port) = (keys.sections.get(broker.name())?, keys.ports.get(broker.name()));
        Some(BrokerAccess::new(
            &service,
            section,
            port.copied(),
            broker.drop_in().as_ref(),
            broker.capabilities().redirect.clone(),
            broker.status().environment,
            context,
        ))
    };
    brokers.iter().filter_map(access).collect::<Result<_, _>>().map(Json).map_err(bad_name)
}

/// Ends a service's stand-in keys at every broker, and the streams that they opened.
#[utoipa::path(
    delete, path = "/v1/keys/{service}", operation_id = "revoke_keys",
    params(("service" = String, Path)), responses((status = OK, body = RevokedKeys)),
)]
pub async fn revoke(
    daemon: State,
    Path(service): Path<String>,
) -> Result<Json<RevokedKeys>, Problem> {
    check_name(&service).map_err(bad_name)?;
    let Api { context, keys, services, .. } = &daemon.api;
    context.key_rules.revoke(&service);
    tracing::info!(service, "stand-in keys were revoked");
    keys.save(&context.key_rules).await.map_err(|error| {
        let detail = format!(
            "the keys are revoked, but a restart would undo that, since it cannot be saved \
             ({error}); make room in `state_dir`, and revoke them again"
        );
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    })?;
    let mut names = services.statuses().into_iter().filter_map(|status| status.name);
    let is_known = names.any(|name| name.eq_ignore_ascii_case(&service));
    Ok(Json(RevokedKeys { service, is_known }))
}

fn bad_name(problem: ParseError) -> Problem {
    Problem::bad_request(format!("the service's name: {problem}"))
}
