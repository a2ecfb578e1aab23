//! A guarded broker: the async driver of the guard's state machines.
//!
//! ```text
//! read:   breaker → queue → adapter → policies → retry
//! write:  order machine → journal → breaker → queue → adapter → order machine
//! ```

mod attention;
mod drop_in;
mod feed_events;
mod gate;
mod handover;
mod holdings;
mod http;
mod metrics;
mod monitor;
mod orders;
mod pacing;
mod plain_api;
mod queue;
mod quotes;
mod read;
mod read_gate;
mod reconfigure;
mod relayed_feed;
mod report;
mod services;
mod settings;
mod setup;
mod status;
mod streams;
mod unguarded;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use mamori_machine::feed_health::FeedHealth;
use mamori_machine::health::Health;
use mamori_machine::orders::Event as OrderEvent;
use mamori_machine::queue::Queue;
use mamori_model::Hazard;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::attention::RecentFailures;
pub use self::attention::{Concern, ConcernKind};
pub use self::drop_in::{Adapter, DropIn, HttpDropIn, Observing, Route, StreamDropIn};
pub use self::handover::{Handover, Suspended, having_waited};
use self::holdings::HoldingsDriver;
pub use self::http::Answer;
pub use self::metrics::{LATENCY_BUCKETS, LaneMetrics, Metrics};
pub use self::orders::HistoryQuery;
use self::orders::{ExitDriver, OrderDriver};
pub use self::pacing::next_slot;
use self::queue::CallQueue;
use self::quotes::Fallback;
pub use self::quotes::SourcedQuote;
pub use self::reconfigure::NewAdapter;
pub use self::relayed_feed::RelayedFeed;
use self::relayed_feed::RelayedFeeds;
use self::report::Reports;
pub use self::services::{ServiceMonitor, read_services};
pub use self::settings::{BrokerSettings, Defaults, LAST_KNOWN, Mode, Rate, RateLimit};
use self::setup::Setup;
pub use self::status::{
    BrokenEndpoint, BrokerStatus, Entries, FeedCondition, FeedSummary, LaneStatus,
};
use self::streams::Streams;
use crate::clock::Random;
use crate::event::{Event, Observer, Unobserved};
use crate::journal::Journal;
use crate::notice::Topic;
use crate::policy::Policies;
use crate::{BrokerApi, Capabilities, Cause, Clock, Context, Fault};

/// How long a shutdown waits for orders on their way. What is left is searched for at the next
/// start.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(10);

/// A broker behind the guard. Clones share it, and it stops when the last is dropped.
#[derive(Clone)]
pub struct Broker {
    inner: Arc<Inner>,
    _life: Option<Arc<DropGuard>>,
}

/// No lock is held across an `await`, and none but `reports`' while the observer is called.
struct Inner {
    name: Arc<str>,
    setup: RwLock<Setup>,
    observer: Arc<dyn Observer>,
    clock: Clock,
    random: Random,

    queue: Arc<CallQueue>,
    health: Mutex<Health>,
    health_changed: Notify,
    monitor_wanted: Notify,
    monitor_outdated: Notify,
    reports: Reports,
    metrics: Mutex<Metrics>,
    fallback: Fallback,
    feed_health: Mutex<FeedHealth>,
    relayed: RelayedFeeds,

    journal: Journal,
    orders: OrderDriver,
    failures: Mutex<RecentFailures>,
    holdings: HoldingsDriver,
    exits: ExitDriver,
    services: ServiceMonitor,
    streams: Streams,

    stopped: CancellationToken,
    sends: TaskTracker,
}

/// Gathers the parts of a [`Broker`]. It can start once it has a [`Journal`].
#[must_use]
pub struct BrokerBuilder<J = ()> {
    name: Arc<str>,
    adapter: Adapter,
    context: Context,
    settings: BrokerSettings,
    policies: Policies,
    journal: J,
    services: Option<ServiceMonitor>,
    observer: Arc<dyn Observer>,
}

impl<J> BrokerBuilder<J> {
    /// Replaces the default settings.
    pub fn settings(self, settings: BrokerSettings) -> Self {
        Self { settings, ..self }
    }

    /// Sets the policies. With none, nothing is retried and every failure is counted.
    pub fn policies(self, policies: Policies) -> Self {
        Self { policies, ..self }
    }

    /// Sets where its orders are kept. There is no default, since an order that is forgotten at a
    /// restart can be placed twice.
    pub fn journal(self, journal: Journal) -> BrokerBuilder<Journal> {
        let Self { name, adapter, context, settings, policies, services, observer, .. } = self;
        BrokerBuilder { name, adapter, context, settings, policies, journal, services, observer }
    }

    /// Shares a monitor of services with other brokers. Without one, no service has any settings.
    pub fn services(self, services: ServiceMonitor) -> Self {
        Self { services: Some(services), ..self }
    }

    /// Sets who receives the events about outages and orders.
    pub fn observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }
}

#[cfg(feature = "mock")]
impl BrokerBuilder {
    /// Starts with a journal in memory, for a test against a mock.
    pub async fn start(self) -> Broker {
        self.journal(Journal::in_memory()).start().await
    }
}

