//! One run's guard, alerts and simulator, and the record of what they do.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use mamori_alerts::{Alerts, Destination};
use mamori_core::clock::{Random, between};
use mamori_core::config::ConfigError;
use mamori_core::guard::Circuit;
use mamori_core::notice::{Language, Topic, Wording};
use mamori_core::policy::Class;
use mamori_core::store::MemoryStore;
use mamori_core::trading::{Journal, Outcome};
use mamori_core::transport::{OUTCOME_HEADER, Request};
use mamori_core::{
    Broker, CallError, Caller, Cause, Clock, Context, Decimal, Effect, Fault, Lane, OrderRequest,
    Side,
};
use mamori_testkit::{Mishap, Script, Simulation};
use tokio::sync::Notify;
use tokio::time::{Instant, advance, sleep, sleep_until, timeout};

use super::listeners::{HealthObserver, RecordingNotifier};
use super::subject::Subject;
use super::{CallKind, Check, Entry, Happening, Received, Run, Totals};

/// The lane of the drill's read, the balance, and so the breaker that it watches.
pub const LANE: Lane = Lane::Account;
/// The service that makes the drill's calls.
pub const SERVICE: &str = "drill";
/// The least that tokio's clock can move.
pub const TICK: Duration = Duration::from_millis(1);
/// The longest that a caller waits, whatever the deadline.
pub const CALLER_TIMEOUT: Duration = Duration::from_secs(120);
/// Every timer fires on time for this long, or for `FULL_DETAIL_PROBES` probes. Then waits skip.
const FULL_DETAIL_FOR: Duration = Duration::from_mins(20);
const FULL_DETAIL_PROBES: u32 = 240;
/// The shortest skip, and how often a breaker that may change unannounced is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Rig<'a> {
    pub subject: &'a Subject,
    pub language: Language,
    pub simulation: Simulation,
    pub broker: Broker,
    pub clock: Clock,
    observer: Arc<HealthObserver>,
    chat: Arc<RecordingNotifier>,
    wording: Wording,
    began: Cell<Timestamp>,
    skips_from: Instant,
    record: RefCell<Record>,
}

/// A time when the breaker opened.
#[derive(Clone, Copy)]
pub struct Opening {
    pub at: Instant,
    /// How many requests the simulator had failed or slowed by then.
    pub faulted: u64,
    pub class: Option<Class>,
}

#[derive(Default)]
struct Record {
    circuit: Option<Circuit>,
    openings: Option<(Opening, Opening)>,
    timeline: Vec<Entry>,
    checks: Vec<Check>,
    last_fault: Option<Fault>,
    /// The requests that came before the record began.
    earlier_requests: u64,
}

impl<'a> Rig<'a> {
    pub async fn start(subject: &'a Subject) -> Result<Self, ConfigError> {
        let (simulation, clock) = subject.stand_in.start();
        let transport = Arc::new(simulation.clone());
        let random = Random::seeded(1);
        let context = Context { transport, clock, random, ..subject.context.clone() };
        let (store, chat) =
            (Arc::new(MemoryStore::default()), Arc::new(RecordingNotifier::default()));
        let to = vec![Destination::new("drill", chat.clone())];
        let alerts = Alerts::start(subject.alerts.clone(), to, vec![], store.clone(), &context);
        let observer =
            Arc::new(HealthObserver { alerts: alerts.await, health_changed: Notify::new() });
        let adapter = subject.stand_in.adapter(&context)?;
        let broker = Broker::builder(&subject.name, adapter, &context)
            .settings(subject.settings.clone())
            .policies(subject.policies.clone())
            .journal(Journal::new(store, observer.clone()))
            .observer(observer.clone());
        let probes = subject.settings.breaker.probe_every.map(|every| every * FULL_DETAIL_PROBES);
        Ok(Self {
            subject,
            language: context.language,
            broker: broker.start().await,
            clock: context.clock.clone(),
            wording: Wording::of(&context),
            began: Cell::new(simulation.now()),
            skips_from: Instant::now() + probes.unwrap_or(FULL_DETAIL_FOR).min(FULL_DETAIL_FOR),
            record: RefCell::default(),
            simulation,
            observer,
            chat,
        })
    }

    /// Forgets the login and the first health check, so that the record starts here.
    pub fn begin(&self) {
        self.began.set(self.simulation.now());
        let earlier_requests = self.simulation.counts().calls;
        self.record.replace(Record { earlier_requests, ..Record::default() });
        self.circuit();
    }

    /// Puts one script in force at the simulator, or none.
    pub fn script(&self, script: Option<Script>) {
        self.simulation.clear();
        self.note(match script.as_ref().map(|script| script.fault) {
            None => Happening::BrokerWell,
            Some(Mishap::Slow(_)) => Happening::BrokerSlow,
            Some(Mishap::Reset) => Happening::BrokerLosesReply,
            Some(Mishap::ServerError(504)) => Happening::BrokerFailsOrder,
            Some(_) => Happening::BrokerFails,
        });
        script.into_iter().for_each(|script| self.simulation.inject(script));
    }

