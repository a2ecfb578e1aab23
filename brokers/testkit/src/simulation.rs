//! A simulator with its venue, scripts and log. Faults of calls are applied here, on any transport.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use mamori_core::Clock;
use mamori_core::clock::between;
use mamori_core::transport::{Request, Verbatim};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::log::Log;
use crate::script::Scripts;
use crate::streams::Links;
use crate::{
    Call, Connection, Counts, Fate, Interceptor, Mishap, Output, Received, Script, Simulator,
    StreamScript, Streams, Trouble, Venue,
};

const GARBAGE: &[u8] =
    b"\xff\xfe\x00<<this is not any broker's protocol, and it is longer than their headers>>";

/// A running simulated broker. Clones share it.
#[derive(Clone)]
pub struct Simulation {
    clock: Clock,
    state: Arc<Mutex<State>>,
    changes: watch::Sender<()>,
}

pub(crate) struct State {
    pub simulator: Box<dyn Simulator>,
    pub venue: Venue,
    pub scripts: Scripts,
    pub log: Log,
    pub links: Links,
    pub connections: u64,
    interceptor: Option<Arc<dyn Interceptor>>,
}

/// A call that has arrived.
#[derive(Clone, Copy)]
struct Arrival {
    fate: Fate,
    /// What the interceptor knows it by.
    number: Option<usize>,
}

/// How a call ends for its caller.
pub(crate) enum Ending<T> {
    Answered(T),
    Refused,
    Broken,
    Silent,
}

/// A request or a frame. Each method is `None` if the simulator has no face for it.
pub(crate) trait Message: Send + 'static {
    type Answer: Send;

    fn content(&self) -> Vec<u8>;
    fn describe(&self, state: &mut State) -> Option<Call>;
    fn act(&self, now: Timestamp, state: &mut State) -> Option<Self::Answer>;
    fn word(&self, now: Timestamp, state: &mut State, trouble: Trouble) -> Option<Self::Answer>;
    fn error_page(status: StatusCode) -> Option<Self::Answer>;
    fn garbage() -> Self::Answer;
}

impl Simulation {
    /// Starts the simulator that `build` makes.
    pub fn new(clock: Clock, build: impl FnOnce(&mut Venue) -> Box<dyn Simulator>) -> Self {
        let mut venue = Venue::default();
        let simulator = build(&mut venue);
        let (scripts, log, links) = Default::default();
        let state =
            State { simulator, venue, scripts, log, links, connections: 0, interceptor: None };
        Self { clock, state: Arc::new(Mutex::new(state)), changes: watch::Sender::default() }
    }

    /// The time at the broker.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Puts a script in force, behind those that already are.
    pub fn inject(&self, script: Script) {
        self.change(|_, state| state.scripts.add(script));
    }

    /// Puts a fault of the streams in force.
    pub fn inject_stream(&self, script: StreamScript) {
        self.change(|now, state| state.links.inject(now, script));
    }

    /// Sets how many times a second the streams publish prices: once at first, and 100,000 at most.
    pub fn set_tick_rate(&self, per_second: u32) {
        self.change(|now, state| state.links.set_tick_rate(now, per_second));
    }

    /// The links to its streams, now and so far.
    pub fn streams(&self) -> Streams {
        self.state.lock().links.report()
    }

    /// Shows every further call to `interceptor`.
    pub fn intercept(&self, interceptor: Arc<dyn Interceptor>) {
        self.state.lock().interceptor = Some(interceptor);
    }

    /// Ends every script, of calls and of streams.
    pub fn clear(&self) {
        self.change(|now, state| {
            state.scripts.clear();
            state.links.clear(now);
        });
    }

    /// Works one of the simulator's own controls.
    pub fn control(&self, name: &str, value: &serde_json::Value) -> Result<(), String> {
        self.change(|now, state| state.simulator.control(now, &mut state.venue, name, value))
    }

    /// Reads or changes the venue as it stands now.
    pub fn venue<T>(&self, visit: impl FnOnce(&mut Venue) -> T) -> T {
        self.change(|_, state| visit(&mut state.venue))
    }

    /// How many calls have been made.
    pub fn counts(&self) -> Counts {
        self.state.lock().log.counts.clone()
    }

