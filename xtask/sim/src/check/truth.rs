//! Promise 3: nothing is invented. Promise 4: no late orders.

use std::time::Duration;

use mamori::settings::OrderSettings;
use mamori::{Lane, Side};

use super::Limit::{self, *};
use super::evidence::seconds;
use super::{Checker, first_of};
use crate::daemon::LATENCY;
use crate::history::{Action, At, Attempt, Booked, Effort, Fault, History, Span, Told};

/// A person is told of an order that has been owed for this long.
const OWED_FOR: Duration = seconds(30);

impl Checker<'_> {
    pub(super) fn nothing_is_invented(&mut self) {
        let history = self.history;
        for attempt in &history.attempts {
            let effort = attempt.wish.and_then(|wish| history.effort(wish));
            match (&attempt.told, &attempt.action, effort) {
                (Told::Done(_), Action::Quote, _) => self.read_was_answered(attempt, Lane::Quotes),
                (Told::Done(_), Action::ReadPosition | Action::ReadOrders, _) => {
                    self.read_was_answered(attempt, Lane::Account);
                }
                (Told::Done(_), _, Some(effort)) => self.success_is_true(attempt, effort),
                (Told::No(why), Action::Order(_), _) if !history.has_twin(attempt) => {
                    // An exit that ends short is sent again, and the second one is answered.
                    let mut orders =
                        history.orders.iter().filter(|it| !it.is_cancelled_at(attempt.span.to));
                    if let Some(order) = orders
                        .find(|it| history.maker(it).is_some_and(|by| std::ptr::eq(by, attempt)))
                    {
                        let what = format!("{} was called not placed: {why}", attempt.symbol);
                        self.broken(3, order.taken, what);
                    }
                }
                _ => {}
            }
        }
        for effort in history.efforts.iter().filter(|it| it.is_sized_order()) {
            self.a_person_heard(effort);
        }
    }

    fn read_was_answered(&mut self, read: &Attempt, lane: Lane) {
        let mut calls = self.history.arrivals_in(read.span).iter();
        if !calls.any(|it| it.call.lane == Some(lane) && it.was_answered()) {
            self.broken(3, read.span.to, format_args!("the broker answered no {}", read.action));
        }
    }

    /// A success needs something at the broker that its own wish has done, and that still stands.
    fn success_is_true(&mut self, attempt: &Attempt, effort: &Effort) {
        let history = self.history;
        let Span { from, to } = attempt.span;
        let what = format!("{} wish {}: {}", attempt.symbol, effort.wish, attempt.action);
        let has_landed = history.landing(effort).is_some_and(|it| it.landed <= Some(to));
        let alike = |order: &&Booked| {
            order.symbol == attempt.symbol
                && (order.side, order.quantity) == (effort.side, effort.quantity)
        };
        let is_true = has_landed
            || match &attempt.action {
                Action::Cancel(..) => {
                    history.orders.iter().filter(alike).any(|it| it.is_cancelled_at(to))
                }
                // The order may have that price already.
                Action::Amend(..) => history.arrivals.iter().any(|write| {
                    let same = history.sender(write).is_some_and(|by| by.action == attempt.action);
                    same && write.landed.is_some_and(|at| at <= to)
                }),
                Action::CloseAll => effort.after.held.is_zero(),
                Action::Close => effort.after.free.is_zero(),
                _ => false,
            };
        if !is_true {
            return self.found(
                3,
                to,
                "success of another wish",
                self.replay_limit(effort).ok_or(what),
            );
        }

        let orders = history.orders_of(effort.wish);
        let is_dead = |order: &&Booked| {
            let is_worthless = order.side == Side::Sell || order.filled.is_zero();
            order.taken > to || (order.is_cancelled_at(from) && is_worthless)
        };
        // Under its own key or client id, a bot gets that order whatever became of it.
        let names_it = attempt.key.is_some()
            || orders.iter().any(|order| {
                attempt.client_id.is_some()
                    && history.maker(order).is_some_and(|by| by.client_id == attempt.client_id)
            });
        if effort.is_sized_order() && !names_it && orders.iter().all(is_dead) {
            let unreadable = history
                .outages_of(Lane::Account)
                .any(|it| it.meets(attempt.span.reaching_back(seconds(35))))
                || history.has_fault(&Fault::Panic, attempt.span)
                || orders.iter().any(|order| order.listed > from);
            self.found(
                3,
                to,
                "replay of a dead order",
                unreadable.then_some(CouldNotKnow).ok_or(what),
            );
        }
    }

    /// The rule by which a wish may have been answered with an earlier wish's order.
    pub(super) fn replay_limit(&self, effort: &Effort) -> Option<Limit> {
        let mut attempts = self.history.attempts_of(effort.wish);
        self.taken_for_earlier(effort, attempts.find(|it| it.action.is_write() && it.is_done())?)
    }

    /// The rule by which one request may have been taken for the repeat of an earlier wish.
    pub(super) fn taken_for_earlier(&self, effort: &Effort, success: &Attempt) -> Option<Limit> {
        self.earlier_order(effort, success).map(|(_, limit)| limit)
    }

    /// The same, with the order of that earlier wish.
    pub(super) fn earlier_order(
        &self,
        effort: &Effort,
        success: &Attempt,
    ) -> Option<(&Booked, Limit)> {
        let history = self.history;
        let quantity = success.action.order()?.quantity;
        let candidates = history.orders.iter().filter_map(|order| {
            let earlier = history.effort(history.maker(order)?.wish?)?;
            let is_same = (order.side, order.quantity) == (effort.side, quantity)
                && order.taken <= success.span.to
                && earlier.wish != effort.wish
                && self.same_service(earlier, effort);
            is_same.then_some((order, earlier))
        });
        candidates.rev().find_map(|(order, earlier)| {
            let attempts = || history.attempts_of(earlier.wish).filter(|it| it.action.is_write());
            let answer = attempts().find(|it| it.is_done() && it.span.to >= order.taken);
            let is_only_order = history.orders_of(earlier.wish).len() == 1;
            // A named service has seen what its reads showed.
            let read = history.attempts_of(earlier.wish).last().filter(|_| earlier.done_by_reading);
            let has_seen = self.habits(earlier).name.is_some()
                && read.is_some_and(|it| {
                    it.span.from >= order.listed.max(order.changed)
                        && it.span.to + seconds(11) < success.span.from
                        && it.daemon == success.daemon
                        && history
                            .restarts(Span::new(it.span.from, success.span.to))
                            .next()
                            .is_none()
                });
            // A second request for that wish may have been left without its answer.
            let outlived = attempts().any(|it| {
                it.is_unanswered() && answer.is_some_and(|answer| it.span.to >= answer.span.to)
            });
            let is_unanswered = answer.is_none() || !is_only_order || outlived;
            let is_owed = is_unanswered && !(order.side == Side::Sell && has_seen);
            // A position shows an order's fill only against the position before it.
            let unproven = is_unanswered && self.position_is_obscure(earlier);
            let forgotten = answer.is_some_and(|it| {
                let unshared = it.daemon != success.daemon
                    && history.store_faltered(Span::new(it.span.to, success.span.to));
                unshared || history.may_be_forgotten(it.span.to)
            });
            first_of([
                (TakenForRetry, is_owed),
                (OncePerDay, self.scenario.once_per_day && self.may_replay_today(order, success)),
                (CouldNotKnow, forgotten || unproven),
            ])
            .map(|limit| (order, limit))
        })
    }

    /// An exit is replayed only if it filled, and the position has not grown since.
    fn may_replay_today(&self, order: &Booked, again: &Attempt) -> bool {
        let history = self.history;
        let has_grown = history.orders.iter().any(|buy| {
            buy.symbol == order.symbol
                && buy.side == Side::Buy
                && !buy.filled.is_zero()
                && buy.arrival > order.arrival
                && self.knowable(buy) < again.span.from
        });
        order.side == Side::Buy || (order.filled == order.quantity && !has_grown)
    }

    /// An order whose bot never learnt of it must be told to a person.
    fn a_person_heard(&mut self, effort: &Effort) {
        let history = self.history;
        let mut attempts = history.attempts_of(effort.wish);
        if history.landing(effort).is_none() || attempts.any(Attempt::is_done) {
            return;
        }
        let owed = Span::new(effort.span.from, history.awake_after(effort.span.to, OWED_FOR * 2));
        let is_followed = history.attempts.iter().any(|it| {
            it.symbol == self.symbol(effort) && it.wish != Some(effort.wish) && it.span.meets(owed)
        });
        // A notice like one of a moment ago is held back.
        let lately = owed.reaching_back(seconds(300));
        if !is_followed && !history.person_heard_of(self.symbol(effort), lately.from) {
            let what = format!("{} wish {}", self.symbol(effort), effort.wish);
            let limit = history.forgot(owed).then_some(CouldNotKnow);
            self.found(3, owed.to, "owed order told to nobody", limit.ok_or(what));
        }
    }

    /// A write reaches the broker only while its caller waits, and not across a sleep. An entry
    /// reaches it within `send_within`.
    pub(super) fn no_order_is_late(&mut self) {
        let history = self.history;
        for write in history.arrivals.iter().filter(|arrival| arrival.call.write) {
            let endpoint = write.call.endpoint;
            match history.sender(write) {
                None => self.broken(4, write.at, format_args!("nobody waited for this {endpoint}")),
                Some(by) if history.was_sent_after_sleep(by, write.at) => {
                    self.broken(4, write.at, format_args!("{} went after a sleep", by.symbol));
                }
                Some(_) => {}
            }
        }
        for order in history.orders.iter().filter(|order| order.side == Side::Buy) {
            let sent = history.arrived(order);
            let Some(by) = history.maker(order) else { continue };
            let waited = sent - history.handed_over(by, sent);
            if waited > OrderSettings::default().send_within && self.is_entry(order) {
                let what = format!("{} #{} after {waited:.3?}", order.symbol, order.number);
                let limit = history.passed_in_doubt(order, self.profile).then_some(CouldNotKnow);
                self.found(4, sent, "late entry", limit.ok_or(what));
            }
        }
    }
}

