//! Questions about a history that several checks ask.

use std::time::Duration;

use mamori::notice::Topic;
use mamori::{Decimal, Lane, Side};
use mamori_testkit::Target;

use crate::history::{Arrival, At, Attempt, Booked, Effort, Fault, History, Span};
use crate::scenario::{Goal, Profile};

/// How long the daemon may go on distrusting a store that has failed.
const STORE_DOUBTED_FOR: Duration = Duration::from_millis(1200);

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

impl Effort {
    /// Whether it protects or reduces a position. A sale of more than is free does not.
    pub fn is_exit(&self) -> bool {
        match self.goal {
            Goal::Cancel | Goal::Close | Goal::CloseAll => true,
            Goal::Amend => self.side == Side::Sell && self.quantity <= self.before.held,
            _ => self.side == Side::Sell && self.quantity <= self.before.free,
        }
    }

    /// Whether it asks for an order of a given size.
    pub fn is_sized_order(&self) -> bool {
        matches!(self.goal, Goal::Trade { .. } | Goal::SellAll | Goal::Rest { .. })
    }
}

impl History {
    pub fn faults(&self, wanted: impl Fn(&Fault) -> bool) -> impl Iterator<Item = Span> {
        self.faults.iter().filter(move |(_, fault)| wanted(fault)).map(|(span, _)| *span)
    }

    pub fn outages(&self) -> impl Iterator<Item = Span> {
        self.faults(|fault| matches!(fault, Fault::Outage(..)))
    }

    /// The outages that fail the calls of one lane.
    pub fn outages_of(&self, lane: Lane) -> impl Iterator<Item = Span> {
        self.faults(move |fault| match fault {
            Fault::Outage(target, _) => [Target::Everything, Target::Lane(lane)].contains(target),
            _ => false,
        })
    }

    pub fn arrivals_in(&self, span: Span) -> &[Arrival] {
        let from = self.arrivals.partition_point(|arrival| arrival.at < span.from);
        let to = self.arrivals.partition_point(|arrival| arrival.at <= span.to);
        &self.arrivals[from..to.max(from)]
    }

    pub fn effort(&self, wish: usize) -> Option<&Effort> {
        self.efforts.iter().find(|effort| effort.wish == wish)
    }

