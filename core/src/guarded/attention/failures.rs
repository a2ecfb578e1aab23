//! The failed orders that still matter. A failed order is closed in the journal at once, so the
//! order machine soon forgets it, while the position that it was to close stays open.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_machine::orders::{OrderState, StoredOrder, Tick};
use mamori_model::notice::OrderNote;
use mamori_model::time::between;
use mamori_model::{Action, ExitState, Holdings, Intent, OpenExit, Refusal, StopCover};

/// How long a failure counts if nothing shows that it is over. It covers a night's sleep.
const COUNTS_FOR: Duration = Duration::from_hours(12);
/// This many failures in a row show that a service's orders are failing, and not just one of them.
const FAILURES_IN_A_ROW: usize = 3;
/// Positions that were read this long before an exit failed still show whether it was needed.
const FRESH_FOR: Duration = Duration::from_mins(2);
/// The most symbols, and the most services, that are remembered.
const MOST_KEPT: usize = 1000;

/// What an exit was to do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Exit {
    /// `None` is a close of everything.
    symbol: Option<String>,
    account: Option<String>,
    is_stop: bool,
}

#[derive(Debug)]
struct Failure {
    shown: OpenExit,
    /// What came before or after it is told by the steady clock, since the other can be set.
    admitted: Tick,
    /// A person has seen to it.
    dismissed: bool,
}

#[derive(Debug, Default)]
pub(in crate::guarded) struct RecentFailures {
    /// The latest failure of each.
    exits: BTreeMap<Exit, Failure>,
    /// For each service, the times and ids of its latest failures since it last had an order
    /// placed.
    streaks: BTreeMap<Option<String>, BTreeSet<(Timestamp, String)>>,
}

impl RecentFailures {
    /// Takes note of a record as it now stands. The same one may be given again.
    pub fn note(&mut self, order: &StoredOrder, admitted: Tick) {
        let (intent, columns) = (order.intent(), order.columns());
        // A cancel or an amendment that comes too late is an everyday failure, and leaves no risk.
        if intent.action != Action::Place {
            return;
        }
        let (at, service) = (columns.at, || order.service().map(str::to_owned));
        if order.state().receipt().is_some() {
            if let Some(streak) = self.streaks.get_mut(&service()) {
                streak.retain(|(failed_at, _)| *failed_at > at);
            }
            if order.is_exit() && !self.exits.is_empty() {
                let placed = Exit::all_of(intent);
                self.exits.retain(|failed, failure| {
                    failure.admitted > admitted
                        || !placed.iter().any(|it| it.makes_up_for(failed, intent))
                });
            }
            return;
        }
        if !has_failed(order.state()) {
            return;
        }
        self.make_room(at);
        if order.is_exit() {
            for exit in Exit::all_of(intent) {
                let shown = OpenExit {
                    id: columns.id.to_owned(),
                    service: service(),
                    symbol: exit.symbol.clone(),
                    side: OrderNote::of(intent).side.filter(|_| intent.legs.is_empty()),
                    quantity: intent.quantity,
                    stop: exit.is_stop,
                    trigger: intent.trigger,
                    state: ExitState::Failed,
                    since: at,
                };
                let is_later =
                    |known: &Failure| known.shown.id != shown.id && known.admitted <= admitted;
                if self.exits.get(&exit).is_none_or(is_later) {
                    self.exits.insert(exit, Failure { shown, admitted, dismissed: false });
                }
            }
        }
        if !is_refused_on_purpose(order.state()) {
            let streak = self.streaks.entry(service()).or_default();
            streak.insert((at, columns.id.to_owned()));
            if streak.len() > FAILURES_IN_A_ROW {
                streak.pop_first();
            }
        }
    }

    /// A person has seen to this exit. It says whether that one had failed, and was not dismissed
    /// yet.
    pub fn dismiss(&mut self, id: &str) -> bool {
        let own = self.exits.values_mut().filter(|it| it.shown.id == id && !it.dismissed);
        own.map(|failure| failure.dismissed = true).count() > 0
    }

