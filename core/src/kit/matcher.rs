//! Which listed order is a lost write's.
//!
//! Both mistakes cost money. An order that is missed lapses and may be placed twice, and one that
//! is wrongly chosen answers a bot with a success that is not its own. So the rules are here once:
//!
//! | The write has | An order is its own if it has |
//! |---|---|
//! | the broker's id | that id |
//! | a client id of mamori's, which is never used twice | that client id |
//! | the bot's client id, which may have been used before | that client id, symbol, side and size, and is no older than the write. The price does not count, because a retry may have changed it |
//! | no client id | none either, the same terms and price, and was created while the write was on its way |

use std::time::Duration;

use jiff::Timestamp;
use mamori_model::Price;

use super::listed::{Listed, State};
use crate::clock::after;
use crate::transport::Verbatim;
use crate::{Action, Cause, ClientId, Decimal, Fault, Lost, OrderStatus, Receipt, Scope};

/// How long a request may be on its way, unless the adapter knows better.
const LONGEST_WAY: Duration = Duration::from_secs(600);
/// How long after it was asked for a list can have been drawn up.
const LONGEST_REPLY: Duration = Duration::from_secs(30);
const CENT: Decimal = Decimal::from_parts(1, 0, 0, false, 2);

/// The narrowest thing to ask the broker for, to see what became of a lost write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trace<'a> {
    /// The order with this id of the broker's, which the write placed, cancels or amends.
    OrderId(&'a str),
    /// The orders with this client id.
    ClientId(&'a str),
    /// The recent orders on this symbol, in any state.
    Symbol(&'a str),
}

impl<'a> Trace<'a> {
    /// The trace of an order, or of a cancel or an amendment of one order. Any other write is
    /// [`no_trace`].
    pub fn of(lost: &'a Lost) -> Result<Self, Fault> {
        let intent = &lost.intent;
        let trace = match (intent.action, &intent.targets[..]) {
            (Action::Place, _) => (lost.order_id.as_deref().map(Self::OrderId))
                .or(lost.client_id.as_deref().map(Self::ClientId))
                .or(intent.symbol.as_deref().map(Self::Symbol)),
            (Action::Cancel | Action::Amend, [id]) if !id.is_empty() => Some(Self::OrderId(id)),
            _ => None,
        };
        trace.ok_or_else(no_trace)
    }
}

/// The answer to a search for a kind of write that no list shows.
pub fn no_trace() -> Fault {
    Fault::not_sent(Cause::Unsupported, "this write leaves no trace to look for")
}

/// The answer to a search that found the bot's client id on another order, at a broker that
/// refuses a repeated id. The lost order then cannot have been placed.
pub fn spent_id() -> Fault {
    let spent = Fault::refused(Cause::DuplicateId, "the client id belongs to another order");
    spent.with_scope(Scope::Endpoint)
}

/// Looks for one lost write among listed orders.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Matcher<'a> {
    lost: &'a Lost,
    now: Timestamp,
    longest_way: Duration,
    unique_ids: bool,
    rounds_terms: bool,
}

impl<'a> Matcher<'a> {
    /// A matcher for lists that are read at about `now`.
    pub fn new(lost: &'a Lost, now: Timestamp) -> Self {
        Self { lost, now, longest_way: LONGEST_WAY, unique_ids: false, rounds_terms: false }
    }

    /// Says that the broker refuses a client id that it has seen. If another order has the bot's
    /// id, the lost one then cannot have been placed.
    pub fn with_unique_ids(self) -> Self {
        Self { unique_ids: true, ..self }
    }

    /// Says that the broker rounds a price that is too fine and drops a fraction of a share, where
    /// others would reject the order.
    pub fn with_rounding(self) -> Self {
        Self { rounds_terms: true, ..self }
    }

    /// Sets how long a request may take to reach the broker's books, in place of ten minutes.
    pub fn with_longest_way(self, longest_way: Duration) -> Self {
        Self { longest_way, ..self }
    }

    /// The answer to [`BrokerApi::find`](crate::BrokerApi::find), from all the rows that could
    /// show the write. `read` translates a row, and `reply` gives what the broker would have
    /// answered to the write.
    pub fn find<R>(
        &self,
        rows: &[R],
        read: impl Fn(&R) -> Listed,
        reply: impl Fn(&R) -> Verbatim,
    ) -> Result<Vec<Receipt>, Fault> {
        let orders: Vec<_> = rows.iter().map(read).collect();
        let receipt = |index: usize| {
            let (order, reply) = (&orders[index], reply(&rows[index]));
            let status = match self.lost.intent.action {
                Action::Place => return order.receipt(reply),
                Action::Cancel => OrderStatus::Cancelled,
                _ => order.status(),
            };
            Receipt { status, reply, ..Receipt::default() }
        };
        Ok(self.choose(&orders)?.into_iter().map(receipt).collect())
    }

    /// The indexes of the orders that show the write to have been carried out.
    pub fn choose(&self, orders: &[Listed]) -> Result<Vec<usize>, Fault> {
        let intent = &self.lost.intent;
        let indexes = |fits: &dyn Fn(&Listed) -> bool| -> Vec<usize> {
            (0..orders.len()).filter(|&index| fits(&orders[index])).collect()
        };
        let is_target = |order: &Listed| intent.targets.contains(&order.id);
        let chosen = match intent.action {
            Action::Place => indexes(&|order| self.is_placed(order)),
            _ if intent.targets.is_empty() => return Err(no_trace()),
            Action::Cancel if orders.iter().any(|it| is_target(it) && escapes_cancel(it)) => vec![],
            // One row is enough, however many orders the cancel named.
            Action::Cancel => Vec::from_iter(
                orders.iter().position(|order| is_target(order) && order.state.is_cancelled()),
            ),
            // An amendment that sets none of the terms cannot be seen to have taken effect.
            Action::Amend if intent.quantity.or(intent.price).or(intent.trigger).is_none() => {
                vec![]
            }
            Action::Amend => indexes(&|order| is_target(order) && self.has_new_terms(order)),
            _ => return Err(no_trace()),
        };
        // Such an order is neither found nor absent: the search must go on, and it must not lapse.
        if chosen.iter().any(|&index| orders[index].state == State::InDoubt) {
            let doubt = "the broker lists the order, but does not know its outcome yet";
            return Err(Fault::maybe_accepted(Cause::Timeout, doubt).with_scope(Scope::Endpoint));
        }
        if chosen.is_empty() && orders.iter().any(|order| self.has_spent_id(order)) {
            return Err(spent_id());
        }
        Ok(chosen)
    }

    /// Whether a cancel of everything took effect: each order from before it has ended or is
    /// about to.
    pub fn all_cancelled(&self, orders: impl IntoIterator<Item = Listed>) -> bool {
        let sent_by = self.lost.latest(Duration::ZERO);
        orders.into_iter().all(|order| !escapes_cancel(&order) || order.created > Some(sent_by))
    }

    /// Whether the lost write can have made this order.
    pub fn is_placed(&self, order: &Listed) -> bool {
        if let Some(id) = &self.lost.order_id {
            return order.id == *id;
        }
        if !self.may_be(order.client_id.as_deref(), order.created) {
            return false;
        }
        if self.has_our_id() {
            return true;
        }
        let intent = &self.lost.intent;
        let is_same_trade = agree(intent.symbol.as_ref(), order.symbol.as_ref())
            && agree(intent.account.as_ref(), order.account.as_ref())
            && agree(intent.side, order.side)
            && agree(intent.effect, order.effect);
        if self.lost.client_id.is_some() {
            return is_same_trade && order.quantity.is_none_or(|listed| intent.has_about(listed));
        }
        is_same_trade
            && self.has_size(order)
            && self.has_price(order)
            && order.created.is_none_or(|created| self.is_in_time(created))
    }

    /// Whether an order or a fill with this client id and time can belong to the lost write. It
    /// lets an adapter skip rows before it asks for their details.
    pub fn may_be(&self, client_id: Option<&str>, time: Option<Timestamp>) -> bool {
        client_id.filter(|id| !id.is_empty()) == self.lost.client_id.as_deref()
            && (self.has_our_id() || time.is_none_or(|time| time >= self.lost.earliest()))
    }

    /// Whether an order that was created then can have come of the lost write.
    pub fn is_in_time(&self, created: Timestamp) -> bool {
        // A time that is yet to come shows that our clock is slow, not that the order is a later
        // one.
        let is_ahead = created > after(self.now, LONGEST_REPLY);
        created >= self.lost.earliest() && (created <= self.latest() || is_ahead)
    }

    /// The latest time that the broker can have put on the write.
    pub fn latest(&self) -> Timestamp {
        self.lost.latest(self.longest_way)
    }

    /// Whether the write went under a client id that mamori made.
    pub fn has_our_id(&self) -> bool {
        self.lost.client_id.is_some() && self.lost.intent.client_id == ClientId::Wanted
    }

    /// Whether an order has the size, limit and trigger that the lost amendment set.
    pub fn has_new_terms(&self, order: &Listed) -> bool {
        let intent = &self.lost.intent;
        // A change of the trigger alone leaves the limit as it was.
        let limit = intent.price.filter(|&price| Some(price) != intent.trigger);
        let is_set = |sent: Option<Decimal>, listed: Option<Decimal>| match (sent, listed) {
            (Some(sent), Some(listed)) if self.rounds_terms => is_rounding_of(sent, listed),
            _ => sent.is_none() || sent == listed,
        };
        // Some brokers move a stop by its price, and others want a price that a stop ignores.
        let price = order.limit_price.or(order.stop_price.filter(|_| intent.trigger.is_none()));
        let ignores_price = price.is_none() && intent.trigger.is_some();
        is_set(intent.quantity, order.quantity)
            && is_set(intent.trigger, order.stop_price)
            && (ignores_price || is_set(limit, price))
    }

    fn has_spent_id(&self, order: &Listed) -> bool {
        let Lost { intent, client_id, order_id, .. } = self.lost;
        self.unique_ids
            && intent.action == Action::Place
            && order_id.is_none()
            && client_id.is_some()
            && order.client_id == *client_id
    }

    /// Brokers cut the decimals that they do not keep, and a client's float may have added some.
    fn has_size(&self, order: &Listed) -> bool {
        let intent = &self.lost.intent;
        let Some((sent, listed)) = intent.quantity.zip(order.quantity) else { return true };
        (intent.has_about(listed) && is_rounding_of(sent, listed))
            || (self.rounds_terms && listed == sent.trunc())
    }

    fn has_price(&self, order: &Listed) -> bool {
        let intent = &self.lost.intent;
        // A bot that fills in one template may send a price with a market order.
        let sent = if intent.rests { intent.price.map(Price::At) } else { Some(Price::Market) };
        match (sent, order.price()) {
            (Some(Price::At(sent)), Some(Price::At(listed))) if self.rounds_terms => {
                sent.saturating_sub(listed).abs() < CENT
            }
            (sent, listed) => agree(sent, listed),
        }
    }
}

fn escapes_cancel(order: &Listed) -> bool {
    order.state.is_working() && !order.state.is_cancelled()
}

/// Whether two values are equal, as far as both are known.
pub fn agree<T: PartialEq>(sent: Option<T>, listed: Option<T>) -> bool {
    sent.zip(listed).is_none_or(|(sent, listed)| sent == listed)
}

/// Whether `listed` is `sent`, whole, or rounded or cut to two decimals or more.
pub fn is_rounding_of(sent: Decimal, listed: Decimal) -> bool {
    // Beyond this, a double's digits are the noise of the bot's arithmetic.
    let meant = sent.round_dp(9);
    let decimals = listed.scale().max(if listed < Decimal::ONE { 4 } else { 2 });
    let cut = sent.trunc_with_scale(decimals);
    [sent, cut, meant.round_dp(decimals), meant.trunc_with_scale(decimals)].contains(&listed)
}
