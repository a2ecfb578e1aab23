//! A broker's part in a restart, where one process hands over to the next.

use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::Broker;

tokio::task_local! {
    static WAITED: Duration;
}

/// Runs a call whose request has waited already, as it does while no daemon serves. That time
/// counts towards an entry's `send_within`.
pub fn having_waited<F: Future>(waited: Duration, call: F) -> impl Future<Output = F::Output> {
    WAITED.scope(waited, call)
}

/// How long the present call's request waited before it reached this process.
pub(super) fn waited_before() -> Duration {
    WAITED.try_with(|waited| *waited).unwrap_or_default()
}

/// What a restart asks of one raw connection.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Handover {
    /// What the last process left, if the connection comes from one.
    pub resumed: Option<Suspended>,
    /// How long the requests in its `unread` may have waited. See [`having_waited`].
    pub waited: Duration,
    /// Cancelled when the connection is to go to the next process. The broker has stopped by then.
    pub asked: CancellationToken,
}

impl Handover {
    /// For a connection that is new, or else `resumed` after it has `waited`.
    pub fn new(resumed: Option<Suspended>, waited: Duration, asked: CancellationToken) -> Self {
        Self { resumed, waited, asked }
    }
}

/// A raw connection between two processes, which may be different releases.
#[derive(Clone, Default)]
pub struct Suspended {
    /// What the adapter needs to go on with it.
    pub session: Bytes,
    /// What the bot has sent, and nothing was done for.
    pub unread: Bytes,
}

impl std::fmt::Debug for Suspended {
    // Either can hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Suspended").finish_non_exhaustive()
    }
}

impl Broker {
    /// How long the oldest write that has not ended has lasted, or `None` if there is none. One
    /// whose caller has left counts as [`Duration::MAX`].
    pub fn writing_for(&self) -> Option<Duration> {
        let oldest = || self.inner.orders.longest_wait().unwrap_or(Duration::MAX);
        (!self.inner.sends.is_empty()).then(oldest)
    }

    /// [`Self::shut_down`] with no wait for orders on their way. Their callers are told that the
    /// outcome is unknown, and the next start searches for them.
    pub fn hand_over(&self) -> impl Future<Output = ()> + Send + use<> {
        self.inner.sends.close();
        let broker = self.clone();
        async move { broker.save_and_stop().await }
    }
}
