//! What time does to a record: for how long it is owed, holds others back, and stays open.

use std::time::Duration;

use mamori_model::Action;

use super::record::{Record, Reply, Standing};
use super::wish::is_idempotent;
use super::{Moment, OrderState, Rules, Tick};

/// A write that has had no answer for this long is searched for, and its caller may have given up.
pub const SILENCE: Duration = Duration::from_secs(2);
/// An owed order is told to a person after this long.
pub const OWED_TOLD_AFTER: Duration = Duration::from_secs(30);
/// A bot's retry loop may not know yet what another part of it has seen.
pub const SEEN_GRACE: Duration = Duration::from_secs(10);
/// The longest hold, for when no search succeeds.
pub const LONGEST_HOLD: Duration = Duration::from_secs(120);
const DAY: Duration = Duration::from_secs(86_400);
/// How long a rejected order is watched for beyond `listing_lag`.
const WATCH_BEYOND_LAG: Duration = Duration::from_secs(60);
/// How long a retry's own client id names its order: as long as brokers let an order rest.
const ALIAS_DAYS: u32 = 90;
const ENDED_ALIAS_DAYS: u32 = 7;

/// How far an outcome is owed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owing {
    /// It is replayed to the same wish, and bears on its service's other orders.
    Blocking,
    /// It is an unseen entry that is only replayed to the same wish.
    Lingering,
}

/// Something that falls due by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    DropDebt,
    Search,
    EndHold,
    Alert,
    Close,
}

impl Record {
    pub fn owing(&self, rules: &Rules, now: Moment) -> Option<Owing> {
        self.debt()?;
        let runs = |end: Option<Tick>| end.is_none_or(|end| end > now.tick);
        if runs(self.block_ends(rules, now)) {
            Some(Owing::Blocking)
        } else {
            runs(self.debt_ends(rules, now)).then_some(Owing::Lingering)
        }
    }

    /// Whether its service has seen it, and long enough ago for its retry loop to know.
    pub fn has_been_seen(&self, now: Moment) -> bool {
        let seen = self.debt().and_then(|debt| debt.seen);
        seen.is_some_and(|seen| now.when(seen, SEEN_GRACE) <= now.tick)
    }

    /// When it stops being [`Owing::Blocking`]. That has no date while the outcome is unknown.
    pub fn block_ends(&self, rules: &Rules, now: Moment) -> Option<Tick> {
        let Some(debt) = self.debt().filter(|_| self.may_be_retried()) else {
            return Some(now.tick);
        };
        let seen = debt.seen.filter(|_| self.exit).map(|seen| now.when(seen, SEEN_GRACE));
        let known = match self.state {
            OrderState::Sending | OrderState::Unknown(_) => None,
            OrderState::Failed(_) => Some(self.watch_ends(rules, now)),
            _ => [Some(debt.since), Some(self.since), debt.refused, self.news_since]
                .into_iter()
                .flatten()
                .map(|start| now.when(start, rules.settings.replay_for))
                .max(),
        };
        seen.into_iter().chain(known).min()
    }

    pub fn debt_ends(&self, rules: &Rules, now: Moment) -> Option<Tick> {
        let unseen_entry = self.is_likely_entry()
            && self.intent.action == Action::Place
            && !self.is_watched()
            && self.may_be_retried()
            && self.debt().is_some_and(|debt| debt.seen.is_none());
        let lingers = unseen_entry.then(|| now.when_wall(rules.day_ends(self.day, &self.intent)));
        self.block_ends(rules, now).map(|end| end.max(lingers.unwrap_or(end)))
    }

    fn may_be_retried(&self) -> bool {
        !self.marks.reversed && (self.may_be_live() || self.may_turn_up() || self.is_watched())
    }

    /// Whether it has lapsed and is still watched for. A cancel that turns up does no harm.
    fn may_turn_up(&self) -> bool {
        self.state == OrderState::Lapsed && self.intent.action != Action::Cancel
    }

    /// When the last thing that could have made an order happened, as far as anyone waits for it.
    pub fn doubt_began(&self) -> Option<Tick> {
        match self.state {
            OrderState::Sending => self.caller_left(),
            OrderState::Unknown(_) => {
                let failed = self.flights.failed.max(Some(self.since.tick));
                // A try that times out after its caller has left does not start the wait again.
                let left =
                    self.caller_left().filter(|&left| Some(left) >= self.flights.last_departed);
                failed.into_iter().chain(left).min()
            }
            _ => self.is_watched().then_some(self.since.tick),
        }
    }

