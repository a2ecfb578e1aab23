//! Telling an exit from an entry, and keeping the position book. The healthy path asks nothing.

use mamori_model::{Action, Decimal, Effect, Intent, Order, OrderStatus, Side};

use super::ledger::Tag;
use super::positions::{Closable, Exposure, Fill, LONGEST_LAG, Move};
use super::record::{Record, Standing};
use super::request::{Read, Request};
use super::steps::{Exit, Step};
use super::{KnownBy, OrderState, Orders, Serial, Tick};

/// How many amendments are followed back to find an order's present size and price.
const LONGEST_CHAIN: usize = 32;

/// What a request is taken for before anything is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimate {
    Certain(Exposure),
    Guess(Exposure),
}

/// A symbol, side and size that a write trades.
pub type Leg<'a> = ((&'a str, Side), Option<Decimal>);

pub fn legs(intent: &Intent) -> Vec<Leg<'_>> {
    let own = intent.symbol.as_deref().zip(intent.side).map(|traded| (traded, intent.quantity));
    match intent.action {
        Action::Place if intent.legs.is_empty() => own.into_iter().collect(),
        Action::Place => {
            intent.legs.iter().map(|leg| ((&*leg.symbol, leg.side), leg.quantity)).collect()
        }
        _ => Vec::new(),
    }
}

impl Orders {
    pub(super) fn estimate(&self, request: &Request) -> Estimate {
        let intent = request.intent();
        match (intent.action, intent.effect) {
            (Action::Cancel, _) | (_, Some(Effect::Close)) => Estimate::Certain(Exposure::Exit),
            (Action::Other, _) | (_, Some(Effect::Open)) => Estimate::Certain(Exposure::Entry),
            (Action::Amend, None) => match self.amended(intent).next() {
                Some(order) if order.exit => Estimate::Certain(Exposure::Exit),
                // A stale book can have taken a stop for an entry, and its move must not be stopped.
                Some(_) if self.amended_stop(intent).is_some() => Estimate::Guess(Exposure::Entry),
                Some(_) => Estimate::Certain(Exposure::Entry),
                None => Estimate::Guess(Exposure::Exit),
            },
            (Action::Place, None) if !self.rules.capabilities.nets_positions => {
                Estimate::Certain(Exposure::Entry)
            }
            (Action::Place, None) => {
                // With the position unread a sale gets the benefit of the doubt, as most exits are sales.
                let sells = intent.side == Some(Side::Sell);
                let unread = if sells { Exposure::Doubtful } else { Exposure::Entry };
                Estimate::Guess(self.classify_exposure(request).unwrap_or(unread))
            }
        }
    }

    /// For a request that would not go as an entry: only what provably adds exposure is one.
    /// `Ok(None)` is an entry, and an error is what must be read first.
    pub(super) fn confirm_exit(&self, request: &Request) -> Result<Option<Exit>, Step> {
        let flag = self.rules.capabilities.reduce_only;
        let fresh = match (self.estimate(request), request.positions) {
            (Estimate::Certain(Exposure::Entry), _) => return Ok(None),
            (Estimate::Certain(_), _) => return Ok(Some(Exit::Plain)),
            (Estimate::Guess(Exposure::Exit), _) if request.intent().action == Action::Amend => {
                return self.load_first(request).map_or(Ok(Some(Exit::Plain)), Err);
            }
            (Estimate::Guess(Exposure::Exit | Exposure::Doubtful), Read::Unasked) if flag => {
                return Ok(Some(Exit::Flagged));
            }
            (_, Read::Unasked) => return Err(Step::ReadPositions),
            (_, Read::Asked(_)) => return Err(Step::Pause(None)),
            (_, Read::Ended { fresh, .. }) => fresh,
        };
        if let Some(stop) = self.amended_stop(request.intent()) {
            return Ok(self.protects_position(stop, request).then_some(Exit::Plain));
        }
        // Even a flagged buy could only be lost in the outage, if no short is known or pending.
        let plain_buy = || {
            let nothing = |held: Option<Closable>| held.is_some_and(|held| held.is_nothing());
            let own =
                legs(request.intent()).into_iter().filter(|((_, side), _)| *side == Side::Buy);
            own.map(|(traded, _)| self.closable(request, traded, self.now.tick)).any(nothing)
        };
        Ok(match self.classify_exposure(request) {
            Some(Exposure::Entry) if fresh || !flag || plain_buy() => None,
            Some(Exposure::Exit) if fresh || !flag => Some(Exit::Plain),
            _ if flag => Some(Exit::Flagged),
            _ => Some(Exit::Doubtful),
        })
    }

    /// The stop that an amendment names, if only the position can say whether it is an exit.
    fn amended_stop<'a>(&'a self, intent: &'a Intent) -> Option<&'a Record> {
        let placed = self.amended(intent).find(|order| order.intent.action == Action::Place)?;
        let unsaid = placed.intent.effect.is_none() && self.rules.capabilities.nets_positions;
        (unsaid && placed.intent.stop).then_some(placed)
    }

