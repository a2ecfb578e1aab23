//! What the guard hands an adapter along with a write.

use std::time::Duration;

use mamori_model::Refusal;
use tokio_util::sync::CancellationToken;

use crate::clock::Stopwatch;
use crate::{Cause, Fault};

/// What the guard adds to a write as it goes out.
#[derive(Clone, Debug, Default)]
pub struct Stamp {
    /// The client id to send. It replaces the bot's own when a retry goes under its first try's id.
    pub client_id: Option<String>,
    /// Whether to add the broker's flag that lets it only reduce a position.
    pub reduce_only: bool,
    /// For how long it may still be sent.
    pub deadline: Option<SendDeadline>,
}

/// For how long a write may be sent.
#[derive(Clone, Debug)]
pub struct SendDeadline {
    /// The time since the write arrived.
    pub waited: Stopwatch,
    /// The longest that it may wait.
    pub limit: Duration,
    /// Cancelled when its caller hangs up.
    pub hung_up: CancellationToken,
}

impl Stamp {
    /// Fails once it is too late to send. An adapter that had to connect or log in first asks
    /// this just before it writes.
    pub fn in_time(&self) -> Result<(), Fault> {
        match &self.deadline {
            Some(SendDeadline { waited, limit, .. }) if waited.elapsed() > *limit => {
                Err(Fault::not_sent(Cause::Timeout, "the connection was not ready in time"))
            }
            // This is a rejection, because it says nothing about the broker's health.
            Some(SendDeadline { hung_up, .. }) if hung_up.is_cancelled() => {
                Err(Fault::not_sent(Cause::Rejected, Refusal::HungUp))
            }
            _ => Ok(()),
        }
    }
}
