//! A [`Guard`] as tower middleware.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower_layer::Layer;
use tower_service::Service;

use super::{Guard, GuardError};
use crate::Verdict;

/// Puts a [`Guard`] around a tower service. It repeats requests, so it is for reads, never orders.
///
/// Only errors count as failures. To retry on an HTTP status, turn it into an error in a layer
/// below this one.
#[derive(Debug)]
pub struct GuardLayer<E> {
    guard: Arc<Guard>,
    judge: fn(&E) -> Verdict,
}

impl<E> GuardLayer<E> {
    /// A layer that takes every error as transient. All its services share `guard`.
    pub fn new(guard: impl Into<Arc<Guard>>) -> Self {
        Self { guard: guard.into(), judge: |_| Verdict::TRANSIENT }
    }

    /// Asks `judge` what each error means.
    pub fn judged(self, judge: fn(&E) -> Verdict) -> Self {
        Self { judge, ..self }
    }
}

// A derive would ask for errors that can be cloned.
impl<E> Clone for GuardLayer<E> {
    fn clone(&self) -> Self {
        Self { guard: self.guard.clone(), judge: self.judge }
    }
}

impl<S, E> Layer<S> for GuardLayer<E> {
    type Service = GuardService<S, E>;

    fn layer(&self, inner: S) -> Self::Service {
        GuardService { inner, layer: self.clone() }
    }
}

/// A service behind a [`GuardLayer`]. Each try is a clone of the request, sent to a clone of `S`.
#[derive(Debug)]
pub struct GuardService<S, E> {
    inner: S,
    layer: GuardLayer<E>,
}

impl<S: Clone, E> Clone for GuardService<S, E> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<S, R, E> Service<R> for GuardService<S, E>
where
    S: Service<R, Error = E, Response: Send, Future: Send> + Clone + Send + 'static,
    R: Clone + Send + 'static,
    E: Send + 'static,
{
    type Response = S::Response;
    type Error = GuardError<E>;
    type Future = BoxFuture<'static, Result<S::Response, GuardError<E>>>;

    /// It is always ready. Each try waits for the inner service, within its own timeout.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let GuardLayer { guard, judge } = self.layer.clone();
        let inner = self.inner.clone();
        let send = move || send_when_ready(inner.clone(), request.clone());
        Box::pin(async move { guard.call_judged(send, judge).await })
    }
}

async fn send_when_ready<S: Service<R>, R>(
    mut service: S,
    request: R,
) -> Result<S::Response, S::Error> {
    poll_fn(|cx| service.poll_ready(cx)).await?;
    service.call(request).await
}