    /// The breaker's state. A change is recorded.
    pub fn circuit(&self) -> Circuit {
        let status = self.broker.status();
        let lane = status.lanes.iter().find(|lane| lane.lane == LANE);
        let state = lane.map_or(Circuit::Closed, |lane| lane.circuit);
        if self.record.borrow_mut().circuit.replace(state) != Some(state) {
            self.note(Happening::Breaker { state });
            self.observer.health_changed.notify_waiters();
            if state == Circuit::Open {
                let now =
                    Opening { at: Instant::now(), faulted: self.faulted(), class: status.class };
                let openings = &mut self.record.borrow_mut().openings;
                *openings = Some((openings.map_or(now, |(first, _)| first), now));
            }
        }
        state
    }

    /// The first time that the breaker opened, and the last.
    pub fn openings(&self) -> Option<(Opening, Opening)> {
        self.record.borrow().openings
    }

    /// When the last open period should end.
    pub fn open_until(&self) -> Instant {
        let open_for = self.subject.settings.breaker.open_for;
        self.openings().map_or_else(Instant::now, |(_, last)| last.at + open_for)
    }

    /// How many requests the simulator has failed or slowed.
    pub fn faulted(&self) -> u64 {
        self.simulation.counts().faulted
    }

    /// What the simulator's account holds.
    pub fn position(&self) -> Decimal {
        self.simulation.venue(|venue| venue.position(self.subject.stand_in.symbol())).normalize()
    }

    /// The last fault that a caller was given.
    pub fn last_fault(&self) -> Option<Fault> {
        self.record.borrow().last_fault.clone()
    }

    /// How many notices of a sort reached the chat.
    pub fn notices(&self, wanted: fn(&Topic) -> bool) -> u64 {
        self.chat.0.lock().iter().filter(|notice| wanted(&notice.topic)).count() as u64
    }

    /// Reads the balance, or anything at a plain API, as a caller that hangs up after `limit`.
    pub async fn read(&self, limit: Duration) -> Received {
        if self.subject.is_plain_api() {
            return self.request(CallKind::Get, Method::GET, limit).await;
        }
        let call = async { self.broker.balance(&caller()).await.map(|_| Outcome::Answered) };
        self.call(CallKind::Balance, limit, call).await
    }

    /// Reads the positions.
    pub async fn read_positions(&self) -> Received {
        let call = async { self.broker.positions(&caller()).await.map(|_| Outcome::Answered) };
        self.call(CallKind::Positions, CALLER_TIMEOUT, call).await
    }

    /// Buys or sells so many times the simulator's usual quantity, with no idempotency key.
    pub async fn order(&self, effect: Effect, lots: u8) -> Received {
        self.order_within(effect, lots, CALLER_TIMEOUT).await
    }

    /// The same, as a caller that hangs up after `limit`.
    pub async fn order_within(&self, effect: Effect, lots: u8, limit: Duration) -> Received {
        let (kind, side) = match effect {
            Effect::Open => (CallKind::Entry, Side::Buy),
            Effect::Close => (CallKind::Exit, Side::Sell),
        };
        let stand_in = &self.subject.stand_in;
        let quantity = stand_in.lot().saturating_mul(lots.into());
        let order = OrderRequest::market(effect, side, stand_in.symbol(), quantity);
        let call = async { self.broker.place(&caller(), order).await.map(|done| done.outcome) };
        self.call(kind, limit, call).await
    }

    /// Sends a plain API a POST.
    pub async fn post(&self) -> Received {
        self.request(CallKind::Post, Method::POST, CALLER_TIMEOUT).await
    }

    /// Lets `span` pass.
    pub async fn wait(&self, span: Duration) {
        self.watch(self.pass(span), |_| false).await;
    }

    /// Lets `span` pass, or less if the breaker comes to a `wanted` state.
    pub async fn wait_for(&self, wanted: fn(Circuit) -> bool, span: Duration) {
        self.watch(self.pass(span), wanted).await;
    }

    pub fn record(&self, check: Check) {
        self.record.borrow_mut().checks.push(check);
    }

    /// Adds the record to `run`.
    pub fn add_record_to(&self, run: &mut Run) {
        let Record { mut timeline, checks, earlier_requests, .. } = self.record.take();
        timeline.extend(self.chat.0.lock().iter().map(|notice| Entry {
            at_ms: self.offset(notice.at),
            happening: Happening::Notice { title: self.wording.render(notice).title },
        }));
        timeline.sort_by_key(|entry| entry.at_ms);
        let requests = self.simulation.received();
        let requests = requests.iter().filter(|request| request.at >= self.began.get());
        run.requests_at_ms = requests.map(|request| self.offset(request.at)).collect();
        run.totals = Totals {
            requests_at_broker: self.simulation.counts().calls - earlier_requests,
            orders_at_broker: self.simulation.venue(|venue| venue.placed()),
            position: self.position(),
            ..Totals::of_calls(&timeline)
        };
        run.entries_at_end = (!self.subject.is_plain_api()).then(|| self.broker.status().entries);
        run.took_ms = self.offset(self.simulation.now());
        (run.timeline, run.checks) = (timeline, checks);
    }

