//! Writes with other credentials. They go to the broker as they are, but a halt stops entries.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use mamori_machine::unguarded::{adds_exposure, is_entry};
use mamori_model::Refusal;
use tokio::time::timeout;

use super::Broker;
use crate::notice::Topic;
use crate::{CallError, Caller, Intent, Lane, Position};

/// How long a write that might be an exit waits for the positions of its account.
const POSITIONS_TIMEOUT: Duration = Duration::from_secs(2);

impl Broker {
    /// Decides on a write that carries other credentials: it is refused if it is an entry during a
    /// halt, and is otherwise reported as unguarded. `positions` reads those of the account that it
    /// is for, and is awaited only if the answer depends on them.
    pub async fn admit_unguarded(
        &self,
        caller: &Caller,
        intent: &Intent,
        positions: impl Future<Output = Option<Vec<Position>>>,
    ) -> Result<(), CallError> {
        let halt = self.inner.halt_of(caller);
        if let Some(halt) = halt.filter(|_| !self.observes())
            && self.is_unguarded_entry(intent, positions).await
        {
            return Err(self.inner.refuse(Lane::Orders, Refusal::SafeState(halt)));
        }
        self.went_unguarded(caller);
        Ok(())
    }

    /// Reports a write that went to the broker as it was. One that the adapter can read goes
    /// through [`Self::admit_unguarded`] instead.
    pub fn went_unguarded(&self, caller: &Caller) {
        let broker = self.name().to_owned();
        let service = caller.service.as_deref().map(str::to_owned);
        self.inner.tell(Topic::Unguarded { broker, service });
    }

    async fn is_unguarded_entry(
        &self,
        intent: &Intent,
        positions: impl Future<Output = Option<Vec<Position>>>,
    ) -> bool {
        if let Some(is_entry) = is_entry(intent, self.capabilities().nets_positions) {
            return is_entry;
        }
        match timeout(POSITIONS_TIMEOUT, AssertUnwindSafe(positions).catch_unwind()).await {
            Ok(Ok(Some(positions))) => adds_exposure(intent, &positions),
            // It might be an exit.
            _ => false,
        }
    }
}
