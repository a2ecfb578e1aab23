//! What a feed's order events save: searches, the reads that follow exits, and doubt about what a
//! bot knows. And the other way round, an order with no event shows that the feed is silent.

use std::sync::Arc;
use std::time::Duration;

use mamori_machine::order_events::OrderEvents;
use mamori_machine::orders::{Event, OrderRecord, OrderState, Orders, StoredOrder};
use mamori_machine::streams::Written;
use mamori_model::Coverage;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::clock::between;
use crate::guarded::Inner;
use crate::stream::{FeedState, OrderEvent};
use crate::{Action, Caller, Intent, Lost, Position, Receipt};

/// A feed that works tells of an order within this long of the broker's reply.
const EVENT_WITHIN: Duration = Duration::from_secs(5);

/// Its lock is taken with no other.
#[derive(Default)]
pub(super) struct EventDriver {
    machine: Mutex<OrderEvents>,
    arrived: Notify,
}

/// An amendment can replace its order with a new one.
pub(super) fn may_place(intent: &Intent) -> bool {
    matches!(intent.action, Action::Place | Action::Amend)
}

impl Inner {
    /// An order event has come, live or read back. Each comes once.
    pub(in crate::guarded) fn order_event_came(self: &Arc<Self>, event: &OrderEvent) {
        self.orders.events.machine.lock().on_event(event);
        self.orders.events.arrived.notify_waiters();
        self.feed(event.client_id.clone().map(Event::Named));
        self.apply_last_event(&event.order_id);
        if let Some(quantity) = event.position {
            let held = Position { symbol: event.symbol.clone(), quantity, ..Position::default() };
            self.note_positions(&[held], &Coverage::Symbol(event.symbol.clone()), Instant::now());
        }
        if event.is_fill {
            self.note_fill();
        }
    }

    /// An order event has been written to a caller's socket.
    pub(in crate::guarded) fn order_event_given(
        self: &Arc<Self>,
        caller: &Caller,
        event: &OrderEvent,
    ) {
        let now = self.orders.tick(Instant::now());
        self.orders.events.machine.lock().on_given(now, &caller.service, event);
        let ids = [event.order_id.as_str(), event.client_id.as_deref().unwrap_or_default()];
        self.show_ids(caller, ids.join(" "));
    }

    /// A caller has left without its answer. It may have heard of its order while it waited, when
    /// nothing was owed yet.
    pub(in crate::guarded) fn recall_events_given(
        self: &Arc<Self>,
        caller: &Caller,
        from: Instant,
    ) {
        let from = self.orders.tick(from);
        let ids = self.orders.events.machine.lock().ids_given(&caller.service, from).join(" ");
        self.show_ids(caller, ids);
    }

    fn show_ids(self: &Arc<Self>, caller: &Caller, ids: String) {
        if !ids.is_empty() && self.orders.is_owed_anything() {
            self.feed([Event::Shown(caller.service.clone(), ids.into())]);
        }
    }

    /// A write that has lapsed may yet be listed, so the feeds go on counting with it.
    pub(super) fn tell_feeds_of_outcome(&self, orders: &Orders, stored: &StoredOrder) {
        self.tell_order_feeds(|| {
            let record = orders.view_stored(stored.clone(), self.now());
            let news = match (&record.state, record.order_id()) {
                (OrderState::Sending | OrderState::Unknown(_) | OrderState::Lapsed, _) => {
                    return None;
                }
                (_, Some(order_id)) => Written::Placed(order_id.to_owned()),
                (_, None) => Written::NotPlaced,
            };
            Some((record.id, news))
        });
    }

    /// The feeds must then hear of its order, or find it, before they hide a gap from their bots.
    pub(super) fn tell_feeds_of_departure(&self, id: &str) {
        self.tell_order_feeds(|| {
            let record = self.orders.ask(|orders| orders.record(id, self.now()))?;
            let news = Written::Sent { age: Duration::ZERO, rests: record.intent.rests };
            may_place(&record.intent).then_some((record.id, news))
        });
    }

    pub(super) fn tell_feeds_of_others_write(&self, stored: &StoredOrder) {
        self.orders.ask(|orders| {
            self.tell_order_feeds(|| {
                self.sent_earlier(orders.view_stored(stored.clone(), self.now()))
            });
            self.tell_feeds_of_outcome(orders, stored);
        });
    }

    /// A write that left before a feed began can still place its order.
    pub(in crate::guarded) fn tell_feeds_of_pending_writes(&self) {
        self.orders.ask(|orders| {
            let records = orders.records(self.now(), |_, _| true).into_iter().rev();
            for record in records.filter(|it| it.state.is_pending()) {
                self.tell_order_feeds(|| self.sent_earlier(record));
            }
        });
    }

    fn sent_earlier(&self, record: OrderRecord) -> Option<(String, Written)> {
        let age = between(record.at, self.clock.now());
        let news = Written::Sent { age, rests: record.intent.rests };
        may_place(&record.intent).then_some((record.id, news))
    }

    /// The broker has answered a write. Its events may have come first, or be yet to come.
    pub(super) fn expect_event(self: &Arc<Self>, order_id: String) {
        if self.orders.events.machine.lock().has_told_of(&order_id) {
            return self.apply_last_event(&order_id);
        }
        // A reply may only name an order that was there before, as that to a cancel does.
        if !self.hears_of_all_orders() || !self.orders.ask(|orders| orders.has_made(&order_id)) {
            return;
        }
        let inner = self.clone();
        self.spawn(async move {
            sleep(EVENT_WITHIN).await;
            let was_told = inner.orders.events.machine.lock().has_told_of(&order_id);
            if !was_told && inner.hears_of_all_orders() {
                inner.suspect_order_feeds();
            }
        });
    }

    /// Waits for an event that shows a lost write's order, which may have come already.
    pub(super) async fn event_proving(&self, lost: &Lost) -> Receipt {
        loop {
            let arrived = self.orders.events.arrived.notified();
            match self.proof_of(lost) {
                Some(receipt) => return receipt,
                None => arrived.await,
            }
        }
    }

    /// An order that is another record's is left to the broker's lists, which alone can show that
    /// there is no second one.
    pub(super) fn proof_of(&self, lost: &Lost) -> Option<Receipt> {
        let receipt = self.orders.events.machine.lock().proof(lost)?.clone();
        let id = receipt.order_id.as_deref()?;
        (!self.orders.ask(|orders| orders.has_made(id))).then_some(receipt)
    }

    /// How an order stood at its last event, if it has had one that said.
    pub(super) fn last_event_of(&self, order_id: &str) -> Option<Receipt> {
        self.orders.events.machine.lock().standing(order_id).cloned()
    }

    pub(super) fn hears_of_all_orders(&self) -> bool {
        self.feeds().iter().any(|feed| feed.has_all_order_events && feed.state == FeedState::Live)
    }

    fn apply_last_event(self: &Arc<Self>, order_id: &str) {
        if let Some(receipt) = self.last_event_of(order_id) {
            self.follow_exit_by_event(&receipt);
            self.feed([Event::Reported(Box::new(receipt))]);
        }
    }
}
