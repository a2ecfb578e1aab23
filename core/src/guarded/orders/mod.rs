//! The driver of [`mamori_machine::orders`]. It decides nothing: it feeds the machine its events,
//! and runs each effect in a task whose result is the next event.

mod aliases;
mod awaited;
mod claim;
mod events;
mod exits;
mod halt;
mod history;
mod limits;
mod rejected_later;
mod rows;
mod search;
mod send;
mod shared_list;
mod shown;
mod store_sync;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use mamori_machine::orders::{Effect, Event, Moment, Orders, RequestId, Rules, Tick};
use mamori_model::Accepted;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use self::awaited::AwaitedReplies;
use self::events::EventDriver;
pub(super) use self::exits::ExitDriver;
use self::halt::Halts;
pub use self::history::HistoryQuery;
use self::search::Searches;
use self::send::Outgoing;
use self::shown::CachedPositions;
use super::Inner;
use crate::event::Event as Observed;
use crate::store::{Store, WriteBehind};
use crate::{CallError, Clock, Lane};

/// The most changes that wait for a store that is down.
const MOST_UNSAVED: usize = 10_000;

/// One broker's order machine, and what its effects need.
pub(super) struct OrderDriver {
    /// The rules as they were at the start. Only who this daemon is may be read from them.
    rules: Rules,
    clock: Clock,
    /// The steady clock at the machine's start.
    origin: Instant,
    state: Mutex<State>,
    wake_moved: Notify,
    /// What the machine last said, so that reads need not take its lock.
    owes: AtomicBool,
    has_aliases: AtomicBool,

    unsaved: WriteBehind,
    halt: Halts,
    /// Whether the open records have been read from the store. No entry goes before that.
    restored: AtomicBool,
    /// How far the other daemons' changes have been read.
    cursor: AtomicI64,
    store_failed: Notify,

    searches: Searches,
    cached_positions: CachedPositions,
    events: EventDriver,
    awaited: AwaitedReplies,
}

struct State {
    machine: Orders,
    waiters: BTreeMap<RequestId, Waiter>,
    next_request: u64,
    /// When the timer will next fire.
    timer: Option<Tick>,
}

/// A caller that has not been answered.
struct Waiter {
    write: Arc<Outgoing>,
    answer: oneshot::Sender<Result<Accepted, CallError>>,
}

impl OrderDriver {
    pub fn new(rules: Rules, store: &Arc<dyn Store>, clock: &Clock) -> Self {
        let machine =
            Orders::new(rules.clone(), Moment { tick: Tick::default(), wall: clock.now() });
        let state = State { machine, waiters: BTreeMap::new(), next_request: 0, timer: None };
        Self {
            rules,
            clock: clock.clone(),
            origin: clock.steady_now(),
            state: Mutex::new(state),
            wake_moved: Notify::new(),
            owes: AtomicBool::new(false),
            has_aliases: AtomicBool::new(false),
            unsaved: WriteBehind::new(store.clone(), MOST_UNSAVED),
            halt: Halts::new(store),
            restored: AtomicBool::new(false),
            cursor: AtomicI64::new(0),
            store_failed: Notify::new(),
            searches: Searches::default(),
            cached_positions: CachedPositions::default(),
            events: EventDriver::default(),
            awaited: AwaitedReplies::default(),
        }
    }

    /// The number that marks this run's revisions.
    pub fn writer(&self) -> u32 {
        self.rules.writer
    }

    pub fn is_restored(&self) -> bool {
        self.restored.load(Ordering::Acquire)
    }

    pub fn is_owed_anything(&self) -> bool {
        self.owes.load(Ordering::Relaxed)
    }

    pub fn halt_reason(&self) -> Option<String> {
        self.halt.reason()
    }

    /// The longest that any caller has waited for its answer.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.state.lock().waiters.values().map(|waiter| waiter.write.waited.elapsed()).max()
    }

    /// Asks the machine something, without changing it.
    pub fn ask<R>(&self, question: impl FnOnce(&Orders) -> R) -> R {
        question(&self.state.lock().machine)
    }

    pub fn tick(&self, instant: Instant) -> Tick {
        let steady = self.clock.steady_at(instant);
        match steady.checked_duration_since(self.origin) {
            Some(since) => Tick::default() + since,
            None => Tick::default().minus(self.origin - steady),
        }
    }
}

