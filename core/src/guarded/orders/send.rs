//! One try of a write. It runs in a task of its own, so that it ends whatever the caller does.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mamori_machine::orders::{ASLEEP, Event, Send as Order, Sent};
use mamori_model::Refusal;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::broker::SendDeadline;
use crate::clock::Stopwatch;
use crate::event::Harm;
use crate::guarded::Inner;
use crate::guarded::gate::TryPermit;
use crate::guarded::services::WriteWatch;
use crate::{Caller, Delivery, Endpoint, Fault, Receipt, Stamp};

/// An exit waits for its slot for as long as its caller does, and no caller waits this long.
const LONGEST_QUEUE: Duration = Duration::from_secs(3600);
/// A try starts at least this long before its caller stops listening, to be answered in time.
const ANSWER_MARGIN: Duration = Duration::from_millis(500);

type Sender = Box<dyn Fn(Stamp) -> BoxFuture<'static, Result<Receipt, Fault>> + Send + Sync>;

/// A caller's write, in the words that it came in.
pub(super) struct Outgoing {
    /// Its id in the journal.
    pub id: String,
    pub caller: Caller,
    pub watch: Arc<WriteWatch>,
    pub endpoint: Endpoint,
    pub send: Sender,
    pub waited: Stopwatch,
    /// How long it had waited for a daemon to serve it, before that.
    pub waited_before: Duration,
    pub answer_within: Option<Duration>,
    /// Cancelled once its caller has been answered or has hung up.
    pub over: CancellationToken,
    /// A try runs to its end even if every handle of the broker is dropped meanwhile.
    pub _life: Option<Arc<DropGuard>>,
}

impl Inner {
    pub(super) async fn send_try(self: Arc<Self>, order: Order, write: Option<Arc<Outgoing>>) {
        let sent = match &write {
            Some(write) => self.transmit(&order, write).await,
            None => Sent::Refused(Refusal::HungUp),
        };
        write.iter().for_each(|write| self.watch_try(&write.watch, &sent));
        let order_id = match &sent {
            Sent::Accepted(receipt) => receipt.order_id.clone(),
            Sent::Failed(_) | Sent::Refused(_) => None,
        };
        self.feed([Event::SendEnded(order.attempt, Box::new(sent))]);
        order_id.into_iter().for_each(|id| self.expect_event(id));
    }

    /// A first try is repeated while it provably has not arrived. The machine decides on the rest.
    async fn transmit(self: &Arc<Self>, order: &Order, write: &Outgoing) -> Sent {
        if order.is_extra && !self.queue.take_extra(&write.endpoint) {
            return Sent::Refused(Refusal::RateLimit);
        }
        if let Err(refusal) = self.count_try(&write.watch, order) {
            return Sent::Refused(refusal);
        }
        let limit = self.settings().orders.send_within;
        let limit = if order.adds { limit.saturating_sub(write.waited_before) } else { limit };
        // The time of an exit runs from its first slot, however long it has waited for that.
        let mut retry_by = order.adds.then(|| write.waited.started() + limit);
        let mut failed = None;
        for attempt in 1 + u32::from(order.attempt.copy).. {
            let permit =
                match write.over.run_until_cancelled(self.clear_to_send(order, write)).await {
                    Some(Ok(permit)) if !write.over.is_cancelled() => permit,
                    Some(Err(refusal)) => return failed.unwrap_or(Sent::Refused(refusal)),
                    _ => break,
                };
            let waited = if order.adds { write.waited.clone() } else { self.clock.stopwatch() };
            let deadline = SendDeadline { waited, limit, hung_up: write.over.clone() };
            let stamp = Stamp {
                client_id: order.client_id.clone(),
                reduce_only: order.reduce_only,
                deadline: Some(deadline).filter(|_| !self.observes()),
            };
            self.feed([Event::Departed(order.attempt)]);
            self.tell_feeds_of_departure(&write.id);
            let began = Instant::now();
            let retry_by = *retry_by.get_or_insert(began + limit);
            let until = began + self.capabilities().order_timeout;
            let failure = match self
                .send(permit, attempt, until, async { (write.send)(stamp).await })
                .await
            {
                Ok(receipt) => return Sent::Accepted(receipt),
                Err(failure) => failure,
            };
            if failure.counts() {
                self.harmed(&write.caller, Harm::Call);
            }
            if failure.fault.delivery == Delivery::NotSent && write.over.is_cancelled() {
                break;
            }
            let (wait, sent) = (failure.fault.wait, Sent::failed(failure.fault, began.elapsed()));
            let repeatable = failure.verdict.retry
                && !sent.may_have_arrived()
                && !order.attempt.copy
                && !self.observes();
            let next = || self.retrier().next_try(attempt, wait, retry_by, Instant::now());
            match repeatable.then(next).flatten() {
                Some(then) => write.over.run_until_cancelled(sleep_until(then)).await,
                None => return sent,
            };
            failed = Some(sent);
        }
        failed.unwrap_or(Sent::Refused(Refusal::HungUp))
    }

    /// Waits for a permit, then makes sure that the world has not changed during the wait.
    async fn clear_to_send(
        &self,
        order: &Order,
        write: &Outgoing,
    ) -> Result<TryPermit<'_>, Refusal> {
        let send_within = self.settings().orders.send_within;
        let longest = if order.adds { send_within } else { LONGEST_QUEUE };
        let answerable = write.answer_within.map(|limit| limit.saturating_sub(ANSWER_MARGIN));
        let start_by = write.waited.started() + longest.min(answerable.unwrap_or(longest));
        let lease = self.capabilities().order_timeout;
        let permit = self.admit(write.endpoint, order.demand.clone(), start_by, lease).await?;
        if !self.orders.state.lock().machine.may_depart(order.attempt) {
            return Err(Refusal::Raced);
        }
        let late = match order.adds {
            true => write.waited.elapsed().saturating_add(write.waited_before) > send_within,
            false => write.waited.suspended() > ASLEEP,
        };
        match order.adds.then(|| self.hazard_for(&write.caller)).flatten() {
            _ if self.observes() => Ok(permit),
            Some(hazard) => Err(Refusal::SafeState(hazard)),
            None if late => Err(Refusal::TooLate),
            None => Ok(permit),
        }
    }
}
