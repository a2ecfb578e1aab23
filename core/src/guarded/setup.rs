//! What a broker is given from the config. It is replaced whole, and all else about it stays.

use std::sync::Arc;
use std::time::Duration;

use mamori_machine::orders::Rules;
use tokio_util::sync::CancellationToken;

use super::Inner;
use super::drop_in::{Adapter, DropIn};
use super::settings::{BrokerSettings, Mode};
use crate::clock::Random;
use crate::guard::retry::Retrier;
use crate::journal::Journal;
use crate::policy::Policies;
use crate::{BrokerApi, Capabilities, Limit};

#[derive(Clone)]
pub(super) struct Setup {
    pub adapter: Adapter,
    /// The adapters that it has followed at the same host, the latest first. Bots may still have
    /// their keys.
    pub former_adapters: Vec<Adapter>,
    pub capabilities: Arc<Capabilities>,
    /// Cancelled when the adapter gives way to one that cannot carry on its streams.
    pub streams_ended: CancellationToken,
    pub settings: Arc<BrokerSettings>,
    /// How often a caller's own call tests a broker that has no probe.
    pub caller_probes: Option<Duration>,
    pub policies: Arc<Policies>,
    pub retrier: Arc<Retrier>,
}

impl Setup {
    pub fn new(
        adapter: Adapter,
        mut settings: BrokerSettings,
        policies: Policies,
        random: &Random,
    ) -> Self {
        let capabilities = adapter.api.capabilities();
        let caller_probes = settings.breaker.probe_every.take_if(|_| !capabilities.has_probe);
        Self {
            adapter,
            former_adapters: Vec::new(),
            capabilities: Arc::new(capabilities),
            streams_ended: CancellationToken::new(),
            retrier: Arc::new(Retrier::new(settings.retry.clone(), random.clone())),
            settings: Arc::new(settings),
            caller_probes,
            policies: Arc::new(policies),
        }
    }

    /// The broker's limits, with the user's changes.
    pub fn limits(&self) -> Vec<Limit> {
        self.settings.rate_limit.applied_to(&self.capabilities.limits)
    }

    pub fn rules(&self, broker: &str, journal: &Journal, writer: u32) -> Rules {
        Rules {
            broker: broker.to_owned(),
            daemon: journal.daemon.to_string(),
            writer,
            shared: journal.store.is_shared(),
            observing: self.settings.mode == Mode::Observe,
            settings: self.settings.orders.clone(),
            deadline: self.settings.retry.deadline,
            attempts: self.settings.retry.attempts,
            capabilities: Capabilities::clone(&self.capabilities),
        }
    }
}

/// Each of these is the part as it is now. No other lock is taken while the setup's is held.
impl Inner {
    pub(super) fn api(&self) -> Arc<dyn BrokerApi> {
        self.setup.read().adapter.api.clone()
    }

    pub(super) fn drop_in(&self) -> Option<DropIn> {
        self.setup.read().adapter.drop_in.clone()
    }

    pub(super) fn capabilities(&self) -> Arc<Capabilities> {
        self.setup.read().capabilities.clone()
    }

    pub(super) fn settings(&self) -> Arc<BrokerSettings> {
        self.setup.read().settings.clone()
    }

    pub(super) fn policies(&self) -> Arc<Policies> {
        self.setup.read().policies.clone()
    }

    pub(super) fn retrier(&self) -> Arc<Retrier> {
        self.setup.read().retrier.clone()
    }
}
