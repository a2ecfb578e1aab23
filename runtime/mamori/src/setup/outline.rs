//! What a running plan remembers of itself, to compare the next one with.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use mamori_alerts::Destination;

use super::{BrokerPlan, Fingerprints, Plan};

pub(crate) struct Outline {
    pub fingerprints: Fingerprints,
    pub listen: SocketAddr,
    pub state_dir: PathBuf,
    pub machine: Option<String>,
    pub store_is_shared: bool,
    pub brokers: BTreeMap<String, BrokerOutline>,
    pub destinations: Vec<Destination>,
}

pub(crate) struct BrokerOutline {
    pub kind: &'static str,
    pub listen: Option<SocketAddr>,
    /// The digest of its plugin's own keys.
    pub fingerprint: String,
}

impl Outline {
    pub fn of(plan: &Plan) -> Self {
        let broker = |broker: &BrokerPlan| {
            let BrokerPlan { kind, listen, .. } = *broker;
            let fingerprint = broker.fingerprint.clone();
            (broker.name.clone(), BrokerOutline { kind, listen, fingerprint })
        };
        Self {
            fingerprints: plan.config.fingerprints.clone(),
            listen: plan.listen,
            state_dir: plan.config.state_dir.clone(),
            machine: plan.config.machine.clone(),
            store_is_shared: plan.store.is_shared(),
            brokers: plan.brokers.iter().map(broker).collect(),
            destinations: plan.destinations.clone(),
        }
    }
}
