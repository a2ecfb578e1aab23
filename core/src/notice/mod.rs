//! What people are told, and the trait that tells them.

mod hook;

use std::time::Duration;

use async_trait::async_trait;
pub use mamori_model::notice::{
    Doing, Failure, Incident, JobNews, Kind, Language, Notice, NoticeContext, OrderNote,
    PositionNote, PositionsNote, Reason, Resolution, ServiceNews, Services, Shortage, Text, Topic,
    Trades, Wording, clip, inert,
};

pub use self::hook::Hook;

/// Renders one notice within a chat service's limits, and sends it once. It never groups or queues.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait Notifier: Send + Sync {
    /// Sends `notice`. `Ok` holds how long the service wants us to wait before the next one.
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered>;
}

/// Why a notice did not arrive, and so whether to send it again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undelivered {
    /// Try again, no sooner than `wait` if the service named one.
    #[error("{reason}")]
    Retry {
        /// What happened.
        reason: String,
        /// The wait that the service asked for.
        wait: Option<Duration>,
    },
    /// The service will never take this notice, though it may take the next.
    #[error("{0}")]
    Rejected(String),
    /// The destination is gone, and needs a person.
    #[error("{0}")]
    Dead(String),
}
