//! The scheduler's jobs.

use axum::Json;
use http::StatusCode;
use mamori_scheduler::{JobStatus, Run};

use super::daemon::State;
use super::extract::{Path, Query, limit};
use super::language::AcceptLanguage;
use super::problem::redacted;
use crate::wire::{JobLog, LogQuery, Problem, RunQuery, RunsQuery};

/// Every job, with its last run and its next ones.
#[utoipa::path(
    get, path = "/v1/jobs", operation_id = "jobs", responses((status = OK, body = Vec<JobStatus>)),
)]
pub async fn list(daemon: State, language: AcceptLanguage) -> Json<Vec<JobStatus>> {
    Json(language.jobs(daemon.api.scheduler.jobs()))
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

/// A job's runs, newest first, with those that were skipped.
#[utoipa::path(
    get, path = "/v1/jobs/{name}/runs", operation_id = "job_runs",
    params(("name" = String, Path), RunsQuery), responses((status = OK, body = Vec<Run>)),
)]
pub async fn runs(
    daemon: State,
    language: AcceptLanguage,
    Path(name): Path<String>,
    Query(query): Query<RunsQuery>,
) -> Result<Json<Vec<Run>>, Problem> {
    let runs = daemon.api.scheduler.runs(&name, limit(query.limit)?).await?;
    Ok(Json(runs.into_iter().map(|run| language.run(run)).collect()))
}

/// The output of one of a job's runs, finished or not.
#[utoipa::path(
    get, path = "/v1/jobs/{name}/log", operation_id = "job_log",
    params(("name" = String, Path), LogQuery), responses((status = OK, body = JobLog)),
)]
pub async fn log(
    daemon: State,
    Path(name): Path<String>,
    Query(LogQuery { due }): Query<LogQuery>,
) -> Result<Json<JobLog>, Problem> {
    Ok(Json(JobLog { text: daemon.api.scheduler.log_of(&name, due).await?.map(redacted) }))
}
