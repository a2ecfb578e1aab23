//! How a sample bot is connected.

use std::sync::Arc;

use mamori_core::Clock;
use mamori_core::transport::Transport;

/// A bot's way to the broker, or to a drop-in port in front of it.
#[derive(Clone)]
pub struct Line {
    /// What carries its traffic.
    pub transport: Arc<dyn Transport>,
    /// The `host:port` that it calls.
    pub address: String,
    /// The clock that it signs by.
    pub clock: Clock,
}
