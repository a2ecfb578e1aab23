//! Following exits by a feed's events, so that the broker need not be asked.

use mamori_model::{ExitState, Receipt};

use super::followed::FIRST_READ;
use super::{Answer, Exits, Question};
use crate::orders::Moment;

impl Exits {
    /// The broker's ids of the orders that are due to be read.
    pub fn due_orders(&self, now: Moment) -> Vec<String> {
        let due = self.followed.values().filter(|exit| exit.due <= now.tick);
        due.filter_map(|exit| exit.order_id().map(str::to_owned)).collect()
    }

    /// Takes in a feed's last word on an order. That it still works counts only if the feed
    /// `is_live`, and so would have told of its end.
    pub fn on_event(&mut self, now: Moment, receipt: &Receipt, is_live: bool) {
        let Some(order_id) = receipt.order_id.as_deref() else { return };
        let own = self.followed.iter().find(|(_, exit)| exit.order_id() == Some(order_id));
        let Some((id, exit)) = own else { return };
        // An order that must fill at once or not at all works for a moment too. And a person is
        // told that one is late only on the word of a read, since a feed can fall silent.
        let (from, until) = (exit.answered.tick + FIRST_READ, exit.answered.tick + self.timeout());
        let is_awaited =
            exit.stored.state == ExitState::Following && (from..until).contains(&now.tick);
        if receipt.is_working() && !(is_live && is_awaited) {
            return;
        }
        let question = Question { id: id.clone(), lost: None, wants_orders: false, overdue: false };
        self.on_answer(now, &question, Answer::Listed(receipt.clone()), true);
        if receipt.is_working() {
            self.change(&question.id, |exit| exit.due = until);
        }
    }

    /// A feed of orders has stopped, so the exits that waited for its word are read soon.
    pub fn on_feed_lost(&mut self, now: Moment) {
        let awaited =
            self.followed.values_mut().filter(|it| it.stored.state == ExitState::Following);
        awaited.for_each(|exit| exit.due = exit.due.min(now.tick + FIRST_READ));
    }
}
