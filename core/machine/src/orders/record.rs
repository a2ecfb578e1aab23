//! One write in the journal: where it stands at the broker, and what its caller knows of that.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use mamori_model::notice::OrderNote;
use mamori_model::{
    Action, Cause, ClientId, Decimal, Intent, Lost, OrderStatus, Price, Receipt, Side,
};
use serde::{Deserialize, Serialize};

use super::search_progress::Progress;
use super::shown::Shown;
use super::wish::{id_of_key, is_identical, may_be_same, own_id, same_holding};
use super::{Moment, OrderState, Tick};

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Record {
    pub id: String,
    /// The id of the first record that asked for the same thing, which may be this one.
    pub wish: String,
    pub service: Option<Arc<str>>,
    pub key: Option<String>,
    pub intent: Intent,
    pub exit: bool,
    /// The client id that the broker knows it by.
    pub client_id: Option<String>,
    /// The client id that the bot knows it by, where that is another.
    pub alias: Option<String>,
    /// When it was admitted.
    pub at: Moment,
    /// Its trading day.
    pub day: Date,
    /// When it can have been sent, by the broker's clock.
    pub sent: RangeInclusive<Timestamp>,
    /// The net position before it, if that was known.
    pub before: Option<Decimal>,
    /// The broker will not let it past what is held, and two of it would go past that.
    pub capped: bool,
    /// `once_per_day` applies to it.
    pub daily: bool,

    pub state: OrderState,
    pub since: Moment,
    pub reply: Reply,
    /// The daemon that answers for it.
    pub daemon: String,
    /// Counts the changes of `reply` and `daemon`, so that two daemons agree on the later one.
    pub handovers: u32,
    pub marks: Marks,
    /// It may fill against an owed order, which would end that debt, until this time.
    pub opposes_until: Option<Timestamp>,
    pub open: bool,
    pub revision: i64,

    /// What follows is not stored. It starts afresh after a restart, which only delays a lapse.
    pub flights: Flights,
    pub search: Progress,
    pub shown: Shown,
    /// Another daemon last changed its state or its reply after this, whatever its own clock said.
    pub news_since: Option<Moment>,
}

/// Whether the caller has the outcome.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Reply {
    /// A caller is waiting for it.
    Awaited,
    /// Its caller hung up, or was told that it is unknown.
    Owed(Debt),
    /// Its wish has had an answer, from this record or from a later one.
    Given,
    /// It is owed no longer, although it was never given.
    Dropped,
}

/// An outcome that is owed.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Debt {
    pub since: Moment,
    /// When it last made us refuse a retry.
    pub refused: Option<Moment>,
    /// When its named service first saw the order.
    pub seen: Option<Moment>,
    /// Its caller may know of the order, though nothing proves it.
    pub maybe_seen: bool,
}

impl Debt {
    pub fn new(since: Moment) -> Self {
        Self { since, refused: None, seen: None, maybe_seen: false }
    }
}

/// Facts that are never taken back, so that two daemons' copies are merged by joining them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// A cancel that covers it has gone to the broker.
    pub cancelled: bool,
    /// Its service has had an opposite order filled since.
    pub reversed: bool,
    /// The broker has had its time to list it, and has not.
    pub hold_over: bool,
    /// A person has been told that it is unknown or owed.
    pub alerted: bool,
    /// A person has been told that it was replayed.
    pub replay_told: bool,
}

impl Marks {
    pub fn join(self, other: Self) -> Self {
        Self {
            cancelled: self.cancelled || other.cancelled,
            reversed: self.reversed || other.reversed,
            hold_over: self.hold_over || other.hold_over,
            alerted: self.alerted || other.alerted,
            replay_told: self.replay_told || other.replay_told,
        }
    }
}

/// This daemon's tries of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flights {
    /// How many have not ended.
    pub running: u32,
    /// When the first one left the queue, and when the last one did.
    pub departed: Option<Tick>,
    pub last_departed: Option<Tick>,
    /// A later write has changed what another copy would do.
    pub outdated: bool,
    /// By how much two of it go past what is held, so that a smaller entry leaves it capped.
    pub excess: Decimal,
    /// When the last one that may have arrived ended.
    pub failed: Option<Tick>,
    /// When its caller left, once the debt that said so has ended.
    pub caller_left: Option<Tick>,
}

/// What has become of an accepted order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has filled, or is a market order that is about to.
    Filled,
    Working,
    EndedPartlyFilled,
    EndedUnfilled,
}

impl Record {
    pub fn receipt(&self) -> Option<&Receipt> {
        self.state.receipt()
    }

    /// The broker's id of the order that it created.
    pub fn order_id(&self) -> Option<&str> {
        created_by(&self.intent, self.receipt()?)
    }

    pub fn debt(&self) -> Option<&Debt> {
        match &self.reply {
            Reply::Owed(debt) => Some(debt),
            _ => None,
        }
    }

    pub fn change_debt(&mut self, change: impl FnOnce(&mut Debt)) {
        if let Reply::Owed(debt) = &mut self.reply {
            change(debt);
        }
    }

    pub fn set_reply(&mut self, reply: Reply) {
        let ends_debt = matches!(reply, Reply::Given | Reply::Dropped);
        self.flights.caller_left = self.caller_left().filter(|_| ends_debt);
        self.reply = reply;
        self.handovers = self.handovers.saturating_add(1);
    }

    /// Since when no caller has waited for it.
    pub fn caller_left(&self) -> Option<Tick> {
        self.debt().map(|debt| debt.since.tick).or(self.flights.caller_left)
    }

    /// Two named services never share an order.
    pub fn may_belong_to(&self, service: &Option<Arc<str>>) -> bool {
        may_be_same(&self.service, service)
    }