    /// The last 10,000 calls that arrived, oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.state.lock().log.latest.iter().copied().collect()
    }

    /// Visits the state as it stands now.
    pub(crate) fn with<T>(&self, visit: impl FnOnce(Timestamp, &mut State) -> T) -> T {
        let mut state = self.state.lock();
        let now = self.clock.now();
        state.venue.advance(now);
        visit(now, &mut state)
    }

    /// Visits the state, then wakes whatever [`watch`](Self::watch)es it.
    pub(crate) fn change<T>(&self, visit: impl FnOnce(Timestamp, &mut State) -> T) -> T {
        let result = self.with(visit);
        self.changes.send_replace(());
        result
    }

    pub(crate) fn watch(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Meets one call with its fate. All that needs no wait is done before this returns, so calls
    /// take effect in the order of their arrival, and dropping the future undoes nothing.
    pub(crate) fn exchange<M: Message>(
        &self,
        message: M,
    ) -> impl Future<Output = Ending<M::Answer>> + Send + use<M> {
        let arrival = self.with(|now, state| {
            let call = message.describe(state)?;
            let mut fate = state.scripts.fate(call);
            let interceptor = state.interceptor.as_ref();
            let number = interceptor.map(|it| it.arrived(call, &message.content(), &mut fate));
            state.log.record(now, call, fate.mishap);
            Some(Arrival { fate, number })
        });
        let (mut ending, mut wait, mut accepting) = (Ending::Broken, Duration::ZERO, None);
        if let Some(arrival @ Arrival { fate, .. }) = arrival {
            match fate.mishap {
                None | Some(Mishap::LateVisibility(_)) => ending = self.act(&message, arrival),
                Some(Mishap::Slow(delay)) => (ending, wait) = (self.act(&message, arrival), delay),
                Some(Mishap::SlowAccept(delay)) => {
                    let (this, arrived) = (self.clone(), self.now());
                    accepting = Some(tokio::spawn(async move {
                        sleep(delay).await;
                        this.act_after(between(arrived, this.now()), &message, arrival)
                    }));
                }
                Some(Mishap::Refuse) => ending = Ending::Refused,
                Some(Mishap::NeverArrives) => {}
                Some(mishap) => {
                    if fate.accepted {
                        self.act(&message, arrival);
                    }
                    ending = self.fail(&message, mishap);
                }
            }
        }
        async move {
            if !wait.is_zero() {
                sleep(wait).await;
            }
            match accepting {
                Some(task) => task.await.unwrap_or(Ending::Broken),
                None => ending,
            }
        }
    }

    fn act<M: Message>(&self, message: &M, arrival: Arrival) -> Ending<M::Answer> {
        self.act_after(Duration::ZERO, message, arrival)
    }

    fn act_after<M: Message>(
        &self,
        queued: Duration,
        message: &M,
        Arrival { fate, number }: Arrival,
    ) -> Ending<M::Answer> {
        self.change(|now, state| {
            let revision = state.venue.revision();
            state.venue.queued = queued;
            state.venue.lag = fate.lag;
            state.venue.partial_fill = fate.partial_fill.or(state.venue.partial_fill);
            let answer = message.act(now, state);
            state.venue.queued = Duration::ZERO;
            state.venue.lag = Duration::ZERO;
            state.venue.partial_fill.take_if(|_| fate.partial_fill.is_some());
            if let Some((interceptor, number)) = state.interceptor.as_ref().zip(number) {
                interceptor.acted(number, &Vec::from_iter(state.venue.changed_since(revision)));
            }
            answer.map_or(Ending::Broken, Ending::Answered)
        })
    }

    fn fail<M: Message>(&self, message: &M, mishap: Mishap) -> Ending<M::Answer> {
        let status = |code| StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let trouble = match mishap {
            Mishap::Hang => return Ending::Silent,
            Mishap::Garbage => return Ending::Answered(M::garbage()),
            Mishap::ErrorPage(code) => match M::error_page(status(code)) {
                Some(page) => return Ending::Answered(page),
                None => Trouble::ServerError(status(code)),
            },
            Mishap::ServerError(code) => Trouble::ServerError(status(code)),
            Mishap::RateLimit => Trouble::RateLimit,
            Mishap::Maintenance => Trouble::Maintenance,
            Mishap::BadKey => Trouble::BadKey,
            Mishap::Rejection => Trouble::Rejection,
            Mishap::Unlisted => Trouble::Unlisted,
            _ => return Ending::Broken,
        };
        let answer = self.with(|now, state| message.word(now, state, trouble));
        answer.map_or(Ending::Broken, Ending::Answered)
    }
}

impl State {
    /// Whether a request is for one of the WebSocket streams.
    pub fn is_for_a_feed(&mut self, request: &Request) -> bool {
        self.simulator.websocket().is_some_and(|face| face.feed(request).is_some())
    }
}

impl Message for Request {
    type Answer = Verbatim;

    fn content(&self) -> Vec<u8> {
        let target = self.uri().path_and_query().map_or("", |target| target.as_str());
        [target.as_bytes(), b"\n", self.body()].concat()
    }

    fn describe(&self, state: &mut State) -> Option<Call> {
        if state.is_for_a_feed(self) {
            return Some(Call::session("websocket"));
        }
        Some(state.simulator.http()?.describe(self))
    }

    fn act(&self, now: Timestamp, state: &mut State) -> Option<Verbatim> {
        let face = state.simulator.websocket();
        let upgrade = face.and_then(|face| state.links.upgrade(now, face, self));
        upgrade.or_else(|| Some(state.simulator.http()?.handle(now, &mut state.venue, self)))
    }

    fn word(&self, now: Timestamp, state: &mut State, trouble: Trouble) -> Option<Verbatim> {
        Some(state.simulator.http()?.word(now, trouble, self))
    }

    fn error_page(status: StatusCode) -> Option<Verbatim> {
        let page = format!(
            "<html>\r\n<head><title>{status}</title></head>\r\n<body><h1>{status}</h1></body>\r\n</html>\r\n"
        );
        Some(Verbatim::new(status, "text/html", page))
    }

    fn garbage() -> Verbatim {
        Verbatim::new(StatusCode::OK, "application/json", GARBAGE)
    }
}

/// One frame from one connection.
pub(crate) struct Frame(pub Connection, pub Bytes);

impl Message for Frame {
    type Answer = Output;

    fn content(&self) -> Vec<u8> {
        self.1.to_vec()
    }

    fn describe(&self, state: &mut State) -> Option<Call> {
        Some(state.simulator.stream()?.describe(self.0, &self.1))
    }

    fn act(&self, now: Timestamp, state: &mut State) -> Option<Output> {
        Some(state.simulator.stream()?.receive(now, &mut state.venue, self.0, &self.1))
    }

    fn word(&self, now: Timestamp, state: &mut State, trouble: Trouble) -> Option<Output> {
        Some(state.simulator.stream()?.word(now, trouble, self.0, &self.1))
    }

    fn error_page(_: StatusCode) -> Option<Output> {
        None
    }

    fn garbage() -> Output {
        Output::send(GARBAGE)
    }
}
