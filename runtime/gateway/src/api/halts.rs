//! Halting and resuming: every broker, one broker, or one service.

use axum::Json;
use futures_util::future::join_all;
use http::StatusCode;
use mamori_core::Broker;
use mamori_core::config::redact;
use mamori_core::status::MOST_SERVICES;
use mamori_core::store::StoreError;

use super::daemon::{Daemon, State};
use super::extract::{Body, line};
use super::language::AcceptLanguage;
use super::status::{services, statuses};
use crate::wire::{Halt, Problem, Resume, Steered};

const LONGEST_REASON: usize = 200;
const LONGEST_NAME: usize = 64;

/// Stops entries until they are resumed, across restarts. Exits still pass.
#[utoipa::path(
    post, path = "/v1/halt", request_body = Option<Halt>, responses((status = OK, body = Steered)),
)]
pub async fn halt(
    daemon: State,
    language: AcceptLanguage,
    halt: Result<Body<Halt>, Problem>,
) -> Result<Json<Steered>, Problem> {
    let halted = async { try_halt(&daemon, language, halt?.0).await };
    halted.await.map_err(|problem| Problem {
        detail: format!("nothing was halted: {}", problem.detail),
        ..problem
    })
}

async fn try_halt(
    daemon: &Daemon,
    language: AcceptLanguage,
    halt: Halt,
) -> Result<Json<Steered>, Problem> {
    let brokers = daemon.brokers(halt.broker.as_deref())?;
    if brokers.iter().all(|broker| broker.capabilities().plain_api) {
        return Err(Problem::new(
            StatusCode::CONFLICT,
            "no orders go there, so none can be stopped",
        ));
    }
    let service = service_name(halt.service.as_deref())?;
    if let Some(service) = service {
        check_room(daemon, brokers, service)?;
    }
    let reason = halt.reason.as_deref().filter(|reason| !reason.trim().is_empty());
    let reason = reason.map(|reason| line("`reason`", reason, LONGEST_REASON)).transpose()?;
    let reason = reason.map(|reason| redact(reason).into_owned());
    // A halt of everything is made in a hurry, and must not erase why one broker was halted before.
    let replaces = reason.is_some() && (halt.broker.is_some() || service.is_some());
    let halt_one = async |broker: &Broker| {
        let earlier = broker.halt_reason(service).filter(|_| !replaces);
        let reason = earlier.as_deref().or(reason.as_deref()).unwrap_or("by hand");
        match service {
            Some(service) => broker.halt_service(service, reason).await,
            None => broker.halt(reason).await,
        }
    };
    // Together, so that a slow store keeps no broker trading.
    let saves = join_all(brokers.iter().map(halt_one)).await;
    Ok(steered(daemon, language, brokers, saves))
}

/// Lifts a halt. A service that was halted by name is resumed only by name.
#[utoipa::path(
    post, path = "/v1/resume", request_body = Option<Resume>,
    responses((status = OK, body = Steered)),
)]
pub async fn resume(
    daemon: State,
    language: AcceptLanguage,
    Body(resume): Body<Resume>,
) -> Result<Json<Steered>, Problem> {
    let brokers = daemon.brokers(resume.broker.as_deref())?;
    let service = service_name(resume.service.as_deref())?;
    let resume_one = async |broker: &Broker| match service {
        Some(service) => broker.resume_service(service).await,
        None => broker.resume().await,
    };
    let saves = join_all(brokers.iter().map(resume_one)).await;
    Ok(steered(&daemon, language, brokers, saves))
}

fn service_name(name: Option<&str>) -> Result<Option<&str>, Problem> {
    name.map(|name| line("`service`", name, LONGEST_NAME)).transpose()
}

fn check_room(daemon: &Daemon, brokers: &[Broker], service: &str) -> Result<(), Problem> {
    let halted = daemon.api.services.statuses().into_iter().filter(|it| !it.halted.is_empty());
    let is_new = brokers.iter().all(|broker| broker.halt_reason(Some(service)).is_none());
    if is_new && halted.count() >= MOST_SERVICES {
        let detail = format!("{MOST_SERVICES} services are halted; resume one, or halt the broker");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok(())
}

fn steered(
    daemon: &Daemon,
    language: AcceptLanguage,
    brokers: &[Broker],
    saves: Vec<Result<(), StoreError>>,
) -> Json<Steered> {
    let observing = brokers.iter().filter(|it| it.observes() && !it.capabilities().plain_api);
    Json(Steered {
        brokers: statuses(brokers, language.wording(&daemon.api.context.timezone).as_ref()),
        services: services(daemon),
        observing: observing.map(|broker| broker.name().to_owned()).collect(),
        unsaved: saves.into_iter().find_map(Result::err).map(|error| language.error(error)),
    })
}
