//! The table of what a retry gets, as cells that some run must reach.

use mamori_machine::orders::Send;
use mamori_model::{Accepted, CallError, Outcome};

use self::Gets::*;
use self::Standing::*;
use super::limits::Limit;
use super::request::{First, Standing, has};
use super::{Run, World};
use crate::scenario::Scenario;
use crate::time::LAPSE_AFTER;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gets {
    SentUnderFirstId,
    SentAtOnce,
    SentAfterWait,
    Replayed,
    ReplayedAfterWait,
    Refused,
}

/// The first order, whether the retry is an exit, whether it is the same wish, and what it gets.
type Cell = (Standing, bool, bool, Gets);

const ENTRY: bool = false;
const EXIT: bool = true;
const SAME: bool = true;
const OTHER: bool = false;

const TABLE: [Cell; 26] = [
    (UnknownAndSafe, ENTRY, SAME, SentUnderFirstId),
    (UnknownAndSafe, ENTRY, OTHER, Refused),
    (UnknownAndSafe, EXIT, SAME, SentUnderFirstId),
    (UnknownAndSafe, EXIT, OTHER, SentAtOnce),
    (UnknownOtherwise, ENTRY, SAME, ReplayedAfterWait),
    (UnknownOtherwise, ENTRY, OTHER, Refused),
    (UnknownOtherwise, EXIT, OTHER, SentAtOnce),
    (UnknownOtherwise, EXIT, OTHER, SentAfterWait),
    (UnknownOtherwise, EXIT, SAME, SentAfterWait),
    (Filled, ENTRY, SAME, Replayed),
    (Filled, ENTRY, OTHER, Refused),
    (Filled, EXIT, SAME, Replayed),
    (Filled, EXIT, OTHER, SentAtOnce),
    (WorkingOnSameTerms, ENTRY, SAME, Replayed),
    (WorkingOnSameTerms, EXIT, SAME, Replayed),
    (WorkingOnOtherTerms, ENTRY, SAME, Refused),
    (WorkingOnOtherTerms, EXIT, SAME, SentAtOnce),
    (EndedPartlyFilled, ENTRY, SAME, Replayed),
    (EndedPartlyFilled, ENTRY, OTHER, Refused),
    (EndedPartlyFilled, EXIT, SAME, SentAtOnce),
    (EndedUnfilled, ENTRY, SAME, SentAtOnce),
    (EndedUnfilled, ENTRY, OTHER, SentAtOnce),
    (EndedUnfilled, EXIT, SAME, SentAtOnce),
    (Lapsed, ENTRY, SAME, SentAtOnce),
    (Lapsed, ENTRY, OTHER, SentAtOnce),
    (Lapsed, EXIT, SAME, SentAtOnce),
];

/// How many bits of [`World::reached`] are in use.
pub const GOALS: usize = TABLE.len() + Limit::ALL.len();

/// The name of each cell of the table.
pub fn cells() -> impl Iterator<Item = String> {
    TABLE.into_iter().map(|(standing, exit, same, gets)| {
        let (kind, wish) =
            (if exit { "exit" } else { "entry" }, if same { "same" } else { "other" });
        format!("{standing:?}, {kind}, {wish} wish: {gets:?}")
    })
}

/// The name of each bit of [`World::reached`].
pub fn goals() -> impl Iterator<Item = String> {
    cells().chain(Limit::ALL.map(|limit| format!("{limit:?}")))
}

impl World {
    /// What the request at `index` follows, if it is the first retry of a script's first request.
    pub fn first_order(&self, scenario: &Scenario, index: usize) -> Option<First> {
        let (ask, retry) = (&scenario.script[0], &scenario.script[index]);
        let request = self.request(0).filter(|it| it.gave_up.is_some() && it.claim.is_some())?;
        if index != 1 || ask.side != retry.side || !ask.may_share_caller(retry) {
            return None;
        }
        let capped = ask.is_exit() && !scenario.broker.nets() && ask.size == Some(scenario.held);
        let standing = match self.broker.orders.first().filter(|it| it.is_listed(self.now)) {
            None if !request.in_doubt => return None,
            None if self.now >= request.asked + LAPSE_AFTER => Lapsed,
            None if scenario.broker.refuses_repeated_id() || capped => UnknownAndSafe,
            None => UnknownOtherwise,
            Some(order) if order.working && ask.price == retry.price => WorkingOnSameTerms,
            Some(order) if order.working => WorkingOnOtherTerms,
            Some(order) if order.is_void() => EndedUnfilled,
            Some(order) if order.ended_partly_filled() => EndedPartlyFilled,
            Some(_) => Filled,
        };
        Some(First { standing, same_wish: ask.is_like(retry) })
    }
}

impl Run<'_> {
    pub fn reach_limit(&mut self, limit: Limit) {
        self.log(|| format!("within the limit {limit:?}"));
        self.world.reached |= 1 << (TABLE.len() + limit as usize);
    }

    pub fn note_send(&mut self, index: usize, send: &Send) {
        let first_id = self.scenario.script[0].client_id.unwrap_or("r0-");
        match send.client_id.as_deref() == Some(first_id) {
            true => self.reach_cell(index, SentUnderFirstId, SentAfterWait),
            false => self.reach_cell(index, SentAtOnce, SentAfterWait),
        }
    }

    pub fn note_answer(&mut self, index: usize, result: &Result<Accepted, CallError>) {
        match result {
            Ok(it) if it.outcome == Outcome::Replayed => {
                self.reach_cell(index, Replayed, ReplayedAfterWait);
            }
            Err(CallError::Refused(_)) => self.reach_cell(index, Refused, Refused),
            _ => {}
        }
    }

    /// Notes the first thing that a retry gets.
    fn reach_cell(&mut self, index: usize, at_once: Gets, later: Gets) {
        let Some(Some(request)) = self.world.requests.get_mut(index) else { return };
        let owed = has(request.before.owed, 0);
        let Some(first) = request.before.first.take().filter(|_| owed) else { return };
        let gets = if request.asked == self.world.now { at_once } else { later };
        let cell = (first.standing, self.scenario.script[index].is_exit(), first.same_wish, gets);
        if let Some(place) = TABLE.iter().position(|&it| it == cell) {
            self.world.reached |= 1 << place;
        }
    }
}
