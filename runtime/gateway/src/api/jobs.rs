//! The scheduler's jobs.

use axum::Json;
use http::StatusCode;
use mamori_scheduler::{JobStatus, Run};

use super::State;
use super::extract::{Path, Query};
use super::problem::redacted;
use crate::wire::{JobLog, Problem, RunQuery};

/// Every job, with its last run and its next ones.
#[utoipa::path(
    get, path = "/v1/jobs", operation_id = "jobs", responses((status = OK, body = Vec<JobStatus>)),
)]
pub async fn list(daemon: State) -> Json<Vec<JobStatus>> {
    Json(daemon.api.scheduler.jobs())
}

/// Starts a job now. The run goes on if the caller hangs up.
#[utoipa::path(
    post, path = "/v1/jobs/{name}/run", operation_id = "run_job",
    params(("name" = String, Path), RunQuery),
    responses(
        (status = OK, description = "It has ended", body = Run),
        (status = ACCEPTED, description = "It has begun", body = Run),
    ),
)]
pub async fn run(
    daemon: State,
    Path(name): Path<String>,
    Query(RunQuery { wait }): Query<RunQuery>,
) -> Result<(StatusCode, Json<Run>), Problem> {
    let started = daemon.api.scheduler.run_now(&name)?;
    Ok(match wait {
        true => (StatusCode::OK, Json(started.finished().await)),
        false => (StatusCode::ACCEPTED, Json(started.run)),
    })
}

/// The output of a job's latest run, finished or not.
#[utoipa::path(
    get, path = "/v1/jobs/{name}/log", operation_id = "job_log", params(("name" = String, Path)),
    responses((status = OK, body = JobLog)),
)]
pub async fn log(daemon: State, Path(name): Path<String>) -> Result<Json<JobLog>, Problem> {
    Ok(Json(JobLog { text: daemon.api.scheduler.log(&name).await?.map(redacted) }))
}
