//! `GuardLayer` around a tower service, on a paused clock.

#![allow(clippy::unwrap_used)]

use std::error::Error;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};

use mamori_core::guard::{GuardError, GuardLayer};
use mamori_core::{Guard, Verdict};
use parking_lot::Mutex;
use tower_layer::Layer;
use tower_service::Service;

type BoxError = Box<dyn Error + Send + Sync>;

/// Fails its first requests, and keeps all that it gets.
#[derive(Clone, Default)]
struct Flaky {
    failures: usize,
    never_ready: bool,
    is_ready: bool,
    received: Arc<Mutex<Vec<&'static str>>>,
}

impl Service<&'static str> for Flaky {
    type Response = usize;
    type Error = BoxError;
    type Future = Ready<Result<usize, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.is_ready = !self.never_ready;
        if self.is_ready { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn call(&mut self, request: &'static str) -> Self::Future {
        assert!(std::mem::take(&mut self.is_ready), "it was called before it was ready");
        let mut received = self.received.lock();
        received.push(request);
        ready(if received.len() > self.failures { Ok(received.len()) } else { Err("down".into()) })
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_sent_again_until_it_is_answered() {
    let inner = Flaky { failures: 2, ..Flaky::default() };
    let mut service = GuardLayer::new(Guard::default()).layer(inner.clone());
    assert_eq!(tokio::spawn(service.call("AAPL")).await.unwrap().unwrap(), 3);
    assert_eq!(*inner.received.lock(), ["AAPL"; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_services_of_one_layer_share_its_judge_and_its_breaker() {
    let inner = Flaky { failures: 1, ..Flaky::default() };
    let layer = GuardLayer::new(Guard::default()).judged(|_| Verdict::PERMANENT);
    assert!(matches!(layer.layer(inner.clone()).call("a").await, Err(GuardError::Failed(_))));
    assert!(matches!(layer.layer(inner.clone()).call("b").await, Err(GuardError::Open)));
    assert_eq!(*inner.received.lock(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_never_ready_times_out() {
    let inner = Flaky { never_ready: true, ..Flaky::default() };
    let mut service = GuardLayer::new(Guard::default()).layer(inner);
    assert!(matches!(service.call("a").await, Err(GuardError::TimedOut)));
}
