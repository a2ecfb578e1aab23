//! Taking up a new config. Incidents, held news and waiting notices all stay.

use std::collections::BTreeMap;
use std::sync::Arc;

use mamori_core::Context;
use tokio::task::{AbortHandle, JoinSet};

use crate::Alerts;
use crate::destination::Destination;
use crate::moment::Moment;
use crate::outbox::Outbox;
use crate::settings::AlertSettings;
use crate::state::{AlertState, LockedState, Setup};
use crate::store::Batch;
use crate::tasks::delivery_task;
use crate::watch::StoredWatch;

impl Alerts {
    /// Goes by these from now on. A destination that keeps its name keeps its waiting notices. The
    /// incident of a broker that `context` no longer lists ends, and is not told as a recovery.
    pub fn reconfigure(
        &self,
        settings: AlertSettings,
        destinations: Vec<Destination>,
        job_names: Vec<String>,
        context: &Context,
    ) {
        let alerts = &self.inner;
        let former = alerts.setup();
        alerts.services.lock().set_jobs(job_names);
        alerts.with(|state, now, batch| {
            state.incidents.reconfigure(&settings);
            state.summaries.reconfigure(&settings);
            state.suppressor.reconfigure(&settings);
            state.journal.reconfigure(&settings);
            set_destinations(state, destinations, now, batch);
            if context.brokers != former.context.brokers {
                let gone = former.context.brokers.iter().filter(|it| !context.brokers.contains(it));
                gone.for_each(|broker| state.incidents.forget(broker, now));
                state.watch.extend_to(now.wall);
                batch.add(&state.watch);
                state.watch = StoredWatch::new(&alerts.store.daemon, &context.brokers, now.wall);
            }
            *alerts.setup.lock() = Arc::new(Setup { context: context.clone(), settings });
        });
        if let Some(tasks) = &mut *self.tasks.lock() {
            match_deliveries(alerts, tasks, &mut self.deliveries.lock());
        }
        alerts.delivery_wanted.notify_waiters();
        alerts.timer.notify_one();
    }
}

fn set_destinations(
    state: &mut LockedState,
    destinations: Vec<Destination>,
    now: Moment,
    batch: &mut Batch,
) {
    let mut former = std::mem::take(&mut state.outboxes);
    for destination in destinations {
        let kept = former.iter().position(|outbox| outbox.destination.name() == destination.name());
        state.outboxes.push(match kept {
            Some(at) => former.remove(at).moved_to(destination, now),
            None => Outbox::new(destination, now),
        });
    }
    former.into_iter().for_each(|outbox| outbox.discard(batch));
}

/// Sees that each outbox has one delivery task, and that there is no other.
pub(crate) fn match_deliveries(
    alerts: &Arc<AlertState>,
    tasks: &mut JoinSet<()>,
    deliveries: &mut BTreeMap<String, AbortHandle>,
) {
    let name = |outbox: &Outbox| outbox.destination.name().to_owned();
    let names: Vec<_> = alerts.locked.lock().outboxes.iter().map(name).collect();
    deliveries.extract_if(.., |name, _| !names.contains(name)).for_each(|(_, task)| task.abort());
    while tasks.try_join_next().is_some() {}
    for name in names {
        let start = |name: &String| tasks.spawn(delivery_task(alerts.clone(), name.clone()));
        deliveries.entry(name).or_insert_with_key(start);
    }
}
