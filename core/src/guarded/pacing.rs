//! Slots in the rate limit for a call that turns out to need more than one request.
//!
//! The slot's priority and service are those of the call in progress. An adapter's methods are not
//! told of them, so they travel with the task.

use std::sync::Arc;

use mamori_machine::queue::Demand;
use tokio::time::{Instant, sleep_until};

use super::queue::CallQueue;
use crate::Endpoint;

tokio::task_local! {
    static PACER: Pacer;
}

/// What the further requests of one call spend, and in whose name.
#[derive(Clone)]
pub(super) struct Pacer {
    queue: Arc<CallQueue>,
    endpoint: Endpoint,
    demand: Demand,
}

impl Pacer {
    pub fn new(queue: &Arc<CallQueue>, endpoint: Endpoint, demand: Demand) -> Self {
        Self { queue: queue.clone(), endpoint, demand }
    }

    /// Runs an adapter's call, in which [`next_slot`] waits for this queue.
    pub fn run<F: Future>(&self, call: F) -> impl Future<Output = F::Output> + use<F> {
        PACER.scope(self.clone(), call)
    }
}

/// Waits for a slot in the rate limit, before a request beyond the [cost](Endpoint::cost) of the
/// call in progress. It works within `positions`, `orders` and `forward`, and within every read
/// that mamori makes for itself, such as `find` or a feed's `read_back`. Elsewhere it returns at
/// once.
pub async fn next_slot() {
    let Ok(Pacer { queue, endpoint, demand }) = PACER.try_with(Pacer::clone) else { return };
    let since = Instant::now();
    while let Err(wake) = queue.take_further_slot(&endpoint, demand.clone(), since) {
        sleep_until(wake).await;
    }
}
