//! A followed exit as the store has it. This is a file format: what a release wrote must stay
//! readable. It is a row of its own, under the id of its order's row.

use jiff::Timestamp;
use mamori_model::notice::OrderNote;
use mamori_model::{Decimal, ExitState, Intent, OrderStatus};
use serde::{Deserialize, Serialize};

use crate::orders::{OrderRecord, OrderState};

/// What has become of one exit since the broker answered it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredExit {
    /// The order, with its id in the journal and its broker.
    pub order: OrderNote,
    /// When the order was admitted.
    pub at: Timestamp,
    /// The daemon that follows it.
    pub daemon: String,
    pub(super) intent: Intent,
    pub(super) client_id: Option<String>,
    pub(super) answered: Timestamp,
    /// What is read next. With nothing, it is followed no more.
    pub(super) subject: Option<Subject>,
    pub(super) state: ExitState,
    pub(super) since: Timestamp,
    pub(super) needs_person: bool,
    /// A person has been told of its trouble, and so is told when that ends well.
    pub(super) told: bool,
    /// The order's status, and how much had filled, when it was last read.
    pub(super) listed: Option<(OrderStatus, Option<Decimal>)>,
    /// It is a cancel or a move that the broker never took.
    #[serde(default)]
    pub(super) failed: bool,
}

/// What shows how an exit stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Subject {
    /// The order that it created.
    Order(String),
    /// The order that it changed in place.
    Amendment,
    /// The order that an amendment failed to change. If `refused`, a person has been told so.
    OldOrder { refused: bool },
    /// The working orders, for a cancel or a move that failed. Those in `later` came after it.
    WorkingOrders { later: Vec<String> },
    /// The positions, for a close of everything. Those on `reentered` symbols may be new ones.
    Positions { reentered: Vec<String> },
}

impl StoredExit {
    /// Whether it is still followed, or still needs a person.
    pub fn is_open(&self) -> bool {
        self.subject.is_some() || self.needs_person
    }

    /// Whether a person has been told that it came to nothing.
    pub fn was_told_as_ended(&self) -> bool {
        self.told && self.subject.is_none() && self.state.is_trouble()
    }

    /// Whether the broker turned it down after accepting it.
    pub fn was_rejected(&self) -> bool {
        self.state == ExitState::Rejected
    }

    /// Adds what it knows to the journal's record of its order.
    pub fn add_to(&self, record: &mut OrderRecord) {
        record.followed = Some(self.state);
        if let (OrderState::Accepted { receipt, .. }, Some((status, filled))) =
            (&mut record.state, self.listed)
            && receipt.is_working()
        {
            receipt.status = status;
            receipt.filled = filled.or(receipt.filled);
        }
    }
}