    /// Makes a typed call.
    async fn call(
        &self,
        kind: CallKind,
        limit: Duration,
        call: impl Future<Output = Result<Outcome, CallError>>,
    ) -> Received {
        let answer = async {
            let result = call.await;
            let received = match &result {
                Ok(Outcome::Answered) => Received::Answer,
                Ok(_) => Received::Traced,
                Err(CallError::Failed(fault)) => {
                    self.record.borrow_mut().last_fault = Some(Fault::clone(fault));
                    Received::Error
                }
                Err(CallError::Unknown { .. }) => Received::Unknown,
                Err(_) => Received::Refusal,
            };
            (received, result.err().map(|error| error.to_string()))
        };
        self.record_call(kind, limit, answer).await
    }

    /// Makes a request at the drop-in port.
    async fn request(&self, kind: CallKind, method: Method, limit: Duration) -> Received {
        let mut request = Request::default();
        *request.method_mut() = method;
        let answer = async {
            let reply = self.broker.answer(request).await.reply.start;
            let received = match reply.header(OUTCOME_HEADER.as_str()) {
                _ if reply.status.is_success() => return (Received::Answer, None),
                Some("refused") => Received::Refusal,
                Some("unknown") => Received::Unknown,
                _ => Received::Error,
            };
            let message = reply.status.to_string();
            if received == Received::Error {
                let fault = Fault::maybe_accepted(Cause::ServerError, "").with_reply(reply);
                self.record.borrow_mut().last_fault = Some(fault);
            }
            (received, Some(message))
        };
        self.record_call(kind, limit, answer).await
    }

    /// Waits `limit` at most for what a caller receives and the error that it reads.
    async fn record_call(
        &self,
        kind: CallKind,
        limit: Duration,
        answer: impl Future<Output = (Received, Option<String>)>,
    ) -> Received {
        let asked = Instant::now();
        // Recorded before the breaker is looked at, so that a cause comes before its effect.
        let recorded = async {
            let (received, message) =
                timeout(limit, answer).await.unwrap_or((Received::Nothing, None));
            let waited_ms = millis(asked.elapsed());
            self.note(Happening::Call { kind, received, message, waited_ms });
            received
        };
        self.watch(recorded, |_| false).await.unwrap_or(Received::Nothing)
    }

    /// Follows the breaker until `task` ends or a `wanted` state comes.
    pub async fn watch<T>(
        &self,
        task: impl Future<Output = T>,
        wanted: fn(Circuit) -> bool,
    ) -> Option<T> {
        let mut task = std::pin::pin!(task);
        let probed = self.subject.settings.breaker.probe_every.is_some();
        loop {
            let health_changed = self.observer.health_changed.notified();
            let state = self.circuit();
            if wanted(state) {
                return None;
            }
            // Not every change is reported: time makes some, and probes make others quietly.
            let look_again = match state {
                Circuit::Open if self.open_until() > Instant::now() => Some(self.open_until()),
                Circuit::Closed if !self.broker.observes() => None,
                _ => probed.then(|| Instant::now() + POLL_INTERVAL),
            };
            tokio::select! {
                biased;
                result = &mut task => {
                    self.circuit();
                    return Some(result);
                }
                () = health_changed => {}
                () = sleep_until(look_again.unwrap_or_else(Instant::now)), if look_again.is_some() => {}
            }
        }
    }

    /// A long wait goes in skips that double. Each fires a timer once, so ten years cost little
    /// more than an hour does.
    async fn pass(&self, span: Duration) {
        let (start, end) = (Instant::now(), Instant::now() + span);
        sleep_until(end.min(self.skips_from.max(start))).await;
        // With no probes, a short wait is cheap, and nothing can end a long one early.
        let shortest = match self.subject.settings.breaker.probe_every {
            Some(_) => POLL_INTERVAL,
            None => CALLER_TIMEOUT.max(span / 2),
        };
        while end - Instant::now() > shortest.min(CALLER_TIMEOUT) {
            advance(start.elapsed().max(shortest).min(end - Instant::now() - TICK)).await;
            // What the skip woke must end before the next one, or it would time out.
            sleep(TICK).await;
        }
        sleep_until(end).await;
    }

    pub fn note(&self, happening: Happening) {
        let at_ms = self.offset(self.simulation.now());
        self.record.borrow_mut().timeline.push(Entry { at_ms, happening });
    }

    fn offset(&self, time: Timestamp) -> u64 {
        millis(between(self.began.get(), time))
    }
}

fn caller() -> Caller {
    Caller::named(SERVICE)
}

fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}