    pub fn attempts_of(&self, wish: usize) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(move |attempt| attempt.wish == Some(wish))
    }

    /// The request that a write carries out.
    pub fn sender(&self, write: &Arrival) -> Option<&Attempt> {
        write.attempt.map(|index| &self.attempts[index])
    }

    /// When the last of a wish's requests that were open at `at` ended. A send may be any one's.
    pub fn last_to_leave(&self, attempt: &Attempt, at: At) -> At {
        let of_the_wish = attempt.wish.into_iter().flat_map(|wish| self.attempts_of(wish));
        let open = of_the_wish.filter(|it| it.span.holds(at));
        open.map(|it| it.span.to).fold(attempt.span.to, At::max)
    }

    /// The request that made an order.
    pub fn maker(&self, order: &Booked) -> Option<&Attempt> {
        self.sender(&self.arrivals[order.arrival])
    }

    pub fn arrived(&self, order: &Booked) -> At {
        self.arrivals[order.arrival].at
    }

    /// The writes that reached the broker for a wish.
    pub fn sends_of(&self, effort: &Effort) -> impl Iterator<Item = &Arrival> {
        let is_its = |it: &&Arrival| self.sender(it).is_some_and(|by| by.wish == Some(effort.wish));
        self.arrivals_in(effort.span).iter().filter(is_its)
    }

    /// The writes that reached the broker for one request.
    pub fn sends_for(&self, attempt: &Attempt) -> impl Iterator<Item = &Arrival> {
        let is_its = |it: &&Arrival| self.sender(it).is_some_and(|by| std::ptr::eq(by, attempt));
        self.arrivals_in(attempt.span).iter().filter(is_its)
    }

    /// The send by which a wish first took effect.
    pub fn landing(&self, effort: &Effort) -> Option<&Arrival> {
        self.sends_of(effort).filter(|it| it.landed.is_some()).min_by_key(|it| it.landed)
    }

    /// The orders that a wish made, in the order in which they were sent.
    pub fn orders_of(&self, wish: usize) -> Vec<&Booked> {
        let is_its = |it: &&Booked| self.maker(it).is_some_and(|by| by.wish == Some(wish));
        let mut orders = Vec::from_iter(self.orders.iter().filter(is_its));
        orders.sort_by_key(|order| order.arrival);
        orders
    }

    /// How much a wish traded or, for one that rests, the most that it had working at once.
    pub fn amount(&self, effort: &Effort) -> Decimal {
        let orders = self.orders_of(effort.wish);
        let working = |at| orders.iter().filter(move |it| it.is_working_at(at));
        match effort.goal {
            Goal::Rest { .. } => {
                let totals = orders.iter().map(|it| working(it.taken).map(|it| it.quantity).sum());
                totals.max().unwrap_or_default()
            }
            _ => orders.iter().map(|order| order.filled).sum(),
        }
    }

    /// When the machine has been awake for `time` since `at`. Its timers stand still in a sleep.
    pub fn awake_after(&self, at: At, time: Duration) -> At {
        let sleeps = self.faults(|fault| *fault == Fault::Sleep).filter(|sleep| sleep.from >= at);
        sleeps.fold(
            at + time,
            |end, sleep| if sleep.from <= end { end + sleep.length() } else { end },
        )
    }

    /// `span`, begun earlier by `time` of the machine's being awake.
    pub fn and_awake_before(&self, span: Span, time: Duration) -> Span {
        let sleeps = self.faults.iter().rev().filter(|(_, fault)| *fault == Fault::Sleep);
        sleeps.filter(|(sleep, _)| sleep.to <= span.from).fold(
            span.reaching_back(time),
            |span, (sleep, _)| {
                if span.holds(sleep.to) { span.reaching_back(sleep.length()) } else { span }
            },
        )
    }

    /// The times within `span` when some daemon was down.
    pub fn restarts(&self, span: Span) -> impl Iterator<Item = Span> {
        self.faults(|it| matches!(it, Fault::Down { .. })).filter(move |down| down.meets(span))
    }

    pub fn has_fault(&self, fault: &Fault, span: Span) -> bool {
        self.faults(|other| other == fault).any(|during| during.meets(span))
    }

    /// Whether a kill, or a stop while the store was failing, could have lost what was unsaved.
    pub fn forgot(&self, span: Span) -> bool {
        self.faults(|it| matches!(it, Fault::Down { killed: true, .. })).any(|it| it.meets(span))
            || self.restarts(span).any(|down| self.store_faltered(down))
    }

    /// Whether what happened at `at` may never have been saved.
    pub fn may_be_forgotten(&self, at: At) -> bool {
        let mut saved = self.awake_after(at, seconds(1));
        for fault in self.faults(|it| matches!(it, Fault::StoreCall | Fault::StoreDown)) {
            // The outbox tries a failed store less often than the journal does.
            if fault.from <= saved {
                saved = saved.max(self.awake_after(fault.to, seconds(6)));
            }
        }
        self.forgot(Span::new(at, saved))
    }

    pub fn store_faltered(&self, span: Span) -> bool {
        self.has_fault(&Fault::StoreCall, self.and_awake_before(span, STORE_DOUBTED_FOR))
    }

    pub fn slept(&self, span: Span) -> bool {
        self.faults(|fault| *fault == Fault::Sleep).any(|sleep| span.covers(sleep))
    }

    /// The most that a machine's clock can have moved between moments of `span`.
    pub fn most_by_the_clock(&self, span: Span) -> Duration {
        let forward_steps = self.faults.iter().filter_map(|(wrong, fault)| {
            let Fault::WrongClock(error) = fault else { return None };
            let at = if error.is_positive() { wrong.from } else { wrong.to };
            span.holds(at).then_some(error.unsigned_abs())
        });
        span.length() + forward_steps.sum::<Duration>()
    }

    /// Whether a clock was set so far forward within `span` that it looks like a sleep.
    pub fn clock_jumped(&self, span: Span) -> bool {
        self.most_by_the_clock(span) > span.length() + seconds(2)
    }

    pub fn clock_was_wrong(&self, span: Span) -> bool {
        self.faults(|it| matches!(it, Fault::WrongClock(_))).any(|wrong| wrong.meets(span))
    }

    /// Whether a notice since `from` names the symbol, or tells of an outage that it folds into.
    pub fn person_heard_of(&self, symbol: &str, from: At) -> bool {
        let name = format!("{symbol:?}");
        self.chat.iter().filter(|(at, _)| *at >= from).any(|(_, notice)| {
            notice.topic.incident().is_some() || format!("{:?}", notice.topic).contains(&name)
        })
    }

    /// Whether mamori could not tell a buy from the cover of a short: it said so, or the positions
    /// may not have shown a sale yet.
    pub fn passed_in_doubt(&self, buy: &Booked, profile: &Profile) -> bool {
        let sent = self.arrived(buy);
        let sale_is_unshown = self.attempts.iter().any(|it| {
            let is_sale = it.action.order().is_some_and(|order| order.side == Side::Sell);
            let is_recent = self.awake_after(it.span.to, seconds(70)) > sent;
            is_sale
                && it.symbol == buy.symbol
                && it.span.from < sent
                && (is_recent || it.is_unanswered())
        });
        let mut topics = self.chat.iter().flat_map(|(_, notice)| notice.topic.unfolded());
        topics.any(|topic| matches!(topic, Topic::PassedInDoubt { .. }))
            || self.may_be_forgotten(sent)
            || (sale_is_unshown
                && profile.capabilities.nets_positions
                && !profile.capabilities.reduce_only
                && !profile.caps_exits)
    }
}

/// The longest that mamori waits for the answer to a read or a login.
pub const READ_TIMEOUT: Duration = seconds(15);
