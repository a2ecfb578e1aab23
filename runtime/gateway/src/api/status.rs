//! Seeing how the daemon is.

use std::collections::BTreeMap;

use axum::Json;
use mamori_alerts::DestinationStatus;
use mamori_core::Broker;
use mamori_core::notice::Wording;
use mamori_core::status::{BrokerStatus, ServiceStatus};

use super::daemon::{Daemon, State};
use super::language::AcceptLanguage;
use super::problem::redacted;
use super::{attention, journal};
use crate::wire::{Health, Status};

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
pub async fn status(daemon: State, language: AcceptLanguage) -> Json<Status> {
    let api = &daemon.api;
    let wording = language.wording(&api.context.timezone);
    // This may wait, so it goes first, and the rest is all of one moment.
    let unresolved = journal::unresolved(&daemon, wording.as_ref()).await;
    let notifier = |to: DestinationStatus| DestinationStatus {
        error: to.error.map(|it| language.error(it)),
        ..to
    };
    let status = Status {
        attention: Vec::new(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started_at: daemon.started_at,
        now: daemon.now(),
        timezone: api.context.timezone.iana_name().map(str::to_owned),
        language: api.context.language,
        journal_error: api.journal.trouble().map(|it| language.error(it)),
        brokers: statuses(&api.brokers, wording.as_ref()),
        notifiers: api.alerts.destinations().into_iter().map(notifier).collect(),
        unresolved,
        services: services(&daemon),
        jobs: language.jobs(api.scheduler.jobs()),
    };
    let attention = attention::list(api, &status, language.0.unwrap_or_default());
    Json(Status { attention, ..status })
}

pub fn statuses(brokers: &[Broker], wording: Option<&Wording>) -> BTreeMap<String, BrokerStatus> {
    let named = |broker: &Broker| {
        let mut status =
            wording.map_or_else(|| broker.status(), |wording| broker.status_in(wording));
        status.reason = status.reason.map(redacted);
        for name in status.feeds.iter_mut().flat_map(|feed| &mut feed.listeners) {
            *name = name.take().map(redacted);
        }
        (broker.name().to_owned(), status)
    };
    brokers.iter().map(named).collect()
}

pub fn services(daemon: &Daemon) -> Vec<ServiceStatus> {
    let mut services = daemon.api.services.statuses();
    for service in &mut services {
        service.name = service.name.take().map(redacted);
    }
    services
}