impl Inner {
    fn now(&self) -> Moment {
        Moment { tick: self.orders.tick(Instant::now()), wall: self.clock.now() }
    }

    /// Gives the machine these events, with no other between them, and runs their effects.
    pub(super) fn feed(self: &Arc<Self>, events: impl IntoIterator<Item = Event>) {
        if self.stopped.is_cancelled() {
            return;
        }
        let (driver, mut later) = (&self.orders, Vec::new());
        let mut state = driver.state.lock();
        for event in events {
            for effect in state.machine.handle(self.now(), event) {
                match effect {
                    // Saves are queued under the lock, so that they keep their order.
                    Effect::Save { order, expected, moved } => {
                        self.save(&order, expected, moved);
                        if moved {
                            self.follow(&state.machine, &order);
                            self.tell_feeds_of_outcome(&state.machine, &order);
                        }
                    }
                    Effect::Answer(id, result) => self.answer(state.waiters.remove(&id), result),
                    effect => later.push((state.write_for(&effect), effect)),
                }
            }
        }
        driver.owes.store(state.machine.is_owed_anything(), Ordering::Relaxed);
        driver.has_aliases.store(state.machine.has_aliases(), Ordering::Relaxed);
        let wake = state.machine.next_wake();
        if wake.is_some_and(|wake| state.timer.is_none_or(|timer| wake < timer)) {
            state.timer = wake;
            driver.wake_moved.notify_one();
        }
        drop(state);
        // An observer may ask for the status, which takes the lock.
        for (write, effect) in later {
            self.run(effect, write);
        }
    }

    fn answer(&self, waiter: Option<Waiter>, result: Result<Accepted, CallError>) {
        let Some(Waiter { write, answer }) = waiter else { return };
        if matches!(result, Err(CallError::Refused(_))) {
            self.metrics.lock().lane_mut(Lane::Orders).refused += 1;
        }
        write.over.cancel();
        let _ = answer.send(result);
    }

    fn run(self: &Arc<Self>, effect: Effect, write: Option<Arc<Outgoing>>) {
        let inner = self.clone();
        match effect {
            Effect::Claim { request, order, yielding } => {
                self.spawn(async move { inner.claim(request, &order, yielding, write).await });
            }
            Effect::Load { request, exit, key, order_id } => {
                let write = write.filter(|_| !exit);
                self.spawn(async move { inner.load(request, key, order_id, write).await });
            }
            Effect::Flush(request) => self.spawn(async move {
                inner.flush_unless_failing().await;
                inner.feed([Event::Flushed(request)]);
            }),
            Effect::Send(send) => self.spawn(self.sends.track_future(inner.send_try(*send, write))),
            Effect::Search(search) => self.spawn(inner.search(*search)),
            Effect::ReadPositions(priority) => self.spawn(inner.read_positions(priority)),
            Effect::Notify(topic) => self.tell(topic),
            Effect::Affected(service, harm) => {
                let service = service.as_ref();
                self.observer.observe(Observed::Affected { broker: &self.name, service, harm });
            }
            Effect::Answer(..) | Effect::Save { .. } => {}
        }
    }

    /// Wakes the machine when it has asked to be. It never ends.
    pub(super) async fn run_order_timer(self: Arc<Self>) {
        let driver = &self.orders;
        loop {
            let wake = driver.state.lock().timer;
            let moved = driver.wake_moved.notified();
            let due = wake.and_then(|wake| driver.origin.checked_add(wake.since(Tick::default())));
            match due.map(|due| self.clock.timer_for(due)) {
                None => moved.await,
                Some(due) if timeout_at(due, moved).await.is_ok() => {}
                Some(_) => {
                    driver.state.lock().timer = None;
                    self.feed([Event::Timer]);
                }
            }
        }
    }
}

impl State {
    /// The write that an effect is for, while its caller waits.
    fn write_for(&self, effect: &Effect) -> Option<Arc<Outgoing>> {
        let request = match effect {
            Effect::Claim { request, .. } | Effect::Load { request, .. } => request,
            Effect::Send(send) => &send.attempt.request,
            _ => return None,
        };
        self.waiters.get(request).map(|waiter| waiter.write.clone())
    }
}
