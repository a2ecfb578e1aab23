//! Seeing how the daemon is, and halting or resuming it.

use std::collections::BTreeMap;

use axum::Json;
use futures_util::future::join_all;
use mamori_alerts::DestinationStatus;
use mamori_core::Broker;
use mamori_core::config::redact;
use mamori_core::status::BrokerStatus;
use mamori_core::store::StoreError;

use super::daemon::State;
use super::extract::{Body, line};
use super::journal;
use super::problem::redacted;
use crate::wire::{Halt, Health, Problem, Resume, Status, Steered};

const LONGEST_REASON: usize = 200;

/// The daemon's own health, not the brokers'.
///
/// It is a 200 even without the journal: exits still pass then, and a restart would stop them.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, body = Health)))]
pub async fn health(daemon: State) -> Json<Health> {
    let status = if daemon.api.journal.trouble().is_some() { "degraded" } else { "ok" };
    Json(Health { status: status.to_owned() })
}

/// Everything at a glance.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
pub async fn status(daemon: State) -> Json<Status> {
    let api = &daemon.api;
    let notifier =
        |to: DestinationStatus| DestinationStatus { error: to.error.map(redacted), ..to };
    Json(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started_at: daemon.started_at,
        now: daemon.now(),
        timezone: api.context.timezone.iana_name().map(str::to_owned),
        language: api.context.language,
        journal_error: api.journal.trouble().map(redacted),
        brokers: statuses(&api.brokers),
        notifiers: api.alerts.destinations().into_iter().map(notifier).collect(),
        unresolved: journal::unresolved(&daemon).await,
        jobs: api.scheduler.jobs(),
    })
}

fn statuses(brokers: &[Broker]) -> BTreeMap<String, BrokerStatus> {
    let named = |broker: &Broker| {
        let status = broker.status();
        (broker.name().to_owned(), BrokerStatus { reason: status.reason.map(redacted), ..status })
    };
    brokers.iter().map(named).collect()
}

/// Stops entries until they are resumed, across restarts. Exits still pass.
#[utoipa::path(
    post, path = "/v1/halt", request_body = Option<Halt>, responses((status = OK, body = Steered)),
)]
pub async fn halt(daemon: State, Body(halt): Body<Halt>) -> Result<Json<Steered>, Problem> {
    let brokers = daemon.brokers(halt.broker.as_deref())?;
    let reason = halt.reason.as_deref().filter(|reason| !reason.trim().is_empty());
    let reason = redact(line("`reason`", reason.unwrap_or("by hand"), LONGEST_REASON)?);
    // Together, so that a slow store keeps no broker trading.
    Ok(steered(brokers, join_all(brokers.iter().map(|broker| broker.halt(&reason))).await))
}

/// Lifts a halt.
#[utoipa::path(
    post, path = "/v1/resume", request_body = Option<Resume>,
    responses((status = OK, body = Steered)),
)]
pub async fn resume(daemon: State, Body(resume): Body<Resume>) -> Result<Json<Steered>, Problem> {
    let brokers = daemon.brokers(resume.broker.as_deref())?;
    Ok(steered(brokers, join_all(brokers.iter().map(Broker::resume)).await))
}

fn steered(brokers: &[Broker], saves: Vec<Result<(), StoreError>>) -> Json<Steered> {
    let unsaved = saves.into_iter().find_map(Result::err).map(redacted);
    Json(Steered { brokers: statuses(brokers), unsaved })
}
