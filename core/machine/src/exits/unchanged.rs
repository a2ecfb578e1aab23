//! A cancel or a move that failed. Its order is read until it has ended.

use mamori_model::{Action, ExitState, Intent, Order, Refusal};

use super::followed::Followed;
use super::stored::Subject;
use super::{Answer, Exits};
use crate::orders::{OrderRecord, OrderState};

impl Exits {
    /// Where a write has left its order, and what shows that, if it is a cancel or a move that has
    /// failed and is not listed yet.
    pub(super) fn failed_change(
        &self,
        record: &OrderRecord,
    ) -> Option<(ExitState, Option<Subject>)> {
        let intent = &record.intent;
        let has_failed = match &record.state {
            // An order that has filled cannot be cancelled, and bots meet that every day.
            OrderState::Failed(fault) if intent.action == Action::Cancel => {
                !fault.nothing_left && !fault.is_rejection()
            }
            OrderState::Failed(fault) => !fault.nothing_left,
            OrderState::Refused(refusal) => *refusal != Refusal::Raced,
            _ => false,
        };
        let list = || Some(Subject::WorkingOrders { later: Vec::new() });
        let failed = match (intent.action, &intent.targets[..]) {
            _ if !has_failed || !record.exit => return None,
            (Action::Cancel, _) => (ExitState::NotCancelled, list()),
            (Action::Amend, [_]) => {
                (ExitState::NotMoved, Some(Subject::OldOrder { refused: true }))
            }
            // It was to move a position's own stop, which is no order.
            (Action::Amend, []) => (ExitState::NotMoved, None),
            (Action::Amend, _) => (ExitState::NotMoved, list()),
            _ => return None,
        };
        let were_withdrawn = !intent.targets.is_empty()
            && intent.targets.iter().all(|target| self.withdrawn.contains(target));
        let is_listed =
            self.followed.values().any(|it| it.is_failed_change() && it.is_like(intent));
        (!were_withdrawn && !is_listed).then_some(failed)
    }
}

impl Followed {
    /// Whether it is a cancel or a move that the broker never took, and whose order may still work.
    pub fn is_failed_change(&self) -> bool {
        self.stored.failed
            && matches!(self.stored.state, ExitState::NotCancelled | ExitState::NotMoved)
    }

    /// Whether `other` is the same kind of write, on the same orders.
    pub fn is_like(&self, other: &Intent) -> bool {
        let own = &self.stored.intent;
        let is_same_choice = (&own.symbol, &own.symbols, &own.positions, own.side, own.effect)
            == (&other.symbol, &other.symbols, &other.positions, other.side, other.effect);
        (own.action, &own.targets) == (other.action, &other.targets)
            && (!own.targets.is_empty() || is_same_choice)
    }

    /// Takes in an answer about a failed change, and gives the state that ends it, if it has ended.
    /// The broker's lists say nothing of a new order unless they `have_caught_up`.
    pub fn judge_unchanged(&mut self, answer: Answer, have_caught_up: bool) -> Option<ExitState> {
        let is_cancel = self.stored.intent.action == Action::Cancel;
        let was_seen_working = self.stored.listed.is_some();
        match (self.stored.subject.clone()?, answer) {
            (_, Answer::Listed(order)) if order.is_working() => {
                self.stored.listed = Some((order.status, order.filled));
                None
            }
            // A stop that goes later was not lost in the move, and is told of as any other is.
            (_, Answer::Listed(_)) if is_cancel || was_seen_working => {
                self.end(ExitState::Withdrawn)
            }
            (_, answer @ Answer::Listed(_)) => self.judge(answer, false, true),
            (Subject::WorkingOrders { later }, Answer::Working(orders)) => {
                let works = orders.iter().any(|it| self.is_for(it) && !later.contains(&it.id));
                if works || !have_caught_up {
                    None
                } else if is_cancel && self.stored.intent.targets.len() == 1 {
                    // The list may know the order by another name.
                    self.stored.subject = Some(Subject::OldOrder { refused: true });
                    None
                } else {
                    self.end(ExitState::Withdrawn)
                }
            }
            (Subject::OldOrder { .. }, Answer::Failed) if was_seen_working || !is_cancel => None,
            (Subject::OldOrder { .. }, _) if is_cancel => self.end(ExitState::Withdrawn),
            // Some brokers cannot look an order up by the name that its amendment gave it.
            (Subject::OldOrder { .. }, _) => {
                self.stored.subject = Some(Subject::WorkingOrders { later: Vec::new() });
                None
            }
            _ => None,
        }
    }

    fn is_for(&self, order: &Order) -> bool {
        let Intent { targets, symbol, symbols, side, .. } = &self.stored.intent;
        if !targets.is_empty() {
            return targets
                .iter()
                .any(|id| *id == order.id || Some(id) == order.client_id.as_ref());
        }
        let mut named = symbol.iter().chain(symbols).peekable();
        (named.peek().is_none() || named.any(|it| it.eq_ignore_ascii_case(&order.symbol)))
            && side.is_none_or(|side| side == order.side)
    }
}
