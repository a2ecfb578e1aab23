//! A plain API's calls that are not reads. Only their caller knows what they are worth, so each
//! is sent once, is never refused, and may take as long as its caller will wait.

use mamori_machine::queue::{LONGEST_EXIT_WAIT, Priority};
use tokio::time::Instant;

use super::gate::{TryPermit, caught, timed_out};
use super::{Broker, Inner};
use crate::event::Harm;
use crate::{Caller, Endpoint, Fault};

impl Broker {
    /// Sends a call whatever the breaker says, and records what it shows of the API's health.
    pub(super) async fn send_unrefused<T>(
        &self,
        caller: &Caller,
        endpoint: Endpoint,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let inner = &*self.inner;
        inner.called(caller);
        // It queues as an exit does: ahead of the reads, and for a moment at most.
        let start_by = Instant::now() + LONGEST_EXIT_WAIT;
        let lease = inner.settings().retry.deadline;
        let permit = inner.admit(endpoint, Priority::Exit.into(), start_by, lease).await;
        let permit = permit.unwrap_or_else(|_| inner.force(endpoint)).spend();
        let mut sent = Sent { inner, caller, permit: Some(permit), began: Instant::now() };
        let result = caught(call).await;
        sent.record(result)
    }
}

/// A call on its way. If its caller hangs up after `timeout`, it counts as timed out.
struct Sent<'a> {
    inner: &'a Inner,
    caller: &'a Caller,
    permit: Option<TryPermit<'a>>,
    began: Instant,
}

impl Sent<'_> {
    fn record<T>(&mut self, result: Result<T, Fault>) -> Result<T, Fault> {
        let Some(permit) = self.permit.take() else { return result };
        self.inner.record_try(permit, 1, self.began, result).map_err(|failure| {
            // Recording has reported a retry, and there will be none.
            self.inner.report(None);
            if failure.counts() {
                self.inner.harmed(self.caller, Harm::Call);
            }
            failure.fault
        })
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        let is_overdue = self.began.elapsed() >= self.inner.settings().retry.timeout;
        if self.permit.is_some() && is_overdue && !std::thread::panicking() {
            drop(self.record::<()>(Err(timed_out(self.began))));
        }
    }
}
