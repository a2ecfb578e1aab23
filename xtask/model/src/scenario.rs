//! One space of runs: a broker, a script, and how much may go wrong.

use mamori_machine::orders::{Effect, Event, Moment, Orders, Rules};
use mamori_model::{Capabilities, OrderSettings};

use crate::broker::Fate;
use crate::broker_kind::BrokerKind;
use crate::script::Ask;
use crate::time::{
    DEADLINE, LAPSE_AFTER, LISTING_LAG, Millis, ORDER_TIMEOUT, REPLAY_FOR, SEND_WITHIN, duration,
};

/// [`Orders::handle`], or a wrapper around it that plants a bug.
pub type Handle = fn(&mut Orders, Moment, Event) -> Vec<Effect>;

/// Something that stops working for so many milliseconds. It strikes once at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outage {
    /// Calls to the store fail at once.
    StoreFails(Millis),
    /// Calls to the store wait, and then take effect.
    StoreHangs(Millis),
    /// The last daemon alone cannot reach the store.
    StoreCutOff(Millis),
    /// Searches and reads of the positions fail.
    ReadsFail(Millis),
    /// They take a second, and show what was so when they began.
    ReadsSlow(Millis),
}

/// Every run that these bounds allow is explored.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// What it is called in a report.
    pub name: String,
    /// The sort of broker.
    pub broker: BrokerKind,
    /// The position at the start.
    pub held: u8,
    /// The requests, in the order in which they are made.
    pub script: Vec<Ask>,
    /// How many daemons share the store. The first request goes to the first, and others to any.
    pub daemons: usize,
    /// The most faults in one run: bad fates, callers that leave, the outage and the crash.
    pub faults: u8,
    /// What can go wrong with a try.
    pub fates: &'static [Fate],
    /// The outages, of which one may strike.
    pub outages: &'static [Outage],
    /// Whether the first daemon may be killed, once. Alone it restarts; else the other takes over.
    pub crash: bool,
    /// The most milliseconds between two requests.
    pub longest_gap: Millis,
    /// The machine.
    pub handle: Handle,
    /// A change to what the machine is told of its broker, to plant a bug.
    pub tamper: fn(&mut Rules),
}

impl Scenario {
    /// One daemon, a position of 2, and two faults of any try or caller.
    pub fn new(name: &str, broker: BrokerKind, script: &[Ask]) -> Self {
        Self {
            name: format!("{broker:?}/{name}"),
            broker,
            held: 2,
            script: script.to_vec(),
            daemons: 1,
            faults: 2,
            fates: Fate::ALL,
            outages: &[],
            crash: false,
            longest_gap: 12_000,
            handle: Orders::handle,
            tamper: |_| (),
        }
    }

    /// Whether anything could show that a save is written later than it is asked for.
    pub(crate) fn writes_can_lag(&self) -> bool {
        self.crash || self.daemons > 1
    }

    pub(crate) fn rules(&self, daemon: usize, writer: u32) -> Rules {
        let mut rules = Rules {
            broker: "b".into(),
            daemon: daemon.to_string(),
            writer,
            shared: self.daemons > 1,
            observing: false,
            settings: OrderSettings {
                send_within: duration(SEND_WITHIN),
                lapse_after: Some(duration(LAPSE_AFTER)),
                listing_lag: Some(duration(LISTING_LAG)),
                replay_for: duration(REPLAY_FOR),
                once_per_day: false,
            },
            deadline: duration(DEADLINE),
            attempts: 3,
            capabilities: Capabilities {
                refuses_repeated_id: self.broker.refuses_repeated_id(),
                nets_positions: self.broker.nets(),
                reduce_only: self.broker == BrokerKind::IdAndFlag,
                order_timeout: duration(ORDER_TIMEOUT),
                ..Capabilities::default()
            },
        };
        (self.tamper)(&mut rules);
        rules
    }
}
