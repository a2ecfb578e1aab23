//! Positions and their stops as last known, and when to read them again.
//!
//! The safe state rests on stops that stay at the broker, so a person must be able to see which
//! positions have none. This is for people alone: no order is judged by it.

mod cover;
mod lost;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use mamori_model::{
    Action, Coverage, Decimal, Effect, Holdings, Intent, Position, Stop, StopCover,
};

use self::cover::Key;
pub use self::lost::StoredStop;
use self::lost::{Protected, SeenStops};
use self::writes::RecentWrites;
use crate::orders::{Moment, Tick};

/// How long after an order things are read, so that an entry and its stop cost one read.
const AFTER_ORDER: Duration = Duration::from_secs(2);
/// The stops are read again with positions that are this much newer.
const STOPS_EVERY: Duration = Duration::from_secs(50);
/// A list of stops says nothing of positions that are this much newer.
const STOPS_LAST: Duration = Duration::from_secs(100);
/// How long an entry that the positions have never shown may yet be in them. A broker in trouble
/// trails by far more than its usual lag.
const SHOWN_WITHIN: Duration = Duration::from_mins(5);
/// The most orders that are remembered as not yet shown by the positions.
const MOST_ENTRIES: usize = 1024;

/// What to read from the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refresh {
    /// The positions, and then the stops.
    All,
    /// The stops, since somebody else has read the positions.
    Stops,
}

/// What one broker's account held when it was last read.
#[derive(Clone, Debug)]
pub struct LastKnown {
    listing_lag: Duration,
    /// What an earlier run knew, which stands until the positions have been read.
    stored: Option<Holdings>,
    held: BTreeMap<Key, Decimal>,
    /// When the whole list of positions was last asked for.
    held_at: Option<Moment>,
    stops: Option<StopList>,
    writes: RecentWrites,
    seen: SeenStops,
    /// The symbols of the latest orders that may have opened a position, until one is shown.
    entries: VecDeque<(Tick, String)>,
    last_write: Option<Tick>,
    /// The read that follows an order, and the one that follows it once the lists have caught up.
    soon: Option<Tick>,
    after_lag: Option<Tick>,
    /// Positions have been read that the list of stops does not speak for.
    wants_stops: bool,
    stops_failed: Option<Tick>,
    not_before: Tick,
}

#[derive(Clone, Debug)]
struct StopList {
    stops: Vec<Stop>,
    asked: Moment,
    /// The positions that it was read for.
    held: Vec<Position>,
}

impl LastKnown {
    /// Knows nothing yet, of a broker whose lists may trail its orders by `listing_lag`.
    pub fn new(listing_lag: Duration) -> Self {
        Self {
            listing_lag,
            stored: None,
            held: BTreeMap::new(),
            held_at: None,
            stops: None,
            writes: RecentWrites::default(),
            seen: SeenStops::default(),
            entries: VecDeque::new(),
            last_write: None,
            soon: None,
            after_lag: None,
            wants_stops: false,
            stops_failed: None,
            not_before: Tick::default(),
        }
    }

    /// Changes how far the broker's lists may trail its orders.
    pub fn set_listing_lag(&mut self, listing_lag: Duration) {
        self.listing_lag = listing_lag;
    }

    /// Takes in what an earlier run knew, in case the broker cannot be read.
    pub fn on_stored(&mut self, holdings: Holdings) {
        self.stored = Some(holdings);
    }

    /// The stops that would be missed if they went, for the next run.
    pub fn seen_stops(&self) -> Vec<StoredStop> {
        self.seen.to_stored()
    }

    /// Takes in the stops that an earlier run had seen, and the writes that may have ended some.
    pub fn on_stored_stops<'a>(
        &mut self,
        now: Moment,
        stops: Vec<StoredStop>,
        writes: impl Iterator<Item = (Timestamp, &'a Intent)>,
    ) {
        if self.held_at.is_none() || !self.held.is_empty() {
            writes.for_each(|(at, intent)| self.seen.note_write(now.recall(at).tick, intent));
            self.seen.restore(now, stops);
            // A list that was read before this has not been held against them.
            self.wants_stops |= self.stops.is_some();
        }
    }

