//! Calls that move no money. They are retried within a deadline.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mamori_machine::queue::{Demand, Priority};
use mamori_model::{Coverage, Refusal};
use tokio::time::Instant;

use super::pacing::Pacer;
use super::read_gate::Progress;
use super::{Broker, Inner};
use crate::{Balance, CallError, Caller, Endpoint, Fault, Order, Position};

impl Broker {
    /// The account's money.
    pub async fn balance(&self, caller: &Caller) -> Result<Balance, CallError> {
        let endpoint = self.inner.capabilities().endpoints.balance;
        self.read(caller, endpoint, self.with_api(|api| async move { api.balance().await })).await
    }

    /// Everything held.
    pub async fn positions(&self, caller: &Caller) -> Result<Vec<Position>, CallError> {
        let (endpoint, asked) = (self.inner.capabilities().endpoints.positions, Instant::now());
        let pacer = self.pacer(caller, endpoint);
        let send = self.with_api(move |api| pacer.run(async move { api.positions().await }));
        let held = self.read(caller, endpoint, send).await?;
        self.showed_positions(caller, held.clone(), Coverage::All, asked);
        Ok(held)
    }

    /// The orders that are still working.
    pub async fn orders(&self, caller: &Caller) -> Result<Vec<Order>, CallError> {
        let endpoint = self.inner.capabilities().endpoints.orders;
        let pacer = self.pacer(caller, endpoint);
        let send = self.with_api(move |api| pacer.run(async move { api.orders().await }));
        let working = self.read(caller, endpoint, send).await?;
        let ids = working.iter().flat_map(|order| [Some(&*order.id), order.client_id.as_deref()]);
        self.showed(caller, ids.flatten().collect::<Vec<_>>().join(" ").into());
        Ok(working)
    }

    pub(super) fn pacer(&self, caller: &Caller, endpoint: Endpoint) -> Pacer {
        let demand = Demand { service: caller.service.clone(), ..Priority::Read.into() };
        Pacer::new(&self.inner.queue, endpoint, demand)
    }

    /// Makes any call that is safe to repeat.
    pub async fn read<T, F>(
        &self,
        caller: &Caller,
        endpoint: Endpoint,
        send: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Fault>> + Send,
    {
        self.call(caller, endpoint, true, send).await
    }

    /// Makes, once, a call that changes something other than money.
    pub async fn once<T, F>(
        &self,
        caller: &Caller,
        endpoint: Endpoint,
        send: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Fault>> + Send,
    {
        self.call(caller, endpoint, false, send).await
    }

    /// Makes one try of a read for the adapter's own needs, behind every caller's in the queue.
    pub async fn background_read<T>(
        &self,
        endpoint: Endpoint,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Option<T> {
        self.inner.try_internal_read(endpoint, Priority::Internal, call).await
    }

    pub(super) async fn call<T, F>(
        &self,
        caller: &Caller,
        endpoint: Endpoint,
        is_read: bool,
        send: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Fault>> + Send,
    {
        self.inner.called(caller);
        let progress = Arc::new(Progress::default());
        let call = {
            let (inner, caller, progress) = (self.inner.clone(), caller.clone(), progress.clone());
            Box::pin(
                async move { inner.run_tries(&caller, endpoint, is_read, &progress, send).await },
            )
        };
        let mut pending = Pending { inner: &self.inner, progress, call: Some(call) };
        let result = match &mut pending.call {
            Some(call) => call.await,
            None => Err(Refusal::HungUp.into()),
        };
        pending.call = None;
        result
    }
}

/// A call whose try runs to its end if the caller hangs up, so that the breaker learns of a hang.
struct Pending<'a, F: Future<Output: Send> + Send + 'static> {
    inner: &'a Inner,
    progress: Arc<Progress>,
    call: Option<Pin<Box<F>>>,
}

impl<F: Future<Output: Send> + Send + 'static> Drop for Pending<'_, F> {
    fn drop(&mut self) {
        let outlives_caller =
            self.progress.in_flight.load(Relaxed) > 0 && !std::thread::panicking();
        if let Some(call) = self.call.take().filter(|_| outlives_caller) {
            self.progress.hung_up.store(true, Relaxed);
            self.inner.spawn(async move { drop(call.await) });
        }
    }
}
