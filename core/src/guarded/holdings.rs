//! The driver of [`mamori_machine::holdings`]: positions and their stops, as last known.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_machine::holdings::{LastKnown, Refresh, StoredStop};
use mamori_machine::orders::{Moment, StoredOrder, Tick};
use mamori_machine::queue::Priority;
use mamori_model::{Coverage, Holdings};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{Broker, Inner};
use crate::clock::before;
use crate::event::Event;
use crate::store::{Document, Index, Query, StoreError, bounded};
use crate::{Endpoint, Intent, Lane, Position};

/// The least time between two refreshes.
const LEAST_REST: Duration = Duration::from_secs(10);
/// How often, at most, the positions that bots have read are parsed.
const BOTS_READS_EVERY: Duration = Duration::from_secs(15);
/// How many orders that a list does not call stops are looked up in the journal.
const MOST_LOOKUPS: usize = 100;
/// How many of the latest orders a start looks through for the cancels of stops.
const MOST_RECALLED: usize = 1000;
/// How often the store is asked again for the stops of the last run.
const RESTORE_EVERY: Duration = Duration::from_secs(5);
/// Each kind of background read keeps to one part in this many of mamori's own share of a limit.
const PARTS_OF_SHARE: u32 = 4;
/// The same while an order is unknown, because the search for it needs the share more.
const PARTS_WHILE_SEARCHING: u32 = 10;

/// Its lock is the last that is taken, so an observer may ask for the holdings.
pub(super) struct HoldingsDriver {
    machine: Mutex<LastKnown>,
    /// When to look at the positions that a bot has read, if one has.
    bots_read_due: Mutex<Option<Tick>>,
    /// The stops as the store has them, once it has been read.
    saved_stops: Mutex<Option<Vec<StoredStop>>>,
    changed: Notify,
}

impl HoldingsDriver {
    pub fn new(listing_lag: Duration) -> Self {
        let machine = Mutex::new(LastKnown::new(listing_lag));
        let (bots_read_due, saved_stops, changed) = Default::default();
        Self { machine, bots_read_due, saved_stops, changed }
    }

    pub fn set_listing_lag(&self, listing_lag: Duration) {
        self.machine.lock().set_listing_lag(listing_lag);
    }

    pub fn may_trail(&self, symbol: Option<&str>) -> bool {
        self.machine.lock().may_trail(symbol)
    }

    pub fn view(&self) -> Option<Holdings> {
        self.machine.lock().view()
    }

    /// The view, and when it was read by the steady clock.
    pub fn dated_view(&self, now: Moment) -> Option<(Holdings, Tick)> {
        let known = self.machine.lock();
        let holdings = known.view()?;
        let read = known.read_at().unwrap_or_else(|| now.recall(holdings.at));
        Some((holdings, read.tick))
    }
}

/// The holdings as the store has them, so that a restart in an outage does not forget them.
#[derive(Serialize, Deserialize)]
struct StoredHoldings {
    broker: String,
    holdings: Holdings,
}

impl Document for StoredHoldings {
    const KIND: &'static str = "holdings";

    fn index(&self) -> Index {
        let (id, owner) = (self.broker.clone(), self.broker.clone());
        Index { id, owner, at: self.holdings.at, ..Index::default() }
    }
}

/// The stops that were last seen at a broker, so that one which goes between two runs is missed.
#[derive(Serialize, Deserialize)]
struct StoredStops {
    broker: String,
    at: Timestamp,
    stops: Vec<StoredStop>,
}

impl Document for StoredStops {
    const KIND: &'static str = "stops";

    fn index(&self) -> Index {
        let (id, owner) = (self.broker.clone(), self.broker.clone());
        Index { id, owner, at: self.at, ..Index::default() }
    }
}

impl Broker {
    /// What is held and whether it has a stop, as last known. It asks only memory, and is `None`
    /// until the positions have been read.
    pub fn holdings(&self) -> Option<Holdings> {
        self.inner.holdings.view()
    }
}

