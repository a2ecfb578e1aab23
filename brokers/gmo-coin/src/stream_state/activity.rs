//! Where the account has lately been trading. GMO lists fills only by symbol, and an order that
//! ended unfilled only by its id.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;
use parking_lot::Mutex;

const SYMBOLS_KEPT: Duration = Duration::from_hours(24);
/// GMO lists about half as many.
const MOST_SYMBOLS: usize = 100;
const MOST_ORDERS: usize = 256;

#[derive(Default)]
pub(crate) struct Activity {
    symbols: Mutex<BTreeMap<String, Timestamp>>,
    placed: Mutex<VecDeque<(u64, Timestamp)>>,
}

impl Activity {
    pub fn note_symbol(&self, symbol: &str, now: Timestamp) {
        let mut symbols = self.symbols.lock();
        if symbols.len() < MOST_SYMBOLS || symbols.contains_key(symbol) {
            symbols.insert(symbol.to_owned(), now);
        }
    }

    pub fn forget_symbol(&self, symbol: &str) {
        self.symbols.lock().remove(symbol);
    }

    pub fn symbols(&self, now: Timestamp) -> Vec<String> {
        let mut symbols = self.symbols.lock();
        symbols.retain(|_, noted| between(*noted, now) < SYMBOLS_KEPT);
        symbols.keys().cloned().collect()
    }

    pub fn note_placed(&self, order_id: u64, now: Timestamp) {
        let mut placed = self.placed.lock();
        placed.truncate(MOST_ORDERS - 1);
        placed.push_front((order_id, now));
    }

    pub fn placed_since(&self, since: Timestamp) -> Vec<u64> {
        self.placed.lock().iter().filter(|(_, at)| *at >= since).map(|&(id, _)| id).collect()
    }
}
