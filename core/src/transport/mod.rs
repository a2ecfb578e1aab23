//! The one way out to the network, and so the one place that tells "not sent" from "maybe accepted".

#[cfg(feature = "network")]
mod dial;
#[cfg(feature = "network")]
mod dns;
pub(crate) mod gzip;
#[cfg(feature = "network")]
mod idle_limit;
mod message;
#[cfg(feature = "network")]
mod network;
#[cfg(feature = "network")]
mod pool;
#[cfg(feature = "network")]
mod probes;
mod upgrade;

use async_trait::async_trait;
pub use mamori_model::{KEY_HEADER, OUTCOME_HEADER, SERVICE_HEADER, Verbatim};
use tokio::io::{AsyncRead, AsyncWrite};

#[cfg(feature = "network")]
pub use self::dns::Resolver;
pub use self::message::{Reply, Request, strip_hop_by_hop};
#[cfg(feature = "network")]
pub use self::network::Network;
pub use self::upgrade::{Upgrade, upgrade_over};
use crate::{Cause, Fault};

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

    /// Sends a `GET` that asks for an upgrade, and whose URI is absolute. By default it goes over
    /// [`Self::connect`], which has no TLS, so an `https` URI is refused.
    async fn upgrade(&self, request: Request) -> Result<Upgrade, Fault> {
        let uri = request.uri();
        let Some(host) = uri.host().filter(|_| uri.scheme_str() == Some("http")) else {
            return Err(Fault::not_sent(Cause::Misconfigured, "this transport has no TLS"));
        };
        let stream = self.connect(&format!("{host}:{}", uri.port_u16().unwrap_or(80))).await?;
        upgrade_over(stream, request).await
    }

    /// Waits until the connection to this URI's host needs a read to stay fit for orders. It gives
    /// `false` at once if such connections are not kept warm.
    async fn until_keep_alive(&self, _uri: &http::Uri) -> bool {
        false
    }
}
