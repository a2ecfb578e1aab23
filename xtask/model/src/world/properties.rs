//! What must always hold. Each check lets a case pass only under a named [`Limit`].

use mamori_machine::orders::Send;
use mamori_model::{Accepted, Outcome, Side};

use super::limits::{Limit, Notice};
use super::request::has;
use super::{Run, World};
use crate::broker::Order;
use crate::scenario::Outage;
use crate::time::{JOURNAL_WAIT, LONGEST_HOLD, Millis};

/// How long a caller waits at most: the hold, and then tries and searches of its own.
const LONGEST_WAIT: Millis = LONGEST_HOLD + 30_000;

/// Something that holds in every state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Property {
    /// One wish has one live order.
    OneOrder,
    /// No request is answered with a success that is not its own wish's.
    OwnSuccess,
    /// An exit beside an owed one never takes the position past zero.
    NoCrossing,
    /// Nothing is sent before its claim, but an exit that has waited for the journal.
    ClaimedFirst,
    /// Nothing is sent, or answered, for a caller that has left.
    CallerPresent,
    /// Every caller is answered in the end.
    Answered,
    /// The machine never panics, and never keeps time from moving on.
    NoSpin,
    /// Where a limit has a notice, a person gets it.
    PersonTold,
}

impl Property {
    /// Every property.
    pub const ALL: [Self; 8] = [
        Self::OneOrder,
        Self::OwnSuccess,
        Self::NoCrossing,
        Self::ClaimedFirst,
        Self::CallerPresent,
        Self::Answered,
        Self::NoSpin,
        Self::PersonTold,
    ];
}

impl World {
    /// When the caller that has waited longest must have its answer.
    pub fn answer_due(&self) -> Option<Millis> {
        self.asked().find(|(_, it)| it.connected).map(|(_, it)| it.asked + LONGEST_WAIT)
    }
}

