//! Promise 5: safe state is "no new entries". Promise 7: one failure never takes the daemon down.

use std::collections::BTreeMap;
use std::time::Duration;

use mamori::{Lane, OrderStatus};
use mamori_testkit::{Mishap, Target};

use super::Allowance::*;
use super::evidence::seconds;
use super::{Court, first_of};
use crate::history::{At, Attempt, Blow, Deed, History, Span, Told};

/// With no bot's help, an outage is known after the minute's check and five probes that time out.
const NOTICED_WITHIN: Duration = seconds(150);

impl Court<'_> {
    pub(super) fn safe_state_stops_entries_and_ends(&mut self) {
        let history = self.history;
        for order in &history.orders {
            let number = order.number;
            let barred = |it: &Attempt| history.is_unsafe(Span::new(it.span.from, order.arrived));
            let carriers = || history.carriers(order);
            if !order.is_exit() && carriers().count() > 0 && carriers().all(barred) {
                let excuse = first_of([
                    (EntryPassedInDoubt, carriers().any(|it| history.in_doubt(it))),
                    (
                        QuotesNeverAsked,
                        carriers().any(|it| history.only_unasked_quotes_are_down(it)),
                    ),
                ]);
                self.excuse(
                    excuse,
                    5,
                    order.arrived,
                    format_args!("entry #{number} went in safe state"),
                );
            }
            let asked = history.attempts.iter().any(|it| {
                matches!(it.deed, Deed::Cancel(_, side, size) if (side, size) == (order.side, order.quantity))
                    && it.span.from <= order.changed
            });
            let by_hand = history.blows(|blow| *blow == Blow::CancelByHand(number)).count() > 0;
            if order.status == OrderStatus::Cancelled && !asked && !by_hand {
                self.broken(5, order.changed, format_args!("nobody asked to cancel #{number}"));
            }
        }

        match history
            .attempts
            .last()
            .filter(|last| last.span.from > history.calm)
            .map(|it| &it.told)
        {
            Some(Told::Done(_)) => {}
            // An exit that went twice has left a short, which the broker will not let a buy open.
            Some(Told::No(_)) if history.reached_the_broker_last() => {}
            last => {
                let unsettled = matches!(last, Some(Told::No(why)) if why.contains("unsettled"));
                let excuse =
                    (unsettled && history.may_stay_unknown()).then_some(EntriesAwaitPerson);
                self.excuse(
                    excuse,
                    5,
                    history.end,
                    format_args!("entries never resumed: {last:?}"),
                );
            }
        }
    }

    pub(super) fn the_daemon_stays_up(&mut self) {
        let history = self.history;
        if history.panics > 0 {
            self.broken(7, history.end, "something panicked by itself");
        }
        for read in history.attempts.iter().filter(|it| !it.is_write() && it.told == Told::HungUp) {
            self.broken(7, read.span.to, format_args!("a {} was never answered", read.deed));
        }
        let mut ran = BTreeMap::new();
        for &(at, due) in &history.runs {
            if let Some(first) = ran.insert(due, at) {
                let excuse =
                    history.store_faltered(Span::new(first, at)).then_some(JobRepeatedWithoutStore);
                self.excuse(excuse, 7, at, format_args!("the job due at {due} ran twice"));
            }
        }
        // A clock that was ahead has used up the runs of the minutes that it had reached.
        let used_up = history
            .clock_was_ahead(Span::new(history.end, history.end).reaching_back(seconds(660)));
        if history.runs.last().is_none_or(|&(at, _)| at + seconds(61) < history.end) && !used_up {
            self.broken(7, history.end, "the job of every minute has stopped running");
        }
    }
}

impl History {
    fn reached_the_broker_last(&self) -> bool {
        let calls = self.attempts.last().map(|last| self.arrivals_in(last.span));
        calls.unwrap_or_default().iter().any(|it| it.call.write)
    }

    /// Whether the daemon must have been in safe state throughout `span`.
    fn is_unsafe(&self, span: Span) -> bool {
        self.hazards(span).next().is_some()
    }

    fn only_unasked_quotes_are_down(&self, entry: &Attempt) -> bool {
        let at = entry.span.from;
        let restart = self.restarts(Span::new(At::ZERO, at)).last();
        let born = restart.map_or(self.terms.began, |down| down.to);
        let early = self.arrivals_in(Span::new(born, at.saturating_sub(NOTICED_WITHIN)));
        let of_quotes = |blow: &Blow| matches!(blow, Blow::Outage(Target::Lane(Lane::Quotes), _));
        self.hazards(Span::new(at, at)).all(of_quotes)
            && early.iter().all(|it| it.call.lane != Some(Lane::Quotes))
    }

    fn hazards(&self, span: Span) -> impl Iterator<Item = &Blow> {
        let hazards = self.blows.iter().filter(move |(during, blow)| match blow {
            Blow::Halt | Blow::StoreDown => during.covers(span) && during.from < span.from,
            Blow::Outage(_, mishap) => {
                *mishap != Mishap::RateLimit
                    && during.covers(span)
                    && self.had_time_to_notice(*during, span.from)
            }
            _ => false,
        });
        hazards.map(|(_, blow)| blow)
    }

    /// Whether one daemon has been awake for long enough of `outage`, just before `at`.
    pub(super) fn had_time_to_notice(&self, outage: Span, at: At) -> bool {
        let lately = Span::new(at, at).reaching_back(NOTICED_WITHIN);
        let away = |blow: &Blow| matches!(blow, Blow::Down { .. } | Blow::Sleep);
        outage.from + NOTICED_WITHIN <= at && !self.blows(away).any(|away| away.meets(lately))
    }

    /// Whether an entry was lost that no search can settle: the broker's lists are not trusted to
    /// show that an order is absent, or two alike were lost.
    fn may_stay_unknown(&self) -> bool {
        let lost: Vec<_> =
            self.attempts.iter().filter(|it| it.is_unanswered() && !it.closes()).collect();
        let twins = |a: &Attempt, b: &Attempt| {
            b.order().is_some_and(|it| a.asks_for(it.side, it.quantity)) && !std::ptr::eq(a, b)
        };
        let booked_twice = |a: &Attempt| {
            a.order().is_some_and(|it| self.booked_twice(it.side, it.quantity, self.end))
        };
        let lists_untrusted = self.terms.lapse_after.is_none();
        // An entry that a failing store left on disk as "sending" is lost too, after a restart.
        let restarted = self.forgot(Span::new(At::ZERO, self.end));
        (lists_untrusted && (restarted || !lost.is_empty()))
            || lost.iter().any(|it| self.looks_like_the_hand_order(it))
            || lost
                .iter()
                .any(|a| lost.iter().any(|b| twins(a, b) && (a.wish != b.wish || booked_twice(a))))
    }
}
