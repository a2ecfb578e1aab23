//! A service that repeats a closing sale, and so goes short.
//!
//! A bot that has had its answer may send what it likes, so the second sale goes. Where a broker
//! nets positions it opens a short, which the bot knows nothing of.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use mamori_model::notice::ServiceNews;
use mamori_model::time::between;
use mamori_model::{Decimal, Position};
use serde::{Deserialize, Serialize};

use super::ServiceConcern;
use crate::orders::{Moment, Tick};

/// The most closing sales that are remembered for one service.
const MOST_SALES: usize = 128;
/// How long a sale can be repeated, and how long a short is not told of again.
const DAY: Duration = Duration::from_hours(24);
/// An older short is not taken up at a start. Its broker may have left the config, and then nothing
/// would show that it has gone.
const RESTORED_FOR: Duration = Duration::from_hours(7 * 24);

/// A sale that a broker has taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sale {
    /// What it sells.
    pub symbol: String,
    /// From which sub-account.
    pub account: Option<String>,
    /// How much.
    pub quantity: Decimal,
    /// Whether it was taken for an exit.
    pub closes: bool,
    /// Whether it leaves the broker to decide if it closes a long or opens a short.
    pub unmarked: bool,
}

#[derive(Debug)]
struct ClosingSale {
    broker: String,
    sale: Sale,
    at: Moment,
    repeated: Option<Tick>,
}

/// A service's sales, in the form that outlives a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedSales {
    closing: Vec<SavedSale>,
    short: Option<SavedSale>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SavedSale {
    broker: String,
    sale: Sale,
    at: Timestamp,
    repeated: bool,
}

impl ClosingSale {
    /// The net position that it sold from, if `positions` lists it.
    fn position(&self, positions: &[Position]) -> Option<Decimal> {
        let same = positions.iter().filter(|held| {
            let accounts = held.account.as_ref().zip(self.sale.account.as_ref());
            held.symbol == self.sale.symbol && accounts.is_none_or(|(held, sold)| held == sold)
        });
        same.map(|held| held.quantity).reduce(Decimal::saturating_add)
    }
}

#[derive(Debug, Default)]
pub struct Sales {
    closing: VecDeque<ClosingSale>,
    /// The sale that went short, until the service buys or the short is seen to be gone.
    short: Option<ClosingSale>,
    pub told_at: Option<Timestamp>,
}

impl Sales {
    pub fn sold(&mut self, broker: &str, sale: Sale, now: Moment) {
        self.closing.retain(|first| now.since(first.at) < DAY);
        let first = self.closing.iter_mut().find(|first| {
            first.broker == broker
                && first.sale.symbol == sale.symbol
                && first.sale.account == sale.account
                && first.sale.quantity == sale.quantity
        });
        match first {
            Some(first) if sale.unmarked => first.repeated = Some(now.tick),
            None if sale.closes => {
                self.closing.truncate(MOST_SALES - 1);
                let broker = broker.to_owned();
                self.closing.push_front(ClosingSale { broker, sale, at: now, repeated: None });
            }
            _ => {}
        }
    }

    pub fn bought(&mut self, broker: &str, symbol: &str) {
        let is_undone = |it: &ClosingSale| it.broker == broker && it.sale.symbol == symbol;
        self.closing.retain(|first| !is_undone(first));
        self.short.take_if(|short| is_undone(short));
    }

    pub fn positions_read(
        &mut self,
        broker: &str,
        positions: &[Position],
        asked: Tick,
        now: Moment,
    ) -> Option<ServiceNews> {
        let is_shown = |it: &ClosingSale| {
            it.broker == broker && it.repeated.is_some_and(|repeated| repeated <= asked)
        };
        let shortfall =
            |it: &ClosingSale| it.position(positions).filter(|&net| net < Decimal::ZERO);
        self.short.take_if(|short| is_shown(short) && shortfall(short).is_none());
        let mut shown = self.closing.iter().enumerate().filter(|(_, first)| is_shown(first));
        let (index, net) = shown.find_map(|(at, first)| Some((at, shortfall(first)?)))?;
        self.short = self.closing.remove(index);
        if self.told_at.is_some_and(|told| between(told, now.wall) < DAY) {
            return None;
        }
        self.told_at = Some(now.wall);
        let Sale { symbol, quantity, .. } = self.short.as_ref()?.sale.clone();
        Some(ServiceNews::WentShort { broker: broker.to_owned(), symbol, quantity, short: -net })
    }

    pub fn saved(&self) -> SavedSales {
        let saved = |ClosingSale { broker, sale, at, repeated }: &ClosingSale| SavedSale {
            broker: broker.clone(),
            sale: sale.clone(),
            at: at.wall,
            repeated: repeated.is_some(),
        };
        let closing = self.closing.iter().map(saved).collect();
        SavedSales { closing, short: self.short.as_ref().map(saved) }
    }

    pub fn restore(&mut self, saved: SavedSales, now: Moment) {
        let restored = |SavedSale { broker, sale, at, repeated }| {
            let at = now.recall(at);
            ClosingSale { broker, sale, at, repeated: repeated.then_some(at.tick) }
        };
        self.closing.extend(saved.closing.into_iter().map(restored));
        self.closing.retain(|first| now.since(first.at) < DAY);
        self.closing.truncate(MOST_SALES);
        let short = saved.short.map(restored).filter(|it| now.since(it.at) < RESTORED_FOR);
        self.short = self.short.take().or(short);
    }

    pub fn concern(&self) -> Option<ServiceConcern> {
        let short = self.short.as_ref()?;
        let (broker, symbol) = (short.broker.clone(), short.sale.symbol.clone());
        Some(ServiceConcern::WentShort { broker, symbol })
    }
}
