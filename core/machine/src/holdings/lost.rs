//! Stops that were seen at the broker, and have gone with no bot's cancel to explain it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use mamori_model::{Action, Decimal, Intent, Stop};
use serde::{Deserialize, Serialize};

use super::cover::Key;
use crate::orders::{Moment, Tick};

/// The most cancels that are remembered.
const MOST_WITHDRAWALS: usize = 1024;
/// A stop can still be listed this long after its cancel, beyond the lag of the list.
const SLOW_CANCEL: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub struct SeenStops {
    /// By the broker's id.
    stops: BTreeMap<String, Seen>,
    withdrawals: VecDeque<Withdrawal>,
}

#[derive(Clone, Debug)]
struct Seen {
    stop: Stop,
    /// The size of its position when it was last listed.
    held: Decimal,
    listed: Moment,
    /// When it was first missing.
    missed: Option<Moment>,
}

/// A stop that was seen at the broker, in the form that outlives a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredStop {
    stop: Stop,
    /// The size of its position then.
    held: Decimal,
    /// When it was last listed.
    listed: Timestamp,
    /// When it was first missing. A run may be too short for the two reads that show it lost.
    #[serde(default)]
    missed: Option<Timestamp>,
}

/// A write that may end stops. With no targets it may end all, or all on `symbol`.
#[derive(Clone, Debug)]
struct Withdrawal {
    at: Tick,
    targets: Vec<String>,
    symbol: Option<String>,
}

/// How the position that a stop would close stands.
pub struct Protected {
    pub key: Key,
    pub size: Decimal,
    /// It surely has too few stops.
    pub is_exposed: bool,
}

impl SeenStops {
    pub fn note_write(&mut self, at: Tick, intent: &Intent) {
        if matches!(intent.action, Action::Cancel | Action::Amend) || intent.whole_position {
            let (targets, symbol) = (intent.targets.clone(), intent.symbol.clone());
            self.withdrawals.push_back(Withdrawal { at, targets, symbol });
            self.withdrawals.drain(..self.withdrawals.len().saturating_sub(MOST_WITHDRAWALS));
        }
    }

    pub fn to_stored(&self) -> Vec<StoredStop> {
        let stored = |Seen { stop, held, listed, missed }: &Seen| StoredStop {
            stop: stop.clone(),
            held: *held,
            listed: listed.wall,
            missed: missed.map(|missed| missed.wall),
        };
        self.stops.values().map(stored).collect()
    }

    /// What this run has seen of a stop is newer, and stays.
    pub fn restore(&mut self, now: Moment, stored: Vec<StoredStop>) {
        for StoredStop { stop, held, listed, missed } in stored {
            let Some(id) = stop.order_id.clone() else { continue };
            let missed = missed.map(|missed| now.recall(missed));
            let seen = Seen { stop, held, listed: now.recall(listed), missed };
            self.stops.entry(id).or_insert(seen);
        }
    }

    /// Takes in the stops that were listed at `asked`, beside positions of `held_at`, and gives
    /// those that are lost. A stop that has filled is missing too, so one is lost only when
    /// positions that have had `lag` to show a fill have not shrunk by its size.
    pub fn compare(
        &mut self,
        listed: &[Stop],
        (asked, held_at): (Moment, Tick),
        lag: Duration,
        position_of: impl Fn(&Stop) -> Option<Protected>,
    ) -> Vec<Stop> {
        let mut lost = Vec::new();
        // How much of each position the stops that are taken to have filled have closed.
        let mut filled = BTreeMap::<Key, Decimal>::new();
        self.stops.retain(|id, seen| {
            if listed.iter().any(|stop| stop.order_id.as_ref() == Some(id)) {
                (seen.listed, seen.missed) = (asked, None);
                return true;
            }
            let is_withdrawn = self.withdrawals.iter().any(|it| it.explains(id, seen, lag));
            let Some(position) = position_of(&seen.stop).filter(|_| !is_withdrawn) else {
                return false;
            };
            let by_others = filled.entry(position.key).or_default();
            let size = seen.stop.quantity.unwrap_or(seen.held).min(seen.held);
            seen.held = seen.held.saturating_sub(*by_others);
            if seen.held.saturating_sub(position.size) >= size {
                *by_others = by_others.saturating_add(size);
                return false;
            }
            let missed = seen.missed.get_or_insert(asked).tick;
            if held_at <= missed + lag {
                return true;
            }
            lost.extend(position.is_exposed.then(|| seen.stop.clone()));
            false
        });
        for stop in listed.iter().filter(|stop| stop.certain) {
            if let Some((id, position)) = stop.order_id.clone().zip(position_of(stop)) {
                let (stop, held) = (stop.clone(), position.size);
                self.stops.insert(id, Seen { stop, held, listed: asked, missed: None });
            }
        }
        lost
    }

    /// Nothing is held, so no stop protects anything.
    pub fn forget(&mut self) {
        self.stops.clear();
    }
}

impl Withdrawal {
    fn explains(&self, id: &str, seen: &Seen, lag: Duration) -> bool {
        let is_hit = match &self.targets[..] {
            [] => self.symbol.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(&seen.stop.symbol)),
            ids => ids.iter().any(|it| it == id),
        };
        is_hit && self.at + lag + SLOW_CANCEL > seen.listed.tick
    }
}
