//! What every actor in a run shares: the dice, the clocks, the broker, the disk and the record.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::SignedDuration;
use mamori::clock::between;
use mamori::{Broker, Clock, Decimal};
use mamori_testkit::{Simulation, SimulatorPlugin};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::disk::Disk;
use crate::history::{Arrival, At, Blow, Booked, History, Span};

pub struct World {
    pub plugin: &'static SimulatorPlugin,
    pub dice: Dice,
    /// The broker keeps true time.
    pub broker: Simulation,
    true_clock: Clock,
    /// The clock of the machine that runs the daemon and the bots.
    pub clock: Clock,
    pub disk: Disk,
    /// Cancelled when the present daemon dies.
    pub life: Mutex<CancellationToken>,
    /// Its broker, while it takes requests.
    pub serving: Mutex<Option<Broker>>,
    pub stop_cleanly: Notify,
    /// Whether the adapter is to panic in its next call.
    pub panic_due: Mutex<bool>,
    /// Cancelled when faults and bots are to wind down.
    pub storm: CancellationToken,
    pub history: Mutex<History>,
}

impl World {
    pub fn new(plugin: &'static SimulatorPlugin, seed: u64) -> Self {
        let true_clock = Clock::starting_at(plugin.trading_time);
        Self {
            plugin,
            dice: Dice(Mutex::new(fastrand::Rng::with_seed(seed))),
            broker: plugin.start(true_clock.clone()),
            true_clock,
            clock: Clock::starting_at(plugin.trading_time),
            disk: Disk::default(),
            life: Mutex::default(),
            serving: Mutex::default(),
            stop_cleanly: Notify::new(),
            panic_due: Mutex::default(),
            storm: CancellationToken::new(),
            history: Mutex::default(),
        }
    }

    pub fn now(&self) -> At {
        between(self.plugin.trading_time, self.true_clock.now())
    }

    /// Records a blow that began at `from` and has just ended.
    pub fn struck(&self, from: At, blow: Blow) {
        let span = Span::new(from, self.now());
        self.history.lock().blows.push((span, blow));
    }

    pub fn kill(&self) {
        self.life.lock().cancel();
    }

    /// Suspends the machine: the wall clocks move on, and its timers do not.
    pub fn suspend(&self, time: Duration) {
        let (from, time) = (self.now(), SignedDuration::try_from(time).unwrap_or_default());
        self.true_clock.step(time);
        self.clock.step(time);
        self.struck(from, Blow::Sleep);
    }

    /// Waits, and says whether the storm is still on.
    pub async fn pause(&self, time: Duration) -> bool {
        self.storm.run_until_cancelled(tokio::time::sleep(time)).await.is_some()
    }

    /// A price far enough under the market for a buy limit or a sell stop to rest.
    pub fn below_market(&self) -> Decimal {
        let SimulatorPlugin { trading_time, symbol, .. } = *self.plugin;
        let quote = self.broker.venue(|venue| venue.quote(trading_time, symbol));
        let (bid, ask) = quote.and_then(|quote| quote.bid.zip(quote.ask)).unwrap_or_default();
        bid - (ask - bid) * Decimal::from(self.dice.within(20..=60))
    }

    /// Ends the record with what the broker received.
    pub fn close(&self) -> History {
        let at = |time| between(self.plugin.trading_time, time);
        let began = self.history.lock().terms.began;
        let arrivals = self.broker.received().into_iter();
        let arrivals =
            arrivals.map(|call| Arrival { at: at(call.at), call: call.call, mishap: call.mishap });
        let orders = self.broker.venue(|venue| {
            // The first opened the position, before there was a daemon.
            let orders = venue.orders().skip(1).map(|order| Booked {
                number: order.id,
                side: order.ticket.side,
                quantity: order.ticket.quantity,
                price: order.ticket.limit_price.or(order.ticket.stop_price),
                arrived: at(order.received_at),
                taken: at(order.placed_at),
                listed: at(order.visible_at),
                status: order.status,
                changed: at(order.updated_at),
            });
            orders.collect()
        });
        let mut history = History {
            arrivals: arrivals.filter(|arrival| arrival.at >= began).collect(),
            orders,
            end: self.now(),
            ..std::mem::take(&mut self.history.lock())
        };
        history.blows.sort_by_key(|(span, _)| span.from);
        history.attempts.sort_by_key(|attempt| attempt.span.from);
        // A slow call to the store outlasts a sleep that falls within it.
        history.blows = Vec::from_iter(history.blows.iter().map(|(span, blow)| match blow {
            Blow::StoreFault => {
                (Span::new(span.from, history.awake_after(span.from, span.length())), blow.clone())
            }
            _ => (*span, blow.clone()),
        }));
        history
    }
}

/// Takes the daemon's log, a line at a time.
impl io::Write for &World {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let entry = (self.now(), String::from_utf8_lossy(line).trim().to_owned());
        self.history.lock().log.push(entry);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The one source of chance.
pub struct Dice(Mutex<fastrand::Rng>);

impl Dice {
    pub fn within(&self, range: RangeInclusive<u64>) -> u64 {
        self.0.lock().u64(range)
    }

    pub fn percent(&self, chance: u64) -> bool {
        self.within(1..=100) <= chance
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.0.lock().usize(..choices.len())].clone()
    }

    /// From a millisecond up to one of these many seconds, so that short times are not rare.
    pub fn time(&self, limits: &[f64]) -> Duration {
        Duration::from_millis(self.within(1..=(self.pick(limits) * 1000.0) as u64))
    }
}
