//! Promise 3: the status page is green only when nothing needs a person.
//!
//! What needs a person is judged from the faults, the bots' requests and the broker's books, and
//! never from what the daemon says of itself.

use std::time::Duration;

use mamori::Side;
use mamori_testkit::{Mishap, Target};

use super::Checker;
use super::Limit::CouldNotKnow;
use super::evidence::seconds;
use crate::history::{Action, At, Attempt, Fault, GreenPage, History, Span, Told};

/// An idle daemon tries its store this often, and one on a shared store sees a halt sooner.
const STORE_NOTICED_WITHIN: Duration = seconds(40);
/// An order is listed as unresolved once it has been owed for 30 s.
const OWED_FOR: Duration = seconds(31);

impl Checker<'_> {
    pub(super) fn green_means_that_nothing_needs_a_person(&mut self) {
        let (history, broker) = (self.history, self.broker);
        let pages = Vec::from_iter(history.green_pages.iter().filter(|it| it.broker == broker));
        self.tally.count("Status page", "looks that found it green", pages.len());
        for (during, fault) in &history.faults {
            let Some(need) = history.need_in_fault(*during, fault, &pages) else { continue };
            self.broken(3, need.at, format_args!("the page was green during {fault:?}"));
        }
        for (index, attempt) in history.attempts.iter().enumerate() {
            let Some((what, need)) = self.need_after(attempt) else { continue };
            let need = Span::new(need.from, need.to.min(history.next_touch(index)));
            self.tally.count("Status page", what, usize::from(need.from < need.to));
            let is_wrong = |page: &&&GreenPage| {
                page.daemon == attempt.daemon && need.from < page.at && page.at < need.to
            };
            if let Some(page) = pages.iter().find(is_wrong) {
                // A clock that jumps ahead looks like a sleep, in which `replay_for` runs on.
                let jumped = history.clock_jumps(Span::new(attempt.span.from, page.at));
                let has_run_out = attempt.is_unanswered()
                    && attempt.span.to + self.scenario.replay_for <= page.at + jumped;
                let is_lost = history.may_be_forgotten(attempt.span.to)
                    || history.forgot(attempt.span)
                    || has_run_out;
                let detail = format!("{} {} at {:.3?}", attempt.symbol, attempt.action, need.from);
                let limit = is_lost.then_some(CouldNotKnow).ok_or(detail);
                self.found(3, page.at, &format!("green page above {what}"), limit);
            }
        }
    }

    /// Why a request leaves something for a person, and for how long if its bot does nothing more.
    fn need_after(&self, attempt: &Attempt) -> Option<(&'static str, Span)> {
        let history = self.history;
        let effort = history.effort(attempt.wish?)?;
        let writes = || history.attempts_of(effort.wish).filter(|it| it.action.is_write());
        let ended = attempt.span.to;
        match (&attempt.action, &attempt.told) {
            (Action::Order(order), Told::HungUp | Told::Unknown(_)) => {
                let has_landed = history.sends_for(attempt).any(|send| send.landed.is_some());
                let is_owed = has_landed && writes().count() == 1 && order.side == Side::Buy;
                let owed = Span::new(history.awake_after(ended, OWED_FOR), ended);
                let owed = owed.extended(self.scenario.replay_for);
                is_owed.then_some(("an order that its bot does not know of", owed))
            }
            (Action::Order(_) | Action::Close, Told::No(_)) => {
                let was_sent = history.sends_for(attempt).next().is_some();
                let is_left_open = effort.is_exit()
                    && effort.is_sized_order()
                    && effort.after.held == effort.before.held
                    && effort.before.working == 0
                    && effort.after.working == 0
                    && effort.after.held.is_sign_positive()
                    && writes().all(|write| matches!(write.told, Told::No(_)));
                let open = Span::moment(ended).extended(seconds(3600));
                (was_sent && is_left_open).then_some(("an exit that failed", open))
            }
            _ => None,
        }
    }
}

impl History {
    /// The first green page that came when `fault` had lasted long enough to be noticed.
    fn need_in_fault<'a>(
        &self,
        during: Span,
        fault: &Fault,
        pages: &[&'a GreenPage],
    ) -> Option<&'a GreenPage> {
        let is_noticed = |at: At| match fault {
            Fault::Outage(Target::Everything, mishap) => {
                *mishap != Mishap::RateLimit && self.had_time_to_notice(during, at)
            }
            Fault::Halt | Fault::StoreDown => {
                self.awake_after(during.from, STORE_NOTICED_WITHIN) <= at
            }
            _ => false,
        };
        let inside = |page: &&GreenPage| during.from < page.at && page.at < during.to;
        pages.iter().copied().filter(inside).find(|page| is_noticed(page.at))
    }

    /// How far a clock has jumped ahead in `span`. One that was behind does so when it is put right.
    fn clock_jumps(&self, span: Span) -> Duration {
        let jump = |(during, fault): &(Span, Fault)| {
            let Fault::WrongClock(error) = fault else { return None };
            let at = if error.is_positive() { during.from } else { during.to };
            span.holds(at).then(|| error.unsigned_abs())
        };
        self.faults.iter().filter_map(jump).sum()
    }

    /// When a bot or the broker next did something that may have settled what a request left.
    fn next_touch(&self, index: usize) -> At {
        let attempt = &self.attempts[index];
        let others = self.attempts.iter().enumerate().filter(|(other, it)| {
            let concerns_it = it.symbol == attempt.symbol || it.action == Action::CloseAll;
            // A bot learns of a lost order by reading, but no read makes up for a failed exit.
            let counts = it.action.is_write() || (attempt.is_unanswered() && it.wish.is_some());
            *other != index && concerns_it && counts && it.span.to >= attempt.span.from
        });
        let changes = self.orders.iter().filter(|order| {
            order.symbol == attempt.symbol
                && order.changed > attempt.span.from
                && (order.status.is_void()
                    || self.maker(order).is_none_or(|by| !std::ptr::eq(by, attempt)))
        });
        let times = others.map(|(_, it)| it.span.from).chain(changes.map(|order| order.changed));
        times.min().unwrap_or(self.end)
    }
}
