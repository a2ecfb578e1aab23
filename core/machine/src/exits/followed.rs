//! One exit that is followed: what to ask about it, and what each answer means.

use std::time::Duration;

use mamori_model::{
    Action, Decimal, ExitState, Holding, Holdings, Intent, Lost, OpenExit, OrderStatus, Position,
    Receipt, Stage, StopCover,
};

use super::stored::{StoredExit, Subject};
use super::{Answer, Question};
use crate::orders::{Moment, Tick};

/// The first read comes this long after the broker's answer, and each wait is as long as the last.
pub const FIRST_READ: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// The longest wait after a read that failed, while nothing is known yet, and between the reads
/// of an order that a cancel or a move failed to change.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Followed {
    pub stored: StoredExit,
    pub answered: Moment,
    /// When it is next read.
    pub due: Tick,
    /// A cancel or an amendment has gone out since, which may be what ends it.
    pub maybe_withdrawn: bool,
    /// Its service has sent the same exit again.
    pub retried: bool,
    /// The positions as last known leave it nothing to close or protect.
    pub moot: bool,
    seen_cancelled: bool,
}

impl Followed {
    pub fn new(stored: StoredExit, now: Moment) -> Self {
        Self {
            answered: now.recall(stored.answered),
            stored,
            due: now.tick + FIRST_READ,
            maybe_withdrawn: false,
            retried: false,
            moot: false,
            seen_cancelled: false,
        }
    }

    pub fn order_id(&self) -> Option<&str> {
        match &self.stored.subject {
            Some(Subject::Order(id)) => Some(id),
            _ => None,
        }
    }

    pub fn question(&self, now: Moment, timeout: Duration) -> Option<Question> {
        let StoredExit { order, intent, client_id, at, answered, subject, state, .. } =
            &self.stored;
        let lost = |intent, order_id| {
            Some(Lost::new(intent, client_id.clone(), *at..=*answered).with_order_id(order_id))
        };
        let lost = match subject.as_ref()? {
            Subject::Order(id) => lost(intent.clone(), Some(id.clone())),
            Subject::Amendment => lost(intent.clone(), None),
            Subject::OldOrder { .. } => {
                let placed = Intent { action: Action::Place, ..intent.clone() };
                lost(placed, intent.targets.first().cloned())
            }
            Subject::Positions { .. } | Subject::WorkingOrders { .. } => None,
        };
        let wants_orders = matches!(subject, Some(Subject::WorkingOrders { .. }));
        let overdue = *state == ExitState::Following && now.since(self.answered) >= timeout;
        Some(Question { id: order.id.clone(), lost, wants_orders, overdue })
    }

    /// Takes in an answer, and gives the state that it shows, if it shows one.
    pub fn judge(&mut self, answer: Answer, overdue: bool, market_open: bool) -> Option<ExitState> {
        let late = if market_open { ExitState::Stuck } else { ExitState::Queued };
        let late = overdue.then_some(late);
        match (self.stored.subject.clone()?, answer) {
            (_, Answer::Failed) => None,
            (_, Answer::Unsupported) => {
                self.stored.subject = None;
                None
            }
            (Subject::Order(_), Answer::Listed(receipt)) => self.judge_order(&receipt, late),
            (Subject::Order(_), _) => overdue.then_some(ExitState::Unlisted),
            (Subject::Amendment, Answer::Listed(receipt)) => match receipt.status {
                OrderStatus::Filled => self.end(ExitState::Filled),
                OrderStatus::Rejected => self.end(ExitState::Gone),
                _ if receipt.is_working() => self.end(ExitState::Resting),
                _ => self.end(ExitState::Withdrawn),
            },
            (Subject::Amendment, _) if overdue => self.read_old_order(),
            (Subject::Amendment, _) => None,
            (Subject::OldOrder { .. }, Answer::Listed(old)) => match old.status {
                OrderStatus::Filled => self.end(ExitState::Filled),
                _ if old.is_working() => self.end(ExitState::NotMoved),
                OrderStatus::Cancelled if self.maybe_withdrawn => self.end(ExitState::Withdrawn),
                _ => self.end(ExitState::Gone),
            },
            (Subject::OldOrder { .. }, _) => self.end(ExitState::Unlisted),
            (Subject::Positions { reentered }, Answer::Held(held)) => {
                self.judge_positions(&held, &reentered, late)
            }
            (Subject::Positions { reentered }, Answer::HeldWithoutOrder(held)) => {
                self.judge_positions(&held, &reentered, late.and(Some(ExitState::Unfilled)))
            }
            (Subject::Positions { .. } | Subject::WorkingOrders { .. }, _) => None,
        }
    }

