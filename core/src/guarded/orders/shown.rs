//! What the machine learns from reads: what is held, and which orders each service has seen.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mamori_machine::orders::{Event, Reading};
use mamori_machine::queue::Priority;
use mamori_model::Coverage;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::guard::Circuit;
use crate::guarded::{Broker, Inner, unpanicked};
use crate::transport::{Request, Verbatim};
use crate::{Caller, DropIn, Intent, Lane, Position};

/// How long a write waits for the positions.
const POSITIONS_TIMEOUT: Duration = Duration::from_secs(1);

/// The last whole list of positions that a bot has read. Parsing it costs as much as forwarding it,
/// and while nothing is owed only a write needs to know what it says.
#[derive(Default)]
pub(super) struct CachedPositions(Mutex<Option<(Arc<Request>, Verbatim, Instant)>>);

impl Broker {
    /// Whether some outcome is owed. Only then need [`Self::showed`] be called.
    pub fn is_owed_anything(&self) -> bool {
        self.inner.orders.is_owed_anything()
    }

    /// Says that a caller was given this reply or stream event, which may hold its order's id.
    pub fn showed(&self, caller: &Caller, body: Bytes) {
        if self.is_owed_anything() {
            self.inner.feed([Event::Shown(caller.service.clone(), body)]);
        }
    }

    /// Says that a caller was given these positions, by a read that began at `asked`.
    pub fn showed_positions(
        &self,
        caller: &Caller,
        positions: impl Into<Vec<Position>>,
        coverage: Coverage,
        asked: Instant,
    ) {
        self.inner.feed([self.inner.reading(positions.into(), coverage, asked, Some(caller))]);
    }

    /// Takes note of a whole reply of the drop-in port, be it a success or a rejection.
    pub(in crate::guarded) fn showed_reply(
        &self,
        caller: &Caller,
        request: &Arc<Request>,
        reply: &Verbatim,
        asked: Instant,
    ) {
        let Some(DropIn::Http(port)) = self.drop_in() else { return };
        let Ok(Some(coverage)) = unpanicked(|| port.lists_positions(request)) else { return };
        if coverage == Coverage::All && reply.status.is_success() && !self.is_owed_anything() {
            let mut cached = self.inner.orders.cached_positions.0.lock();
            if cached.as_ref().is_none_or(|(.., before)| *before <= asked) {
                *cached = Some((request.clone(), reply.clone(), asked));
                self.inner.note_bots_read();
            }
        } else if let Ok(Some(positions)) = unpanicked(|| port.positions_in(request, reply)) {
            self.inner.read_cached_positions();
            self.showed_positions(caller, positions, coverage, asked);
        }
    }
}

impl Inner {
    pub(in crate::guarded) fn read_cached_positions(self: &Arc<Self>) {
        // It is held to the end, so that a second write does not go by the book before it is fed.
        let mut cached = self.orders.cached_positions.0.lock();
        if let (Some((request, reply, asked)), Some(DropIn::Http(port))) =
            (cached.take(), self.drop_in())
            && self.orders.ask(|orders| orders.positions_read()) <= Some(self.orders.tick(asked))
            && let Ok(Some(positions)) = unpanicked(|| port.positions_in(&request, &reply))
        {
            self.feed([self.reading(positions, Coverage::All, asked, None)]);
        }
    }

    pub(in crate::guarded) fn may_reconcile(&self, service: &Option<Arc<str>>) -> bool {
        self.orders.ask(|orders| orders.may_reconcile(service, self.now()))
    }

    pub(in crate::guarded) fn may_be_retry(&self, intent: &Intent) -> bool {
        self.orders.ask(|orders| orders.may_be_retry(intent, self.now()))
    }

    pub(in crate::guarded) fn has_read_positions(&self) -> bool {
        self.orders.ask(|orders| orders.positions_read()).is_some()
    }

    /// Reads the positions for the writes that wait for them.
    pub(super) async fn read_positions(self: Arc<Self>, priority: Priority) {
        let (endpoint, asked) = (self.capabilities().endpoints.positions, Instant::now());
        let down = self.health.lock().circuit(Lane::Account, asked.into()) == Circuit::Open;
        // With no book at all, even a lane that seems down is worth one try.
        let held = match down && self.has_read_positions() {
            true => None,
            false => {
                let limit = POSITIONS_TIMEOUT + endpoint.extra_time;
                let read = self.internal_read(endpoint, priority, limit, async {
                    self.api().positions().await
                });
                read.await.ok().and_then(Result::ok)
            }
        };
        let ended = Event::PositionsEnded { fresh: held.is_some() };
        let reading = held.map(|held| self.reading(held, Coverage::All, asked, None));
        self.feed(reading.into_iter().chain([ended]));
    }

    /// Keeps the position book fresh, so that a healthy order needs no read of its own.
    pub(in crate::guarded) async fn refresh_positions(self: &Arc<Self>) {
        let (endpoints, asked) = (&self.capabilities().endpoints, Instant::now());
        // Orders first: one that fills between the two reads is then in both, not in neither.
        let working = match self.orders.ask(|orders| orders.needs_working_orders()) {
            true => {
                let orders = async { self.api().orders().await };
                self.try_internal_read(endpoints.orders, Priority::Internal, orders).await
            }
            false => None,
        };
        // A reading counts from when the broker was asked, and this one may wait long for its slot.
        let positions = async {
            let asked = Instant::now();
            self.api().positions().await.map(|held| self.reading(held, Coverage::All, asked, None))
        };
        if let Some(reading) =
            self.try_internal_read(endpoints.positions, Priority::Internal, positions).await
        {
            let working = working.map(|orders| Event::Working(orders, self.orders.tick(asked)));
            self.feed([reading].into_iter().chain(working));
        }
    }

    pub(in crate::guarded) fn take_own_reading(
        self: &Arc<Self>,
        held: Vec<Position>,
        asked: Instant,
    ) {
        self.feed([self.reading(held, Coverage::All, asked, None)]);
    }

    fn reading(
        &self,
        positions: Vec<Position>,
        coverage: Coverage,
        asked: Instant,
        shown_to: Option<&Caller>,
    ) -> Event {
        self.note_positions(&positions, &coverage, asked);
        let (asked, shown_to) = (self.orders.tick(asked), shown_to.cloned());
        Event::Positions(Box::new(Reading { positions, coverage, asked, shown_to }))
    }
}