    /// A search that begins from this time on, and finds nothing, ends the hold.
    pub fn listed_by(&self, rules: &Rules) -> Option<Tick> {
        self.doubt_began().map(|began| began + rules.listing_lag())
    }

    /// Whether it may be live and unlisted, so that a second send must wait.
    pub fn holds(&self) -> bool {
        !self.marks.hold_over && (self.state.is_pending() || self.is_watched())
    }

    fn hold_ends(&self) -> Option<Tick> {
        let failed = matches!(self.state, OrderState::Unknown(_)).then_some(self.since.tick);
        let began = self.caller_left().into_iter().chain(failed).min()?;
        (self.holds() && self.state.is_pending()).then(|| began + LONGEST_HOLD)
    }

    pub fn watch_ends(&self, rules: &Rules, now: Moment) -> Tick {
        now.when(self.since, rules.listing_lag().saturating_add(WATCH_BEYOND_LAG))
    }

    fn alert_at(&self, rules: &Rules, now: Moment) -> Option<Tick> {
        let debt = self.debt().filter(|_| !self.marks.alerted)?;
        let long_owed = now.when(debt.since, OWED_TOLD_AFTER);
        match self.state {
            // The search gets its usual time before anyone is woken.
            OrderState::Unknown(_) if self.search.is_resting() => {
                Some(now.when(self.at, rules.deadline).min(long_owed))
            }
            OrderState::Unknown(_) | OrderState::Sending => Some(long_owed),
            _ => {
                let blocks = self.stands() && !is_idempotent(&self.intent) && !rules.observing;
                // A sleep or a stop can outlast the block, and its bot knows no more for that.
                let is_unknown_to_bot = self.may_be_retried()
                    && debt.seen.is_none()
                    && rules.settings.replay_for > OWED_TOLD_AFTER;
                let is_news = is_unknown_to_bot || Some(long_owed) < self.block_ends(rules, now);
                (blocks && is_news).then_some(long_owed)
            }
        }
    }

    /// When it will bear on nothing. That has no date while it waits for a caller or the broker.
    pub fn closes_at(&self, rules: &Rules, now: Moment) -> Option<Tick> {
        if self.reply == Reply::Awaited || self.state.is_pending() || self.flights.running > 0 {
            return None;
        }
        let accepted = self.receipt().is_some();
        let aliased = accepted || matches!(self.state, OrderState::Repeated { .. });
        let may_rest = self.standing().map_or(self.intent.rests, |it| it == Standing::Working);
        let alias_days = if may_rest { ALIAS_DAYS } else { ENDED_ALIAS_DAYS };
        let reasons = [
            self.debt_ends(rules, now),
            self.may_turn_up().then(|| now.when(self.since, DAY)),
            self.is_watched().then(|| self.watch_ends(rules, now)),
            (self.daily && accepted).then(|| now.when_wall(rules.day_ends(self.day, &self.intent))),
            (self.alias.is_some() && aliased).then(|| now.when(self.at, DAY * alias_days)),
            self.search.double_listed_by.map(|at| at + LONGEST_HOLD),
            self.opposes_until.filter(|_| may_rest).map(|until| now.when_wall(until)),
        ];
        reasons.into_iter().flatten().max()
    }

    /// What its own daemon must do next, and when. Each chore makes itself unnecessary.
    pub fn next_chore(&self, rules: &Rules, now: Moment) -> Option<(Tick, Chore)> {
        // Only this daemon knows that it has sent an exit beside it, whoever has it or closed it.
        if !self.open || !rules.is_ours(&self.daemon) {
            let read_at = self.search.sent_beside.as_ref().and(self.search_at(rules))?;
            return Some((read_at.max(now.tick), Chore::Search));
        }
        let alert_at = self.alert_at(rules, now);
        // A person is told of an owed order before its debt is dropped.
        let told_debt = self.debt().filter(|_| !self.stands() || alert_at.is_none());
        let chores = [
            (told_debt.and(self.debt_ends(rules, now)), Chore::DropDebt),
            (self.search_at(rules), Chore::Search),
            (self.hold_ends(), Chore::EndHold),
            (alert_at, Chore::Alert),
            (self.closes_at(rules, now), Chore::Close),
        ];
        chores.into_iter().filter_map(|(at, chore)| Some((at?.max(now.tick), chore))).min()
    }
}