impl Run<'_> {
    fn require(&mut self, property: Property, limit: Option<Limit>, how: impl FnOnce() -> String) {
        match limit {
            Some(limit) => self.reach_limit(limit),
            None => self.violate(property, how()),
        }
    }

    /// Two orders, in the order in which their tries left.
    fn in_turn(&self, this: usize, that: usize) -> (usize, usize) {
        let turn = |index: usize| {
            let ticket = &self.world.broker.orders[index].ticket;
            (ticket.departed, ticket.request, index)
        };
        if turn(this) < turn(that) { (this, that) } else { (that, this) }
    }

    /// The broker has taken an order.
    pub fn check_one_order(&mut self, new: usize) {
        for other in 0..new {
            let (first, second) = self.in_turn(other, new);
            let orders = &self.world.broker.orders;
            // What is left of an exit that has ended must go again.
            let spent =
                |it: &Order| it.is_void() || (it.side == Side::Sell && it.ended_partly_filled());
            if orders[first].wish == orders[second].wish
                && !spent(&orders[first])
                && !spent(&orders[second])
            {
                let limit = self.limit_of_second_order(first, second);
                let how = || format!("o{first} and o{second} are live for one wish");
                self.require(Property::OneOrder, limit, how);
                self.expect_notice_of_double(limit);
            }
        }
    }

    /// An order may have filled.
    pub fn check_position(&mut self, filled: usize) {
        let orders = &self.world.broker.orders;
        let sold = |order: &Order| order.side == Side::Sell && order.filled > 0;
        if self.world.broker.position() >= 0 || !sold(&orders[filled]) {
            return;
        }
        let others = (0..orders.len()).filter(|&other| other != filled && sold(&orders[other]));
        let pairs = others.map(|other| self.in_turn(other, filled));
        let beside_owed = |&(first, second): &(usize, usize)| {
            let (first, second) = (orders[first].ticket.request, orders[second].ticket.request);
            first == second
                || self.world.request(second).is_some_and(|it| has(it.before.owed, first))
        };
        for (first, second) in pairs.filter(beside_owed).collect::<Vec<_>>() {
            let limit = self.limit_of_crossing(first, second);
            let how = || format!("o{second} went beside the owed o{first}, and they crossed zero");
            self.require(Property::NoCrossing, limit, how);
        }
    }

    /// A request is answered with a success.
    pub fn check_success(&mut self, index: usize, accepted: &Accepted) {
        let (world, script) = (&self.world, &self.scenario.script);
        let Some(request) = world.request(index).filter(|it| it.connected && it.answer.is_none())
        else {
            return self.violate(Property::CallerPresent, format!("request {index} has gone"));
        };
        let Some(given) = world.broker.index_of(&accepted.receipt) else {
            return self.violate(Property::OwnSuccess, "the broker has no such order".into());
        };
        if request.left_open {
            return;
        }
        let (ask, order) = (&script[index], &world.broker.orders[given]);
        let could_read = order.is_listed(request.asked)
            && !matches!(world.outage, Some((Outage::ReadsFail(_), _)));
        let replayed = accepted.outcome == Outcome::Replayed && ask.key.is_none();
        if replayed && order.is_void() && could_read {
            return self.violate(Property::OwnSuccess, format!("o{given} came to nothing"));
        }
        let holder = world.asked().find(|&(other, it)| {
            it.answer == Some(given)
                && (it.heard || it.is_listening())
                && script[other].wish != ask.wish
        });
        if let Some((holder, _)) = holder {
            let limit = self.limit_of_shared_success(holder, index);
            if limit == Some(Limit::AnswerNotSaved) && ask.is_exit() && ask.size.is_some() {
                self.world.notices.expect(Notice::ExitReplayed, self.world.now);
            }
            let how = || format!("requests {holder} and {index} both have o{given}");
            self.require(Property::OwnSuccess, limit, how);
        } else if order.wish != ask.wish {
            let limit = self.limit_of_anothers_success(given, index);
            let how = || format!("request {index} has o{given}, which is another wish's");
            self.require(Property::OwnSuccess, limit, how);
            if limit == Some(Limit::JustSeen) && ask.size.is_some() {
                self.world.notices.expect(Notice::ExitReplayed, self.world.now);
            }
            self.hand_over(given, ask.wish);
        }
    }

    /// An order now serves a wish that looks the same, which gives up any order that it is owed.
    fn hand_over(&mut self, given: usize, wish: u8) {
        let orders = &mut self.world.broker.orders;
        let previous = orders[given].wish;
        for order in orders.iter_mut().filter(|order| order.wish == wish) {
            order.wish = previous;
        }
        orders[given].wish = wish;
    }

    /// The machine asks for a try.
    pub fn check_send(&mut self, index: usize, send: &Send) {
        let (world, ask) = (&self.world, &self.scenario.script[index]);
        let Some(request) = world.request(index).filter(|it| it.connected && it.answer.is_none())
        else {
            return self.violate(Property::CallerPresent, format!("request {index} has gone"));
        };
        let journalled = match &request.claim {
            Some((id, _)) if !send.attempt.copy => world.store.get(id).is_some(),
            _ => world.store.rows().any(|row| row.intent().quantity == ask.size.map(Into::into)),
        };
        let waited = request.claim.as_ref().is_some_and(|&(_, failed)| failed)
            || world.now >= request.asked + JOURNAL_WAIT
            || send.attempt.copy;
        let cannot_add = ask.is_exit() || send.reduce_only;
        let goes_without = waited && cannot_add;
        if !journalled && !goes_without {
            let how = format!("request {index} is sent, and the store does not have it");
            self.violate(Property::ClaimedFirst, how);
        }
    }

    /// Time has moved on.
    pub fn check_deadlines(&mut self) {
        let has_come = |time: Option<Millis>| time.is_some_and(|time| time <= self.world.now);
        if has_come(self.world.answer_due()) {
            self.violate(Property::Answered, "a caller is still waiting".into());
        } else if has_come(self.world.notices.due()) {
            self.violate(Property::PersonTold, format!("{:?}", self.world.notices));
        }
    }
}
