//! The daemon: a running plan, and its ports.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mamori_gateway::{Api, KeyIssuer, Sockets, serve_api};
use mamori_scheduler::InheritedRun;
use mamori_store::{ClosableStore, StateDir};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::ports::DropInPorts;
use crate::{Config, Mamori, Plan, StartError};

/// How long a stop keeps the ports open for the sake of a slow call.
const SLOW_CALL_LIMIT: Duration = Duration::from_secs(10);

/// What `mamori run` runs.
pub struct Daemon {
    /// Its brokers, alerts and jobs.
    pub mamori: Mamori,
    /// Where its unified API listens.
    pub address: SocketAddr,
    /// Where each broker's drop-in port listens.
    pub ports: BTreeMap<String, SocketAddr>,
    /// The config that it runs now.
    pub(crate) config: Config,
    /// It is told of each config that a reload takes up.
    pub(crate) on_reload: Box<dyn Fn(&Config) + Send + Sync>,
    pub(crate) drop_ins: DropInPorts,
    /// What the unified API serves.
    pub(crate) api: watch::Sender<Api>,
    pub(crate) sockets: Sockets,
    pub(crate) store: Arc<ClosableStore>,
    closing: CancellationToken,
    servers: JoinSet<()>,
}

impl Daemon {
    /// Opens every port, and only then starts anything, so that a port in use leaves no trace.
    pub async fn start(plan: Plan, state: StateDir) -> Result<Self, StartError> {
        Self::take_over(plan, state, Sockets::default(), Vec::new()).await
    }

    /// The same on sockets that may outlive it, with the runs that another daemon handed over.
    pub async fn take_over(
        plan: Plan,
        state: StateDir,
        sockets: Sockets,
        runs: Vec<InheritedRun>,
    ) -> Result<Self, StartError> {
        let key_rules = plan.context.key_rules.clone();
        let mut keys = KeyIssuer::load(state.path().join("revoked-keys.json"), &key_rules)?;
        keys.sections = plan.sections();
        sockets.allow_hosts(plan.config.allowed_hosts.clone());
        let api_listener = sockets.open(plan.listen).await?;
        let mut drop_ins = DropInPorts::new(sockets.clone(), key_rules);
        let opened = drop_ins.open(&plan.brokers).await?;
        let config = plan.config.clone();
        let token = state.token().clone();
        let store = Arc::new(ClosableStore::new(mamori_store::open(&plan.store)));
        let logins_file = Some(state.path().join("logins.json"));
        let address = api_listener.local_addr()?;
        state.save_address(address);
        let mamori = Mamori::inheriting(runs, plan, store.clone(), Some(state)).await;

        let ports = drop_ins.serve(opened, &mamori.brokers);
        keys.ports.clone_from(&ports);
        let (closing, mut servers) = (CancellationToken::new(), JoinSet::new());
        let api = watch::Sender::new(Api {
            brokers: mamori.brokers.clone(),
            journal: mamori.journal.clone(),
            alerts: mamori.alerts.clone(),
            services: mamori.services.clone(),
            scheduler: mamori.scheduler.clone(),
            context: mamori.context.clone(),
            token,
            logins_file,
            keys,
            config: None,
        });
        servers.spawn(serve_api(api_listener, api.subscribe(), closing.clone()));
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "mamori is running");
        let on_reload = Box::new(|_: &Config| ());
        Ok(Self {
            mamori,
            address,
            ports,
            config,
            on_reload,
            drop_ins,
            api,
            sockets,
            store,
            closing,
            servers,
        })
    }

    /// Stops cleanly. The ports outlive the jobs, so that a job can still close its position.
    pub async fn shut_down(mut self) {
        tracing::info!("stopping");
        self.mamori.scheduler.shut_down().await;
        let _ = timeout(SLOW_CALL_LIMIT, self.sockets.idle()).await;
        self.close_ports().await;
        self.mamori.shut_down().await;
    }

    /// Closes every port, and waits for the requests under way.
    pub(crate) async fn close_ports(&mut self) {
        self.closing.cancel();
        self.drop_ins.close();
        self.ports_ended().await;
    }

    /// Waits until no port has a connection left, after a close or a handover.
    pub(crate) async fn ports_ended(&mut self) {
        while self.servers.join_next().await.is_some() {}
        self.drop_ins.ended().await;
    }
}
