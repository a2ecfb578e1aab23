//! One broker in one play: its simulator, and the record of what reaches it.
//!
//! Each write is traced to the request that it carries out, by the symbol, size or id in it. That
//! is how the same send of a wish meets the same fault, whether a bot or mamori makes it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use mamori::clock::between;
use mamori::{Clock, Decimal, Side};
use mamori_testkit::{
    Call, Fate, Fill, Interceptor, Placed, Script, Simulation, StreamFault, StreamScript,
};
use parking_lot::Mutex;

use crate::history::{
    Action, Arrival, At, Attempt, Booked, Effort, History, Listening, Span, Standing,
};
use crate::scenario::{Profile, Scenario};

/// How often one wish's fault is laid again because the broker turned the send down by itself.
const MOST_REPRIEVES: u32 = 3;

/// The broker's name in the config.
pub fn name(broker: usize) -> String {
    format!("broker{broker}")
}

/// The brokers' time, which is always right.
#[derive(Clone)]
pub struct TrueTime {
    pub clock: Clock,
    pub start: Timestamp,
}

impl TrueTime {
    pub fn now(&self) -> At {
        self.of(self.clock.now())
    }

    fn of(&self, time: Timestamp) -> At {
        between(self.start, time)
    }
}

pub struct Market {
    pub profile: &'static Profile,
    pub simulation: Simulation,
    pub recorder: Arc<Recorder>,
    pub listening: Mutex<Listening>,
    outages: Mutex<Vec<Script>>,
    /// The last fault of its streams, and when that ends.
    stream_fault: Mutex<Option<(StreamFault, At)>>,
    may_have_silent_link: Mutex<bool>,
}

impl Market {
    pub fn open(scenario: &Scenario, broker: usize, time: &TrueTime) -> Result<Self> {
        let profile = scenario.brokers[broker];
        let simulation = profile.plugin.start(time.clock.clone());
        simulation.venue(|venue| {
            venue.cash = 1_000_000_000_000_i64.into();
            let cases = scenario.cases.iter().filter(|case| case.broker == broker);
            cases.filter(|case| !case.held.is_zero()).try_for_each(|case| {
                venue.seed(time.start, case.symbol, profile.account.as_deref(), case.held)
            })
        })?;
        let fates = scenario.wishes().map(|wish| (wish.number, (wish.fates.clone().into(), 0)));
        let traffic = Traffic { fates: fates.collect(), ..Traffic::default() };
        let recorder = Arc::new(Recorder { time: time.clone(), traffic: Mutex::new(traffic) });
        simulation.intercept(recorder.clone());
        let (listening, outages, stream_fault, may_have_silent_link) = Default::default();
        Ok(Self {
            profile,
            simulation,
            recorder,
            listening,
            outages,
            stream_fault,
            may_have_silent_link,
        })
    }

    pub fn begin_outage(&self, script: &Script) {
        self.outages.lock().push(script.clone());
        self.simulation.inject(script.clone());
    }

    pub fn end_outage(&self, script: &Script) {
        let mut outages = self.outages.lock();
        if let Some(index) = outages.iter().position(|other| other == script) {
            outages.remove(index);
        }
        drop(outages);
        self.clear_ended_faults();
    }

    /// A silent link stays so until it is replaced, whatever `until` is.
    pub fn begin_stream_fault(&self, fault: StreamFault, until: At) {
        *self.stream_fault.lock() = Some((fault, until));
        *self.may_have_silent_link.lock() |= fault == StreamFault::Silent;
        let lasts = until.saturating_sub(self.recorder.time.now());
        let lasts = (fault != StreamFault::Silent).then_some(lasts);
        self.simulation.inject_stream(StreamScript { lasts, ..StreamScript::new(fault) });
    }

    pub fn end_stream_faults(&self) {
        self.stream_fault.lock().take();
        self.clear_ended_faults();
    }

    /// The simulator can only clear all its faults at once, so those that last are laid again.
    fn clear_ended_faults(&self) {
        // Clearing would make a silent link speak again.
        if std::mem::take(&mut *self.may_have_silent_link.lock()) {
            self.simulation.inject_stream(StreamScript::new(StreamFault::Cut));
        }
        self.simulation.clear();
        self.outages.lock().iter().for_each(|script| self.simulation.inject(script.clone()));
        let last = *self.stream_fault.lock();
        if let Some((fault @ StreamFault::Refused, until)) = last
            && self.recorder.time.now() < until
        {
            self.begin_stream_fault(fault, until);
        }
    }

    pub fn standing(&self, symbol: &str) -> Standing {
        self.simulation.venue(|venue| {
            let working = || venue.working().filter(|order| order.ticket.symbol == symbol);
            let sales = working().filter(|order| order.ticket.side == Side::Sell);
            let held = venue.position(symbol);
            let promised: Decimal = sales.map(Placed::remaining).sum();
            Standing { held, free: held - promised, working: working().count() }
        })
    }

    /// A price this many ticks above the symbol's first bid.
    pub fn price(&self, symbol: &str, ticks: i64) -> Decimal {
        let quote = self.simulation.venue(|venue| venue.quote(self.recorder.time.start, symbol));
        let (bid, ask) = quote.and_then(|quote| quote.bid.zip(quote.ask)).unwrap_or_default();
        bid + (ask - bid) * Decimal::from(ticks)
    }

