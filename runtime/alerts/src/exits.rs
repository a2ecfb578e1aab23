//! What is known of the positions that exits in trouble were for, so that a notice is true when it
//! is sent and not only when it arose.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use jiff::Timestamp;
use mamori_core::Action;
use mamori_core::notice::{Notice, OrderNote, Resolution, Topic};
use mamori_core::status::Holdings;

use crate::moment::Moment;
use crate::services::make_room;

/// The most symbols that are remembered of one broker, and the most exits of all.
const MOST_REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct TroubledExits {
    /// By broker.
    accounts: BTreeMap<String, Account>,
    /// By the order's id.
    exits: BTreeMap<String, Exit>,
}

#[derive(Default)]
struct Account {
    read_at: Timestamp,
    /// What the latest list has.
    held: BTreeSet<String>,
    /// What has had an entry since that list was read.
    entered: BTreeSet<String>,
    /// What a list had and the latest has not, with no entry since. An order may spell its symbol
    /// as no list does, and a list may lag behind an entry, so nothing else counts as closed.
    closed: BTreeSet<String>,
}

struct Exit {
    /// When it was first in trouble.
    since: Moment,
    is_missing: bool,
}

impl TroubledExits {
    pub fn positions(&mut self, broker: &str, holdings: &Holdings) {
        let account = self.accounts.entry(broker.to_owned()).or_default();
        let held = BTreeSet::from_iter(holdings.positions.iter().map(|it| it.symbol.clone()));
        if account.closed.len() >= MOST_REMEMBERED {
            account.closed.clear();
        }
        let before = std::mem::replace(&mut account.held, held);
        account.closed.extend(before.into_iter().filter(|it| !account.entered.contains(it)));
        account.closed.retain(|symbol| !account.held.contains(symbol));
        if holdings.at != account.read_at && !holdings.orders_since {
            account.entered.clear();
        }
        account.read_at = holdings.at;
    }

    pub fn accepted(&mut self, order: &OrderNote) {
        let is_entry = !order.exit && order.action == Action::Place;
        let Some(symbol) = order.symbol.as_ref().filter(|_| is_entry) else { return };
        let Some(account) = self.accounts.get_mut(&order.broker) else { return };
        account.closed.remove(symbol);
        if account.entered.len() < MOST_REMEMBERED {
            account.entered.insert(symbol.clone());
        }
    }

    /// Names the positions of a close of everything that is in trouble: those that the broker
    /// names, or else all that it is known to hold.
    pub fn name_positions(&self, topic: &mut Topic) {
        let named = match topic {
            Topic::ExitFailed { error, .. } => take(&mut error.left_open),
            _ => Box::default(),
        };
        let is_in_trouble = topic.is_exit_in_trouble();
        let Some(order) = topic.order_mut().filter(|_| is_in_trouble) else { return };
        if !named.is_empty() {
            order.left_open = Some(named);
        } else if let Some(symbols) = &mut order.left_open
            && let Some(account) = self.accounts.get(&order.broker)
            && symbols.is_empty()
        {
            *symbols = account.held.union(&account.entered).cloned().collect();
        }
    }

    /// Takes note of a new notice, and adds what is known. `is_untold` says whether earlier news of
    /// its order still waits.
    pub fn raised(&mut self, notice: &mut Notice, is_untold: bool, now: Moment) {
        let topic = &mut notice.topic;
        let id = topic.order().map(|order| order.id.clone()).filter(|id| !id.is_empty());
        if let Some(id) = id.filter(|_| topic.is_exit_in_trouble()) {
            make_room(&mut self.exits, MOST_REMEMBERED, |exit| exit.since.steady);
            let exit = self.exits.entry(id).or_insert(Exit { since: now, is_missing: false });
            match topic {
                Topic::ExitNotFound { .. } => exit.is_missing = true,
                Topic::OrderResolved { order, resolution: Resolution::Lapsed } => {
                    order.told_missing = exit.is_missing && !is_untold;
                }
                // A retry may have gone wrong for a newer position.
                _ => *exit = Exit { since: now, is_missing: false },
            }
        }
        self.update(notice);
    }

    /// Marks whether the notice's position is closed, and says whether that is a change.
    pub fn update(&self, notice: &mut Notice) -> bool {
        let is_in_trouble = notice.topic.is_exit_in_trouble();
        let Some(order) = notice.topic.order_mut().filter(|_| is_in_trouble) else { return false };
        let Some(account) = self.accounts.get(&order.broker) else { return false };
        let since = self.exits.get(&order.id).map_or(notice.at, |exit| exit.since.wall);
        let is_closed = account.read_at > since
            && match (&order.symbol, &order.left_open) {
                (Some(symbol), _) => account.closed.contains(symbol),
                (None, Some(all)) => {
                    !all.is_empty() && all.iter().all(|symbol| account.closed.contains(symbol))
                }
                (None, None) => false,
            };
        std::mem::replace(&mut order.position_closed, is_closed) != is_closed
    }
}
