//! A write's way in, and what a person can say of one.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mamori_machine::exits::may_be_exit;
use mamori_machine::orders::{Event, Manual, OrderRecord, Orders, RequestId, ResolveError, Write};
use mamori_model::{Accepted, Refusal};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Waiter;
use super::events::may_place;
use super::history::HistoryQuery;
use super::limits;
use super::send::Outgoing;
use crate::guarded::handover::waited_before;
use crate::guarded::services::WriteWatch;
use crate::guarded::{Broker, Inner, unpanicked};
use crate::notice::{OrderNote, Reason, Topic};
use crate::{
    Action, CallError, Caller, Effect, Endpoint, Fault, Intent, OrderRequest, Receipt, Stamp,
};

impl Broker {
    /// Places an order, at most once. Give the caller a key, so that it can safely ask again.
    pub async fn place(&self, caller: &Caller, order: OrderRequest) -> Result<Accepted, CallError> {
        if let Some(flaw) = order.flaw() {
            return Err(Refusal::Invalid(flaw.to_owned()).into());
        }
        let (api, order) = (self.inner.api(), Arc::new(order));
        let intent = unpanicked(|| api.intent(&order))??;
        let send = move |stamp: Stamp| {
            let (api, order) = (api.clone(), order.clone());
            async move { api.place(&order, &stamp).await.map_err(without_reply) }
        };
        self.write(caller, self.inner.capabilities().endpoints.place, intent, send).await
    }

    /// Asks for an order to be cancelled. A cancel is always forwarded.
    pub async fn cancel(&self, caller: &Caller, order_id: &str) -> Result<Accepted, CallError> {
        let (api, id) = (self.inner.api(), Arc::<str>::from(order_id));
        let send = move |stamp: Stamp| {
            let (api, id) = (api.clone(), id.clone());
            async move { api.cancel(&id, &stamp).await.map_err(without_reply) }
        };
        self.write(
            caller,
            self.inner.capabilities().endpoints.cancel,
            Intent::cancel(order_id),
            send,
        )
        .await
    }

    /// Makes any write, at most once. Dropping the future is hanging up: a write that has not been
    /// sent then never is, and one that has runs to its end.
    pub async fn write<F>(
        &self,
        caller: &Caller,
        endpoint: Endpoint,
        intent: Intent,
        send: impl Fn(Stamp) -> F + Send + Sync + 'static,
    ) -> Result<Accepted, CallError>
    where
        F: Future<Output = Result<Receipt, Fault>> + Send + 'static,
    {
        self.write_within(caller, endpoint, intent, None, send).await
    }

    /// [`Self::write`] for a client that drops a late answer without hanging up. It is answered
    /// within `limit`, and with a refusal if nothing was sent.
    pub async fn write_within<F>(
        &self,
        caller: &Caller,
        endpoint: Endpoint,
        intent: Intent,
        limit: impl Into<Option<Duration>>,
        send: impl Fn(Stamp) -> F + Send + Sync + 'static,
    ) -> Result<Accepted, CallError>
    where
        F: Future<Output = Result<Receipt, Fault>> + Send + 'static,
    {
        let (inner, answer_within) = (&self.inner, limit.into());
        inner.called(caller);
        limits::check(caller, &intent)?;
        if inner.sends.is_closed() {
            inner.tell_of_late_exit(caller, &intent);
            return Err(Refusal::Stopping.into());
        }
        // A clean stop waits for it from here on, or it would be left in the journal and never
        // sent.
        let _admitted = inner.sends.token();
        inner.read_cached_positions();
        let id = inner.random.id(inner.clock.now());
        let watch = Arc::new(WriteWatch::new(&id, caller, &intent));
        let outgoing = Arc::new(Outgoing {
            id: id.clone(),
            watch: watch.clone(),
            caller: caller.clone(),
            endpoint,
            send: Box::new(move |stamp| send(stamp).boxed()),
            waited: inner.clock.stopwatch(),
            waited_before: waited_before().max(inner.clock.just_slept()),
            answer_within,
            over: CancellationToken::new(),
            _life: self._life.clone(),
        });
        let reply = may_place(&intent).then(|| inner.orders.awaited.begin(caller, &id));
        let (caller, hazard) = (caller.clone(), inner.hazard_for_write(&watch));
        let write = Write { id: id.clone(), caller, intent, hazard, answer_within };

        let (answer, answered) = oneshot::channel();
        let mut waiting = CallerGuard::new(inner, Waiter { write: outgoing, answer });
        inner.feed([Event::Request(waiting.request, Box::new(write))]);
        let answer = inner.stopped.run_until_cancelled(answered).await.and_then(Result::ok);
        waiting.answered = answer.is_some();
        answer.iter().for_each(|answer| inner.watch_answer(&watch, answer));
        if let (Some(reply), Some(Ok(accepted))) = (reply, &answer) {
            reply.answer(accepted);
        }
        answer.unwrap_or(Err(CallError::Unknown { id }))
    }

