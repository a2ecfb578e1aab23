//! Keeps an order's events from a service until it has the order's reply. Some clients drop an
//! event of an order that they do not know yet, and a reply that has to be recovered comes late.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mamori_machine::orders::Orders;
use mamori_model::{Accepted, Outcome};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::Caller;
use crate::guarded::Inner;
use crate::stream::OrderEvent;

/// Counted from the order's first event.
const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// A client gets this long to take in a reply that the broker did not give in the ordinary way.
const TIME_TO_READ: Duration = Duration::from_millis(100);

/// The replies that callers wait for, or have only just been given.
#[derive(Default)]
pub(super) struct AwaitedReplies(Mutex<Vec<Arc<Reply>>>);

#[derive(Default)]
struct Reply {
    service: Option<Arc<str>>,
    /// The write's id in the journal.
    id: String,
    /// Cancelled once the caller has been answered or has hung up.
    over: CancellationToken,
    held_until: OnceLock<Instant>,
    /// If it was recovered, the order's id and when the caller will have read it.
    recovered: OnceLock<(String, Instant)>,
}

/// A caller's wait, until this is dropped.
pub(super) struct Awaiting(Arc<Reply>);

impl AwaitedReplies {
    pub fn begin(&self, caller: &Caller, id: &str) -> Awaiting {
        let (service, id) = (caller.service.clone(), id.to_owned());
        let reply = Arc::new(Reply { service, id, ..Reply::default() });
        let mut all = self.0.lock();
        all.retain(|reply| reply.is_unread());
        all.push(reply.clone());
        Awaiting(reply)
    }
}

impl Awaiting {
    pub fn answer(&self, accepted: &Accepted) {
        if let Some(id) = &accepted.receipt.order_id
            && accepted.outcome != Outcome::Answered
        {
            self.0.recovered.get_or_init(|| (id.clone(), Instant::now() + TIME_TO_READ));
        }
    }
}

impl Drop for Awaiting {
    fn drop(&mut self) {
        self.0.over.cancel();
    }
}

impl Reply {
    fn is_unread(&self) -> bool {
        !self.over.is_cancelled() || self.recovered.get().is_some_and(|it| Instant::now() < it.1)
    }
}

impl Inner {
    /// The wait before a caller may be given this event, if it may be of an order whose reply the
    /// caller's service waits for.
    pub(in crate::guarded) fn reply_before(
        &self,
        caller: &Caller,
        event: &OrderEvent,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let is_own = |reply: &&Arc<Reply>| reply.service == caller.service && reply.is_unread();
        let mut replies =
            Vec::from_iter(self.orders.awaited.0.lock().iter().filter(is_own).cloned());
        replies.retain(|reply| self.orders.ask(|orders| self.may_tell_of(orders, reply, event)));
        (!replies.is_empty()).then_some(async move {
            let latest = Instant::now() + LONGEST_HOLD;
            for reply in replies {
                let _ = timeout_at(*reply.held_until.get_or_init(|| latest), async {
                    reply.over.cancelled().await;
                    if let Some((_, read)) = reply.recovered.get() {
                        sleep_until(*read).await;
                    }
                })
                .await;
            }
        })
    }

    fn may_tell_of(&self, orders: &Orders, reply: &Reply, event: &OrderEvent) -> bool {
        if let Some((order_id, _)) = reply.recovered.get() {
            return *order_id == event.order_id;
        }
        let Some(record) = orders.record(&reply.id, self.now()) else { return false };
        match (record.order_id(), &record.client_id, &event.client_id) {
            (Some(order_id), ..) => order_id == event.order_id,
            (None, Some(sent), Some(told)) => sent == told,
            _ => {
                record.intent.symbol.as_ref().is_none_or(|symbol| *symbol == event.symbol)
                    && !event.order_id.is_empty()
                    && !orders.has_made(&event.order_id)
            }
        }
    }
}
