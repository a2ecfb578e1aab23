//! Host names to addresses, in a way that keeps working when a name server is down.
//!
//! With the first name server dead, every lookup takes five seconds or more, which is longer than
//! a connection may take. So a lookup runs on by itself, and the last good answer is used meanwhile.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hyper_util::client::legacy::connect::dns::Name;
use parking_lot::Mutex;
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};
use tower_service::Service;

/// How long a lookup may take before the last good answer is used instead.
const LOOKUP_WAIT: Duration = Duration::from_millis(500);

/// Looks up host names. [`Network`](super::Network) uses the system's, unless it is given another.
#[async_trait]
pub trait Resolver: Send + Sync {
    /// The addresses of `host`.
    async fn lookup(&self, host: &str) -> io::Result<Vec<IpAddr>>;
}

pub(super) struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn lookup(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        Ok(lookup_host((host, 0)).await?.map(|address| address.ip()).collect())
    }
}

type Answer = Result<Vec<IpAddr>, String>;

#[derive(Clone)]
struct Lookup {
    began: Instant,
    answer: Shared<BoxFuture<'static, Answer>>,
}

#[derive(Default)]
struct Host {
    last_good: Option<Vec<IpAddr>>,
    /// The latest lookup. Callers share it until it ends, so that slow ones do not pile up.
    lookup: Option<Lookup>,
}

/// Clones share what is known. Hosts come from the config, so they are few.
#[derive(Clone)]
pub(super) struct Dns {
    resolver: Arc<dyn Resolver>,
    hosts: Arc<Mutex<HashMap<String, Host>>>,
}

impl Dns {
    pub fn new(resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, hosts: Arc::default() }
    }

    /// The addresses of `host:port`.
    pub async fn socket_addresses(&self, address: &str) -> io::Result<Vec<SocketAddr>> {
        if let Ok(literal) = address.parse() {
            return Ok(vec![literal]);
        }
        let parts =
            address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let invalid = || io::Error::new(io::ErrorKind::InvalidInput, "the address has no port");
        let (host, port) = parts.ok_or_else(invalid)?;
        Ok(self.addresses(host).await?.into_iter().map(|ip| SocketAddr::new(ip, port)).collect())
    }

    async fn addresses(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let (Lookup { began, answer }, last_good) = {
            let mut hosts = self.hosts.lock();
            let host = hosts.entry(name.to_owned()).or_default();
            if host.lookup.as_ref().is_some_and(|lookup| lookup.answer.peek().is_some()) {
                host.lookup = None;
            }
            (host.lookup.get_or_insert_with(|| self.begin(name)).clone(), host.last_good.clone())
        };
        let Some(last_good) = last_good else {
            return answer
                .await
                .map_err(|why| io::Error::new(io::ErrorKind::NetworkUnreachable, why));
        };
        let fresh = timeout_at(began + LOOKUP_WAIT, answer).await;
        Ok(fresh.ok().and_then(Result::ok).unwrap_or(last_good))
    }

    fn begin(&self, name: &str) -> Lookup {
        let answer = self.clone().look_up(name.to_owned()).boxed().shared();
        tokio::spawn(answer.clone());
        Lookup { began: Instant::now(), answer }
    }

    async fn look_up(self, name: String) -> Answer {
        let mut found = self.resolver.lookup(&name).await.map_err(|error| error.to_string())?;
        if found.is_empty() {
            return Err("the host's name has no address".to_owned());
        }
        // Brokers' address allow-lists are usually IPv4, even where the host answers on both.
        found.sort_by_key(IpAddr::is_ipv6);
        self.hosts.lock().entry(name).or_default().last_good = Some(found.clone());
        Ok(found)
    }
}

impl Service<Name> for Dns {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let dns = self.clone();
        // The connector puts its own port in place of 0.
        Box::pin(async move { Ok(dns.socket_addresses(&format!("{name}:0")).await?.into_iter()) })
    }
}