    /// Settles an unknown or lapsed order by hand.
    pub async fn resolve(&self, id: &str, word: Manual) -> Result<OrderRecord, ResolveError> {
        self.inner.on_word(id, Orders::can_resolve, Event::Resolved(id.to_owned(), word)).await
    }

    /// Ends what is owed on an order, so that it blocks nothing and is not replayed. If it is one
    /// of the [open exits](Self::open_exits), it needs a person no longer.
    pub async fn release(&self, id: &str) -> Result<OrderRecord, ResolveError> {
        let dismissed = self.inner.dismiss_exit(id);
        match self.inner.on_word(id, Orders::can_release, Event::Released(id.to_owned())).await {
            Err(error) if dismissed => {
                let query = HistoryQuery { id: Some(id.to_owned()), ..HistoryQuery::default() };
                self.history(query).await.unwrap_or_default().pop().ok_or(error)
            }
            released => released,
        }
    }
}

impl Inner {
    /// Tells of a write that came after the stop had begun, if it may be an exit. It is in no
    /// journal.
    fn tell_of_late_exit(&self, caller: &Caller, intent: &Intent) {
        let is_exit = intent.effect == Some(Effect::Close) || may_be_exit(intent);
        if is_exit && intent.action == Action::Place {
            let order = OrderNote {
                id: self.random.id(self.clock.now()),
                broker: self.name.to_string(),
                service: caller.service.as_deref().map(str::to_owned),
                exit: true,
                ..OrderNote::of(intent)
            };
            self.tell(Topic::ExitFailed { order, error: Reason::of_refusal(&Refusal::Stopping) });
        }
    }

    async fn on_word(
        self: &Arc<Self>,
        id: &str,
        check: fn(&Orders, &str) -> Result<(), ResolveError>,
        word: Event,
    ) -> Result<OrderRecord, ResolveError> {
        // With the store down, a person's word still counts here.
        let _ = self.read_changes().await;
        self.orders.ask(|orders| check(orders, id))?;
        self.feed([word]);
        let record = self.orders.ask(|orders| orders.record(id, self.now()));
        self.flush_unless_failing().await;
        record.ok_or(ResolveError::NotFound)
    }
}

/// A caller that waits. Dropped before its answer, it is a hang-up.
struct CallerGuard<'a> {
    inner: &'a Arc<Inner>,
    request: RequestId,
    answered: bool,
}

impl<'a> CallerGuard<'a> {
    fn new(inner: &'a Arc<Inner>, waiter: Waiter) -> Self {
        let mut state = inner.orders.state.lock();
        let request = RequestId(state.next_request);
        state.next_request += 1;
        state.waiters.insert(request, waiter);
        Self { inner, request, answered: false }
    }
}

impl Drop for CallerGuard<'_> {
    fn drop(&mut self) {
        if self.answered {
            return self.inner.feed([Event::Delivered(self.request)]);
        }
        let waiter = self.inner.orders.state.lock().waiters.remove(&self.request);
        waiter.iter().for_each(|waiter| waiter.write.over.cancel());
        self.inner.feed([Event::HungUp(self.request)]);
        waiter.iter().for_each(|waiter| self.inner.watch_hang_up(&waiter.write.watch));
    }
}

/// A typed caller has no use for the broker's own bytes.
fn without_reply(fault: Fault) -> Fault {
    Fault { reply: None, ..fault }
}