    /// Takes in a list of positions that was asked for at `asked`, by mamori or by a bot.
    pub fn on_positions(&mut self, positions: &[Position], coverage: &Coverage, asked: Moment) {
        let is_whole = *coverage == Coverage::All;
        if self.held_at.map_or(!is_whole, |known| asked.tick < known.tick) {
            return;
        }
        let before = self.held.clone();
        self.held.retain(|key, _| !covers(coverage, positions, key));
        for position in positions.iter().filter(|position| !position.quantity.is_zero()) {
            let sum = self.held.entry(Key::of(position)).or_default();
            *sum = sum.saturating_add(position.quantity);
        }
        self.entries.retain(|(at, entered)| {
            let is_its = |it: &Position| it.symbol == *entered && !it.quantity.is_zero();
            asked.tick < *at || !positions.iter().any(is_its)
        });
        if is_whole {
            self.held_at = Some(asked);
        }
        let is_recent = |list: &StopList| asked.since(list.asked) < STOPS_EVERY;
        self.wants_stops |= self.held != before || !self.stops.as_ref().is_some_and(is_recent);
        self.wants_stops &= !self.held.is_empty();
        if self.held.is_empty() {
            self.seen.forget();
        }
    }

    /// Takes in the stops of `held` that were asked for at `asked`, or `None` if that read failed.
    pub fn on_stops(&mut self, held: Vec<Position>, stops: Option<Vec<Stop>>, asked: Moment) {
        self.stops_failed = stops.is_none().then_some(asked.tick);
        if let Some(stops) = stops {
            self.writes.forget_shown(&stops, asked.tick, self.listing_lag);
            self.stops = Some(StopList { stops, asked, held });
        }
    }

    /// The stops that the latest list shows to have been lost, with their positions still held.
    /// Each is given once.
    pub fn take_lost_stops(&mut self) -> Vec<Stop> {
        let (Some(list), Some(held_at), Some(view)) = (&self.stops, self.held_at, self.view())
        else {
            return Vec::new();
        };
        let position_of = |stop: &Stop| {
            let (key, &quantity) = self.held.iter().find(|(key, _)| key.may_be_closed_by(stop))?;
            let is_exposed = view.positions.iter().any(|it| {
                (&it.symbol, &it.account, it.quantity) == (&key.symbol, &key.account, quantity)
                    && matches!(it.stop, StopCover::None | StopCover::Partial)
            });
            Some(Protected { key: key.clone(), size: quantity.abs(), is_exposed })
        };
        // A list that failed to be renewed says nothing of the positions that came after it.
        let times = (list.asked, held_at.tick.min(list.asked.tick));
        let mut stops = self.writes.applied_to(&list.stops);
        stops.truncate(list.stops.len());
        self.seen.compare(&stops, times, self.listing_lag, position_of)
    }

    /// Whether the positions as last known may not show an entry on this symbol, or on any, yet.
    pub fn may_trail(&self, symbol: Option<&str>) -> bool {
        let lag = self.listing_lag.max(SHOWN_WITHIN);
        self.entries.iter().any(|(at, entered)| {
            symbol.is_none_or(|symbol| symbol.eq_ignore_ascii_case(entered))
                && self.held_at.is_none_or(|held| held.tick < *at + lag)
        })
    }

    /// Takes note of a write by another daemon, which may have cancelled a stop or opened a
    /// position. That daemon makes the reads that follow it.
    pub fn on_others_write(&mut self, now: Tick, intent: &Intent) {
        self.note_change(now, intent);
    }

    /// Takes note of a write that the broker has, or may have.
    pub fn on_write(&mut self, now: Tick, intent: &Intent, order_id: Option<&str>) {
        self.writes.note(now, intent, order_id);
        self.note_change(now, intent);
        self.on_fill(now);
    }

    /// Takes note that some order may have traded, such as a stop that rested at the broker.
    pub fn on_fill(&mut self, now: Tick) {
        self.last_write = Some(now);
        self.soon.get_or_insert(now + AFTER_ORDER);
        self.after_lag = Some(now + self.listing_lag);
    }

    /// Takes note that the broker has rejected an exit, as it does when the position has gone.
    pub fn on_rejected_exit(&mut self, now: Tick) {
        self.soon.get_or_insert(now + AFTER_ORDER);
    }

