//! A way for a sample bot to name itself.

use http::HeaderValue;
use mamori_core::transport::{Network, Reply, Request, SERVICE_HEADER, Stream, Transport};
use mamori_core::{Fault, async_trait};

/// The network, as one named service uses it. A raw connection carries no name.
#[derive(Debug)]
pub struct Named(HeaderValue, Network);

impl Named {
    /// For the service with this name.
    pub fn new(service: HeaderValue) -> Self {
        Self(service, Network::default())
    }
}

#[async_trait]
impl Transport for Named {
    async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        request.headers_mut().insert(SERVICE_HEADER, self.0.clone());
        self.1.send(request).await
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        self.1.connect(address).await
    }
}