    fn judge_order(&mut self, receipt: &Receipt, late: Option<ExitState>) -> Option<ExitState> {
        self.stored.listed = Some((receipt.status, receipt.filled));
        let Intent { action, rests, stop, .. } = self.stored.intent;
        if receipt.is_working() {
            return match (receipt.stage, late) {
                (Stage::AwaitingAuction, _) => self.end(ExitState::Resting),
                (Stage::Live, _) if rests => self.end(ExitState::Resting),
                // No stop or limit works while the market is closed, so this is what its bot meant.
                (_, Some(ExitState::Queued)) if stop || rests => self.end(ExitState::Resting),
                _ => late,
            };
        }
        match receipt.status {
            OrderStatus::Filled => self.end(ExitState::Filled),
            OrderStatus::Rejected if action == Action::Amend => self.read_old_order(),
            OrderStatus::Rejected => self.end(ExitState::Rejected),
            OrderStatus::Expired => self.end(ExitState::Unfilled),
            _ if (stop || rests) && self.maybe_withdrawn => self.end(ExitState::Withdrawn),
            // The list can show a bot's cancel before the reply to it has come.
            _ if (stop || rests) && !std::mem::replace(&mut self.seen_cancelled, true) => None,
            _ => self.end(ExitState::Unfilled),
        }
    }

    fn judge_positions(
        &mut self,
        held: &[Position],
        reentered: &[String],
        late: Option<ExitState>,
    ) -> Option<ExitState> {
        let mut left: Vec<_> = held.iter().map(|position| position.symbol.clone()).collect();
        left.retain(|symbol| !reentered.contains(symbol));
        left.dedup();
        if left.is_empty() {
            return self.end(ExitState::Filled);
        }
        if late.is_some() {
            self.stored.order.symbol = Some(left.join(", "));
        }
        late
    }

    fn read_old_order(&mut self) -> Option<ExitState> {
        self.stored.subject = Some(Subject::OldOrder { refused: false });
        None
    }

    pub fn end(&mut self, state: ExitState) -> Option<ExitState> {
        self.stored.subject = None;
        Some(state)
    }

    /// Sets the next read. One falls when `timeout` runs out, so that trouble is not told late.
    pub fn back_off(&mut self, now: Moment, timeout: Duration) {
        let age = now.since(self.answered);
        let longest = match self.stored.state {
            ExitState::Following if age < timeout => timeout - age,
            ExitState::Following => LONGEST_RETRY,
            _ if self.is_failed_change() => LONGEST_RETRY,
            _ => LONGEST_WAIT,
        };
        let is_last_read = matches!(self.stored.subject, Some(Subject::OldOrder { .. }));
        let is_new = match self.stored.state {
            ExitState::NotCancelled => is_last_read && self.stored.listed.is_none(),
            _ => is_last_read && !self.stored.failed && age < timeout + LONGEST_RETRY,
        };
        self.due = now.tick + if is_new { FIRST_READ } else { age.max(FIRST_READ).min(longest) };
    }

    /// Whether these positions leave it nothing to close or, for a stop, nothing to protect.
    pub fn is_moot_in(&self, holdings: &Holdings) -> bool {
        let intent = &self.stored.intent;
        let is_its_own = |held: &&Holding| {
            let is_named = |symbol: &String| symbol.eq_ignore_ascii_case(&held.symbol);
            let named = intent.symbol.as_ref().is_none_or(is_named)
                || intent.legs.iter().any(|leg| is_named(&leg.symbol));
            let opposed = intent.side.is_none_or(|side| side.signed(held.quantity) < Decimal::ZERO);
            let account = intent.account.as_ref().zip(held.account.as_ref());
            named && (opposed || !intent.legs.is_empty()) && account.is_none_or(|(a, b)| a == b)
        };
        let wants_any_stop =
            intent.stop && intent.action == Action::Place || self.stored.state == ExitState::Gone;
        let mut own = holdings.positions.iter().filter(is_its_own);
        own.all(|held| wants_any_stop && held.stop == StopCover::Covered)
    }

    /// Whether a later exit of the same service asks for at least what this one did.
    pub fn is_repeated_by(&self, later: &Intent, service: Option<&str>) -> bool {
        let own = &self.stored.intent;
        let same_side = own.side.zip(later.side).is_none_or(|(a, b)| a == b);
        let left = own.quantity.map(|all| all.saturating_sub(self.filled()));
        let as_much = later.whole_position || left.zip(later.quantity).is_some_and(|(a, b)| a <= b);
        self.stored.order.service.as_deref() == service
            && (&own.symbol, &own.account, own.stop) == (&later.symbol, &later.account, later.stop)
            && same_side
            && as_much
    }

    fn filled(&self) -> Decimal {
        self.stored.listed.and_then(|(_, filled)| filled).unwrap_or_default()
    }

    pub fn view(&self) -> OpenExit {
        let StoredExit { order, intent, state, since, .. } = &self.stored;
        OpenExit {
            id: order.id.clone(),
            service: order.service.clone(),
            symbol: order.symbol.clone(),
            side: order.side,
            quantity: order.quantity,
            stop: intent.stop || order.is_stop(),
            trigger: intent.trigger,
            state: *state,
            since: *since,
        }
    }
}
