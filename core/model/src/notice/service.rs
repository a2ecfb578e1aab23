//! News of one service.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::order::{OrderNote, Reason};
use super::positions::PositionsNote;

/// What a person should know of a service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceNews {
    /// It has not called for `silent_after`.
    Silent {
        /// When it last called or, if it never has, since when it has been expected.
        since: Timestamp,
        /// Whether it has ever called.
        has_called: bool,
        /// What each broker's account holds, where that is known.
        held: BTreeMap<String, Option<PositionsNote>>,
    },
    /// It calls again.
    Back {
        /// When its silence began.
        since: Timestamp,
    },
    /// Its entries are refused for `max_entries`.
    Limited {
        /// How many it may send.
        entries: u32,
        /// In how long.
        per: Duration,
    },
    /// It sends entries far beyond its habit.
    Burst {
        /// How many.
        entries: u32,
        /// In how long.
        within: Duration,
        /// The most that it had sent in five minutes before.
        habit: u32,
    },
    /// Its orders are all refused in the same way.
    Refused {
        /// The latest.
        order: Box<OrderNote>,
        /// How many in a row.
        orders: u32,
        /// Why.
        error: Box<Reason>,
        /// The other sub-account that holds what the order seems meant to close.
        held_in: Option<String>,
    },
    /// It has repeated a closing sale, and the account is short.
    WentShort {
        /// The broker's name.
        broker: String,
        /// What it sold.
        symbol: String,
        /// How much, each time.
        quantity: Decimal,
        /// How much is short.
        short: Decimal,
    },
}
