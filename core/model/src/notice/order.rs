//! An order as a notice names it, and what became of it.

use std::ops::Not;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::call::Refusal;
use crate::capabilities::Capabilities;
use crate::domain::{OrderType, Side};
use crate::fault::{Cause, Fault};
use crate::intent::{Action, Intent};

/// An order as a notice names it: enough to find it at the broker, and no price.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct OrderNote {
    /// Its id in the journal.
    pub id: String,
    /// The broker's name.
    pub broker: String,
    /// Who sent it.
    pub service: Option<String>,
    /// The kind of write.
    pub action: Action,
    /// What it trades.
    pub symbol: Option<String>,
    /// Buying or selling.
    pub side: Option<Side>,
    /// Its size, if it states one.
    #[serde(default)]
    pub quantity: Option<Decimal>,
    /// Its size where that is no quantity, such as `$100` or `50%`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_size: Option<String>,
    /// Market, limit or stop, if that is known.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub order_type: Option<OrderType>,
    /// The broker's ids of the orders that it amends or cancels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// Whether it was taken for an exit.
    #[serde(default)]
    pub exit: bool,
    /// Whether its bot has been given the order.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub answered: bool,
    /// For a close of everything, the symbols that it may have left open, as far as they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_open: Option<Box<[String]>>,
    /// Whether its position has been seen to be closed since it went wrong.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub position_closed: bool,
    /// Whether an earlier message has said that the broker does not list it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub told_missing: bool,
}

impl OrderNote {
    /// What `intent` says of the order. Who sent it, and where, is left empty.
    pub fn of(intent: &Intent) -> Self {
        // The side of an unsized close may be mamori's guess.
        let sided = !intent.whole_position || intent.quantity.is_some();
        let symbols = (!intent.symbols.is_empty()).then(|| intent.symbols.join(" "));
        let order_type = match intent.action {
            _ if intent.stop => Some(OrderType::Stop),
            Action::Place if intent.rests => Some(OrderType::Limit),
            Action::Place => Some(OrderType::Market),
            _ => None,
        };
        let closes_all = intent.whole_position && intent.symbol.is_none() && symbols.is_none();
        Self {
            action: intent.action,
            left_open: closes_all.then(Box::default),
            symbol: intent.symbol.clone().or(symbols),
            side: intent.side.filter(|_| sided),
            quantity: intent.quantity,
            other_size: intent.other_size.clone(),
            order_type,
            targets: intent.targets.clone(),
            ..Self::default()
        }
    }

    /// Fills in what a cancel or an amendment leaves unsaid, from the order that it names.
    pub fn complete_from(&mut self, target: &Intent) {
        let target = Self::of(target);
        self.symbol = self.symbol.take().or(target.symbol);
        self.side = self.side.or(target.side);
        self.order_type = self.order_type.or(target.order_type);
        if self.quantity.is_none() && self.other_size.is_none() {
            self.quantity = target.quantity;
            self.other_size = target.other_size;
        }
    }

    /// Whether it is a new order that closes a position, now or at a stop.
    pub fn closes(&self) -> bool {
        self.exit && self.action == Action::Place
    }

    /// Whether the two are one order. A stop that did not go through mamori has no id.
    pub fn is_same(&self, other: &Self) -> bool {
        self.id == other.id && (!self.id.is_empty() || self == other)
    }

    /// The symbols that a close of everything may have left open.
    pub fn symbols_left_open(&self) -> &[String] {
        self.left_open.as_deref().unwrap_or_default()
    }

    /// Whether it waits for a trigger.
    pub fn is_stop(&self) -> bool {
        self.order_type == Some(OrderType::Stop)
    }
}

/// How an unknown order was settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resolution {
    /// The broker has it.
    Found,
    /// The broker's late reply says that it was not accepted.
    NotAccepted,
    /// The search found nothing: the block is lifted, and the watch goes on for a day.
    Lapsed,
    /// It showed up after it had lapsed, so a repeat may have doubled it.
    FoundAfterLapse,
    /// Its retry was accepted, so what the bot asked for is done. The watch for the first goes on.
    SentAgain,
    /// The broker answered with an error that mamori does not know, yet has the order.
    FoundAfterRejection,
    /// The broker has two orders where the bot meant one.
    Doubled,
    /// A person says that it was placed.
    PlacedByHand,
    /// A person says that it was not.
    NotPlacedByHand,
}

/// Why an order failed or is unknown, in a form that can be put into either language.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// The error in English, as the log has it.
    pub error: String,
    /// Its cause, if a try failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Why mamori did not send it, if it did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Box<Refusal>>,
    /// As [`Fault::left_open`], on its way to [`OrderNote::left_open`].
    #[serde(skip)]
    pub left_open: Box<[String]>,
}

impl Reason {
    /// A failed try, with the broker's own words unless its terms keep them on this machine.
    pub fn of_fault(fault: &Fault, broker: &Capabilities) -> Self {
        let wordless = broker.data_stays_local || fault.message.is_empty();
        let error = if wordless { fault.label() } else { fault.to_string() };
        Self { error, cause: Some(fault.cause), refusal: None, left_open: fault.left_open.clone() }
    }

    /// An order that mamori did not send.
    pub fn of_refusal(refusal: &Refusal) -> Self {
        Self { refusal: Some(Box::new(refusal.clone())), ..refusal.to_string().into() }
    }

    /// A try that is still waiting for its answer.
    pub fn no_answer_yet() -> Self {
        Self { cause: Some(Cause::Timeout), .."the broker has not answered yet".into() }
    }
}

impl From<&str> for Reason {
    fn from(error: &str) -> Self {
        error.to_owned().into()
    }
}

impl From<String> for Reason {
    fn from(error: String) -> Self {
        Self { error, ..Self::default() }
    }
}
