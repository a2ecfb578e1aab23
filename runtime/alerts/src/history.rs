//! Reading the incidents back, and working out each broker's uptime from them.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::notice::Incident;
use mamori_core::store::{Document, Query, StoreError};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::documents::StoredIncident;
use crate::state::AlertState;
use crate::watch::{StoredWatch, Watched};

/// The longest that a listing waits for the store.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

/// Which incidents to list.
#[derive(Clone, Debug, Default)]
pub struct IncidentFilter {
    /// Those that began at or after this time, and those that are not over.
    pub since: Option<Timestamp>,
    /// Only those listed after the incident with this start and id: the next page.
    pub after: Option<(Timestamp, String)>,
    /// At most this many.
    pub limit: Option<usize>,
}

/// Incidents, newest first.
#[derive(Clone, Debug)]
pub struct IncidentPage {
    /// The incidents.
    pub incidents: Vec<Incident>,
    /// Why they are only the ones in memory, if they are.
    pub store_error: Option<StoreError>,
}

/// How well a broker worked while this daemon watched it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Uptime {
    /// When the daemon ran with this broker, oldest first. Nothing is known of the other times.
    pub watched: Vec<Watched>,
    /// The length of those times.
    pub watched_seconds: u64,
    /// How much of that the broker spent failing. Maintenance, one failing endpoint and this
    /// machine's being offline do not count.
    pub down_seconds: u64,
    /// In how many incidents.
    pub incidents: usize,
}

impl AlertState {
    /// The incidents of `owner`, or else of every daemon on the store.
    pub async fn incidents(&self, filter: IncidentFilter, owner: Option<String>) -> IncidentPage {
        let IncidentFilter { since, after, limit } = filter;
        // Memory is read first, so that one on its way to the store is not missed in both.
        let (live, unwritten) = self.with(|state, now, _| {
            let live = state.incidents.live(self.known_services(now), now);
            (live, self.store.unwritten::<StoredIncident>())
        });
        let query = Query { since, after: after.clone(), limit, owner, ..Query::default() };
        let (stored, store_error) = match self.read_in_time::<StoredIncident>(query).await {
            Ok(stored) => (stored, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let all = stored.into_iter().chain(unwritten).map(|stored| stored.incident).chain(live);
        let latest: BTreeMap<_, _> = all.map(|incident| (incident.id.clone(), incident)).collect();
        let mut incidents: Vec<_> = latest.into_values().collect();
        incidents.retain(|one| one.ended_at.is_none() || Some(one.started_at) >= since);
        if let Some((at, id)) = &after {
            incidents.retain(|one| (one.started_at, &one.id) < (*at, id));
        }
        incidents.sort_by(|a, b| (b.started_at, &b.id).cmp(&(a.started_at, &a.id)));
        incidents.truncate(limit.unwrap_or(usize::MAX));
        IncidentPage { incidents, store_error }
    }

    pub async fn uptime(&self, since: Timestamp) -> Result<BTreeMap<String, Uptime>, StoreError> {
        let owner = Some(self.store.daemon.clone());
        let mut current = self.locked.lock().watch.clone();
        current.extend_to(self.clock.now());
        let mut watches = self.store.unwritten::<StoredWatch>();
        watches.push(current);
        let query = Query { since: Some(since), owner: owner.clone(), ..Query::default() };
        watches.extend(self.read_in_time::<StoredWatch>(query).await?);

        // An incident is stored under its start, which may be well before `since`.
        let earliest = watches.iter().map(|watch| watch.watched.from).min();
        let filter = IncidentFilter { since: earliest, ..IncidentFilter::default() };
        let IncidentPage { incidents, store_error } = self.incidents(filter, owner).await;
        if let Some(error) = store_error {
            return Err(error);
        }
        let uptime =
            |broker: &String| (broker.clone(), uptime(broker, since, &watches, &incidents));
        Ok(self.setup().context.brokers.iter().map(uptime).collect())
    }

    async fn read_in_time<D: Document>(&self, query: Query) -> Result<Vec<D>, StoreError> {
        let read = timeout(READ_TIMEOUT, self.store.read(query)).await;
        read.unwrap_or_else(|_| Err(StoreError("the store did not answer".to_owned())))
    }
}

fn uptime(
    broker: &String,
    since: Timestamp,
    watches: &[StoredWatch],
    incidents: &[Incident],
) -> Uptime {
    let own = watches.iter().filter(|watch| watch.brokers.contains(broker));
    let clipped = own.map(|StoredWatch { watched, .. }| Watched {
        from: watched.from.max(since),
        to: watched.to,
    });
    let watched = merged(clipped.filter(|stretch| stretch.from < stretch.to).collect());
    let seconds_watched = |from: Timestamp, to: Timestamp| -> f64 {
        let overlap = |stretch: &Watched| between(stretch.from.max(from), stretch.to.min(to));
        watched.iter().map(overlap).sum::<Duration>().as_secs_f64()
    };
    let end = watched.last().map_or(since, |last| last.to);
    let counts = |incident: &&Incident| {
        let excused = incident.offline || (incident.failure.expected && !incident.overran);
        incident.brokers.contains(broker) && incident.endpoint.is_none() && !excused
    };
    // The record does not say when its relapses were, so its downtime is spread over its length.
    let downtime = |incident: &Incident| {
        let (from, to) = (incident.started_at, incident.ended_at.unwrap_or(end));
        let seen = seconds_watched(from, to);
        let share_down = incident.down_seconds as f64 / between(from, to).as_secs_f64();
        (seen > 0.0).then(|| seen * share_down.min(1.0))
    };
    let downtimes: Vec<_> = incidents.iter().filter(counts).filter_map(downtime).collect();
    let watched_seconds = seconds_watched(since, end).round() as u64;
    Uptime {
        down_seconds: (downtimes.iter().sum::<f64>().round() as u64).min(watched_seconds),
        incidents: downtimes.len(),
        watched_seconds,
        watched,
    }
}

/// The same times in order, with those that overlap made into one.
fn merged(mut stretches: Vec<Watched>) -> Vec<Watched> {
    stretches.sort_by_key(|stretch| stretch.from);
    stretches.dedup_by(|later, earlier| {
        let overlaps = later.from <= earlier.to;
        if overlaps {
            earlier.to = earlier.to.max(later.to);
        }
        overlaps
    });
    stretches
}