    /// When [`Self::begin_refresh`] will next give something.
    pub fn next_wake(&self) -> Option<Tick> {
        let all = self.soon.or(self.after_lag);
        all.into_iter().chain(self.stops_due()).min().map(|due| due.max(self.not_before))
    }

    /// What is to be read now, if anything. No other read is then due for `rest`.
    pub fn begin_refresh(&mut self, now: Tick, rest: Duration) -> Option<Refresh> {
        if self.next_wake()? > now {
            return None;
        }
        self.not_before = now + rest;
        // One read of the stops serves both, so it waits for an order's refresh that is near.
        let all = self.soon.is_some() || self.after_lag.is_some_and(|due| due <= now);
        self.after_lag = self.after_lag.filter(|&due| due > now);
        self.soon = None;
        Some(if all { Refresh::All } else { Refresh::Stops })
    }

    /// The positions whose stops are to be read now. With none, the broker need not be asked.
    pub fn begin_stops(&mut self) -> Vec<Position> {
        self.wants_stops = false;
        self.held.iter().map(|(key, &quantity)| key.position(quantity)).collect()
    }

    /// What is held, unless it has never been read.
    pub fn view(&self) -> Option<Holdings> {
        let Some(at) = self.read_at() else {
            let stored = self.stored.clone()?;
            let orders_since = stored.orders_since || self.last_write.is_some();
            return Some(Holdings { orders_since, ..stored });
        };
        let list = self.current_stops();
        let stops = list.map(|list| self.writes.applied_to(&list.stops)).unwrap_or_default();
        let holding = |(key, &quantity): (&Key, &Decimal)| {
            // A position that has changed since may have gained a stop, or spent one.
            let unchanged = list.is_some_and(|list| list.held.contains(&key.position(quantity)));
            let alike = |other: &&Key| other.symbol == key.symbol && other.short == key.short;
            let alone = self.held.keys().filter(alike).count() == 1;
            cover::holding(key, quantity, unchanged.then_some(&stops[..]), alone)
        };
        let mut positions: Vec<_> = self.held.iter().map(holding).collect();
        positions.sort_by_key(|holding| holding.stop);
        let orders_since = self.last_write.is_some_and(|write| write >= at.tick);
        Some(Holdings { at: at.wall, orders_since, positions })
    }

    /// When the oldest part of the [view](Self::view) was asked for, if that was in this run.
    pub fn read_at(&self) -> Option<Moment> {
        let held_at = self.held_at?;
        let stops_at = self.current_stops().map(|list| list.asked);
        Some(stops_at.filter(|asked| asked.tick < held_at.tick).unwrap_or(held_at))
    }

    fn current_stops(&self) -> Option<&StopList> {
        let held_at = self.held_at.filter(|_| !self.held.is_empty())?;
        self.stops.as_ref().filter(|list| held_at.since(list.asked) < STOPS_LAST)
    }

    fn note_change(&mut self, now: Tick, intent: &Intent) {
        self.last_write = Some(now);
        self.seen.note_write(now, intent);
        if intent.action == Action::Place && intent.effect != Some(Effect::Close) {
            self.entries.extend(intent.symbol.clone().map(|symbol| (now, symbol)));
            self.entries.drain(..self.entries.len().saturating_sub(MOST_ENTRIES));
        }
    }

    fn stops_due(&self) -> Option<Tick> {
        let due = self.stops_failed.map_or(Tick::default(), |failed| failed + STOPS_EVERY);
        self.wants_stops.then(|| due.max(self.soon.unwrap_or_default()))
    }
}

/// Whether a list of positions speaks for this one.
fn covers(coverage: &Coverage, listed: &[Position], key: &Key) -> bool {
    match coverage {
        Coverage::All => true,
        Coverage::Symbol(symbol) => *symbol == key.symbol,
        Coverage::Listed => listed.iter().any(|position| {
            // A list may be filtered by side, so only a zero speaks for both.
            let same_side = position.quantity.is_zero() || Key::of(position).short == key.short;
            position.symbol == key.symbol && position.account == key.account && same_side
        }),
    }
}
