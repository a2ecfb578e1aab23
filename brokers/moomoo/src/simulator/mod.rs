//! A simulated OpenD with three accounts: a real one, a paper one, and a real one in Japan.

mod bot;
mod combo;
mod controls;
mod gateway;
mod listings;
mod refusals;
mod subscriptions;
mod ticket;
mod trading;

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use mamori_core::Decimal;
use mamori_testkit::{Connection, Listing, Simulator, SimulatorPlugin, StreamFace, Venue};

use self::gateway::Peer;
use crate::cipher::RsaKey;
use crate::wire::session::program;

pub const REAL: u64 = 280_000_000_000_000_001;
pub const JAPAN: u64 = 280_000_000_000_000_002;
pub const PAPER: u64 = 1_234_567;
pub const PASSWORD: &str = "simulated-trade-password";

mamori_core::inventory::submit! {
    SimulatorPlugin {
        kind: "moomoo",
        build: OpenD::build,
        config: |address| {
            format!("address = \"{address}\"\naccount = \"{REAL}\"\npassword = \"{PASSWORD}\"")
        },
        symbol: "AAPL",
        quantity: Decimal::TEN,
        // Wednesday 2026-03-04, 10:00 in New York.
        trading_time: Timestamp::constant(1_772_636_400, 0),
        bot: |line| Box::new(bot::SampleBot::new(line)),
    }
}

#[derive(Default)]
struct OpenD {
    peers: BTreeMap<Connection, Peer>,
    /// The latest peers to hang up, whose slow orders may still be on their way.
    gone: VecDeque<Connection>,
    key: Option<RsaKey>,
    /// `ProgramStatus.type`.
    status: i32,
    quotes_down: bool,
    trading_down: bool,
    /// How many times the three fields above have changed.
    notices: u64,
    /// Until when it is starting, and hangs up on every handshake.
    starting_until: Timestamp,
    no_quote_right: bool,
    /// Whether it pushes no prices, even for new subscriptions.
    no_pushes: bool,
    unlocked: bool,
    /// Whether it is the build with a window, which takes no password.
    gui: bool,
    /// Whether it is the gateway inside the desktop app, which cannot tell its state.
    desktop: bool,
    /// Whether it is from before 10.7, and lists positions without their sub-account.
    old_version: bool,
    /// The one `trdMarket` of the paper account, whose funds then name no currency.
    paper_market: Option<i32>,
    /// Whether it refuses market orders, as it does outside regular hours.
    extended_hours: bool,
    /// Whether the accounts are cash accounts, which cannot sell short.
    cash: bool,
    chinese: bool,
    unlimited: bool,
    /// The `orderStatus` that every order is listed with, in place of its own.
    listed_status: Option<i32>,
    /// When the latest rationed calls were made, by account and protocol id.
    spent: BTreeMap<(u64, u32), VecDeque<Timestamp>>,
}

impl OpenD {
    fn build(venue: &mut Venue) -> Box<dyn Simulator> {
        venue.cash = 1_000_000.into();
        for (symbol, price) in [("AAPL", 190), ("MSFT", 410), ("SPY", 580)] {
            venue.list(symbol, price.into(), Decimal::new(1, 2));
        }
        venue.unlisted = Some(Listing::of_us_share);
        Box::new(Self { status: program::READY, unlocked: true, ..Self::default() })
    }
}

impl Simulator for OpenD {
    fn stream(&mut self) -> Option<&mut dyn StreamFace> {
        Some(self)
    }

    fn control(
        &mut self,
        now: Timestamp,
        _: &mut Venue,
        name: &str,
        value: &serde_json::Value,
    ) -> Result<(), String> {
        self.work(now, name, value)
    }
}