    /// Whether `stop`, as the request would amend it, closes no more than is held.
    fn protects_position(&self, stop: &Record, request: &Request) -> bool {
        let [(traded, quantity)] = legs(&stop.intent)[..] else { return false };
        let held = self.book.closable(traded, &stop.intent, Some(&stop.id), self.now.tick);
        let quantity = request.intent().quantity.or(quantity);
        held.is_none_or(|held| held.exposure(quantity) != Exposure::Entry)
    }

    /// A spread is an exit only if each of its legs is. `None` if a position is unread.
    fn classify_exposure(&self, request: &Request) -> Option<Exposure> {
        let each = legs(request.intent()).into_iter().map(|(traded, quantity)| {
            Some(self.closable(request, traded, self.now.tick)?.exposure(quantity))
        });
        each.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// Whether fills have left no short for a buy to cover, even if every sale has filled. A sale
    /// keeps the benefit of the doubt, since most exits are sales.
    pub(super) fn is_plain_buy(&self, request: &Request) -> bool {
        self.buys_without_short(request, Closable::upper_bound)
    }

    /// The same, unless sales that were meant to close have gone past zero.
    pub(super) fn is_likely_purchase(&self, request: &Request) -> bool {
        self.buys_without_short(request, Closable::most_intended)
    }

    fn buys_without_short(&self, request: &Request, short: fn(&Closable) -> Decimal) -> bool {
        let held = |traded| self.closable(request, traded, self.now.tick);
        let buys = legs(request.intent()).into_iter().filter(|((_, side), _)| *side == Side::Buy);
        buys.filter_map(|(traded, _)| held(traded)).any(|held| short(&held) <= Decimal::ZERO)
    }

    /// What a request could close, leaving its own record out.
    pub(super) fn closable(
        &self,
        request: &Request,
        traded: (&str, Side),
        recent: Tick,
    ) -> Option<Closable> {
        let own = request.own_record().and_then(|serial| self.ledger.get(serial));
        self.book.closable(traded, request.intent(), own.map(|record| &*record.id), recent)
    }

    /// Whether a request that is no exit adds exposure. Only an amendment may not.
    pub(super) fn adds_exposure(&self, intent: &Intent) -> bool {
        if intent.action != Action::Amend {
            return true;
        }
        let quantity = self.amended(intent).find_map(|order| order.intent.quantity);
        let price = self.amended(intent).find_map(|order| order.intent.price);
        let larger = intent.quantity.zip(quantity).is_some_and(|(new, old)| new > old);
        larger || (intent.price.is_some() && intent.price != price)
    }

    /// The records that shaped the order which a cancel or an amendment names, the latest first.
    pub(super) fn amended<'a>(&'a self, intent: &'a Intent) -> impl Iterator<Item = &'a Record> {
        let shaped = move |id: &String| self.ledger.tagged(Tag::Order(id.clone()));
        let replaced = move |&id: &&'a String| {
            let (_, creator) = shaped(id).find(|(_, record)| record.order_id() == Some(id))?;
            creator.intent.targets.first()
        };
        let ids = std::iter::successors(intent.targets.first(), replaced).take(LONGEST_CHAIN);
        ids.flat_map(shaped).map(|(_, record)| record)
    }

    /// A close of a position need not say which way it trades, but its retry may.
    pub(super) fn complete_side(&self, intent: &mut Intent) {
        let closes = intent.action == Action::Place && intent.effect == Some(Effect::Close);
        let Some(symbol) = intent.symbol.as_deref().filter(|_| closes && intent.side.is_none())
        else {
            return;
        };
        let held = |side: &Side| {
            let held = self.book.closable((symbol, *side), intent, None, self.now.tick);
            held.is_some_and(|held| held.filled > Decimal::ZERO)
        };
        intent.side = [Side::Sell, Side::Buy].into_iter().find(held);
    }

    /// The most that the broker would let a close take, if the book shows that it can take its own
    /// size. A book that shows less is out of date.
    pub(super) fn cap(&self, request: &Request) -> Option<Decimal> {
        let intent = request.intent();
        let [(traded, Some(quantity))] = legs(intent)[..] else { return None };
        let whole = self.closable(request, traded, self.now.tick).map(|it| it.sure_upper_bound());
        let bounds = [whole, self.book.named(traded.0, &intent.positions)];
        bounds.into_iter().flatten().filter(|&most| most >= quantity).min()
    }

    /// The net position that an order starts from.
    pub(super) fn net_position(&self, intent: &Intent) -> Option<Decimal> {
        let net = Intent { account: intent.account.clone(), ..Intent::default() };
        let traded = (intent.symbol.as_deref()?, Side::Sell);
        Some(self.book.closable(traded, &net, None, self.now.tick)?.filled)
    }

