//! Promise 1: an order is never sent twice.

use std::collections::BTreeSet;

use mamori::notice::{Resolution, Topic};

use super::Allowance::{self, *};
use super::evidence::{EXITS_HELD_FOR, seconds};
use super::{Court, first_of};
use crate::history::{Attempt, Booked, History, Span};

impl Court<'_> {
    /// The broker may hold as many orders of one side and size as there were wishes for them.
    pub(super) fn no_order_goes_twice(&mut self) {
        let history = self.history;
        for second in &history.orders {
            let wanted = |attempt: &&Attempt| {
                attempt.asks_for(second.side, second.quantity)
                    && attempt.span.from <= second.arrived
                    && (!attempt.is_refused() || attempt.span.holds(second.arrived))
            };
            let wishes: BTreeSet<_> =
                history.attempts.iter().filter(wanted).map(|it| it.wish).collect();
            let earlier = history.orders.iter().filter(|first| {
                (first.side, first.quantity) == (second.side, second.quantity)
                    && (first.arrived, first.number) < (second.arrived, second.number)
            });
            let excuses: Vec<_> = earlier.map(|first| history.allows(first, second)).collect();
            if wishes.is_empty() || excuses.len() < wishes.len() {
                continue;
            }
            let standing = excuses.iter().filter(|excuse| excuse.is_none()).count();
            let excuse =
                excuses.into_iter().flatten().next_back().filter(|_| standing < wishes.len());
            let Booked { number, side, quantity, .. } = second;
            let what = format_args!("order #{number}, to {side} {quantity}, is one too many");
            self.excuse(excuse, 1, second.arrived, what);
        }
    }
}

impl History {
    fn allows(&self, first: &Booked, second: &Booked) -> Option<Allowance> {
        self.carriers(first).find_map(|asked| {
            self.carriers(second).find_map(|again| self.allows_repeat(first, asked, second, again))
        })
    }

    fn allows_repeat(
        &self,
        first: &Booked,
        asked: &Attempt,
        second: &Booked,
        again: &Attempt,
    ) -> Option<Allowance> {
        let (terms, now) = (&self.terms, second.arrived);
        let since = |at| self.by_the_clock(Span::new(at, now)).1;
        let between = Span::new(asked.span.from, now);
        let unkeyed = !again.keyed || asked.wish != again.wish;
        let identical = first.price == second.price && asked.typed == again.typed;
        // The repeat bears the first client id, and this broker would have refused that.
        let undoubled = terms.refuses_repeated_id && identical && asked.wish == again.wish;

        // The broker's clock shows the error, unless it is not told, or a restart hides the correction.
        let restarted = self.restarts(between).next().is_some();
        let blind = (self.clock_was_ahead(asked.span) && (!terms.tells_time || restarted))
            || (self.clock_was_far_behind(asked.span) && !terms.tells_time && restarted);
        let hidden_for = self.by_the_clock(Span::new(asked.span.from, first.listed)).1;
        let told_of_lapse = self.forgot(between)
            || self.chat_has(|topic| {
                matches!(topic, Topic::OrderResolved { resolution: Resolution::Lapsed, .. })
            });
        let lapsed = terms.lapse_after.is_some_and(|limit| {
            // Some brokers list no cancelled order.
            let unseen = hidden_for >= limit || blind || first.is_void_at(now);
            since(asked.span.from) >= limit && unseen && told_of_lapse
        });

        // An entry's block is lifted only by its own service's order at the market.
        let reversed = self.orders.iter().any(|other| {
            let own = |by: &Attempt| by.service.zip(asked.service).is_none_or(|(a, b)| a == b);
            other.side != first.side
                && between.holds(other.arrived)
                && (first.is_exit() || (other.price.is_none() && self.carriers(other).any(own)))
        });

        let unfound = blind
            || self.is_ambiguous(first)
            || (!terms.has_client_ids && self.booked_twice(first.side, first.quantity, now))
            || !self.has_lull(Span::new(first.listed, again.span.from), seconds(45));
        let overdue = since(asked.span.from) >= EXITS_HELD_FOR && unfound && !undoubled;
        let unjournalled = self.restarts(between).any(|down| {
            self.store_faltered(Span::new(asked.span.from, first.arrived))
                || self.store_faltered(Span::new(down.from, now))
        });
        let left = self.position(now - seconds(1) / 1000) - second.quantity;
        let could_cross = self.knowable(first) > now && left.is_sign_negative() && !left.is_zero();
        let as_exit = first_of([
            (SecondExitAfterTwoMinutes, overdue),
            (SecondExitAtAnotherPrice, unkeyed && !identical && !could_cross),
            (SecondExitWithoutJournal, unjournalled),
        ]);
        let in_doubt = || self.in_doubt(asked) || self.in_doubt(again);

        first_of([
            (SecondAfterCancel, unkeyed && first.is_void_at(now)),
            (SecondAfterReplayFor, unkeyed && since(self.knowable(first)) >= terms.replay_for),
            (SecondAfterLapse, lapsed && !undoubled),
            (SecondAfterOpposite, unkeyed && reversed),
        ])
        .or(as_exit.filter(|_| first.is_exit()))
        .or_else(|| (as_exit.is_some() && in_doubt()).then_some(EntryPassedInDoubt))
    }

    /// Whether another request for the same, or for a stop that differs only in its trigger, left its
    /// bot without an answer too.
    fn is_ambiguous(&self, order: &Booked) -> bool {
        let alike = self.attempts.iter().filter(|it| it.asks_for(order.side, order.quantity));
        let alike = alike.filter(|attempt| attempt.is_unanswered());
        alike
            .map(|it| (it.wish, it.order().and_then(|order| order.stop_price)))
            .collect::<BTreeSet<_>>()
            .len()
            > 1
    }
}
