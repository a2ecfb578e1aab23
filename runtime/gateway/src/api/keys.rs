//! Stand-in keys.

use axum::Json;
use http::StatusCode;
use mamori_core::config::{Secret, check_name};
use mamori_core::keys::{Credential, Redirect};
use mamori_core::{Broker, DropIn};

use super::daemon::{Api, State};
use super::extract::Path;
use crate::wire::{BrokerAccess, IssuedCredential, Problem, RevokedKeys};

/// A service's stand-in keys, and where its calls go. They are the same until they are revoked.
#[utoipa::path(
    get, path = "/v1/keys/{service}", operation_id = "keys", params(("service" = String, Path)),
    responses((status = OK, body = Vec<BrokerAccess>)),
)]
pub async fn issue(
    daemon: State,
    Path(service): Path<String>,
) -> Result<Json<Vec<BrokerAccess>>, Problem> {
    check_name(&service).map_err(bad_name)?;
    let brokers = daemon.api.brokers.iter().map(|broker| access(&daemon.api, broker, &service));
    brokers.collect::<Result<_, _>>().map(Json)
}

fn access(api: &Api, broker: &Broker, service: &str) -> Result<BrokerAccess, Problem> {
    let Redirect { addresses, other_addresses, credentials, .. } =
        broker.capabilities().redirect.clone();
    let section = api.keys.sections.get(broker.name()).cloned().unwrap_or_default();
    let stand_in = api.context.keys(&section).issue(service).map_err(bad_name)?;
    let issued = |&Credential { setting, variable, is_secret }: &Credential| {
        let value = if is_secret { &stand_in.secret } else { &stand_in.key }.expose();
        let real = section.clone().take::<Secret>(setting).ok().flatten();
        IssuedCredential {
            setting: setting.to_owned(),
            variable: section.variable_of(setting).unwrap_or(variable).to_owned(),
            value: value.to_owned(),
            real_digest: real.map(|real| IssuedCredential::digest(&api.token, real.expose())),
        }
    };
    Ok(BrokerAccess {
        broker: broker.name().to_owned(),
        port: api.keys.ports.get(broker.name()).copied(),
        is_http: !matches!(broker.drop_in(), Some(DropIn::Stream(_))),
        addresses,
        other_addresses,
        credentials: credentials.iter().map(issued).collect(),
    })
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

fn bad_name(problem: impl std::fmt::Display) -> Problem {
    Problem::bad_request(format!("the service's name: {problem}"))
}
