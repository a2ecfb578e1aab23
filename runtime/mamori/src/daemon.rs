//! The daemon: a running plan, and its ports.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use mamori_gateway::{Api, bind, serve_api, serve_drop_in};
use mamori_store::StateDir;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{Mamori, Plan, StartError};

/// What `mamori run` runs.
pub struct Daemon {
    /// Its brokers, alerts and jobs.
    pub mamori: Mamori,
    /// Where its unified API listens.
    pub address: SocketAddr,
    /// Where each broker's drop-in port listens.
    pub ports: BTreeMap<String, SocketAddr>,
    closing: CancellationToken,
    servers: JoinSet<()>,
}

impl Daemon {
    /// Opens every port, and only then starts anything, so that a port in use leaves no trace.
    pub async fn start(plan: Plan, state: StateDir) -> Result<Self, StartError> {
        let api_listener = bind(plan.listen).await?;
        let mut listeners = Vec::new();
        for broker in &plan.brokers {
            if let Some(address) = broker.listen {
                listeners.push((broker.name.clone(), bind(address).await?));
            }
        }
        let (token, store) = (state.token().clone(), mamori_store::open(&plan.store));
        let logins_file = Some(state.path().join("logins.json"));
        let address = api_listener.local_addr()?;
        state.save_address(address);
        let mamori = Mamori::start(plan, store, Some(state)).await;

        let (closing, mut servers, mut ports) =
            (CancellationToken::new(), JoinSet::new(), BTreeMap::new());
        for (name, listener) in listeners {
            let (address, Some(broker)) = (listener.local_addr()?, mamori.broker(&name)) else {
                continue;
            };
            tracing::info!(broker = name, %address, "drop-in port is open");
            servers.spawn(serve_drop_in(listener, broker.clone(), closing.clone()));
            ports.insert(name, address);
        }
        let api = Api {
            brokers: mamori.brokers.clone(),
            journal: mamori.journal.clone(),
            alerts: mamori.alerts.clone(),
            services: mamori.services.clone(),
            scheduler: mamori.scheduler.clone(),
            context: mamori.context.clone(),
            token,
            logins_file,
        };
        servers.spawn(serve_api(api_listener, api, closing.clone()));
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "mamori is running");
        Ok(Self { mamori, address, ports, closing, servers })
    }

    /// Stops cleanly. The ports outlive the jobs, so that a job can still close its position.
    pub async fn shut_down(self) {
        tracing::info!("stopping");
        self.mamori.scheduler.shut_down().await;
        self.closing.cancel();
        self.servers.join_all().await;
        self.mamori.shut_down().await;
    }
}
