//! Promise 1: one wish is one order.

use std::time::Duration;

use mamori::{Decimal, Lane, Side};

use super::Limit::{self, *};
use super::hold::LONGEST_HOLD;
use super::{Checker, first_of};
use crate::history::{At, Booked, Effort, Span, Told};

/// How long a copy waits for a search.
const SEARCH: Duration = Duration::from_millis(500);
const POSITIONS_READ_EVERY: Duration = Duration::from_secs(60);

impl Checker<'_> {
    pub(super) fn one_wish_is_one_order(&mut self) {
        let history = self.history;
        for effort in history.efforts.iter().filter(|it| it.is_sized_order()) {
            let orders = history.orders_of(effort.wish);
            for (index, second) in orders.iter().enumerate() {
                let sent = history.arrived(second);
                // An exit that ended short is sent again. Of an entry, what filled still counts.
                let standing = |order: &Booked| match order.is_cancelled_at(sent) {
                    true if order.side == Side::Sell => Decimal::ZERO,
                    true => order.filled,
                    false => order.quantity,
                };
                let mut earlier = orders[..index].iter().filter(|it| !standing(it).is_zero());
                let total: Decimal = earlier.clone().map(|it| standing(it)).sum();
                let first =
                    earlier.next_back().filter(|_| total + second.quantity > effort.quantity);
                let Some(first) = first else { continue };
                let finding = match self.profile.refuses_repeated_id(effort.side) {
                    true => "second order where a repeated id is refused",
                    false => "second order elsewhere",
                };
                let what = format!("{} wish {}: #{}", second.symbol, effort.wish, second.number);
                self.found(1, sent, finding, self.second_limit(effort, first, second).ok_or(what));
            }
        }
        if self.scenario.once_per_day {
            self.one_entry_a_day();
        }
    }

    fn second_limit(&self, effort: &Effort, first: &Booked, second: &Booked) -> Option<Limit> {
        let history = self.history;
        let (asked, again) = history.maker(first).zip(history.maker(second))?;
        let between = Span::new(history.arrived(first), history.arrived(second));
        let is_exit = effort.side == Side::Sell;
        let same_key = asked.key.is_some() && asked.key == again.key;
        // A key gives the client id only where the bot has not chosen another.
        let same_id = same_key && asked.client_id == again.client_id;
        let refuses_id = self.profile.refuses_repeated_id(effort.side);

        let name = &self.habits(effort).name;

        let saw = history.attempts_of(effort.wish).any(|it| {
            let shows_it = it.action.is_write()
                || it.span.to >= first.listed
                || first.quantity != second.quantity;
            it.is_done() && between.holds(it.span.to) && shows_it
        });
        let left_open = history
            .attempts_of(effort.wish)
            .any(|it| it.abandoned.is_some() && it.span.meets(between))
            || (asked.told == Told::Cut && asked.daemon != again.daemon);
        let rests = first.is_working_at(again.span.from.max(first.taken))
            && (first.price, first.quantity) != (second.price, second.quantity);
        let known = Span::new(self.knowable(first).min(between.to), between.to);
        let expired = history.most_by_the_clock(known) >= self.scenario.replay_for;
        let lag = self.profile.capabilities.listing_lag;
        let waited = history.most_by_the_clock(between);
        let hidden = first.listed > between.from + lag && waited >= lag;
        // A close is resent if two cannot fit in the position, which a hidden entry makes untrue.
        let position_hidden = history.orders.iter().any(|entry| {
            let hidden = Span::new(history.arrived(entry) + lag, entry.listed);
            entry.symbol == first.symbol
                && entry.side == Side::Buy
                && is_exit
                && self.profile.caps_exits
                && hidden.from < hidden.to
                && hidden.extended(POSITIONS_READ_EVERY).meets(between)
        });
        // The cap on two closes is lost if the bot buys again, or cancels one, before both are taken.
        let meanwhile = Span::new(between.from, first.taken.max(second.taken));
        let is_bought_again = history.orders.iter().any(|entry| {
            entry.symbol == first.symbol && entry.side == Side::Buy && meanwhile.holds(entry.taken)
        });
        let is_freed = [first, second].iter().any(|it| it.is_cancelled_at(meanwhile.to));
        let was_unlisted = first.listed + SEARCH > between.to
            || history.outages_of(Lane::Account).any(|outage| outage.meets(between));
        let uncapped =
            is_exit && self.profile.caps_exits && was_unlisted && (is_bought_again || is_freed);
        let reversed = history.orders.iter().any(|other| {
            let by = history.maker(other).and_then(|by| history.effort(by.wish?));
            other.side != first.side
                && !other.filled.is_zero()
                && between.holds(history.arrived(other))
                && by.is_some_and(|by| {
                    self.same_service(by, effort) && self.habits(by).name == *name
                })
        });
        let unreadable = waited >= LONGEST_HOLD
            && history.outages_of(Lane::Account).any(|outage| outage.meets(between));
        // Only the store tells a new daemon, or another one, of the first.
        let by_another = asked.daemon != again.daemon || history.restarts(between).next().is_some();
        let unrecorded =
            by_another && history.store_faltered(Span::new(asked.span.from, between.to));
        first_of([
            (RepeatedWhatItSaw, saw && !same_key),
            (LeftOpen, left_open && name.is_none() && !same_key),
            (LeftResting, (!self.is_entry(second) || expired) && rests && !same_key),
            (AfterReplayFor, is_exit && expired && !same_key),
            (AfterOppositeOrder, reversed && !same_key),
            (HiddenOrder, !refuses_id && (hidden || unreadable || position_hidden || uncapped)),
            (CouldNotKnow, unrecorded && !(refuses_id && same_id)),
        ])
    }

    /// The earliest that mamori can have known that the broker took `order`.
    pub(super) fn knowable(&self, order: &Booked) -> At {
        let answered = self.history.arrivals[order.arrival].was_answered();
        if answered { order.taken } else { order.listed }
    }

    fn one_entry_a_day(&mut self) {
        let history = self.history;
        let entries = history.orders.iter().filter(|it| self.is_entry(it));
        let entries = Vec::from_iter(entries);
        for second in &entries {
            let sent = history.arrived(second);
            let wish = |order| history.maker(order).map(|by| by.wish);
            let first = entries.iter().find(|first| {
                first.symbol == second.symbol
                    && first.arrival < second.arrival
                    && wish(first) != wish(second)
                    && !first.filled.is_zero()
            });
            let Some(first) = first else { continue };
            let hidden =
                first.listed > history.arrived(first) + self.profile.capabilities.listing_lag;
            let limit = first_of([
                (HiddenOrder, hidden),
                (CouldNotKnow, history.passed_in_doubt(second, self.profile)),
            ]);
            let what = format!("{} #{} after #{}", second.symbol, second.number, first.number);
            self.found(1, sent, "second entry in a day", limit.ok_or(what));
        }
    }

    /// Whether an order is a new buy that cannot have covered a short.
    pub(super) fn is_entry(&self, order: &Booked) -> bool {
        let history = self.history;
        let Some(by) = history.maker(order).filter(|by| by.action.order().is_some()) else {
            return false;
        };
        let cases = self.scenario.cases.iter().filter(|it| it.broker == self.broker);
        let mut held: Decimal = cases.filter(|it| it.symbol == by.symbol).map(|it| it.held).sum();
        let earlier =
            history.orders.iter().filter(|it| it.symbol == by.symbol && it.arrival < order.arrival);
        let mut was_short = false;
        for other in earlier {
            held += other.side.signed(other.filled);
            was_short |= held < Decimal::ZERO;
        }
        order.side == Side::Buy && !was_short
    }
}