    /// The position as a request finds it, with every recent order that may have traded.
    pub(super) fn starting_position(&self, request: &Request) -> Option<Closable> {
        let [(traded, _)] = legs(request.intent())[..] else { return None };
        self.closable(request, traded, self.now.tick.minus(LONGEST_LAG))
    }

    /// Whether the book has a use for [`Event::Working`](super::Event::Working). Where positions do
    /// not net, that is only to learn that an entry rests no more, and so cannot add to a position.
    pub fn needs_working_orders(&self) -> bool {
        self.rules.capabilities.nets_positions || self.book.follows_resting_entry()
    }

    pub(super) fn on_working(&mut self, mut orders: Vec<Order>, asked: Tick) {
        // A list does not say whether an order opens or closes, which matters unless they net.
        orders.retain(|it| self.rules.capabilities.nets_positions || self.book.follows(it));
        self.book.read_working(&orders, asked);
    }

    /// Has the book follow a record that is new to memory.
    pub(super) fn follow_in_book(&mut self, serial: Serial) {
        let Some(record) = self.ledger.get(serial) else { return };
        let recent = record.state.is_pending() || self.now.since(record.since) < LONGEST_LAG;
        let (Some(fill), order_id) = self.as_followed(record) else { return };
        if !recent {
            return;
        }
        let Record { intent, before, .. } = record;
        let whole = before.filter(|_| intent.whole_position).map(|held| held.abs());
        for ((symbol, side), quantity) in legs(intent) {
            let order = Move {
                record: Some(record.id.clone()),
                order_id: order_id.clone(),
                account: intent.account.clone(),
                side,
                effect: intent.effect,
                exit: record.exit,
                stop: intent.stop,
                quantity: quantity.or(whole).unwrap_or(Decimal::MAX),
                shown: Decimal::ZERO,
                sent: record.at.tick,
                shown_at: record.at.tick,
                before: before.filter(|_| intent.legs.is_empty()),
                fill,
                at: record.since.tick,
                may_be_read: false,
                shown_by_guess: Decimal::ZERO,
            };
            self.book.follow(symbol, order);
        }
    }

    pub(super) fn revise_book(&mut self, serial: Serial) {
        let Some(record) = self.ledger.get(serial) else { return };
        let ((fill, order_id), now) = (self.as_followed(record), self.now.tick);
        let ended = record.receipt().filter(|it| it.rest_ended && record.intent.legs.is_empty());
        for ((symbol, _), _) in legs(&record.intent) {
            self.book.revise(symbol, &record.id, |order| {
                // The list of working orders can know more than the record does.
                let listed = order.fill >= Fill::Ended && fill == Some(Fill::Possible);
                if let Some(fill) = fill.filter(|&fill| fill != order.fill && !listed) {
                    order.fill = fill;
                    order.at = now;
                }
                order.quantity = ended.and_then(|it| it.filled).unwrap_or(order.quantity);
                order.order_id.clone_from(&order_id);
                fill.is_some()
            });
        }
    }

    /// How likely a record is to have traded, and as which order. A search can give one try the
    /// order that another's late reply then names. That order counts once, and a second may exist.
    fn as_followed(&self, record: &Record) -> (Option<Fill>, Option<String>) {
        let order = record.intent.symbol.as_deref().zip(record.order_id());
        match order.is_some_and(|(symbol, id)| self.book.follows_elsewhere(symbol, id, &record.id))
        {
            true => (Some(Fill::Ended), None),
            false => (fill_of(record), record.order_id().map(str::to_owned)),
        }
    }
}

/// `None` if it cannot have traded.
fn fill_of(record: &Record) -> Option<Fill> {
    let OrderState::Accepted { receipt, known_by } = &record.state else {
        return match record.state {
            _ if record.state.is_pending() && record.holds() => Some(Fill::Pending),
            // An entry may still turn up, and must then be closable.
            _ if record.state.is_pending() && !record.exit => Some(Fill::Unlisted),
            OrderState::Sending | OrderState::Unknown(_) | OrderState::Lapsed => Some(Fill::Ended),
            // A rejected entry must not keep a close of all that is held from being sent again.
            _ => (record.is_watched() && record.exit).then_some(Fill::Ended),
        };
    };
    let listed = *known_by == KnownBy::Search || record.search.listed.is_some();
    match record.standing()? {
        Standing::Filled => Some(Fill::Certain),
        Standing::Working if listed || record.intent.stop => Some(Fill::Resting),
        Standing::Working => Some(Fill::Possible),
        Standing::EndedPartlyFilled if receipt.rest_ended && receipt.filled.is_some() => {
            Some(Fill::Certain)
        }
        Standing::EndedPartlyFilled => Some(Fill::Ended),
        // A cancel does not say whether the order had filled first.
        Standing::EndedUnfilled => (receipt.status == OrderStatus::Open).then_some(Fill::Ended),
    }
}
