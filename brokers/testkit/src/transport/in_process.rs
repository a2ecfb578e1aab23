//! Transports with no socket, which work on a paused clock and replay exactly.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use http::{Uri, header};
use mamori_core::transport::{Reply, Request, Stream, Transport, Upgrade, upgrade_over};
use mamori_core::{Cause, Fault, async_trait};
use parking_lot::RwLock;

use crate::Simulation;
use crate::simulation::Ending;

/// How many bytes a pipe holds in each direction.
pub(crate) const PIPE_CAPACITY: usize = 64 << 10;

/// A simulation answers at any address.
#[async_trait]
impl Transport for Simulation {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        match self.exchange(as_received(request)).await {
            Ending::Answered(reply) => Ok(reply.into()),
            Ending::Refused => Err(refused(&host)),
            Ending::Broken => {
                Err(Fault::maybe_accepted(Cause::Disconnected, "connection reset").with_host(host))
            }
            Ending::Silent => pending().await,
        }
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        if self.refuses_connection() {
            return Err(refused(address));
        }
        let (ours, theirs) = tokio::io::duplex(PIPE_CAPACITY);
        tokio::spawn(self.clone().serve(ours));
        Ok(Box::new(theirs))
    }

    async fn upgrade(&self, request: Request) -> Result<Upgrade, Fault> {
        let stream = self.connect(request.uri().host().unwrap_or_default()).await?;
        upgrade_over(stream, request).await
    }
}

impl Simulation {
    pub(super) fn refuses_connection(&self) -> bool {
        self.with(|_, state| {
            let refused = state.scripts.refuses_connection();
            state.log.counts.refused += u64::from(refused);
            refused
        })
    }
}

/// A network in one process: it routes by `host:port`, and refuses every other address.
#[derive(Clone, Default)]
pub struct InProcessNetwork(Arc<RwLock<BTreeMap<String, Arc<dyn Transport>>>>);

impl InProcessNetwork {
    /// Lets `peer` answer at `address`, written as in the URLs that call it.
    pub fn plug(&self, address: &str, peer: impl Transport + 'static) {
        self.0.write().insert(address.to_owned(), Arc::new(peer));
    }

    fn peer(&self, address: &str) -> Result<Arc<dyn Transport>, Fault> {
        self.0.read().get(address).cloned().ok_or_else(|| refused(address))
    }
}

#[async_trait]
impl Transport for InProcessNetwork {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let peer = self.peer(request.uri().authority().map_or("", |address| address.as_str()))?;
        peer.send(request).await
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        self.peer(address)?.connect(address).await
    }

    async fn upgrade(&self, request: Request) -> Result<Upgrade, Fault> {
        let peer = self.peer(request.uri().authority().map_or("", |address| address.as_str()))?;
        peer.upgrade(request).await
    }
}

/// A request as a server sees it, with the host moved from the URI to its header.
pub(crate) fn as_received(mut request: Request) -> Request {
    let uri = std::mem::take(request.uri_mut()).into_parts();
    if let Some(host) = uri.authority.and_then(|address| address.as_str().parse().ok()) {
        request.headers_mut().entry(header::HOST).or_insert(host);
    }
    *request.uri_mut() = uri.path_and_query.map(Uri::from).unwrap_or_default();
    request
}

fn refused(host: &str) -> Fault {
    Fault::not_sent(Cause::Unreachable, "connection refused").with_host(host)
}