impl Inner {
    /// Takes note of positions that mamori or a bot has read.
    pub(super) fn note_positions(&self, held: &[Position], coverage: &Coverage, asked: Instant) {
        if *coverage == Coverage::All {
            self.services.positions_read(&self.name, held, asked);
        }
        let asked = self.moment(asked);
        self.holdings.machine.lock().on_positions(held, coverage, asked);
        self.holdings.changed.notify_one();
    }

    /// Takes note that a bot's read of the positions waits to be parsed.
    pub(super) fn note_bots_read(&self) {
        let mut due = self.holdings.bots_read_due.lock();
        if due.is_none() {
            *due = Some(self.orders.tick(Instant::now()) + BOTS_READS_EVERY);
            self.holdings.changed.notify_one();
        }
    }

    /// Takes note of a write that the broker has, or may have.
    pub(super) fn note_write(&self, intent: &Intent, order_id: Option<&str>) {
        let now = self.orders.tick(Instant::now());
        let mut known = self.holdings.machine.lock();
        let wake = known.next_wake();
        known.on_write(now, intent, order_id);
        if known.next_wake() != wake {
            self.holdings.changed.notify_one();
        }
    }

    /// Takes note of another daemon's write.
    pub(super) fn note_others_write(&self, order: &StoredOrder) {
        if may_have_acted(order) {
            let now = self.orders.tick(Instant::now());
            self.holdings.machine.lock().on_others_write(now, order.intent());
        }
    }

    /// Has the positions and their stops read soon, since some order has traded.
    pub(super) fn note_fill(&self) {
        let now = self.orders.tick(Instant::now());
        self.holdings.machine.lock().on_fill(now);
        self.holdings.changed.notify_one();
    }

    /// Has the positions read soon, to show whether a rejected exit had anything to close.
    pub(super) fn note_rejected_exit(&self) {
        let now = self.orders.tick(Instant::now());
        self.holdings.machine.lock().on_rejected_exit(now);
        self.holdings.changed.notify_one();
    }

    /// Keeps the holdings fresh, and passes on each change. With checks off it reads nothing.
    pub(super) async fn watch_holdings(self: Arc<Self>) {
        if !self.capabilities().plain_api {
            tokio::join!(biased; self.refresh_holdings(), self.restore_stops());
        }
    }

    async fn refresh_holdings(self: &Arc<Self>) {
        let endpoints = self.capabilities().endpoints;
        self.restore_holdings().await;
        let mut published = None;
        loop {
            if let Some(holdings) = self.holdings.view()
                && published.as_ref() != Some(&holdings)
            {
                self.publish(&holdings);
                published = Some(holdings);
            }
            self.save_stops();
            let now = self.orders.tick(Instant::now());
            let wake = self.holdings.machine.lock().next_wake();
            let wake = wake.into_iter().chain(*self.holdings.bots_read_due.lock()).min();
            let changed = self.holdings.changed.notified();
            let Some(wake) = wake else {
                changed.await;
                continue;
            };
            if timeout(wake.since(now), changed).await.is_ok() {
                continue;
            }
            *self.holdings.bots_read_due.lock() = None;
            self.read_cached_positions();
            let rest = self.background_gap(&[endpoints.positions, endpoints.orders], LEAST_REST);
            let now = self.orders.tick(Instant::now());
            let refresh = self.holdings.machine.lock().begin_refresh(now, rest);
            // A failing broker is left to the probes, and what was last known stays.
            let is_failing = self.health.lock().lane_fault(Lane::Account).is_some();
            let checks_are_off = self.settings().breaker.probe_every.is_none();
            if refresh.is_none() || checks_are_off || is_failing {
                continue;
            }
            if refresh == Some(Refresh::Stops) || self.read_held().await.is_some() {
                self.read_stops().await;
            }
        }
    }

    async fn restore_holdings(&self) {
        let load = self.journal.store.load_one::<StoredHoldings>(Query::id(&self.name));
        if let Ok(Some(stored)) = bounded(load).await {
            self.holdings.machine.lock().on_stored(stored.holdings);
        }
    }

