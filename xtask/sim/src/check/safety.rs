//! Promise 5: safe state is "no new entries". Promise 7: one failure never takes the daemon down.

use std::collections::BTreeMap;
use std::time::Duration;

use mamori::{Lane, OrderStatus};
use mamori_testkit::{Mishap, Target};

use super::Checker;
use super::Limit::*;
use super::evidence::seconds;
use crate::bots::WATCHER_TIMEOUT;
use crate::history::{
    Action, At, Attempt, Booked, Fault, History, Span, Told, is_out_of_safe_state,
};

/// With no bot's help, an outage is known after the minute's check and five probes that time out.
const NOTICED_WITHIN: Duration = seconds(150);

impl Checker<'_> {
    pub(super) fn safe_state_stops_entries_and_ends(&mut self) {
        let history = self.history;
        for order in &history.orders {
            let sent = history.arrived(order);
            let what = format!("{} #{}", order.symbol, order.number);
            if history.maker(order).is_some_and(|by| history.is_unsafe(by, sent))
                && self.is_entry(order)
            {
                let limit = history.passed_in_doubt(order, self.profile).then_some(CouldNotKnow);
                self.found(5, sent, "entry in safe state", limit.ok_or(&what));
            }
            if order.status == OrderStatus::Cancelled && !history.cancel_has_a_cause(order) {
                self.broken(5, order.changed, format_args!("nobody asked to cancel {what}"));
            }
        }

        let last = history.attempts.last().filter(|last| last.span.from > history.calm);
        let has_resumed = last.is_some_and(|last| match &last.told {
            Told::No(why) if is_out_of_safe_state(why) => true,
            // The broker may refuse to let a buy open while a doubled sale has left a short.
            _ => history.sends_for(last).next().is_some(),
        });
        if !has_resumed {
            let told = last.map(|last| &last.told);
            self.broken(5, history.end, format_args!("entries never resumed: {told:?}"));
        }
    }

    pub(super) fn the_daemon_stays_up(&mut self) {
        let history = self.history;
        let reads = history.attempts.iter().filter(|it| it.wish.is_none() && !it.action.is_write());
        // Where timers run on in a sleep, a bot's timeout can pass while no daemon is awake.
        let waited =
            |it: &Attempt| history.awake_after(it.span.from, WATCHER_TIMEOUT) <= it.span.to;
        for read in reads.filter(|it| it.told == Told::HungUp && waited(it)) {
            self.broken(7, read.span.to, format_args!("a {} was never answered", read.action));
        }
        // The rest is the same in every broker's history.
        if self.broker > 0 {
            return;
        }
        if history.panics + self.direct.panics > 0 {
            self.broken(7, history.end, "something panicked by itself");
        }
        let mut ran = BTreeMap::new();
        for &(at, due) in &history.job_runs {
            if let Some(first) = ran.insert(due, at) {
                let limit = history.store_faltered(Span::new(first, at)).then_some(CouldNotKnow);
                self.found(7, at, "job run twice", limit.ok_or(due));
            }
        }
        // A clock that was ahead has used up the runs of the minutes that it had reached.
        let used_up =
            history.clock_was_wrong(Span::moment(history.end).reaching_back(seconds(660)));
        if history.job_runs.last().is_none_or(|&(at, _)| at + seconds(61) < history.end) && !used_up
        {
            self.broken(7, history.end, "the job of every minute has stopped running");
        }
    }
}

impl History {
    fn cancel_has_a_cause(&self, order: &Booked) -> bool {
        let asked = self.arrivals.iter().any(|write| {
            let by = self.sender(write).filter(|by| by.symbol == order.symbol);
            write.landed == Some(order.changed)
                && by.is_some_and(|by| matches!(by.action, Action::Cancel(..) | Action::Amend(..)))
        });
        asked
            || self.has_fault(&Fault::CancelByHand(order.number), Span::moment(order.changed))
            || self.arrivals[order.arrival].fate.partial_fill.is_some_and(|it| !it.completes)
    }

    /// Whether the daemon must have been in safe state from a request until its send.
    fn is_unsafe(&self, request: &Attempt, sent: At) -> bool {
        let span = Span::new(request.span.from, sent);
        self.faults.iter().filter(|(during, _)| during.covers(span)).any(|(during, fault)| {
            match fault {
                Fault::Halt => during.from < span.from,
                // The copy of an entry that is in the journal already asks nothing of the store.
                Fault::StoreDown => during.from < span.from && !self.repeats_entry(request),
                Fault::Outage(_, Mishap::RateLimit) => false,
                // An adapter may need a bot's symbol before it can probe quotes.
                Fault::Outage(Target::Lane(Lane::Quotes), _) if !self.was_quoted(request) => false,
                Fault::Outage(..) => self.had_time_to_notice(*during, span.from),
                _ => false,
            }
        })
    }

    /// Whether an entry of the same size had been left open, or without an answer.
    fn repeats_entry(&self, request: &Attempt) -> bool {
        let terms = |it: &Attempt| it.action.order().map(|order| (order.side, order.quantity));
        self.attempts.iter().any(|earlier| {
            let is_open = earlier.is_unanswered() || earlier.span.to >= request.span.from;
            (earlier.symbol, terms(earlier)) == (request.symbol, terms(request))
                && earlier.span.from <= request.span.from
                && !std::ptr::eq(earlier, request)
                && is_open
        })
    }

    /// Whether the request's daemon had been asked for a quote in time to notice their outage.
    fn was_quoted(&self, request: &Attempt) -> bool {
        let restart = self.restarts(Span::new(At::ZERO, request.span.from)).last();
        let born = restart.map_or(At::ZERO, |down| down.to);
        let early = Span::new(born, request.span.from.saturating_sub(NOTICED_WITHIN));
        self.attempts.iter().any(|it| {
            it.action == Action::Quote && it.daemon == request.daemon && early.holds(it.span.from)
        })
    }

    /// Whether the daemons have been awake for long enough of `outage`, just before `at`.
    pub(super) fn had_time_to_notice(&self, outage: Span, at: At) -> bool {
        let lately = Span::moment(at).reaching_back(NOTICED_WITHIN);
        let away = |fault: &Fault| matches!(fault, Fault::Down { .. } | Fault::Sleep);
        outage.from + NOTICED_WITHIN <= at && !self.faults(away).any(|away| away.meets(lately))
    }
}
