//! What the handlers share.

use std::path::PathBuf;
use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use mamori_alerts::Alerts;
use mamori_core::config::Secret;
use mamori_core::status::ServiceMonitor;
use mamori_core::trading::Journal;
use mamori_core::{Broker, Context};
use mamori_scheduler::Scheduler;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::key_issuer::KeyIssuer;
use super::login_links::LoginLinks;
use super::sessions::Sessions;
use crate::wire::{ConfigStatus, Problem, Reloaded};

/// The parts of a daemon that the unified API serves.
#[derive(Clone)]
pub struct Api {
    /// The brokers.
    pub brokers: Vec<Broker>,
    /// Their journal.
    pub journal: Journal,
    /// The incidents and the notifiers.
    pub alerts: Arc<Alerts>,
    /// The services that call them.
    pub services: ServiceMonitor,
    /// The jobs.
    pub scheduler: Scheduler,
    /// The bearer token.
    pub token: Secret,
    /// The clock, the zone and the language.
    pub context: Context,
    /// The file that keeps the status page's logins. With none, they end when the daemon stops.
    pub logins_file: Option<PathBuf>,
    /// What stand-in keys are issued from.
    pub keys: KeyIssuer,
    /// Who answers for the config file. With none, there is no file to reload.
    pub config: Option<mpsc::Sender<ConfigRequest>>,
}

/// A question about the config file, and where to send the answer.
pub enum ConfigRequest {
    /// How does it differ from what runs?
    Compare(oneshot::Sender<ConfigStatus>),
    /// Take it up, or say why not.
    Reload(oneshot::Sender<Result<Reloaded, String>>),
}

#[derive(Clone)]
pub struct Daemon {
    pub api: Api,
    pub started_at: Timestamp,
    pub links: Arc<Mutex<LoginLinks>>,
    pub sessions: Arc<Sessions>,
}

pub type State = axum::extract::State<Arc<Daemon>>;

impl Daemon {
    pub async fn new(api: Api) -> Self {
        let sessions = Arc::new(Sessions::load(api.logins_file.clone(), api.token.clone()).await);
        Self { started_at: api.context.clock.now(), links: Arc::default(), sessions, api }
    }

    pub fn now(&self) -> Timestamp {
        self.api.context.clock.now()
    }

    pub fn broker(&self, name: &str) -> Result<&Broker, Problem> {
        let brokers = &self.api.brokers;
        brokers.iter().find(|broker| broker.name() == name).ok_or_else(|| {
            let known = brokers.iter().map(Broker::name).collect::<Vec<_>>();
            let detail = format!("there is no broker called {name:?}; the config has {known:?}");
            Problem::new(StatusCode::NOT_FOUND, detail)
        })
    }

    /// The broker with this name or, given none, all of them.
    pub fn brokers(&self, name: Option<&str>) -> Result<&[Broker], Problem> {
        name.map_or(Ok(&self.api.brokers), |name| self.broker(name).map(std::slice::from_ref))
    }
}
