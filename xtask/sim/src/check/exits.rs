//! Promise 2: an exit is never blocked by an outage.

use mamori::Side;
use mamori_testkit::Mishap;

use super::Allowance::{self, *};
use super::evidence::{EXITS_HELD_FOR, seconds};
use super::{Court, first_of};
use crate::history::{At, Attempt, Blow, Deed, History, Span, Told};

impl Court<'_> {
    /// A close, a stop or a cancel that did not succeed must have got as far as the broker's door.
    pub(super) fn exits_get_a_try(&mut self) {
        let history = self.history;
        for exit in &history.attempts {
            let writes = history.arrivals_in(exit.span).iter().any(|arrival| arrival.call.write);
            let protects = exit.closes() || matches!(exit.deed, Deed::Cancel(..));
            let failed = !matches!(exit.told, Told::Done(_) | Told::Cut);
            if protects && failed && !writes && !exit.knocked && !history.is_moot(exit) {
                let what = format_args!("{} got no try: {:?}", exit.deed, exit.told);
                self.excuse(history.allows_no_try(exit), 2, exit.span.from, what);
            }
        }
    }
}

impl History {
    /// Whether its key belongs to an order that was cancelled, or there is nothing left to close.
    fn is_moot(&self, exit: &Attempt) -> bool {
        exit.order().is_some_and(|order| {
            let mut own =
                self.orders.iter().filter(|it| it.is_exit() && it.quantity == order.quantity);
            (exit.keyed && own.any(|it| it.is_void_at(exit.span.to)))
                || self.position(exit.span.to) < order.quantity
        })
    }

    fn allows_no_try(&self, exit: &Attempt) -> Option<Allowance> {
        let Span { from, to } = exit.span;
        let earlier = || {
            self.attempts.iter().filter(move |other| {
                exit.closes()
                    && other.closes()
                    && other.span.from <= to
                    && !std::ptr::eq(*other, exit)
            })
        };
        let alike = |other: &Attempt| {
            other.order().is_some_and(|it| exit.asks_for(Side::Sell, it.quantity))
        };
        // With much more held than is ever sold, only its own repeat can hold an exit back, unless
        // the positions are not known.
        let competes = |other: &Attempt| alike(other) || self.terms.tight || self.is_bookless(exit);
        let held = earlier().any(|other| {
            let waited = self.by_the_clock(Span::new(self.unknown_by(other), from)).0;
            // A kill can make an exit unknown again whose caller had its answer.
            let unknown = other.is_unanswered()
                || self.may_be_forgotten(other.span.to)
                || (other.span.meets(exit.span) && self.lost_a_reply(other.span));
            unknown && competes(other) && waited < EXITS_HELD_FOR
        });
        let twin = earlier().any(|other| alike(other) && other.span.meets(exit.span));

        // A login can hang for a while, and calls queue behind it.
        let lately = self.and_awake_before(exit.span, seconds(15));
        let no_session = self.blows(|blow| *blow == Blow::Panic).any(|panic| panic.meets(lately))
            || self
                .arrivals_in(lately)
                .iter()
                .any(|it| it.call.lane.is_none() && it.mishap.is_some());

        let last_minute = self.arrivals_in(self.and_awake_before(exit.span, seconds(65)));
        let limited = last_minute.iter().any(|it| it.mishap == Some(Mishap::RateLimit))
            || last_minute.iter().filter(|it| it.call.write).count() >= 15;
        // The journal may take 250 ms of it, and the positions a second.
        let brief = exit.told == Told::HungUp && exit.span.length() < seconds(2);
        let repeats_unknown = earlier().any(|other| alike(other) && other.is_unanswered());
        let reset = self.arrivals_in(exit.span).iter().any(|it| it.mishap == Some(Mishap::Reset));
        first_of([
            (ExitAbandoned, brief || self.slept(exit.span)),
            (ExitAcrossClockJump, exit.is_refused() && self.clock_jumped(exit.span)),
            (ExitHeldByUnknownExit, held),
            (ExitHeldByTwin, twin),
            (ExitWithoutSession, no_session),
            (ExitWaitedForRateLimit, limited && exit.is_unanswered()),
            (ExitNotKnownForOne, repeats_unknown && self.is_bookless(exit)),
            (ExitLostWithConnection, reset && self.terms.one_connection && exit.is_unanswered()),
        ])
    }

    fn lost_a_reply(&self, span: Span) -> bool {
        self.arrivals_in(span).iter().any(|it| it.call.write && !it.was_answered())
    }

    /// When an exit's two minutes begin at the latest: when the wait for its reply is given up, or
    /// when a daemon that lost it in a restart has read it back.
    fn unknown_by(&self, exit: &Attempt) -> At {
        let delays = |blow: &Blow| {
            matches!(blow, Blow::Down { .. } | Blow::Sleep | Blow::StoreFault | Blow::StoreDown)
        };
        let mut unknown =
            exit.span.to.max(exit.span.from + self.terms.send_within) + self.terms.order_timeout;
        for delay in self.blows(delays).filter(|delay| delay.to >= exit.span.from) {
            if delay.from <= unknown {
                unknown = unknown.max(delay.from + self.terms.order_timeout) + delay.length();
            }
        }
        unknown
    }
}
