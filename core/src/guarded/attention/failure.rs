//! One exit that was never placed, and what makes up for it.

use std::time::Duration;

use std::collections::BTreeMap;

use mamori_machine::orders::{StoredOrder, Tick};
use mamori_model::notice::OrderNote;
use mamori_model::{
    Decimal, ExitState, Holdings, Intent, OpenExit, OrderStatus, Receipt, Side, StopCover,
    fingerprint,
};
use serde::{Deserialize, Serialize};

use crate::store::{Document, Index};

/// How long a failure counts if nothing shows that it is over. It covers a night's sleep.
pub(super) const COUNTS_FOR: Duration = Duration::from_hours(12);
/// The most exits, and the most services, that are remembered.
pub(super) const MOST_KEPT: usize = 1000;

/// The most orders that are added up against one failure.
const MOST_PARTS: usize = 100;

/// What an exit was to do. A bot's retries of it are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Exit {
    /// `None` is a close of everything.
    pub symbol: Option<String>,
    account: Option<String>,
    service: Option<String>,
    sells: Option<bool>,
    quantity: Option<Decimal>,
    other_size: Option<String>,
    is_stop: bool,
    rests: bool,
}

/// The latest failure of an exit. It has a row of its own, since any number of orders may come
/// between it and a restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    broker: String,
    pub exit: Exit,
    pub shown: OpenExit,
    /// How much each later order has closed in its place, by that order's id.
    closed: BTreeMap<String, Decimal>,
    /// Later orders have made up for it, or its position has been closed and another opened.
    pub is_over: bool,
    /// What came before or after it is told by the steady clock, since the other can be set.
    #[serde(skip)]
    pub admitted: Tick,
    /// A person has seen to it.
    #[serde(skip)]
    pub dismissed: bool,
    /// The positions as last known leave it nothing to close or protect.
    #[serde(skip)]
    pub is_moot: bool,
}

impl Document for Failure {
    const KIND: &'static str = "failed-exit";

    fn index(&self) -> Index {
        let exit = serde_json::to_vec(&self.exit).unwrap_or_default();
        let id = fingerprint(&[self.broker.as_bytes(), &exit]);
        Index { id, owner: self.broker.clone(), at: self.shown.since, ..Index::default() }
    }
}

impl Failure {
    pub fn new(exit: Exit, order: &StoredOrder, admitted: Tick) -> Self {
        let (intent, columns) = (order.intent(), order.columns());
        let shown = OpenExit {
            id: columns.id.to_owned(),
            service: exit.service.clone(),
            symbol: exit.symbol.clone(),
            side: OrderNote::of(intent).side.filter(|_| intent.legs.is_empty()),
            quantity: intent.quantity,
            stop: exit.is_stop,
            trigger: intent.trigger,
            state: ExitState::Failed,
            since: columns.at,
        };
        Self {
            broker: columns.broker.to_owned(),
            exit,
            shown,
            closed: BTreeMap::new(),
            is_over: false,
            admitted,
            dismissed: false,
            is_moot: false,
        }
    }

    /// Takes note of one part of a later order that the broker has, and says whether that changed
    /// anything. The same one may be given again.
    pub fn count(&mut self, placed: &Exit, order: &StoredOrder, receipt: &Receipt) -> bool {
        let before = (self.is_over, self.closed.clone());
        if order.is_exit() {
            self.is_over |= self.is_made_up_by(placed, order, receipt);
        } else {
            // What is held after this entry is not what the exit was for.
            self.is_over |= self.is_moot && self.exit.is_about(placed.symbol.as_deref());
        }
        (self.is_over, &self.closed) != (before.0, &before.1)
    }

    fn is_made_up_by(&mut self, placed: &Exit, order: &StoredOrder, receipt: &Receipt) -> bool {
        let (failed, intent) = (&self.exit, order.intent());
        let closes_now = !(placed.rests || placed.is_stop) || receipt.status == OrderStatus::Filled;
        // A stop closes nothing now, and a limit order may never fill.
        let rests_alike = (placed.is_stop, placed.rests) == (failed.is_stop, failed.rests);
        if !closes_now && !rests_alike {
            return false;
        }
        if intent.whole_position && intent.symbol.is_none() {
            return true;
        }
        let is_same_position = (&placed.symbol, &placed.account)
            == (&failed.symbol, &failed.account)
            && agree(&placed.sells, &failed.sells);
        if !is_same_position || intent.whole_position {
            return is_same_position;
        }
        // Another bot closes its own share of the position.
        if !agree(&placed.service, &failed.service) {
            return false;
        }
        let Some((wanted, mut size)) = failed.quantity.zip(placed.quantity) else {
            return failed.other_size.is_some() && failed.other_size == placed.other_size;
        };
        // Orders that rest are not added up, since each may have replaced the last.
        if closes_now && self.closed.len() < MOST_PARTS {
            self.closed.insert(order.columns().id.to_owned(), std::mem::take(&mut size));
        }
        self.closed.values().copied().fold(size, Decimal::saturating_add) >= wanted
    }
}

impl Exit {
    /// One for each position that `order` trades. A spread trades one with each leg.
    pub fn all_of(order: &StoredOrder) -> Vec<Self> {
        let intent = order.intent();
        let exit = |symbol, side: Option<Side>, quantity| Self {
            symbol,
            account: intent.account.clone(),
            service: order.service().map(str::to_owned),
            sells: side.map(|side| side == Side::Sell),
            quantity,
            other_size: intent.other_size.clone(),
            is_stop: intent.stop,
            rests: intent.rests,
        };
        match intent.legs.as_slice() {
            [] => vec![exit(intent.symbol.clone(), OrderNote::of(intent).side, intent.quantity)],
            legs => legs
                .iter()
                .map(|leg| exit(Some(leg.symbol.clone()), Some(leg.side), leg.quantity))
                .collect(),
        }
    }

    pub fn is_needed(&self, holdings: &Holdings) -> bool {
        is_exposed(holdings, self.is_stop, |symbol| self.is_about(Some(symbol)))
    }

    fn is_about(&self, symbol: Option<&str>) -> bool {
        self.symbol.is_none() || self.symbol.as_deref() == symbol
    }
}

/// Whether `holdings` leave this exit something to close or, for a stop, to protect.
pub(super) fn is_needed(intent: &Intent, holdings: &Holdings) -> bool {
    is_exposed(holdings, intent.stop, |symbol| {
        intent.symbol.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(symbol))
            || intent.legs.iter().any(|leg| leg.symbol == symbol)
    })
}

fn is_exposed(holdings: &Holdings, is_stop: bool, is_named: impl Fn(&str) -> bool) -> bool {
    let mut named = holdings.positions.iter().filter(|held| is_named(&held.symbol));
    named.any(|held| !(is_stop && held.stop == StopCover::Covered))
}

/// Whether two things are the same, as far as both are known.
fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_none() || b.is_none() || a == b
}