impl BrokerBuilder<Journal> {
    /// Takes up the orders that the last run left open, and starts the probes. If the journal
    /// cannot be read, it starts all the same and refuses entries until it can.
    pub async fn start(self) -> Broker {
        let Self { name, adapter, context, settings, policies, journal, services, observer } = self;
        let services = services.unwrap_or_else(|| {
            ServiceMonitor::in_memory(Default::default(), &journal, observer.clone(), &context)
        });
        let setup = Setup::new(adapter, settings, policies, &context.random);
        let health =
            Health::new(setup.settings.breaker.clone()).probed_by_callers(setup.caller_probes);
        let queue =
            Queue::new(&setup.limits(), &setup.capabilities, setup.settings.concurrency.into());
        let rules = setup.rules(&name, &journal, context.random.bits() as u32);
        let listing_lag = rules.listing_lag();
        let inner = Arc::new(Inner {
            queue: Arc::new(CallQueue::new(queue)),
            health: Mutex::new(health),
            holdings: HoldingsDriver::new(listing_lag),
            exits: ExitDriver::new(listing_lag),
            orders: OrderDriver::new(rules, &journal.store, &context.clock),
            name,
            setup: RwLock::new(setup),
            observer,
            streams: Streams::new(context.transport),
            clock: context.clock,
            random: context.random,
            journal,
            services,
            health_changed: Notify::new(),
            monitor_wanted: Notify::new(),
            monitor_outdated: Notify::new(),
            reports: Reports::default(),
            metrics: Mutex::default(),
            failures: Mutex::default(),
            fallback: Fallback::default(),
            feed_health: Mutex::default(),
            relayed: RelayedFeeds::default(),
            stopped: CancellationToken::new(),
            sends: TaskTracker::new(),
        });
        inner.services.add_broker(&inner);
        inner.sync_once().await;
        inner.spawn(inner.clone().run_queue_timer());
        inner.spawn(inner.clone().monitor());
        inner.spawn(inner.clone().run_order_timer());
        inner.spawn(inner.clone().save_loop());
        inner.spawn(inner.clone().sync_loop());
        inner.spawn(inner.clone().watch_holdings());
        inner.spawn(inner.clone().follow_exits());
        Broker { _life: Some(Arc::new(inner.stopped.clone().drop_guard())), inner }
    }
}

impl Broker {
    /// Begins to guard `adapter`, under the name that notices and the journal will know it by.
    pub fn builder(name: &str, adapter: Adapter, context: &Context) -> BrokerBuilder {
        BrokerBuilder {
            name: name.into(),
            adapter,
            context: context.clone(),
            settings: BrokerSettings::default(),
            services: None,
            policies: Policies::default(),
            journal: (),
            observer: Arc::new(Unobserved),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// Its settings.
    pub fn settings(&self) -> Arc<BrokerSettings> {
        self.inner.settings()
    }

    /// What its adapter says of it.
    pub fn capabilities(&self) -> Arc<Capabilities> {
        self.inner.capabilities()
    }

    /// Its adapter's drop-in port.
    pub fn drop_in(&self) -> Option<DropIn> {
        self.inner.drop_in()
    }

    /// Whether it only watches.
    pub fn observes(&self) -> bool {
        self.inner.observes()
    }

    /// Waits for the orders on their way, saves the journal, and stops.
    pub async fn shut_down(&self) {
        self.inner.sends.close();
        let _ = timeout(SHUTDOWN_WAIT, self.inner.sends.wait()).await;
        self.save_and_stop().await;
    }

    async fn save_and_stop(&self) {
        self.inner.feed([OrderEvent::Stopping]);
        // Lets callers take their outcomes, so that they are saved as given.
        tokio::task::yield_now().await;
        let _ = tokio::join!(self.inner.flush(), self.inner.streams.close());
        self.stop();
    }

    /// Stops at once and saves nothing, as a kill would.
    pub fn stop(&self) {
        self.inner.sends.close();
        self.inner.stopped.cancel();
    }

    /// A closure that hands `call` the adapter, for each try.
    fn with_api<F, C: Fn(Arc<dyn BrokerApi>) -> F>(&self, call: C) -> impl Fn() -> F + use<F, C> {
        let inner = self.inner.clone();
        move || call(inner.api())
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Broker").field(&self.name()).finish()
    }
}

impl Inner {
    fn observes(&self) -> bool {
        self.settings().mode == Mode::Observe
    }

    /// Why the broker is in safe state, if it is.
    fn hazard(&self) -> Option<Hazard> {
        let halted = self.orders.halt_reason().map(Hazard::Halted);
        let no_journal = || self.journal.trouble().is_some() || !self.orders.is_restored();
        halted
            .or_else(|| no_journal().then_some(Hazard::Journal))
            .or_else(|| self.health.lock().hazard(Instant::now().into()))
            .or_else(|| self.health.lock().exit_hazard(Instant::now().into()))
    }

    fn tell(&self, topic: Topic) {
        self.observer.observe(Event::Tell(topic));
    }

    /// Runs `task` until it ends or the broker stops. Outside a runtime nothing is left to run it.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stopped = self.stopped.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                tokio::select! {
                    biased;
                    () = stopped.cancelled() => {}
                    () = task => {}
                }
            });
        }
    }
}

/// Calls into a plugin, and turns its panic into a fault.
fn unpanicked<T>(call: impl FnOnce() -> T) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(call))
        .map_err(|_| Fault::not_sent(Cause::Panicked, "the adapter panicked"))
}