impl History {
    /// Whether another request for the same wish was open too, so that a send may be either's.
    fn has_twin(&self, attempt: &Attempt) -> bool {
        let of_the_wish = attempt.wish.into_iter().flat_map(|wish| self.attempts_of(wish));
        of_the_wish.filter(|it| it.action.is_write() && it.span.meets(attempt.span)).count() > 1
    }

    /// A write that was on the wire when the machine fell asleep arrives as soon as it wakes.
    fn was_sent_after_sleep(&self, attempt: &Attempt, arrived: At) -> bool {
        let left = arrived.saturating_sub(LATENCY);
        self.slept(Span::new(self.handed_over(attempt, arrived), left))
    }

    /// The latest that the daemon can have got the write that it sent at `sent`. A bot at a drop-in
    /// port may have been held up in its own login first.
    fn handed_over(&self, attempt: &Attempt, sent: At) -> At {
        let calls = self.arrivals_in(Span::new(attempt.span.from, sent)).iter();
        let logins = calls.filter(|it| !attempt.typed && it.call.lane.is_none());
        let ends =
            logins.map(|it| self.awake_after(it.at, it.delay().unwrap_or(seconds(30)) + LATENCY));
        // A request that is made as the machine falls asleep reaches the daemon when it wakes.
        let asked = self.awake_after(attempt.span.from, Duration::ZERO);
        ends.max().map_or(asked, |end| end.min(sent))
    }
}
