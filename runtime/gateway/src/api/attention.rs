//! The list of what needs a person: the brokers' concerns, and those of the rest of the daemon.

use mamori_alerts::{DestinationState, Incident};
use mamori_core::Broker;
use mamori_core::notice::{Language, Wording};
use mamori_core::status::{Concern, ConcernKind};
use mamori_scheduler::RunResult;

use super::daemon::Api;
use super::problem::redacted;
use crate::wire::{Attention, Status};

/// All that needs a person, the gravest first.
pub fn list(api: &Api, status: &Status, language: Language) -> Vec<Attention> {
    let mut concerns: Vec<_> = api.brokers.iter().flat_map(Broker::attention).collect();
    concerns.extend(daemon_concerns(status));
    concerns.sort_by_key(|concern| concern.kind.rank());

    let wording = Wording::new(language, api.context.timezone.clone());
    let incidents = api.alerts.lasting_incidents();
    let mut list: Vec<Attention> = Vec::new();
    for concern in concerns {
        let title = redacted(concern.title(language));
        // Every broker reports the one journal, and failing orders are seen by broker and by
        // service.
        if list.iter().all(|earlier| earlier.title != title) {
            let outage = outage(&concern, &incidents);
            let is_maintenance = outage.is_some_and(|it| it.failure.expected && !it.overran);
            let advice = outage.map(|incident| outage_advice(incident, &wording, language));
            list.push(Attention {
                kind: concern.kind.name().to_owned(),
                subject: redacted(&concern.subject),
                urgent: concern.kind.is_urgent() && !is_maintenance,
                section: section(&concern.kind).to_owned(),
                title,
                advice: redacted(advice.unwrap_or_else(|| concern.advice(language))),
            });
        }
    }
    list.sort_by_key(|item| !item.urgent);
    list
}

fn daemon_concerns(status: &Status) -> Vec<Concern> {
    let mut concerns = Vec::new();
    for service in &status.services {
        let name = service.name.as_deref().unwrap_or_default();
        let own = service.concerns.iter().cloned().map(ConcernKind::Service);
        let halt = (!service.halted.is_empty()).then_some(ConcernKind::ServiceHalted);
        concerns.extend(own.chain(halt).map(|kind| kind.about(name)));
    }
    for notifier in &status.notifiers {
        if notifier.state != DestinationState::Working {
            concerns.push(ConcernKind::NotifierFailing.about(&notifier.name));
        }
    }
    for job in &status.jobs {
        let result = job.last.as_ref().and_then(|run| run.result.as_ref());
        if !matches!(result, None | Some(RunResult::Succeeded | RunResult::Elsewhere)) {
            concerns.push(ConcernKind::JobFailed.about(&job.name));
        }
    }
    concerns
}

/// The incident that a concern is about. One of the whole broker outranks one of an endpoint.
fn outage<'a>(concern: &Concern, incidents: &'a [Incident]) -> Option<&'a Incident> {
    let is_of_its_sort = |incident: &Incident| {
        let is_about_feeds = incident.failure.doing.is_about_feeds();
        match concern.kind {
            ConcernKind::EntriesPaused | ConcernKind::CallsFailing => !is_about_feeds,
            ConcernKind::FeedsDown { .. } => is_about_feeds || incident.endpoint.is_none(),
            _ => false,
        }
    };
    let own =
        incidents.iter().filter(|it| is_of_its_sort(it) && it.brokers.contains(&concern.subject));
    own.min_by_key(|incident| incident.endpoint.is_some())
}

/// The page gives the same cause and the same advice as the alert does.
fn outage_advice(incident: &Incident, wording: &Wording, language: Language) -> String {
    let (cause, remedy) = (wording.cause(incident.failure.cause), wording.advice(incident));
    match language {
        Language::En => format!("Cause: {cause}. What to do: {remedy}"),
        Language::Ja => format!("原因：{cause}。対応：{remedy}"),
    }
}

/// The part of the status page that has the details.
fn section(kind: &ConcernKind) -> &'static str {
    use ConcernKind::*;
    match kind {
        ExitsFailed { .. } | ExitsNotFilled { .. } | StopsLost { .. } => "positions",
        UnknownOrders { .. } | LapsedOrders { .. } | OwedOrders { .. } => "unresolved",
        ExitsNotMoved { .. } | CancelsFailed { .. } => "positions",
        ExitsWaiting { .. } => "orders",
        JournalDown => "journal",
        EntriesPaused | FeedsDown { .. } | CallsFailing | Halted => "brokers",
        OrdersFailing { .. } => "orders",
        Service(_) | ServiceHalted => "services",
        NotifierFailing => "notifiers",
        JobFailed => "jobs",
    }
}
