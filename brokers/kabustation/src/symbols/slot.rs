//! A symbol on a venue, which is what takes one place on the app's list.

use std::fmt;

use serde::Serialize;

use crate::fields::Fields;

const TOKYO: i64 = 1;
const ALL_DAY: i64 = 2;

/// The default stands for a symbol that is not on the list.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Slot {
    pub symbol: String,
    pub exchange: i64,
}

impl Slot {
    /// Reads `7203@1`, or a bare code on its main venue.
    pub fn parse(text: &str) -> Option<Self> {
        let (symbol, exchange) = match text.split_once('@') {
            Some((symbol, exchange)) => (symbol, exchange.trim().parse().ok()?),
            None => (text, if is_derivative(text.trim()) { ALL_DAY } else { TOKYO }),
        };
        Some(Self { symbol: code(symbol)?, exchange })
    }

    /// Reads a list such as `Symbols` or `RegistList`, without repeats.
    pub fn list(fields: Fields, name: &str) -> Option<Vec<Self>> {
        let slot = |item: Fields| {
            Some(Self { symbol: code(&item.text("Symbol")?)?, exchange: item.integer("Exchange")? })
        };
        let mut slots: Vec<_> = fields.list(name)?.map(slot).collect::<Option<_>>()?;
        slots.sort_unstable();
        slots.dedup();
        Some(slots)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.symbol, self.exchange)
    }
}

/// A symbol's code as the app lists it, if `text` can be one.
pub fn code(text: &str) -> Option<String> {
    let text = text.trim();
    let plausible =
        (1..=16).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric());
    plausible.then(|| text.to_ascii_uppercase())
}

/// Futures and options have codes of nine characters, and stocks of four or five.
pub fn is_derivative(code: &str) -> bool {
    code.len() == 9
}
