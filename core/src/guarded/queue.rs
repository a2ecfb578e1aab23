//! Where calls wait for a slot and a place in flight: the driver of [`mamori_machine::queue`].

use std::collections::BTreeMap;
use std::time::Duration;

use mamori_machine::queue::{Arrival, Demand, Place, Queue, Step, Ticket};
use mamori_model::Refusal;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::notice::Shortage;
use crate::{Capabilities, Endpoint, Fault, Limit};

pub(super) struct CallQueue {
    state: Mutex<State>,
    wake_changed: Notify,
}

struct State {
    queue: Queue,
    waiters: BTreeMap<Ticket, oneshot::Sender<Place>>,
    /// When a waiting call can next start.
    wake: Option<Instant>,
}

/// A place in flight, which is given back when this is dropped.
pub(super) struct InFlight<'a> {
    queue: &'a CallQueue,
    place: Option<Place>,
}

impl InFlight<'_> {
    /// See [`Queue::free_slot_of_exit`].
    pub fn free_slot_of_exit(&self) {
        if let Some(place) = &self.place {
            self.queue.change(|state| state.queue.free_slot_of_exit(place));
        }
    }

    /// See [`Queue::note_unsent`].
    pub fn note_unsent(&self) {
        if let Some(place) = &self.place {
            self.queue.change(|state| state.queue.note_unsent(place));
        }
    }

    /// See [`Queue::give_back`].
    pub fn give_back(mut self) {
        if let Some(place) = self.place.take() {
            self.queue.change(|state| state.queue.give_back(place));
        }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.place.take() {
            self.queue.change(|state| state.queue.finish(place));
        }
    }
}

/// A call in the queue, which leaves it when this is dropped.
struct Waiting<'a> {
    queue: &'a CallQueue,
    ticket: Ticket,
    started: oneshot::Receiver<Place>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.queue.change(|state| {
            if state.waiters.remove(&self.ticket).is_some() {
                state.queue.leave(self.ticket, Instant::now().into());
            } else if let Ok(place) = self.started.try_recv() {
                state.queue.give_back(place);
            }
        });
    }
}

impl CallQueue {
    pub fn new(queue: Queue) -> Self {
        let state = State { queue, waiters: BTreeMap::new(), wake: None };
        Self { state: Mutex::new(state), wake_changed: Notify::new() }
    }

    /// Waits until the call may start, or until `stopped` ends, after which no timer would wake it.
    pub async fn enter(
        &self,
        endpoint: &Endpoint,
        demand: Demand,
        start_by: Instant,
        stopped: impl Future<Output = ()>,
    ) -> Result<InFlight<'_>, Refusal> {
        let in_flight = |place| InFlight { queue: self, place: Some(place) };
        let mut waiting = {
            let mut state = self.state.lock();
            let ticket = match state.queue.arrive(
                endpoint,
                demand,
                start_by.into(),
                Instant::now().into(),
            ) {
                Arrival::Started(place) => return Ok(in_flight(place)),
                Arrival::Refused(refusal) => return Err(refusal),
                Arrival::Waiting(ticket) => ticket,
            };
            let (sender, started) = oneshot::channel();
            state.waiters.insert(ticket, sender);
            self.advance(&mut state);
            Waiting { queue: self, ticket, started }
        };
        tokio::select! {
            biased;
            started = timeout_at(start_by, &mut waiting.started) => {
                if let Ok(Ok(place)) = started {
                    return Ok(in_flight(place));
                }
            }
            () = stopped => return Err(Refusal::Stopping),
        }
        let expired = {
            let mut state = self.state.lock();
            // A slot that comes at the last moment counts, whichever timer fired first.
            self.advance(&mut state);
            state.queue.expire(waiting.ticket, Instant::now().into())
        };
        match expired {
            Some(refusal) => Err(refusal),
            None => waiting.started.try_recv().map(in_flight).map_err(|_| Refusal::RateLimit),
        }
    }

    /// See [`Queue::take_further_slot`].
    pub fn take_further_slot(
        &self,
        endpoint: &Endpoint,
        demand: Demand,
        since: Instant,
    ) -> Result<(), Instant> {
        let mut state = self.state.lock();
        // The calls that are due go first, whichever timer has fired first.
        self.advance(&mut state);
        let (since, now) = (since.into(), Instant::now().into());
        state.queue.take_further_slot(endpoint, demand, since, now).map_err(Instant::from)
    }

    /// Starts waiting calls as their slots come. It never ends.
    pub async fn run_timer(&self) {
        loop {
            let wake = self.state.lock().wake;
            let changed = self.wake_changed.notified();
            match wake {
                None => changed.await,
                Some(at) => {
                    if timeout_at(at, changed).await.is_err() {
                        self.advance(&mut self.state.lock());
                    }
                }
            }
        }
    }

    /// The gap between mamori's own calls to `endpoint` that its limits can keep up.
    pub fn spacing(&self, endpoint: &Endpoint) -> Duration {
        self.state.lock().queue.spacing(endpoint, Instant::now().into())
    }

    /// See [`Queue::take_extra`].
    pub fn take_extra(&self, endpoint: &Endpoint) -> bool {
        self.state.lock().queue.take_extra(endpoint, Instant::now().into())
    }

    pub fn pause(&self, endpoint: &Endpoint, fault: &Fault) {
        self.change(|state| state.queue.pause(endpoint, fault, Instant::now().into()));
    }

    pub fn restate(&self, limit: Limit) {
        self.change(|state| state.queue.restate(limit));
    }

    pub fn set_limits(&self, limits: &[Limit], capabilities: &Capabilities) {
        self.change(|state| state.queue.set_limits(limits, capabilities));
    }

    pub fn set_concurrency(&self, concurrency: usize) {
        self.change(|state| state.queue.set_concurrency(concurrency));
    }

    pub fn take_shortage(&self) -> Option<Shortage> {
        self.state.lock().queue.take_shortage()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if !state.waiters.is_empty() {
            self.advance(&mut state);
        }
    }

    /// Starts every call that may start now, and sets the timer for the next.
    fn advance(&self, state: &mut State) {
        let now = Instant::now().into();
        let wake = loop {
            match state.queue.advance(now) {
                Step::Wait(wake) => break wake.map(Instant::from),
                Step::Start(ticket, place) => {
                    let unwanted = match state.waiters.remove(&ticket) {
                        Some(waiter) => waiter.send(place).err(),
                        None => Some(place),
                    };
                    unwanted.into_iter().for_each(|place| state.queue.give_back(place));
                }
            }
        };
        if std::mem::replace(&mut state.wake, wake) != wake {
            self.wake_changed.notify_one();
        }
    }
}
