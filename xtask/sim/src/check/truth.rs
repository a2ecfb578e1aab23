//! Promise 3: nothing is invented. Promise 4: no late orders.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori::notice::Topic;
use mamori::{Lane, OrderRequest};

use super::Allowance::*;
use super::Court;
use super::evidence::seconds;
use crate::history::{Arrival, At, Attempt, Blow, Booked, Deed, History, Span, Told};

/// The longest that a sound call to the broker takes.
const LATENCY: Duration = Duration::from_millis(80);

impl Court<'_> {
    pub(super) fn nothing_is_invented(&mut self) {
        let history = self.history;
        for attempt in &history.attempts {
            let at = attempt.span.to;
            match (&attempt.deed, &attempt.told) {
                (Deed::Quote, Told::Done(_)) => self.read_was_answered(attempt, Lane::Quotes),
                (Deed::Positions, Told::Done(count)) => {
                    self.read_was_answered(attempt, Lane::Account);
                    if count == "0" && !self.terms.tight {
                        self.broken(3, at, "a bot was told that nothing is held");
                    }
                }
                (Deed::Order(order), Told::Done(_)) => self.order_stands(attempt, order),
                (Deed::Cancel(id, side, quantity), Told::Done(_)) => {
                    let cancelled = |it: &Booked| {
                        (it.side, it.quantity) == (*side, *quantity) && it.is_void_at(at)
                    };
                    if !self.orders.iter().any(cancelled) {
                        self.broken(3, at, format_args!("{id} was called cancelled, and is not"));
                    }
                }
                (Deed::Order(order), Told::Unknown(words)) if attempt.typed => {
                    self.a_person_heard(attempt, order, words);
                }
                _ => {}
            }
        }
        self.each_id_has_one_owner();
        for order in &history.orders {
            let mut carriers = history.carriers(order).peekable();
            // A key whose order has been cancelled gets a conflict at a drop-in port.
            let misled =
                |it: &Attempt| it.is_refused() && !(it.keyed && order.is_void_at(it.span.to));
            if carriers.peek().is_some() && carriers.all(misled) {
                let what = format_args!("order #{} was called not placed", order.number);
                self.broken(3, order.arrived, what);
            }
        }
    }

    fn read_was_answered(&mut self, read: &Attempt, lane: Lane) {
        let mut calls = self.history.arrivals_in(read.span).iter();
        if !calls.any(|it| it.call.lane == Some(lane) && it.was_answered()) {
            self.broken(3, read.span.to, format_args!("the broker answered no {}", read.deed));
        }
    }

    /// The error for an unknown order holds its id in the journal, and so must a notice.
    fn a_person_heard(&mut self, attempt: &Attempt, order: &OrderRequest, error: &str) {
        let names_it = |topic: &Topic| match topic {
            Topic::OrderUnknown { order, .. } => error.contains(&order.id),
            _ => false,
        };
        if !self.chat_has(names_it) {
            let first = self.attempts.iter().find(|it| it.asks_for(order.side, order.quantity));
            let since = Span::new(first.unwrap_or(attempt).span.from, attempt.span.to);
            let lost = self.forgot(since) || self.may_be_forgotten(since.to);
            let what = format_args!("no person heard: {error}");
            self.excuse(lost.then_some(NoticeLostInKill), 3, since.to, what);
        }
    }

    /// A success needs an order. With no key, it must not be one that was cancelled beforehand.
    fn order_stands(&mut self, attempt: &Attempt, order: &OrderRequest) {
        let (history, Span { from, to }) = (self.history, attempt.span);
        let taken = |it: &&Booked| attempt.asks_for(it.side, it.quantity) && it.taken <= to;
        let booked: Vec<_> = history.orders.iter().filter(taken).collect();
        let told = history.attempts.iter().filter_map(|it| match &it.told {
            Told::Done(id) if it.asks_for(order.side, order.quantity) && it.span.to <= to => {
                Some(id)
            }
            _ => None,
        });
        if told.collect::<BTreeSet<_>>().len() > booked.len() {
            let by_hand = history.looks_like_the_hand_order(attempt);
            let what = format_args!("{} was called placed, and is not", attempt.deed);
            self.excuse(by_hand.then_some(HandOrderAcrossClockStep), 3, to, what);
        } else if !attempt.keyed && booked.iter().all(|it| it.is_void_at(from)) {
            let unseen = |it: &&Booked| {
                let unjournalled = history.store_faltered(Span::new(it.changed, it.changed));
                history.blows(|blow| *blow == Blow::CancelByHand(it.number)).count() > 0
                    || (unjournalled && history.may_be_forgotten(it.changed))
            };
            let lately = attempt.span.reaching_back(seconds(35));
            let unreadable = !history.has_lull(lately, lately.length())
                || history.arrivals_in(attempt.span).iter().any(|it| !it.was_answered())
                || history
                    .blows(|blow| *blow == Blow::Panic)
                    .any(|panic| panic.meets(attempt.span));
            let excuse = (booked.iter().any(unseen) && unreadable).then_some(ReplayOfUnseenCancel);
            self.excuse(
                excuse,
                3,
                to,
                format_args!("{} was replayed after its cancel", attempt.deed),
            );
        }
    }

    /// Two wishes that are given one order leave a bot with less than it believes.
    fn each_id_has_one_owner(&mut self) {
        let mut owners = BTreeMap::<_, &Attempt>::new();
        let mut answered: Vec<_> =
            self.history.attempts.iter().filter(|it| it.order().is_some()).collect();
        answered.sort_by_key(|attempt| attempt.span.to);
        for attempt in answered {
            let Told::Done(id) = &attempt.told else { continue };
            let Some(first) = owners.insert(id, attempt) else { continue };
            // A request with no key and no name cannot be told from the retry of one with a key.
            let may_share = first.keyed != attempt.keyed
                && (first.service.is_none() || attempt.service.is_none());
            if first.wish != attempt.wish && !may_share {
                let excuse = self.may_be_forgotten(first.span.to).then_some(ReplayAgainAfterKill);
                self.excuse(excuse, 3, attempt.span.to, format_args!("two wishes were given {id}"));
            }
        }
    }

    /// A write reaches the broker only while its caller waits, and not across a sleep. An entry
    /// reaches it within `send_within`.
    pub(super) fn no_order_is_late(&mut self) {
        let history = self.history;
        let fresh = |attempt: &Attempt, at| {
            attempt.span.holds(at)
                && !history.slept(Span::new(history.handed_over(attempt, at), at))
        };
        for write in history.arrivals.iter().filter(|arrival| arrival.call.write) {
            if !history.attempts.iter().any(|it| it.is_write() && fresh(it, write.at)) {
                self.broken(
                    4,
                    write.at,
                    format_args!("nobody was waiting for this {}", write.call.endpoint),
                );
            }
        }
        for order in &history.orders {
            let carriers = || history.carriers(order).filter(|it| fresh(it, order.arrived));
            let prompt = |it: &Attempt| {
                let waited = order.arrived - history.handed_over(it, order.arrived);
                order.is_exit() || waited <= history.terms.send_within
            };
            if !carriers().any(prompt) {
                let excuse =
                    carriers().any(|it| history.in_doubt(it)).then_some(EntryPassedInDoubt);
                self.excuse(
                    excuse,
                    4,
                    order.arrived,
                    format_args!("order #{} came late", order.number),
                );
            }
        }
    }
}

impl History {
    /// The latest that the daemon can have got the write that it sent at `sent`. A bot at a drop-in
    /// port may have been held up in its own login first.
    fn handed_over(&self, attempt: &Attempt, sent: At) -> At {
        let calls = self.arrivals_in(Span::new(attempt.span.from, sent)).iter();
        let logins = calls.filter(|it| !attempt.typed && it.call.lane.is_none());
        let delays = logins.filter_map(Arrival::trouble);
        delays
            .map(|delay| self.awake_after(delay.from, delay.length() + LATENCY).min(sent))
            .max()
            .unwrap_or(attempt.span.from)
    }
}
