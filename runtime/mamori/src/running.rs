//! A running plan: guarded brokers, alerts and jobs, with no sockets of its own.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mamori_alerts::Alerts;
use mamori_core::config::ConfigError;
use mamori_core::status::ServiceMonitor;
use mamori_core::store::{Store, StoreError};
use mamori_core::trading::Journal;
use mamori_core::{Broker, Clock, Context};
use mamori_scheduler::{InheritedRun, Scheduler};
use mamori_store::{StateDir, keep_pruned};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::setup::Outline;
use crate::{BrokerPlan, Config, Plan};

const SAVE_TOKEN_EVERY: Duration = Duration::from_secs(10);
const CHECK_FOLDER_EVERY: Duration = Duration::from_secs(2);

/// Why mamori could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The config is at fault.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The state folder cannot be used.
    #[error(transparent)]
    State(#[from] StoreError),
    /// A port cannot be opened.
    #[error(transparent)]
    Port(#[from] mamori_gateway::BindError),
    /// The operating system refused something.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

/// Everything in a config, running inside this program.
pub struct Mamori {
    /// The guarded brokers, by name.
    pub brokers: Vec<Broker>,
    /// Their journal.
    pub journal: Journal,
    /// Incidents and notices.
    pub alerts: Arc<Alerts>,
    /// The services that call the brokers.
    pub services: ServiceMonitor,
    /// The jobs.
    pub scheduler: Scheduler,
    /// What the plugins were built with.
    pub context: Context,
    pub(crate) outline: Outline,
    /// The brokers, as the scheduler sees them.
    pub(crate) watched: Arc<Mutex<Vec<Broker>>>,
    /// How long the history is kept.
    pub(crate) keep: watch::Sender<Duration>,
    housekeeping: AbortOnDropHandle<()>,
}

impl Plan {
    /// Takes the config's state folder, and plans with the real network and clock.
    pub fn with_state(config: &Config) -> Result<(Self, StateDir), StartError> {
        let state = StateDir::open(&config.state_dir)?;
        let context = Context { local_secret: state.token().clone(), ..Context::system()? };
        Ok((Self::new(config, context)?, state))
    }
}

impl Mamori {
    /// Starts what a config file describes, with its store but without its ports.
    pub async fn open(file: impl AsRef<Path>) -> Result<Self, StartError> {
        let (plan, state) = Plan::with_state(&Config::load(file)?)?;
        let store = mamori_store::open(&plan.store);
        Ok(Self::start(plan, store, Some(state)).await)
    }

    /// Starts a plan over any store, and holds `state` for as long as it runs. A store that does
    /// not work stops entries, and nothing else.
    pub async fn start(plan: Plan, store: Arc<dyn Store>, state: Option<StateDir>) -> Self {
        Self::inheriting(Vec::new(), plan, store, state).await
    }

    /// The same, while `runs` go on in a process that has handed over.
    pub(crate) async fn inheriting(
        runs: Vec<InheritedRun>,
        plan: Plan,
        store: Arc<dyn Store>,
        state: Option<StateDir>,
    ) -> Self {
        let outline = Outline::of(&plan);
        let Plan { context, keep, brokers: planned, alerts, destinations, jobs, services, .. } =
            plan;
        let job_names = jobs.iter().map(|job| job.name().to_owned()).collect();
        let alerts = Alerts::start(alerts, destinations, job_names, store.clone(), &context).await;
        let journal = Journal::new(store.clone(), alerts.clone()).named(&context.daemon_id());
        let services = ServiceMonitor::start(services, &journal, alerts.clone(), &context);

        let mut brokers = start_brokers(planned, &context, &journal, &services, &alerts).await;
        sort_and_link(&mut brokers);

        let watched = Arc::new(Mutex::new(brokers.clone()));
        let (needed, pulse) = (watched.clone(), alerts.clone());
        let scheduler = Scheduler::builder(&context)
            .inherit(runs)
            .store(store.clone())
            .observer(alerts.clone())
            .health(move |name| {
                needed.lock().iter().any(|broker| broker.name() == name && broker.is_healthy())
            })
            .on_progress(move || pulse.progress());
        let scheduler =
            jobs.into_iter().fold(scheduler, |scheduler, job| scheduler.job(job)).start().await;

        let keep = watch::Sender::new(keep);
        let housekeeping = AbortOnDropHandle::new(tokio::spawn(run_housekeeping(
            store,
            journal.clone(),
            state,
            keep.subscribe(),
            context.clock.clone(),
        )));
        Self {
            brokers,
            journal,
            alerts,
            services,
            scheduler,
            context,
            outline,
            watched,
            keep,
            housekeeping,
        }
    }

    /// The broker with this name.
    pub fn broker(&self, name: &str) -> Option<&Broker> {
        self.brokers.iter().find(|broker| broker.name() == name)
    }

    /// Stops the jobs, lets orders on their way end, saves everything and sends what notices it
    /// can.
    pub async fn shut_down(mut self) {
        self.scheduler.shut_down().await;
        let stopping =
            self.brokers.iter().cloned().map(|broker| async move { broker.shut_down().await });
        JoinSet::from_iter(stopping).join_all().await;
        self.services.shut_down().await;
        self.alerts.shut_down().await;
        self.release_state().await;
    }

    pub(crate) async fn release_state(&mut self) {
        // The state folder is free once this task has gone.
        self.housekeeping.abort();
        let _ = (&mut self.housekeeping).await;
    }
}

/// Dropped without [`Mamori::shut_down`], it stops as if it had been killed.
impl Drop for Mamori {
    fn drop(&mut self) {
        self.scheduler.stop();
        self.brokers.iter().for_each(Broker::stop);
        self.services.stop();
        self.alerts.stop();
    }
}

pub(crate) async fn start_brokers(
    planned: Vec<BrokerPlan>,
    context: &Context,
    journal: &Journal,
    services: &ServiceMonitor,
    alerts: &Arc<Alerts>,
) -> Vec<Broker> {
    let starting = planned.into_iter().map(|broker| {
        Broker::builder(&broker.name, broker.adapter, context)
            .settings(broker.settings)
            .policies(broker.policies)
            .journal(journal.clone())
            .services(services.clone())
            .observer(alerts.clone())
            .start()
    });
    JoinSet::from_iter(starting).join_all().await
}

/// Sorts the brokers by name, and lets each fall back on the others.
pub(crate) fn sort_and_link(brokers: &mut [Broker]) {
    brokers.sort_by(|a, b| a.name().cmp(b.name()));
    brokers.iter().for_each(|broker| broker.fall_back_on(brokers));
}

async fn run_housekeeping(
    store: Arc<dyn Store>,
    journal: Journal,
    state: Option<StateDir>,
    mut keep: watch::Receiver<Duration>,
    clock: Clock,
) {
    // A start on a full disk leaves the token in memory alone.
    let save_token = async {
        while state.as_ref().is_some_and(|state| state.save_token().is_err()) {
            tokio::time::sleep(SAVE_TOKEN_EVERY).await;
        }
    };
    let watch_folder = async {
        let Some(state) = &state else { return };
        loop {
            tokio::time::sleep(CHECK_FOLDER_EVERY).await;
            journal.note_folder(state.check_in_place());
        }
    };
    let prune = async {
        loop {
            let span = *keep.borrow_and_update();
            tokio::select! {
                biased;
                Ok(()) = keep.changed() => {}
                _ = keep_pruned(&*store, span, &clock) => return,
            }
        }
    };
    tokio::join!(prune, save_token, watch_folder);
}