    async fn restore_stops(&self) {
        // A shared store may be on another machine.
        if self.capabilities().data_stays_local && self.journal.store.is_shared() {
            return;
        }
        while bounded(self.try_restore_stops()).await.is_err() {
            sleep(RESTORE_EVERY).await;
        }
        self.holdings.changed.notify_one();
    }

    async fn try_restore_stops(&self) -> Result<(), StoreError> {
        let store = &self.journal.store;
        let stored = store.load_one::<StoredStops>(Query::id(&self.name)).await?;
        let stops = stored.map(|stored| stored.stops).unwrap_or_default();
        if !stops.is_empty() {
            // A bot may have cancelled a stop after it was last seen.
            let latest = Query { limit: Some(MOST_RECALLED), ..Query::owner(&self.name) };
            let latest: Vec<StoredOrder> = store.load(latest).await?;
            let writes = latest.iter().rev().filter(|order| may_have_acted(order));
            let writes = writes.map(|order| (order.columns().at, order.intent()));
            let now = self.moment(Instant::now());
            self.holdings.machine.lock().on_stored_stops(now, stops.clone(), writes);
        }
        *self.holdings.saved_stops.lock() = Some(stops);
        Ok(())
    }

    fn save_stops(&self) {
        let stops = self.holdings.machine.lock().seen_stops();
        let mut saved = self.holdings.saved_stops.lock();
        if saved.as_ref().is_some_and(|saved| *saved != stops) {
            *saved = Some(stops.clone());
            drop(saved);
            let (broker, at) = (self.name.to_string(), self.clock.now());
            self.save_later(&StoredStops { broker, at, stops });
        }
    }

    fn publish(&self, holdings: &Holdings) {
        self.observer.observe(Event::Positions { broker: &self.name, holdings });
        self.show_exits(holdings);
        drop(self.review_failures());
        // The store may be on another machine.
        if !self.capabilities().data_stays_local {
            let broker = self.name.to_string();
            self.save_later(&StoredHoldings { broker, holdings: holdings.clone() });
        }
    }

    /// How long a background task rests between two rounds of these calls.
    pub(super) fn background_gap(&self, calls: &[Endpoint], least: Duration) -> Duration {
        let searching = self.orders.ask(|orders| orders.unknown_orders()) > 0;
        let parts = if searching { PARTS_WHILE_SEARCHING } else { PARTS_OF_SHARE };
        let spacing: Duration = calls.iter().map(|call| self.queue.spacing(call)).sum();
        (spacing * parts).max(least)
    }

    /// Reads the positions for people. The order rules' book is the fresher for it too.
    pub(super) async fn read_held(self: &Arc<Self>) -> Option<Vec<Position>> {
        let read = async {
            let asked = Instant::now();
            let held = self.api().positions().await?;
            self.take_own_reading(held.clone(), asked);
            Ok(held)
        };
        self.try_internal_read(self.capabilities().endpoints.positions, Priority::Internal, read)
            .await
    }

    async fn read_stops(&self) {
        let held = self.holdings.machine.lock().begin_stops();
        if held.is_empty() {
            return;
        }
        let (endpoint, asked) = (self.capabilities().endpoints.orders, self.moment(Instant::now()));
        let read = async { self.api().stops(&held).await };
        let mut stops = self.try_internal_read(endpoint, Priority::Internal, read).await;
        let doubtful = stops.iter_mut().flatten().filter(|stop| !stop.certain);
        for stop in doubtful.filter(|stop| stop.trigger.is_none()).take(MOST_LOOKUPS) {
            if let Some(id) = &stop.order_id {
                stop.certain = self.was_sent_as_stop(id).await;
            }
        }
        self.holdings.machine.lock().on_stops(held, stops, asked);
        let lost = self.holdings.machine.lock().take_lost_stops();
        for stop in lost {
            self.tell_of_lost_stop(stop).await;
        }
    }

    pub(super) fn moment(&self, at: Instant) -> Moment {
        Moment { tick: self.orders.tick(at), wall: before(self.clock.now(), at.elapsed()) }
    }
}

fn may_have_acted(order: &StoredOrder) -> bool {
    order.state().is_pending() || order.state().receipt().is_some()
}