    /// Ends the record with what the broker holds.
    pub fn close(&self) -> History {
        let time = &self.recorder.time;
        let traffic = std::mem::take(&mut *self.recorder.traffic.lock());
        let booked = |order: &Placed| {
            Some(Booked {
                number: order.id,
                symbol: order.ticket.symbol.clone(),
                side: order.ticket.side,
                quantity: order.ticket.quantity,
                filled: order.filled(),
                price: order.ticket.limit_price.or(order.ticket.stop_price),
                arrival: *traffic.origins.get(&order.id)?,
                taken: time.of(order.placed_at),
                listed: time.of(order.visible_at),
                status: order.status,
                replaced: order.replaced_by.is_some(),
                changed: time.of(order.updated_at),
            })
        };
        let orders = self.simulation.venue(|venue| venue.orders().filter_map(booked).collect());
        let Traffic { efforts, attempts, arrivals, .. } = traffic;
        let mut listening = std::mem::take(&mut *self.listening.lock());
        let unlisted =
            |fill: &Fill| (fill.id, Span::new(time.of(fill.at), time.of(fill.visible_at)));
        listening.fills = self.simulation.venue(|venue| venue.fills().map(unlisted).collect());
        History { efforts, attempts, arrivals, orders, listening, ..History::default() }
    }
}

#[derive(Default)]
pub struct Traffic {
    pub efforts: Vec<Effort>,
    /// A request that is still open ends at `At::MAX`.
    pub attempts: Vec<Attempt>,
    arrivals: Vec<Arrival>,
    /// The faults that still lie in wait for each wish, and how many were laid again.
    fates: BTreeMap<usize, (VecDeque<Fate>, u32)>,
    /// The arrival that made each order.
    origins: BTreeMap<u64, usize>,
}

impl Traffic {
    /// The open request that `message` fits best, and of those the latest.
    fn sender(&self, now: At, message: &[u8]) -> Option<usize> {
        let open = self.attempts.iter().enumerate().filter(|(_, it)| it.span.holds(now));
        let fits = open.filter_map(|(index, attempt)| Some((fit(attempt, message)?, index)));
        fits.max().map(|(_, index)| index)
    }

    fn fates_of(&mut self, attempt: Option<usize>) -> Option<&mut (VecDeque<Fate>, u32)> {
        self.fates.get_mut(&self.attempts[attempt?].wish?)
    }
}

pub struct Recorder {
    time: TrueTime,
    pub traffic: Mutex<Traffic>,
}

impl Interceptor for Recorder {
    fn arrived(&self, call: Call, message: &[u8], fate: &mut Fate) -> usize {
        let at = self.time.now();
        let mut traffic = self.traffic.lock();
        let attempt = call.write.then(|| traffic.sender(at, message)).flatten();
        // A send that falls in an outage leaves the wish's own faults for later.
        if fate.mishap.is_none()
            && let Some((fates, _)) = traffic.fates_of(attempt)
        {
            *fate = fates.pop_front().unwrap_or_default();
        }
        traffic.arrivals.push(Arrival { at, call, fate: *fate, attempt, landed: None });
        traffic.arrivals.len() - 1
    }

    fn acted(&self, call: usize, changed: &[&Placed]) {
        let mut traffic = self.traffic.lock();
        let Some(&Arrival { attempt, fate, .. }) = traffic.arrivals.get(call) else { return };
        for order in changed {
            traffic.origins.entry(order.id).or_insert(call);
        }
        if !changed.is_empty() {
            traffic.arrivals[call].landed = Some(self.time.now());
        } else if let Some((fates, reprieves)) = traffic.fates_of(attempt)
            && *reprieves < MOST_REPRIEVES
        {
            // A stale token or a rate limit must not spare one play a fault that the other meets.
            fates.push_front(fate);
            *reprieves += 1;
        }
    }
}

/// How many of a request's marks are in `message`, if they all are.
fn fit(attempt: &Attempt, message: &[u8]) -> Option<u8> {
    let (marks, found) = match &attempt.action {
        Action::Order(order) => {
            let price = order.limit_price.or(order.stop_price);
            let marks = 3 + u8::from(price.is_some_and(|price| has_number(message, price)));
            (marks, has_word(message, attempt.symbol) && has_number(message, order.quantity))
        }
        Action::Amend(id, _) | Action::Cancel(id, _) => (2, has_word(message, id)),
        Action::Close => (1, has_word(message, attempt.symbol)),
        Action::CloseAll => (0, true),
        Action::Quote | Action::ReadPosition | Action::ReadOrders => return None,
    };
    found.then_some(marks)
}

fn has_word(message: &[u8], word: &str) -> bool {
    match words(message) {
        Some(mut words) => words.any(|other| other == word),
        None => has_bytes(message, word.as_bytes()),
    }
}

fn has_number(message: &[u8], number: Decimal) -> bool {
    match words(message) {
        Some(mut words) => words.any(|word| word.parse() == Ok(number)),
        None => f64::try_from(number).is_ok_and(|it| has_bytes(message, &it.to_le_bytes())),
    }
}

/// The words of a message, unless it is a binary frame.
fn words(message: &[u8]) -> Option<impl Iterator<Item = &str>> {
    let text = str::from_utf8(message).ok().filter(|text| !text.contains('\0'))?;
    Some(text.split(|letter: char| !(letter.is_alphanumeric() || "._-".contains(letter))))
}

fn has_bytes(message: &[u8], bytes: &[u8]) -> bool {
    !bytes.is_empty() && message.windows(bytes.len()).any(|window| window == bytes)
}
