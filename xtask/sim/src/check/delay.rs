//! Why an exit landed later than direct, or not at all.
//!
//! A bot asks at the same moments in both plays, and each send meets the same fault. So every
//! moment that it waited on mamori needs a reason, and so does every request that got no send.

use std::time::Duration;

use mamori::{Endpoint, Lane, Side};
use mamori_testkit::Mishap;

use super::Checker;
use super::Limit::{self, *};
use super::compare::OVERHEAD;
use super::evidence::{READ_TIMEOUT, seconds};
use super::hold::LONGEST_HOLD;
use crate::daemon::LATENCY;
use crate::history::{Arrival, At, Attempt, Booked, Effort, Fault, Span, Told};

/// The longest pause between two copies, which is no longer than between a bot's own tries.
const RESEND_PAUSE: Duration = seconds(1);
/// How long a sound store may take over an exit, which is not in the queue until then.
const JOURNAL: Duration = Duration::from_millis(20);

impl Checker<'_> {
    /// The reason why `ours` had not landed by `until`, or what mamori did that has none.
    pub(super) fn why_delayed(
        &self,
        ours: &Effort,
        theirs: &Effort,
        until: At,
    ) -> Result<Limit, String> {
        let history = self.history;
        let reasons = self.reasons(ours);
        let mut used = Vec::new();
        for attempt in history.attempts_of(ours.wish).filter(|it| it.span.from <= until) {
            let left = attempt.abandoned.unwrap_or(attempt.span.to);
            let span = Span::new(attempt.span.from, left.min(until));
            let sends = Vec::from_iter(history.sends_for(attempt));
            let mut busy = Vec::from_iter(sends.iter().map(|it| self.in_flight(it)));
            let resent = sends.iter().rev().skip(1);
            busy.extend(resent.map(|it| self.in_flight(it).extended(RESEND_PAUSE)));
            // It may wait for the answer to a send of its own that an earlier request left open.
            let earlier = history.sends_of(ours).filter(|it| it.at < span.from);
            busy.extend(earlier.filter(|it| it.landed.is_some()).map(|it| self.in_flight(it)));
            let has_failed = !attempt.is_done() && left <= until;
            let is_brief = attempt.told == Told::HungUp && span.length() < OVERHEAD;
            let lacks_try =
                has_failed && sends.is_empty() && !is_brief && !self.read_arrived(attempt);
            let applies = |during: &Span| during.meets(span);
            let slots = self.slots_taken(attempt, &reasons);

            if lacks_try {
                let last = Span::moment(span.to);
                let slots = slots.iter().filter(|_| attempt.told == Told::HungUp);
                let reason = reasons.iter().chain(slots).find(|(_, during)| during.meets(last));
                let what = format!(
                    "{} at {:.3?} got no try: {:?}",
                    attempt.action, span.from, attempt.told
                );
                used.push(reason.ok_or(what)?.0);
            }
            if uncovered(span, &busy) > OVERHEAD / 2 {
                let reasons = reasons.iter().chain(&slots).filter(|(_, during)| applies(during));
                used.extend(reasons.clone().map(|&(limit, _)| limit));
                busy.extend(reasons.map(|&(_, during)| during));
                let idle = uncovered(span, &busy);
                if idle > OVERHEAD {
                    return Err(format!(
                        "{} at {:.3?} waited {idle:.3?}",
                        attempt.action, span.from
                    ));
                }
            }
            if attempt.told == Told::Cut {
                used.push(DaemonDown);
            }
            if let Some(last) = sends.last().filter(|it| has_failed && self.was_turned_down(it))
                && (ours.before, ours.quantity) == (theirs.before, theirs.quantity)
                && !self.has_other_order_pending(ours, last.at)
            {
                let what = format!("the broker turned down the send at {:.3?}", last.at);
                used.push(self.taken_for_earlier(ours, attempt).ok_or(what)?);
            }
        }
        let by_weight =
            [DaemonDown, Hold, RefusedCopy, TakenForRetry, OncePerDay, NextSlot, CouldNotKnow];
        Ok(by_weight.into_iter().find(|limit| used.contains(limit)).unwrap_or(Chance))
    }

    /// The times when an exit may go unsent, each with the reason.
    fn reasons(&self, exit: &Effort) -> Vec<(Limit, Span)> {
        let history = self.history;
        let lately = history.and_awake_before(exit.span, LONGEST_HOLD * 3);
        let mut reasons = Vec::new();
        reasons.extend(history.restarts(lately).map(|down| (DaemonDown, down)));
        reasons.extend(self.holds(exit).into_iter().map(|hold| (Hold, hold)));
        let waits = self.waits_after_refused_copies(exit);
        reasons.extend(waits.into_iter().map(|wait| (RefusedCopy, wait)));
        reasons.extend(self.waits_for_read_back(exit));
        reasons.extend(self.waits_for_positions(exit).into_iter().map(|wait| (Hold, wait)));
        for call in history.arrivals_in(lately) {
            if call.fate.mishap == Some(Mishap::RateLimit) {
                let end = history.awake_after(call.at, self.rate_limit_pause());
                reasons.push((NextSlot, Span::new(call.at, end)));
            }
            // A bot waits for a read or a login that hangs, with mamori or without.
            if !call.call.write && call.fate.mishap.is_some() {
                let wait = call.delay().unwrap_or(READ_TIMEOUT) + LATENCY;
                let is_needed = call.call.lane.is_none()
                    || history
                        .attempts_of(exit.wish)
                        .any(|it| !it.action.is_write() && it.span.holds(call.at));
                if is_needed {
                    reasons.push((Chance, Span::new(call.at, history.awake_after(call.at, wait))));
                }
            }
        }
        // A connection that is refused leaves no call behind.
        let breaks = [Mishap::Refuse, Mishap::Reset, Mishap::NeverArrives, Mishap::Garbage];
        let refusals =
            history.faults(|it| matches!(it, Fault::Outage(_, how) if breaks.contains(how)));
        reasons.extend(refusals.map(|outage| (Chance, outage.extended(LATENCY))));
        reasons.extend(history.faults(|it| *it == Fault::Panic).map(|it| (DaemonDown, it)));
        reasons.extend(self.reasons_of_requests(exit));
        reasons
    }

    /// The times when other calls had used up the limit per second that `attempt` spends.
    fn slots_taken(&self, attempt: &Attempt, reasons: &[(Limit, Span)]) -> Vec<(Limit, Span)> {
        let (history, endpoints) = (self.history, &self.profile.capabilities.endpoints);
        let is_write = attempt.action.is_write();
        let spends = |it: &&Arrival| match is_write {
            true => it.call.spends_write_limit,
            false => it.call.lane == Some(Lane::Account),
        };
        // Only another exit may take a slot that an exit is ready for.
        let first_send = history.sends_for(attempt).next().map_or(attempt.span.to, |it| it.at);
        let went_ahead = |call: &Arrival| {
            let wish = history.sender(call).and_then(|by| history.effort(by.wish?));
            is_write
                && (attempt.span.from + JOURNAL..first_send).contains(&call.at)
                && !wish.is_some_and(|it| it.side == Side::Sell || it.is_exit())
                && !reasons.iter().any(|(_, during)| during.holds(call.at))
        };
        let endpoint = if is_write { endpoints.place } else { endpoints.orders };
        let mut taken = Vec::new();
        for (most, per) in self.limits_of(endpoint).filter(|&(_, per)| per < OVERHEAD) {
            let lately = history.arrivals_in(history.and_awake_before(attempt.span, per));
            let calls = Vec::from_iter(lately.iter().filter(spends));
            for (first, last) in calls.iter().zip(calls.iter().skip(most - 1)) {
                let free = history.awake_after(first.at, per);
                if last.at < free && !went_ahead(last) {
                    taken.push((NextSlot, Span::new(last.at, free)));
                }
            }
        }
        taken
    }

    /// The reasons that cover one request each.
    fn reasons_of_requests(&self, exit: &Effort) -> Vec<(Limit, Span)> {
        let history = self.history;
        let mut reasons = Vec::new();
        for attempt in history.attempts_of(exit.wish) {
            // No write can go while the broker refuses the login.
            let logins =
                history.arrivals_in(attempt.span).iter().filter(|it| it.call.lane.is_none());
            let failed = logins.filter(|it| !it.was_answered());
            reasons.extend(failed.map(|it| (Chance, self.in_flight(it).extended(RESEND_PAUSE))));
            // It went under the client id of an earlier wish, which the broker has.
            if history.sends_for(attempt).any(|it| self.was_turned_down(it)) {
                reasons.extend(self.taken_for_earlier(exit, attempt).map(|it| (it, attempt.span)));
            }
            // A new daemon does not know that an exit has failed, and its circuit may be open.
            let has_restarted = history.restarts(Span::new(exit.span.from, attempt.span.to)).next();
            if !attempt.action.is_write() && has_restarted.is_some() {
                reasons.push((DaemonDown, attempt.span));
            }
            // A read is tried again for as long as the broker fails it.
            if !attempt.action.is_write() {
                let outages = history.outages_of(Lane::Account).filter(|it| it.meets(attempt.span));
                reasons.extend(outages.map(|outage| (Chance, outage)));
            }
            // A sale of what the lists hide looks like the opening of a short.
            let is_hidden = |order: &Booked| {
                order.symbol == attempt.symbol
                    && order.side == Side::Buy
                    && Span::new(order.taken, order.listed).holds(attempt.span.to)
            };
            if matches!(attempt.told, Told::No(_)) && history.orders.iter().any(is_hidden) {
                reasons.push((CouldNotKnow, attempt.span));
            }
            // Nothing is sent across a sleep, or across a step of the clock that looks like one.
            if history.slept(attempt.span) || history.clock_jumped(attempt.span) {
                reasons.push((CouldNotKnow, attempt.span));
            }
        }
        reasons
    }

    /// From a send until its reply, or until mamori stops waiting for one.
    pub(super) fn in_flight(&self, send: &Arrival) -> Span {
        let timeout = self.profile.capabilities.order_timeout;
        let wait = send.delay().unwrap_or(timeout).min(timeout) + LATENCY;
        Span::new(send.at, self.history.awake_after(send.at, wait))
    }

    /// Whether a bot's read got as far as the broker.
    fn read_arrived(&self, attempt: &Attempt) -> bool {
        let mut calls = self.history.arrivals_in(attempt.span).iter();
        !attempt.action.is_write() && calls.any(|it| it.call.lane == Some(Lane::Account))
    }

    /// Whether the broker itself found fault with a send, other than that it came too soon.
    fn was_turned_down(&self, send: &Arrival) -> bool {
        send.fate.mishap.is_none()
            && send.landed.is_none()
            && !self.is_over_rate_limit(send.at)
            && !self.history.clock_was_wrong(Span::moment(send.at))
    }

    /// Whether an order of another wish on the symbol landed since this one began.
    fn has_other_order_pending(&self, exit: &Effort, at: At) -> bool {
        let mut orders = self.history.orders.iter().filter(|it| it.symbol == self.symbol(exit));
        let meanwhile = Span::new(exit.span.from, at);
        orders.any(|it| meanwhile.holds(it.taken) || meanwhile.holds(it.changed))
    }

    /// Whether the calls up to `at` are more than one of the broker's limits of writes allows.
    fn is_over_rate_limit(&self, at: At) -> bool {
        self.write_limits().any(|(calls, per)| {
            let lately = self.history.and_awake_before(Span::moment(at), per);
            // A broker may count a write when it gets round to it.
            let earlier = self.history.arrivals_in(lately.reaching_back(LONGEST_HOLD)).iter();
            let counts = |it: &&Arrival| {
                [Some(it.at), it.landed].into_iter().flatten().any(|at| lately.holds(at))
            };
            let writes = earlier.filter(|it| it.call.spends_write_limit).filter(counts);
            writes.count() > calls
        })
    }

    /// The longest that a broker's "too many" can hold a write up.
    fn rate_limit_pause(&self) -> Duration {
        self.write_limits().map(|(_, per)| per).max().unwrap_or_default().max(OVERHEAD)
    }

    fn write_limits(&self) -> impl Iterator<Item = (usize, Duration)> {
        self.limits_of(self.profile.capabilities.endpoints.place)
    }

    fn limits_of(&self, endpoint: Endpoint) -> impl Iterator<Item = (usize, Duration)> {
        let limits = self.profile.capabilities.limits.iter();
        let limits = limits.filter(move |it| it.allowance == endpoint.allowance);
        limits.map(|limit| (limit.calls as usize, limit.per))
    }
}

/// How much of `span` lies outside all of `covers`.
fn uncovered(span: Span, covers: &[Span]) -> Duration {
    let mut covers = covers.to_vec();
    covers.sort_by_key(|cover| cover.from);
    let mut reached = span.from;
    let mut total = Duration::ZERO;
    for cover in covers.into_iter().chain([Span::moment(span.to)]) {
        total += cover.from.min(span.to).saturating_sub(reached);
        reached = reached.max(cover.to);
    }
    total
}
