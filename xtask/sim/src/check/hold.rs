//! When an exit may wait for a search, and for how long.

use std::time::Duration;

use mamori::{Decimal, Lane, Side};
use mamori_testkit::Mishap;

use super::compare::OVERHEAD;
use super::evidence::{READ_TIMEOUT, seconds};
use super::{Checker, Limit};
use crate::history::{Arrival, At, Booked, Effort, Fault, Span, Told};
use crate::scenario::{Goal, Retry};

/// The longest hold.
pub const LONGEST_HOLD: Duration = seconds(120);
/// How long a fill may be missing from the positions.
const POSITIONS_LAG: Duration = seconds(15);
/// How long a search may take once the broker answers again.
const SEARCH: Duration = seconds(3);

impl Checker<'_> {
    /// The times when `exit` may be held behind an exit in doubt that is not safe to resend.
    pub(super) fn holds(&self, exit: &Effort) -> Vec<Span> {
        let history = self.history;
        if !exit.is_sized_order() {
            return Vec::new();
        }
        let sales = history.efforts.iter().filter(|other| {
            other.side == Side::Sell
                && !matches!(other.goal, Goal::Amend | Goal::Cancel)
                && self.case(other) == self.case(exit)
                && other.span.from <= exit.span.to
        });
        let sales = Vec::from_iter(sales.map(|it| (it, self.doubts(it))));
        let in_doubt = sales.iter().filter(|(other, doubts)| {
            other.wish != exit.wish && doubts.iter().any(|it| it.meets(exit.span))
        });
        let pending: Decimal = in_doubt.map(|(other, _)| other.quantity).sum();
        let competes = |other: &Effort| {
            let all_fit = pending + exit.quantity <= other.before.free.min(exit.before.free)
                && !self.position_is_obscure(exit);
            let is_same_wish = other.quantity == exit.quantity && self.same_service(other, exit);
            (is_same_wish || !all_fit) && !self.is_safe_to_resend(other)
        };
        sales.into_iter().filter(|(other, _)| competes(other)).flat_map(|it| it.1).collect()
    }

    /// The times from each send of a wish that was left in doubt, until its hold would end.
    fn doubts(&self, effort: &Effort) -> Vec<Span> {
        let history = self.history;
        let mut holds = Vec::new();
        for attempt in history.attempts_of(effort.wish).filter(|it| it.action.is_write()) {
            for send in history.sends_for(attempt) {
                let flight = self.in_flight(send);
                let is_lost = flight.to >= attempt.span.to && attempt.is_unanswered();
                if self.leaves_doubt(send) || is_lost || history.has_fault(&Fault::Panic, flight) {
                    let left = history.last_to_leave(attempt, send.at);
                    holds.push(Span::new(send.at, self.hold_ends(flight.to.min(left))));
                }
            }
            // An adapter that panics may have sent the order first.
            let panics = history.faults(|it| *it == Fault::Panic);
            let panics = panics.filter(|it| it.meets(attempt.span) && attempt.is_unanswered());
            holds.extend(panics.map(|panic| Span::new(panic.from, self.hold_ends(panic.from))));
            // A restart cannot tell whether a request that it finds unfinished was sent.
            if attempt.told != Told::Unreachable && history.may_be_forgotten(attempt.span.to) {
                let down = history.restarts(Span::new(attempt.span.to, history.end)).next();
                holds.extend(down.map(|down| Span::new(down.from, self.hold_ends(down.from))));
            }
        }
        holds
    }

    /// Whether a sender cannot tell from the reply that its write was not taken.
    fn leaves_doubt(&self, send: &Arrival) -> bool {
        match send.fate.mishap {
            None
            | Some(Mishap::RateLimit | Mishap::BadKey | Mishap::Rejection | Mishap::Unlisted) => {
                false
            }
            // On a connection that stays open, a refusal is a reset.
            Some(Mishap::Refuse) => !self.profile.has_headers,
            Some(_) => true,
        }
    }

    /// The waits for a search that follow when a copy of a write in doubt is turned down.
    pub(super) fn waits_after_refused_copies(&self, exit: &Effort) -> Vec<Span> {
        let history = self.history;
        let lately = history.and_awake_before(exit.span, LONGEST_HOLD);
        let doubts = history.arrivals_in(lately).iter().filter(|it| {
            let on_symbol = history.sender(it).is_some_and(|by| by.symbol == self.symbol(exit));
            on_symbol
                && (self.leaves_doubt(it) || history.has_fault(&Fault::Panic, self.in_flight(it)))
        });
        let wait = |copy: &Arrival| {
            let lost = doubts.clone().filter(|it| it.at < copy.at).map(|it| self.in_flight(it).to);
            let cut = history.restarts(Span::new(lately.from, copy.at)).map(|down| down.from);
            Some(Span::new(copy.at, self.hold_ends(lost.chain(cut).max()?.max(copy.at))))
        };
        history.sends_of(exit).filter(|it| it.was_rejected()).filter_map(wait).collect()
    }

    /// The waits to learn what became of an earlier order that `exit` may be the retry of.
    pub(super) fn waits_for_read_back(&self, exit: &Effort) -> Vec<(Limit, Span)> {
        let history = self.history;
        let mut waits = Vec::new();
        for attempt in history.attempts_of(exit.wish) {
            let Some((order, limit)) = self.earlier_order(exit, attempt) else { continue };
            // Positions that a bot has read without the order's fill get their time to show it.
            let reconciles = self.habits(exit).retry == Retry::Reconcile;
            let wait = if reconciles { POSITIONS_LAG + SEARCH * 2 } else { SEARCH };
            waits.push((limit, Span::new(order.taken, history.awake_after(order.listed, wait))));
            let outages = history.outages_of(Lane::Account).filter(|it| it.meets(attempt.span));
            waits.extend(outages.map(|outage| {
                let longest = history.awake_after(exit.span.from, LONGEST_HOLD);
                (limit, Span::new(outage.from, history.awake_after(outage.to, SEARCH).min(longest)))
            }));
        }
        waits
    }

    /// The waits for the positions to show what recent orders did, where nothing else stops an exit
    /// beside an owed one from crossing zero.
    pub(super) fn waits_for_positions(&self, exit: &Effort) -> Vec<Span> {
        let history = self.history;
        let is_capped = self.profile.caps_exits || self.profile.capabilities.reduce_only;
        let is_beside_owed = history.attempts.iter().any(|it| {
            let is_sale = it.action.order().is_some_and(|order| order.side == Side::Sell);
            let is_earlier = it.symbol == self.symbol(exit) && it.span.from < exit.span.to;
            is_sale && is_earlier && it.is_unanswered()
        });
        if is_capped || !is_beside_owed || !self.position_is_obscure(exit) {
            return Vec::new();
        }
        let attempts = history.attempts_of(exit.wish);
        attempts.map(|it| Span::moment(it.span.from).extended(SEARCH)).collect()
    }

    fn is_safe_to_resend(&self, exit: &Effort) -> bool {
        let two_go_past = exit.quantity * Decimal::TWO > exit.before.held.max(exit.after.held);
        !exit.is_sized_order()
            || self.profile.refuses_repeated_exit
            || (self.profile.caps_exits && two_go_past && !self.position_may_be_stale(exit))
    }

    /// Whether mamori may lack a true count of the position, by which an exit is a whole one.
    fn position_may_be_stale(&self, exit: &Effort) -> bool {
        let history = self.history;
        let lately = history.and_awake_before(exit.span, seconds(70));
        let mut orders = history.orders.iter().filter(|it| it.symbol == self.symbol(exit));
        let has_moved = orders.any(|it| {
            history.arrived(it) < exit.span.from && it.listed.max(it.changed) >= lately.from
        });
        // An entry that was never found may yet turn up.
        let entry_in_doubt = history.attempts.iter().any(|it| {
            let is_buy = it.action.order().is_some_and(|order| order.side == Side::Buy);
            is_buy
                && it.symbol == self.symbol(exit)
                && it.span.from < exit.span.to
                && it.is_unanswered()
        });
        entry_in_doubt
            || self.position_is_obscure(exit)
            || (exit.quantity < exit.before.held && has_moved)
    }

    /// Whether neither replies nor lists need have shown the position lately: a reply does not say
    /// whether a limit order has filled.
    pub(super) fn position_is_obscure(&self, exit: &Effort) -> bool {
        let history = self.history;
        let lately = history.and_awake_before(exit.span, seconds(70));
        let mut orders = history.orders.iter().filter(|it| it.symbol == self.symbol(exit));
        let unclear = |order: &Booked| {
            history.arrived(order) < exit.span.from
                && order.listed.max(order.changed) >= lately.from
                && (order.price.is_some()
                    || order.listed > history.arrived(order) + OVERHEAD
                    || order.changed > order.taken)
        };
        orders.any(unclear)
            || history.restarts(lately).next().is_some()
            || history.outages_of(Lane::Account).any(|outage| outage.meets(lately))
    }

    /// When a search that began `listing_lag` after a failure at `failed` can have ended.
    fn hold_ends(&self, failed: At) -> At {
        let history = self.history;
        let mut start = failed;
        // The wait begins again with the daemon.
        for down in history.restarts(Span::new(failed, history.end)) {
            let is_unsaved = down.from <= history.awake_after(start, LONGEST_HOLD)
                && history.store_faltered(Span::new(start, down.from));
            if down.from <= self.search_ends(start) + seconds(1) || is_unsaved {
                start = start.max(down.to);
            }
        }
        self.search_ends(start)
    }

    /// The same, if one daemon runs from `start` on.
    fn search_ends(&self, start: At) -> At {
        let history = self.history;
        let mut search = history.awake_after(start, self.profile.capabilities.listing_lag);
        for outage in history.outages_of(Lane::Account) {
            if outage.from <= search + SEARCH {
                search = search.max(history.awake_after(outage.to, READ_TIMEOUT));
            }
        }
        // A search that meets a panic is made again.
        if history.has_fault(&Fault::Panic, Span::new(start, search + SEARCH)) {
            search += READ_TIMEOUT;
        }
        while self.searches_are_used_up(search) && search < start + LONGEST_HOLD {
            search += SEARCH;
        }
        history.awake_after(search, SEARCH).min(history.awake_after(start, LONGEST_HOLD))
    }

    /// Whether the broker's limit leaves no search at `at`.
    fn searches_are_used_up(&self, at: At) -> bool {
        let capabilities = &self.profile.capabilities;
        let mut limits = capabilities.limits.iter();
        limits.any(|limit| {
            let lately = Span::moment(at).reaching_back(limit.per + SEARCH);
            let reads = self.history.arrivals_in(lately).iter();
            let reads = reads.filter(|it| it.call.endpoint == limit.allowance);
            limit.allowance == capabilities.endpoints.find.allowance
                && reads.count() >= limit.calls as usize
        })
    }
}
