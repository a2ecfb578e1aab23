//! A bot that listens to an account's stream of orders, and the faults that its stream meets.
//!
//! It listens in a third of the runs, and only through mamori. Its dice are its own, so the other
//! runs are as they would be without it.

use std::sync::Arc;
use std::time::Duration;

use mamori::transport::SERVICE_HEADER;
use mamori::{Broker, CallError, Caller, Cause, Effect, OrderRequest, Side};
use mamori_testkit::{DropInPort, Fill, Interest, Line, Listener, StreamFault};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::dice::Dice;
use crate::history::{At, Fault, GapEntry, Listening, Socket, Span};
use crate::scenario;
use crate::world::World;

/// Its name. The last entry of a run is made under it, and so shows that its pause has ended.
pub const LISTENER: &str = "latecomer";
/// No broker lists it, so an entry that is wrongly let through disturbs no other check.
const UNTRADED: &str = "UNTRADED";
/// How often it looks at its socket, and tries for a new one.
const LOOK_EVERY: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A gap is past bridging once it has lasted this long.
const LONG_GAP: Duration = Duration::from_secs(15);

/// The broker's id for a fill.
type NameOf = fn(&Fill) -> String;

struct Bot<'a> {
    world: &'a World,
    broker: usize,
    dice: Dice,
    /// The last time in which the broker refused every link, and how long the machine had slept
    /// before it.
    refused: Mutex<Option<(Span, Duration)>>,
    /// When it last had a socket, or asked for one. Without a token it cannot ask.
    last_at_feed: Mutex<At>,
}

/// Listens at each broker that has such a stream. It never ends.
pub async fn listen(world: &Arc<World>) {
    let bot = |broker: usize| {
        let world = world.clone();
        async move {
            let dice = Dice::new(world.scenario.seed.rotate_left(32) ^ (broker as u64 + 1));
            let (refused, last_at_feed) = Default::default();
            let bot = Bot { world: &world, broker, dice, refused, last_at_feed };
            if bot.dice.percent(35) && world.markets[broker].profile.streams_orders {
                tokio::join!(biased; bot.stay_connected(), bot.break_stream());
            }
        }
    };
    JoinSet::from_iter((0..world.markets.len()).map(bot)).join_all().await;
    std::future::pending().await
}

impl Bot<'_> {
    async fn stay_connected(&self) {
        loop {
            sleep(LOOK_EVERY).await;
            if let Some((broker, life)) = self.world.machines[0].reach(self.broker) {
                life.run_until_cancelled(self.listen_to(broker)).await;
            }
        }
    }

    /// Listens through one daemon. In a long gap that has cut it off, it tries an entry.
    async fn listen_to(&self, broker: Broker) {
        let mut was_served = false;
        loop {
            if let Some((listener, name_of)) = self.connect(&broker).await {
                let (from, opened) = (self.world.now(), Instant::now());
                let socket = Socket { span: Span::moment(from), fills: Vec::new() };
                self.record(|listening| listening.sockets.push(socket));
                while listener.is_open() {
                    *self.last_at_feed.lock() = self.world.now();
                    was_served |= opened.elapsed() > LONG_GAP;
                    sleep(LOOK_EVERY).await;
                    self.record_fills(&listener, name_of);
                }
            }
            if was_served && self.is_in_long_gap() {
                self.try_entry(&broker).await;
            }
            sleep(LOOK_EVERY + self.dice.time(&[1.0, 20.0])).await;
        }
    }

    fn is_in_long_gap(&self) -> bool {
        let now = self.world.now();
        self.refused.lock().is_some_and(|(gap, slept)| {
            let is_long = gap.from + LONG_GAP < now && now < gap.to;
            is_long && gap.from <= *self.last_at_feed.lock() && slept == self.world.time_asleep()
        })
    }

    async fn connect(&self, broker: &Broker) -> Option<(Listener, NameOf)> {
        let line = Line {
            transport: Arc::new(DropInPort(broker.clone())),
            address: scenario::address(self.broker),
            clock: self.world.machines[0].clock.clone(),
        };
        let mut bot = (self.world.markets[self.broker].profile.plugin.bot)(line.clone());
        let opened = async {
            let mut listen = bot.listen(Interest::Orders).await?;
            listen.request.headers_mut().extend(LISTENER.parse().map(|it| (SERVICE_HEADER, it)));
            let name_of = listen.execution_id;
            *self.last_at_feed.lock() = self.world.now();
            Listener::open(&line, listen).await.map(|listener| (listener, name_of))
        };
        timeout(CONNECT_TIMEOUT, opened).await.ok()?.ok()
    }

    /// Notes each fill that it has heard by the venue's number, or as `None` if it has none.
    fn record_fills(&self, listener: &Listener, name_of: NameOf) {
        let simulation = &self.world.markets[self.broker].simulation;
        let number = |(_, id): (String, String)| {
            simulation.venue(|venue| Some(venue.fills().rfind(|fill| name_of(fill) == id)?.id))
        };
        let fills = Vec::from_iter(listener.fills().into_iter().map(number));
        listener.take();
        let open_until = listener.is_open().then(|| self.world.now());
        self.record(|listening| {
            if let Some(socket) = listening.sockets.last_mut() {
                socket.fills.extend(fills);
                socket.span.to = open_until.unwrap_or(socket.span.to);
            }
        });
    }

    async fn try_entry(&self, broker: &Broker) {
        let quantity = self.world.markets[self.broker].profile.lots(1);
        let entry = OrderRequest::market(Effect::Open, Side::Buy, UNTRADED, quantity);
        let (at, is_green) = (self.world.now(), broker.attention().is_empty());
        let was_refused = match broker.place(&Caller::named(LISTENER), entry).await {
            Err(CallError::Refused(_)) => true,
            Err(CallError::Failed(fault)) => fault.cause == Cause::Panicked,
            _ => false,
        };
        self.record(|listening| listening.gap_entries.push(GapEntry { at, was_refused, is_green }));
    }

    async fn break_stream(&self) {
        let (world, dice) = (self.world, &self.dice);
        while world.pause(dice.time(&[10.0, 60.0, 120.0])).await {
            let (fault, lasts) = match dice.within(1..=10) {
                1..=4 => (StreamFault::Cut, dice.time(&[0.5, 4.0, 8.0])),
                5 | 6 => (StreamFault::Silent, dice.time(&[20.0, 120.0])),
                7 => (StreamFault::Dead(dice.time(&[90.0])), Duration::from_millis(1)),
                8 => (
                    dice.pick(&[StreamFault::Flapping, StreamFault::Slow(dice.time(&[6.0]))]),
                    dice.time(&[40.0]),
                ),
                _ => (StreamFault::Refused, dice.time(&[40.0, 300.0])),
            };
            let span = Span::moment(world.now()).extended(lasts);
            if fault == StreamFault::Refused {
                *self.refused.lock() = Some((span, world.time_asleep()));
            }
            world.markets[self.broker].begin_stream_fault(fault, span.to);
            if !world.pause(lasts).await {
                self.refused.lock().take();
                world.markets[self.broker].end_stream_faults();
            }
            world.struck_broker(self.broker, span.from, Fault::Stream(fault));
        }
    }

    fn record(&self, change: impl FnOnce(&mut Listening)) {
        change(&mut self.world.markets[self.broker].listening.lock());
    }
}
