//! What readings and replies have shown of one order. It is not stored.

use std::sync::Arc;

use bytes::Bytes;
use mamori_model::Decimal;

use super::Moment;
use super::positions::Closable;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Shown {
    /// How far earlier orders on its side could still move the position when it was admitted.
    pub earlier_orders: Decimal,
    /// Earlier orders on the other side, which have had no answer, could offset its fill.
    pub may_be_offset: bool,
    /// A reading has shown its fill.
    pub fill: bool,
    /// Its service was shown the position as it was before, and no reading has differed since.
    pub as_before: bool,
    /// Its named service has seen it while a caller still waited for the answer.
    pub while_awaited: bool,
    /// What its service was given while its id was not known.
    pub replies: Vec<(Option<Arc<str>>, Bytes, Moment)>,
}

impl Shown {
    pub fn new(start: Closable) -> Self {
        let may_be_offset = !start.unanswered.is_zero();
        let earlier_orders = start.pending.saturating_sub(start.pending_stops);
        Self { earlier_orders, may_be_offset, ..Self::default() }
    }
}
