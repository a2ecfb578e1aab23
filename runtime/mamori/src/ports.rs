//! The brokers' drop-in ports. One whose address stays the same is never closed.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use mamori_core::Broker;
use mamori_core::keys::KeyRules;
use mamori_gateway::{BindError, Listener, Sockets, serve_drop_in};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::BrokerPlan;

pub(crate) struct DropInPorts {
    sockets: Sockets,
    key_rules: KeyRules,
    /// By the broker's name.
    served: BTreeMap<String, Port>,
    /// It includes the ports that are closing, and still have requests under way.
    servers: JoinSet<()>,
}

struct Port {
    /// Its `listen`.
    configured: SocketAddr,
    /// The same, with the port that the system chose for a zero.
    bound: SocketAddr,
    stop: CancellationToken,
}

/// The ports of a plan, open and not yet served. Dropping this closes the new ones.
pub(crate) struct Opened {
    kept: Vec<String>,
    new: Vec<(String, Port, Listener)>,
}

impl DropInPorts {
    pub fn new(sockets: Sockets, key_rules: KeyRules) -> Self {
        Self { sockets, key_rules, served: BTreeMap::new(), servers: JoinSet::new() }
    }

    /// Opens those of these brokers' ports that are not open already.
    pub async fn open(&self, brokers: &[BrokerPlan]) -> Result<Opened, BindError> {
        let mut opened = Opened { kept: Vec::new(), new: Vec::new() };
        for BrokerPlan { name, listen, .. } in brokers {
            let Some(address) = *listen else { continue };
            if self.served.get(name).is_some_and(|port| port.configured == address) {
                opened.kept.push(name.clone());
                continue;
            }
            let listener = self.sockets.open(address).await?;
            let bound = listener.local_addr().map_err(|error| BindError { address, error })?;
            let port = Port { configured: address, bound, stop: CancellationToken::new() };
            opened.new.push((name.clone(), port, listener));
        }
        Ok(opened)
    }

    /// Serves these ports and closes any other. It returns where each broker's listens.
    pub fn serve(&mut self, opened: Opened, brokers: &[Broker]) -> BTreeMap<String, SocketAddr> {
        while self.servers.try_join_next().is_some() {}
        for (name, port) in self.served.extract_if(.., |name, _| !opened.kept.contains(name)) {
            tracing::info!(broker = name, address = %port.bound, "drop-in port is closed");
            port.stop.cancel();
        }
        let new = opened.new.iter().map(|(name, port, _)| (name, port));
        let exposed = self.served.iter().chain(new).filter(|(_, it)| !it.bound.ip().is_loopback());
        self.key_rules.expose(exposed.map(|(name, _)| name.clone()).collect());
        for (name, port, listener) in opened.new {
            let Some(broker) = brokers.iter().find(|broker| broker.name() == name) else {
                continue;
            };
            tracing::info!(broker = name, address = %port.bound, "drop-in port is open");
            self.servers.spawn(serve_drop_in(listener, broker.clone(), port.stop.clone()));
            self.served.insert(name, port);
        }
        self.served.iter().map(|(name, port)| (name.clone(), port.bound)).collect()
    }

    /// Closes every port.
    pub fn close(&self) {
        self.served.values().for_each(|port| port.stop.cancel());
    }

    /// Waits until no port has a connection left.
    pub async fn ended(&mut self) {
        while self.servers.join_next().await.is_some() {}
    }
}
