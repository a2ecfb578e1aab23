//! The config file: whether it has changed, and taking it up.

use axum::Json;
use http::StatusCode;
use tokio::sync::oneshot;

use super::daemon::{ConfigRequest, Daemon, State};
use crate::wire::{ConfigStatus, Problem, Reloaded};

/// How the config file and its `.env` differ from what the daemon runs.
#[utoipa::path(
    get, path = "/v1/config", operation_id = "config", responses((status = OK, body = ConfigStatus)),
)]
pub async fn compare(daemon: State) -> Result<Json<ConfigStatus>, Problem> {
    ask(&daemon, ConfigRequest::Compare).await.map(Json)
}

/// Reads the config file and its `.env` again. A reload goes on if the caller hangs up.
#[utoipa::path(
    post, path = "/v1/reload",
    responses(
        (status = OK, body = Reloaded),
        (status = UNPROCESSABLE_ENTITY, description = "It was refused, and nothing has changed"),
    ),
)]
pub async fn reload(daemon: State) -> Result<Json<Reloaded>, Problem> {
    let refused = |reason: String| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, reason);
    ask(&daemon, ConfigRequest::Reload).await?.map(Json).map_err(refused)
}

async fn ask<T>(
    daemon: &Daemon,
    request: fn(oneshot::Sender<T>) -> ConfigRequest,
) -> Result<T, Problem> {
    let Some(requests) = &daemon.api.config else {
        return Err(Problem::new(StatusCode::CONFLICT, "this daemon has no config file to read"));
    };
    let (answer, answered) = oneshot::channel();
    // A request that cannot be sent drops its sender, which ends the wait.
    let _ = requests.send(request(answer)).await;
    let stopping = "mamori is stopping, and reads the config when it starts again";
    answered.await.map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, stopping))
}
