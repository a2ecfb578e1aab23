//! Changing a broker while it runs.
//!
//! The broker stays the same value, with the same order machine, queue and health. So no order,
//! halt, count or outage has to be handed over, and no two machines ever act for one account.

use std::sync::Arc;

use mamori_machine::orders::Event;
use tokio::time::Instant;

use super::drop_in::{Adapter, DropIn};
use super::settings::BrokerSettings;
use super::setup::Setup;
use super::{Broker, Inner, unpanicked};
use crate::Context;
use crate::config::Section;
use crate::policy::Policies;

/// How many earlier keys are recognised. A new key may be mistyped before it is right.
const MOST_FORMER_ADAPTERS: usize = 4;

/// An adapter of the same kind as a broker's present one, and what it was built from.
pub struct NewAdapter<'a> {
    /// The adapter. It is used unless the present one makes its own successor.
    pub adapter: Adapter,
    /// The plugin's own keys.
    pub section: &'a Section,
    /// The context.
    pub context: &'a Context,
}

impl Broker {
    /// Goes by these from now on. A call in flight ends with the adapter that it began with.
    pub fn reconfigure(
        &self,
        settings: BrokerSettings,
        policies: Policies,
        new_adapter: Option<NewAdapter<'_>>,
    ) {
        let inner = &self.inner;
        let former = inner.setup.read().clone();
        let is_new_adapter = new_adapter.is_some();
        let (adapter, keeps_streams) = match new_adapter {
            None => (former.adapter.clone(), true),
            Some(new) => match successor(&former.adapter, &new) {
                Some(successor) => (successor, true),
                None => (new.adapter, false),
            },
        };
        let mut setup = Setup::new(adapter, settings, policies, &inner.random);
        if keeps_streams {
            setup.streams_ended = former.streams_ended.clone();
        } else {
            former.streams_ended.cancel();
        }
        if keeps_streams && setup.capabilities.host == former.capabilities.host {
            let replaced = is_new_adapter.then_some(&former.adapter);
            let all = replaced.into_iter().chain(&former.former_adapters);
            setup.former_adapters = all.take(MOST_FORMER_ADAPTERS).cloned().collect();
        }
        if setup.settings.retry == former.settings.retry {
            setup.retrier = former.retrier.clone();
        }
        *inner.setup.write() = setup.clone();
        if is_new_adapter {
            inner.replace_feeds(keeps_streams);
        }
        inner.tell_machines(&setup, &former, is_new_adapter);
    }

    /// Runs `serving`, in which the present adapter serves a bot's stream. It is dropped if the
    /// broker is moved to another account or address, since it would speak for the old one.
    pub async fn while_adapter_lasts(&self, serving: impl Future<Output = ()>) {
        let ended = self.inner.setup.read().streams_ended.clone();
        tokio::select! {
            biased;
            () = ended.cancelled() => {}
            () = serving => {}
        }
    }

    /// [Shuts down](Self::shut_down) a broker that leaves a daemon which runs on.
    pub async fn retire(&self) {
        self.shut_down().await;
        self.inner.services.remove_broker(&self.inner);
        // It will never again find that the store works, so it must not speak for the journal.
        self.inner.journal.works(self.name());
    }
}

fn successor(former: &Adapter, new: &NewAdapter<'_>) -> Option<Adapter> {
    let make = || match former.drop_in.as_ref()? {
        DropIn::Http(port) => port.successor(new.section, new.context),
        DropIn::Stream(port) => port.successor(new.section, new.context),
    };
    unpanicked(make).ok().flatten()
}

impl Inner {
    fn tell_machines(self: &Arc<Self>, setup: &Setup, former: &Setup, is_new_adapter: bool) {
        let (settings, now) = (&setup.settings, Instant::now().into());
        // Setting the same limits again would lose those that the broker has stated.
        if setup.limits() != former.limits() {
            self.queue.set_limits(&setup.limits(), &setup.capabilities);
        }
        self.queue.set_concurrency(settings.concurrency.into());

        let mut health = self.health.lock();
        health.reconfigure(settings.breaker.clone(), setup.caller_probes, now);
        if is_new_adapter {
            health.adapter_replaced(now);
        }
        drop(health);
        if is_new_adapter
            || settings.breaker.probe_every != former.settings.breaker.probe_every
            || settings.canary != former.settings.canary
        {
            self.monitor_outdated.notify_one();
        }

        let rules = setup.rules(&self.name, &self.journal, self.orders.writer());
        self.holdings.set_listing_lag(rules.listing_lag());
        self.exits.set_listing_lag(rules.listing_lag());
        self.feed([Event::Reconfigured(rules.into())]);
    }
}
