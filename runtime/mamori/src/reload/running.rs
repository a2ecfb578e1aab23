//! Changing the brokers, alerts and jobs of a running plan.

use mamori_alerts::Destination;
use mamori_core::Broker;
use mamori_core::settings::NewAdapter;
use tokio::task::JoinSet;

use super::ReloadError;
use crate::running::{sort_and_link, start_brokers};
use crate::setup::Outline;
use crate::{BrokerPlan, Mamori, Plan};

/// The parts of the config that every broker's settings and policies are built from.
const OF_BROKERS: [&str; 7] =
    ["retry", "breaker", "orders", "policies", "policy", "timezone", "closures"];
/// The same for notifiers.
const OF_NOTIFIERS: [&str; 3] = ["timezone", "language", "public_url"];

impl Mamori {
    /// Changes what runs into `plan`, which should be made with [`Self::context`]. What has not
    /// changed is left alone, and a handle of a broker that stays goes on working.
    ///
    /// Await it to its end. It waits for the orders in flight of a broker that is removed.
    pub async fn reload(&mut self, mut plan: Plan) -> Result<(), ReloadError> {
        let mut new = Outline::of(&plan);
        self.check_reload(&new)?;
        self.keep_unchanged(&mut plan.destinations, &new);
        new.destinations.clone_from(&plan.destinations);
        let Plan { context, keep, brokers, alerts, destinations, jobs, services, .. } = plan;
        self.context = context;

        let mut added = Vec::new();
        for planned in brokers {
            match self.broker(&planned.name) {
                Some(broker) => self.reconfigure(broker, planned, &new),
                None => added.push(planned),
            }
        }
        self.services.reconfigure(services);
        // A new broker may be the same account as a removed one, so it starts when that has
        // stopped.
        let removed = self.brokers.iter().filter(|it| !new.brokers.contains_key(it.name()));
        let retiring = removed.cloned().map(|broker| async move { broker.retire().await });
        JoinSet::from_iter(retiring).join_all().await;
        self.brokers.retain(|broker| new.brokers.contains_key(broker.name()));

        let job_names = jobs.iter().map(|job| job.name().to_owned()).collect();
        self.alerts.reconfigure(alerts, destinations, job_names, &self.context);
        let Self { context, journal, services, alerts, .. } = &*self;
        let started = start_brokers(added, context, journal, services, alerts).await;
        self.brokers.extend(started);
        sort_and_link(&mut self.brokers);
        self.watched.lock().clone_from(&self.brokers);

        self.scheduler.set_jobs(jobs);
        self.keep.send_if_modified(|span| std::mem::replace(span, keep) != keep);
        self.outline = new;
        Ok(())
    }

    fn reconfigure(&self, broker: &Broker, planned: BrokerPlan, new: &Outline) {
        let BrokerPlan { name, settings, policies, adapter, section, fingerprint, .. } = planned;
        let differ = |parts: &[&str]| self.outline.fingerprints.differ(&new.fingerprints, parts);
        if !differ(&OF_BROKERS) && !differ(&[&format!("brokers.{name}")]) {
            return;
        }
        let has_same_keys =
            self.outline.brokers.get(&name).is_some_and(|former| former.fingerprint == fingerprint);
        // An adapter holds its market's calendar.
        let needs_adapter = !has_same_keys || differ(&["closures"]);
        let adapter = NewAdapter { adapter, section: &section, context: &self.context };
        broker.reconfigure(settings, policies, needs_adapter.then_some(adapter));
    }

    /// Puts the running notifiers in the place of those that are built from the same settings.
    fn keep_unchanged(&self, destinations: &mut [Destination], new: &Outline) {
        let differ = |parts: &[&str]| self.outline.fingerprints.differ(&new.fingerprints, parts);
        for destination in destinations {
            let name = destination.name();
            let former = self.outline.destinations.iter().find(|former| former.name() == name);
            if let Some(former) = former
                && !differ(&OF_NOTIFIERS)
                && !differ(&[&format!("notifiers.{name}")])
            {
                *destination = former.clone();
            }
        }
    }
}
