//! Promise 8: never worse than going direct. Promise 2 is part of it: an exit that is blocked or
//! swallowed lands later than direct, or not at all.

use std::time::Duration;

use mamori::{Decimal, Side};

use super::Limit::{self, *};
use super::evidence::seconds;
use super::{Checker, first_of};
use crate::history::{Attempt, Effort, Fault, History, Span};
use crate::scenario::{Goal, Retry};

/// What mamori may add to an exit: its journal, a read of the positions, and a slot to send in.
pub const OVERHEAD: Duration = seconds(2);

const CASES: &str = "Final positions";
const WISHES: &str = "Wishes";
const EXITS: &str = "Exits that both plays began at the same moment";

impl Checker<'_> {
    pub(super) fn never_worse_than_direct(&mut self) {
        let (scenario, history) = (self.scenario, self.history);
        let own_failure =
            |it: &Fault| matches!(it, Fault::Down { .. } | Fault::StoreCall | Fault::Panic);
        let group = match history.faults(own_failure).next() {
            Some(_) => "with faults of mamori's own",
            None => "with the same faults",
        };
        for (index, case) in scenario.cases.iter().enumerate() {
            if case.broker != self.broker {
                continue;
            }
            let efforts = history.efforts.iter().filter(|it| self.case(it) == index);
            let efforts = Vec::from_iter(efforts);
            let violations = self.tally.violations.len();
            let limits = Vec::from_iter(efforts.iter().filter_map(|it| self.compare(it)));

            self.count_harm(group, index);

            let wanted = self.wanted(index);
            let ours = (self.final_position(history, index) - wanted).abs();
            let theirs = (self.final_position(self.direct, index) - wanted).abs();
            let mut count = |name: &str, holds: bool| {
                self.tally.count(CASES, format_args!("{group}: {name}"), holds.into());
            };
            count("all", true);
            count("wrong direct", !theirs.is_zero());
            count("wrong through mamori", !ours.is_zero());
            if ours > theirs {
                let why = match limits.first() {
                    _ if self.tally.violations.len() > violations => "a violation".to_owned(),
                    Some(limit) => format!("{limit:?}"),
                    None if efforts.iter().any(|it| self.ended_short(it)) => {
                        "the broker cancelled the rest".to_owned()
                    }
                    None if efforts.iter().any(|it| self.went_unconfirmed(it)) => {
                        format!("{RefusedEntry:?}")
                    }
                    None if efforts.iter().any(|it| history.amount(it) > it.quantity) => {
                        "a second order, within the limits".to_owned()
                    }
                    None if efforts.iter().any(|it| self.asked_for_less(it)) => {
                        "a read misled its bot".to_owned()
                    }
                    None if efforts.iter().any(|it| self.met_own_resting_order(it)) => {
                        "an order that its bot had given up was in the way".to_owned()
                    }
                    None if self.direct_erred(index) => "direct's errors offset".to_owned(),
                    None => {
                        let what = format!("{} ends {ours} off, and direct {theirs}", case.symbol);
                        self.broken(8, history.end, what);
                        "a violation".to_owned()
                    }
                };
                self.tally.count(CASES, format_args!("{group}: further off than direct: {why}"), 1);
            }
        }
    }

    /// Counts the two sorts of harm that cost money, in each play.
    fn count_harm(&mut self, group: &str, case: usize) {
        for (play, history) in [("direct", self.direct), ("through mamori", self.history)] {
            let efforts = Vec::from_iter(history.efforts.iter().filter(|it| self.case(it) == case));
            let orders = efforts.iter().filter(|it| it.is_sized_order());
            let exits = efforts.iter().filter(|it| it.is_exit());
            for (name, count) in [
                ("orders wished for", orders.clone().count()),
                (
                    "orders done more than once",
                    orders.filter(|it| history.amount(it) > it.quantity).count(),
                ),
                ("exits wished for", exits.clone().count()),
                (
                    "exits that never landed",
                    exits.filter(|it| history.landing(it).is_none()).count(),
                ),
            ] {
                self.tally.count(WISHES, format_args!("{group}: {name}, {play}"), count);
            }
        }
    }

    /// Judges one wish, and gives the limit by which it changed the position for the worse.
    fn compare(&mut self, ours: &Effort) -> Option<Limit> {
        let history = self.history;
        let theirs = self.direct.effort(ours.wish)?;
        let our_landing = history.landing(ours).and_then(|it| it.landed);
        let their_landing = self.direct.landing(theirs).and_then(|it| it.landed);
        let is_same_exit = ours.is_exit() && ours.began_awake == theirs.began_awake;

        let (finding, cause) = match (our_landing, their_landing) {
            (None, Some(_)) if self.is_moot(ours) => return None,
            (None, Some(_)) if ours.is_exit() => ("exit missed", self.why_missed(ours, theirs)),
            (None, Some(_)) => {
                ("entry missed", Ok(self.replay_limit(ours).unwrap_or(RefusedEntry)))
            }
            (Some(our_landing), Some(their_landing)) if is_same_exit => {
                let is_late = our_landing > their_landing + OVERHEAD;
                let verdict = match their_landing > our_landing + OVERHEAD {
                    true => "landed sooner through mamori",
                    false if is_late => "landed later through mamori",
                    false => "landed within 2 s of each other",
                };
                self.tally.count(EXITS, verdict, 1);
                if is_late {
                    let cause = self.why_delayed(ours, theirs, our_landing);
                    self.report(ours, "exit later than direct", cause);
                }
                ("more traded than direct", self.why_too_much(ours, theirs)?)
            }
            (Some(_), _) => {
                self.tally.count(EXITS, "landed through mamori alone", is_same_exit.into());
                ("more traded than direct", self.why_too_much(ours, theirs)?)
            }
            (None, None) => return None,
        };
        if finding == "exit missed" {
            self.tally.count(EXITS, "landed direct alone", is_same_exit.into());
        }
        self.report(ours, finding, cause)
    }

    fn report(
        &mut self,
        of: &Effort,
        finding: &str,
        cause: Result<Limit, String>,
    ) -> Option<Limit> {
        let limit = cause.as_ref().ok().copied();
        let cause = cause.map_err(|why| format!("{} wish {}: {why}", self.symbol(of), of.wish));
        self.found(8, of.span.from, finding, cause);
        limit
    }

    /// Whether a wish that never landed had nothing left to do, or its bot was misled by a read.
    fn is_moot(&self, effort: &Effort) -> bool {
        let is_gone = match effort.goal {
            Goal::Amend | Goal::Cancel => !self.target_is_working(effort),
            Goal::Close | Goal::CloseAll => [effort.before, effort.after]
                .iter()
                .any(|it| it.free != it.held || it.held <= Decimal::ZERO),
            _ => effort.is_exit() && effort.after.free < effort.quantity,
        };
        is_gone || effort.done_by_reading
    }

    /// Whether the order that an amendment or a cancel names was still working at its end.
    fn target_is_working(&self, effort: &Effort) -> bool {
        let history = self.history;
        let earlier = history.efforts.iter().filter(|it| it.script == effort.script);
        let mut earlier = earlier.filter(|it| it.wish < effort.wish).rev();
        // The bot knows the id of the last wish that it saw succeed.
        let named = earlier.find(|it| {
            let heard = history
                .attempts_of(it.wish)
                .any(|it| it.action.is_write() && it.is_done() && it.abandoned.is_none());
            // A wish that was answered with an earlier one's order has none of its own.
            let has_id = matches!(it.goal, Goal::Rest { .. }) && heard;
            has_id || ((heard || it.done_by_reading) && !history.orders_of(it.wish).is_empty())
        });
        let mut orders = named.map(|it| history.orders_of(it.wish)).unwrap_or_default();
        if let Some(named) = named.filter(|_| orders.is_empty()) {
            let successes = history.attempts_of(named.wish).filter(|it| it.is_done());
            orders.extend(successes.filter_map(|it| Some(self.earlier_order(named, it)?.0)));
        }
        !orders.is_empty() && orders.iter().all(|order| order.is_working_at(effort.span.to))
    }

    fn why_missed(&self, ours: &Effort, theirs: &Effort) -> Result<Limit, String> {
        let history = self.history;
        if history.attempts_of(ours.wish).any(|it| it.action.is_write() && it.is_done()) {
            return self.replay_limit(ours).ok_or_else(|| "it was called done".to_owned());
        }
        let cause = self.why_delayed(ours, theirs, ours.span.to)?;
        // A notice like one of a moment ago is held back.
        let lately = history.and_awake_before(ours.span, seconds(300));
        let is_told = history.person_heard_of(self.symbol(ours), lately.from)
            || history.forgot(ours.span.extended(seconds(150)));
        match cause {
            Hold if !is_told => Err("it was held until its bot left, and nobody heard".to_owned()),
            cause => Ok(cause),
        }
    }

    /// `None` unless a wish did more than was wanted, and more than direct from the same start.
    fn why_too_much(&self, ours: &Effort, theirs: &Effort) -> Option<Result<Limit, String>> {
        let (history, direct) = (self.history, self.direct);
        let start = |it: &Effort| (it.before, it.believed, it.quantity, it.began_awake);
        let wanted = if ours.is_sized_order() { ours.quantity } else { ours.before.held };
        let (amount, direct_amount) = (history.amount(ours), direct.amount(theirs));
        let makes_orders = !matches!(ours.goal, Goal::Amend | Goal::Cancel);
        if !makes_orders || amount <= wanted.max(direct_amount) || start(ours) != start(theirs) {
            return None;
        }
        let fates = |history: &History, effort| {
            let landed = history.sends_of(effort).filter(|it| it.landed.is_some());
            Vec::from_iter(landed.map(|it| it.fate))
        };
        let (our_fates, their_fates) = (fates(history, ours), fates(direct, theirs));
        // A bot that reconciles acts on what the lists show at the moment of its read.
        let misread = self.habits(ours).retry == Retry::Reconcile && self.lists_were_stale(ours);
        let landing = direct.landing(theirs).map(|it| it.at);
        // The direct bot sent it as often, and only the broker's refusal saved it.
        let direct_sent_again = direct.sends_of(theirs).any(|it| {
            let was_turned_down = it.was_answered() || it.fate.accepted;
            it.landed.is_none() && (was_turned_down || landing.is_some_and(|at| it.at > at))
        });
        // The direct bot never learnt of its order, and only ran out of tries before it sent another.
        let direct_ran_out = !direct.attempts_of(theirs.wish).any(Attempt::is_done);
        let asked_again =
            history.attempts_of(ours.wish).filter(|it| it.action.is_write()).count() > 1;
        let met_other_faults = our_fates.first() != their_fates.first()
            || (our_fates.len() == their_fates.len() && our_fates != their_fates)
            || history.outages().any(|outage| outage.meets(ours.span))
            || history.clock_was_wrong(ours.span)
            || self.was_interrupted(ours)
            || direct_sent_again
            || (direct_ran_out && asked_again)
            || misread;
        let cause = first_of([
            (DaemonDown, history.restarts(ours.span).next().is_some()),
            (CouldNotKnow, history.has_fault(&Fault::Panic, ours.span)),
            (LeftOpen, history.attempts_of(ours.wish).any(|it| it.abandoned.is_some())),
            (Chance, met_other_faults),
        ]);
        Some(cause.ok_or_else(|| format!("{amount} for {wanted}, and direct {direct_amount}")))
    }

    fn lists_were_stale(&self, effort: &Effort) -> bool {
        let others = self.history.orders.iter().filter(|it| {
            it.symbol == self.symbol(effort) && self.history.arrived(it) < effort.span.from
        });
        others
            .map(|it| Span::new(it.taken, it.listed.max(it.changed)))
            .any(|it| it.meets(effort.span))
    }

    /// Whether the bot broke off its first try sooner than mamori may take over it.
    pub(super) fn was_interrupted(&self, effort: &Effort) -> bool {
        let mut wishes = self.scenario.scripts[effort.script].wishes.iter();
        wishes.any(|wish| wish.number == effort.wish && wish.interrupted_after.is_some())
    }

    /// What the case's bots would hold had every wish that they began been done once.
    fn wanted(&self, case: usize) -> Decimal {
        let scripts = self.scenario.scripts.iter().filter(|script| script.case == case);
        let wanted = scripts.map(|script| {
            let was_begun = |wish| self.history.effort(wish).or(self.direct.effort(wish)).is_some();
            let last = script.wishes.iter().rposition(|wish| was_begun(wish.number));
            let wishes = script.wishes.iter().take(last.map_or(0, |last| last + 1));
            wishes.fold(script.held, |held, wish| match wish.goal {
                Goal::Trade { side, quantity, .. } => held + side.signed(quantity),
                Goal::SellAll | Goal::Close | Goal::CloseAll => Decimal::ZERO,
                Goal::Rest { .. } | Goal::Amend | Goal::Cancel => held,
            })
        });
        wanted.sum()
    }

    /// The position once every order has ended, without the simulation's own last entry.
    fn final_position(&self, history: &History, case: usize) -> Decimal {
        let case = &self.scenario.cases[case];
        let orders = history.orders.iter().filter(|order| {
            order.symbol == case.symbol && history.maker(order).is_none_or(|by| by.wish.is_some())
        });
        case.held + orders.map(|order| order.side.signed(order.filled)).sum::<Decimal>()
    }

    /// Whether an entry was refused for so long that its bot gave up without learning of its order.
    fn went_unconfirmed(&self, effort: &Effort) -> bool {
        let attempts = || self.history.attempts_of(effort.wish).filter(|it| it.action.is_write());
        let was_refused =
            attempts().any(|it| !it.is_done() && self.history.sends_for(it).next().is_none());
        effort.side == Side::Buy
            && was_refused
            && !attempts().any(|it| it.is_done() && it.abandoned.is_none())
    }

    /// Whether a bot that reconciles took a late or partial fill of another order for this one's.
    fn asked_for_less(&self, effort: &Effort) -> bool {
        let mut orders = self.history.attempts_of(effort.wish).filter_map(|it| it.action.order());
        let is_less = effort.done_by_reading || orders.any(|it| it.quantity < effort.quantity);
        is_less && self.history.amount(effort) < effort.quantity && self.lists_were_stale(effort)
    }

    fn met_own_resting_order(&self, effort: &Effort) -> bool {
        let is_reserved = effort.before.free < effort.before.held;
        effort.side == Side::Sell && is_reserved && self.history.landing(effort).is_none()
    }

    fn ended_short(&self, effort: &Effort) -> bool {
        let orders = self.history.orders_of(effort.wish);
        orders.iter().any(|order| order.status.is_void() && !order.filled.is_zero())
    }

    /// Whether some wish of a case went otherwise than wanted in the direct play too.
    fn direct_erred(&self, case: usize) -> bool {
        let direct = self.direct;
        let mut efforts = direct.efforts.iter().filter(|it| self.case(it) == case);
        efforts.any(|it| match it.goal {
            Goal::Rest { .. } | Goal::Amend | Goal::Cancel => {
                it.after.working > 0 && it.goal == Goal::Cancel
            }
            _ => direct.amount(it) != it.quantity,
        })
    }
}
