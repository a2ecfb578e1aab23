//! The one way out to the network, and so the one place that tells "not sent" from "maybe accepted".

#[cfg(feature = "network")]
mod dns;
mod message;
#[cfg(feature = "network")]
mod network;

use async_trait::async_trait;
pub use mamori_model::{KEY_HEADER, OUTCOME_HEADER, SERVICE_HEADER, Verbatim};
use tokio::io::{AsyncRead, AsyncWrite};

#[cfg(feature = "network")]
pub use self::dns::Resolver;
pub use self::message::{Reply, Request, strip_hop_by_hop};
#[cfg(feature = "network")]
pub use self::network::Network;
use crate::Fault;

/// A two-way byte stream.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Carries a plugin's traffic: over the network, or straight to a simulator.
///
/// It never retries, follows no redirect, and bounds only the time to connect. Its faults name
/// the host and never the URL, which can be a secret.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends a request whose URI is absolute. A reply with any status is `Ok`.
    async fn send(&self, request: Request) -> Result<Reply, Fault>;

    /// Opens a TCP connection to `host:port`.
    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault>;
}