    /// The exits that failed, the oldest first, unless the `holdings` that speak for their symbols
    /// show that they are not needed. Those come with the time of their read.
    pub fn failed_exits<'a>(
        &self,
        holdings: impl Fn(Option<&str>) -> Option<&'a (Holdings, Tick)>,
        now: Timestamp,
    ) -> Vec<OpenExit> {
        let matters = |&(exit, failure): &(&Exit, &Failure)| {
            let at = failure.shown.since;
            let is_current = |(held, read): &&(Holdings, Tick)| {
                let age = failure.admitted.since(*read).max(between(held.at, at));
                *read >= failure.admitted || (!held.orders_since && age < FRESH_FOR)
            };
            let current = holdings(exit.symbol.as_deref()).filter(is_current);
            !failure.dismissed
                && between(at, now) < COUNTS_FOR
                && current.is_none_or(|(held, _)| exit.is_needed(held))
        };
        let mut exits: Vec<_> =
            self.exits.iter().filter(matters).map(|(_, failure)| failure.shown.clone()).collect();
        exits.sort_by_key(|exit| exit.since);
        exits
    }

    /// The services whose latest orders all failed.
    pub fn failing_services(&self, now: Timestamp) -> impl Iterator<Item = Option<String>> {
        let is_recent = move |(at, _): &(Timestamp, String)| between(*at, now) < COUNTS_FOR;
        let failing = self.streaks.iter().filter(move |(_, streak)| {
            streak.len() >= FAILURES_IN_A_ROW && streak.last().is_some_and(is_recent)
        });
        failing.map(|(service, _)| service.clone())
    }

    fn make_room(&mut self, now: Timestamp) {
        if self.exits.len() >= MOST_KEPT {
            self.exits.retain(|_, failure| between(failure.shown.since, now) < COUNTS_FOR);
        }
        if self.exits.len() >= MOST_KEPT {
            self.exits.pop_last();
        }
        if self.streaks.len() >= MOST_KEPT {
            self.streaks.retain(|_, streak| streak.len() >= FAILURES_IN_A_ROW);
        }
        if self.streaks.len() >= MOST_KEPT {
            self.streaks.pop_last();
        }
    }
}

impl Exit {
    /// One for each position that `intent` is to close. A spread closes one with each leg.
    fn all_of(intent: &Intent) -> Vec<Self> {
        let exit = |symbol| Self { symbol, account: intent.account.clone(), is_stop: intent.stop };
        match intent.legs.as_slice() {
            [] => vec![exit(intent.symbol.clone())],
            legs => legs.iter().map(|leg| exit(Some(leg.symbol.clone()))).collect(),
        }
    }

    /// Whether this exit, once placed, does what `failed` was to do. A stop closes nothing now, and
    /// a limit order protects nothing.
    fn makes_up_for(&self, failed: &Self, intent: &Intent) -> bool {
        let is_same_position = self.symbol == failed.symbol && self.account == failed.account;
        let is_same_purpose = self.is_stop == failed.is_stop || !intent.rests;
        let closes_everything = intent.whole_position && intent.symbol.is_none();
        (is_same_position || closes_everything) && is_same_purpose
    }

    fn is_needed(&self, holdings: &Holdings) -> bool {
        holdings.positions.iter().any(|held| {
            let is_its_position = self.symbol.as_ref().is_none_or(|symbol| *symbol == held.symbol);
            is_its_position && !(self.is_stop && held.stop == StopCover::Covered)
        })
    }
}

fn has_failed(state: &OrderState) -> bool {
    match state {
        OrderState::Failed(fault) => !fault.nothing_left,
        // Its request went on as another record.
        OrderState::Refused(Refusal::Raced) => false,
        OrderState::Refused(_) | OrderState::NotPlaced => true,
        _ => false,
    }
}

/// Whether it was refused for a reason that is shown for as long as it holds, or that the config
/// asks for.
fn is_refused_on_purpose(state: &OrderState) -> bool {
    use Refusal::{CircuitOpen, OncePerDay, SafeState};
    matches!(state, OrderState::Refused(SafeState(_) | CircuitOpen(_) | OncePerDay(_)))
}