    /// Whether the broker has it, or may have.
    pub fn may_be_live(&self) -> bool {
        self.state.is_pending() || self.receipt().is_some()
    }

    /// Whether it is pending, or accepted and not known to have come to nothing.
    pub fn stands(&self) -> bool {
        self.may_be_live() && self.standing() != Some(Standing::EndedUnfilled)
    }

    /// Whether it was rejected in words that the adapter does not know, and so may be live anyway.
    pub fn is_watched(&self) -> bool {
        self.intent.action != Action::Cancel
            && matches!(&self.state, OrderState::Failed(fault) if fault.is_unlisted())
    }

    /// Whether the broker said that its client id was taken already.
    pub fn id_was_taken(&self) -> bool {
        matches!(&self.state, OrderState::Unknown(fault) if fault.cause == Cause::DuplicateId)
    }

    /// Whether mamori chose its client id, which no other wish has.
    pub fn bears_our_id(&self) -> bool {
        self.client_id.is_some() && self.intent.client_id == ClientId::Wanted
    }

    /// Whether it went under the client id of an earlier try.
    pub fn bears_borrowed_id(&self) -> bool {
        let own = own_id(&self.intent).unwrap_or(&self.id);
        self.client_id.as_ref().is_some_and(|id| id != own) && !self.bears_id_of_key()
    }

    pub fn bears_id_of_key(&self) -> bool {
        self.key.is_some() && self.client_id == self.key.as_deref().map(id_of_key)
    }

    /// Whether it is, or went as, an order that can rest.
    pub fn rests(&self) -> bool {
        match self.receipt().and_then(|receipt| receipt.price) {
            Some(price) => price != Price::Market || self.intent.stop,
            None => self.intent.rests,
        }
    }

    /// `None` unless it was accepted. A cancel takes a moment to show, so it counts from its reply.
    pub fn standing(&self) -> Option<Standing> {
        let receipt = self.receipt()?;
        let working = receipt.is_working() && !self.marks.cancelled;
        Some(match receipt.status {
            _ if self.intent.action != Action::Place && receipt.order_id.is_none() => {
                Standing::Filled
            }
            OrderStatus::Filled => Standing::Filled,
            _ if working && self.rests() => Standing::Working,
            _ if working => Standing::Filled,
            OrderStatus::PartlyFilled => Standing::EndedPartlyFilled,
            _ => Standing::EndedUnfilled,
        })
    }

    /// Whether it passed as an exit only because the position was in doubt.
    pub fn had_nothing_to_close(&self) -> bool {
        let held = self.before.zip(self.intent.side).map(|(net, side)| side.opposite().signed(net));
        self.intent.effect.is_none() && held.is_some_and(|held| held <= Decimal::ZERO)
    }

    /// Whether it is an entry, or a buy with no known short to cover, which nearly always is one.
    pub fn is_likely_entry(&self) -> bool {
        !self.exit || (self.intent.side == Some(Side::Buy) && self.had_nothing_to_close())
    }

    /// Whether two of it would go past the position that it started from.
    pub fn takes_most_of_position(&self) -> bool {
        let sizes = self.before.zip(self.intent.quantity);
        sizes.is_some_and(|(held, quantity)| quantity.saturating_mul(Decimal::TWO) > held.abs())
    }

    pub fn closes_everything(&self) -> bool {
        self.intent.whole_position && self.intent.symbol.is_none()
    }

    pub fn is_resting(&self) -> bool {
        self.standing() == Some(Standing::Working)
    }

    /// Whether it came after `earlier`, from the same service, and trades the other way.
    pub fn opposes(&self, earlier: &Self) -> bool {
        let opposite = match (self.intent.side, earlier.intent.side) {
            (Some(this), Some(that)) => this != that,
            _ => self.exit != earlier.exit,
        };
        // An entry that a retry has sent again since may have been placed only then.
        let left = self.flights.departed.unwrap_or(self.at.tick);
        let was_sent_later = !earlier.exit && earlier.flights.last_departed > Some(left);
        opposite
            && self.at >= earlier.at
            && !was_sent_later
            && self.may_belong_to(&earlier.service)
            && same_holding(&self.intent, &earlier.intent)
    }

    /// Whether some of it has traded, or it is a market order that is about to.
    pub fn has_traded(&self) -> bool {
        self.standing() == Some(Standing::Filled)
            || self.receipt().is_some_and(|receipt| receipt.status == OrderStatus::PartlyFilled)
    }

    /// Whether it is priced as `other` asks. The broker's word counts, since a copy may have landed.
    pub fn has_terms_of(&self, other: &Intent) -> bool {
        let priced = match self.receipt().and_then(|receipt| receipt.price) {
            _ if self.intent.stop && is_identical(&self.intent, other) => return true,
            Some(Price::At(price)) if !self.intent.stop => other.price == Some(price),
            _ => self.intent.price == other.price && self.rests() == other.rests,
        };
        priced && self.intent.trigger == other.trigger
    }

    pub fn lost(&self) -> Lost {
        Lost::new(self.intent.clone(), self.client_id.clone(), self.sent.clone())
            .with_order_id(self.order_id().map(str::to_owned))
    }

    pub fn note(&self, broker: &str) -> OrderNote {
        OrderNote {
            id: self.id.clone(),
            broker: broker.to_owned(),
            service: self.service.as_deref().map(str::to_owned),
            exit: self.exit,
            ..OrderNote::of(&self.intent)
        }
    }
}

/// The id of the order that a write created. A cancel or an amendment may only name one.
pub fn created_by<'a>(intent: &Intent, receipt: &'a Receipt) -> Option<&'a str> {
    let id = receipt.order_id.as_ref()?;
    (intent.action != Action::Cancel && !intent.targets.contains(id)).then_some(id)
}
