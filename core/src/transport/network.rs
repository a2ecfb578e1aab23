//! The real network.

use std::error::Error;
use std::io;
use std::iter::successors;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use reqwest::{Client, ClientBuilder, Response, Url, dns};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::{Reply, Request, Stream, Transport, Verbatim, strip_hop_by_hop};
use crate::config::is_loopback;
use crate::{Cause, Fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Below servers' usual keep-alive: an order written to a closing connection would be unknown.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a streamed body may stall.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// How much of a body is read before the rest is left to stream.
const START: usize = 64 << 10;

/// The [`Transport`] that uses sockets.
#[derive(Debug, Default)]
pub struct Network {
    /// By whether they use TLS, then whether they may use a proxy. Each is built when first needed.
    clients: [[OnceLock<Client>; 2]; 2],
}

impl Network {
    fn client(&self, url: &Url) -> Result<&Client, Fault> {
        let secure = url.scheme() == "https";
        // A proxy could read plain HTTP, and its loopback is not ours.
        let proxied = secure && !is_loopback(url);
        let cell = &self.clients[usize::from(secure)][usize::from(proxied)];
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let builder = ClientBuilder::new()
            .user_agent(concat!("mamori/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .dns_resolver(Ipv4First)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        let builder = if secure { builder } else { builder.tls_certs_only([]) };
        let builder = if proxied { builder } else { builder.no_proxy() };
        let client = builder.build().map_err(fault)?;
        Ok(cell.get_or_init(|| client))
    }

    async fn exchange(&self, request: Request) -> Result<Reply, Fault> {
        let request = reqwest::Request::try_from(request).map_err(fault)?;
        let mut response = self.client(request.url())?.execute(request).await.map_err(fault)?;
        let headers = std::mem::take(response.headers_mut());
        let mut start = Verbatim { status: response.status(), headers, body: Bytes::new() };
        strip_hop_by_hop(&mut start.headers);

        let endless = start.header("content-type").is_some_and(|t| t.contains("event-stream"));
        while !endless && start.body.len() < START {
            match response.chunk().await.map_err(fault)? {
                // Most bodies come in one piece, which needs no copy.
                Some(chunk) if start.body.is_empty() => start.body = chunk,
                Some(chunk) => {
                    let mut body = BytesMut::from(start.body);
                    body.extend_from_slice(&chunk);
                    start.body = body.freeze();
                }
                None => return Ok(start.into()),
            }
        }
        Ok(Reply { start, rest: Some(stream::try_unfold(response, next_chunk).boxed()) })
    }
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let uri = request.uri().clone();
        let host = || uri.host().unwrap_or_default();
        self.exchange(request).await.map_err(|fault| fault.with_host(host()))
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        let connect = async {
            let stream = TcpStream::connect(&*resolve(address).await?).await?;
            stream.set_nodelay(true).map(|()| stream)
        };
        let stream =
            timeout(CONNECT_TIMEOUT, connect).await.unwrap_or_else(|late| Err(late.into()));
        match stream {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(unconnected(&error).with_host(address)),
        }
    }
}

async fn next_chunk(mut response: Response) -> Result<Option<(Bytes, Response)>, Fault> {
    let chunk = match timeout(STALL_TIMEOUT, response.chunk()).await {
        Ok(chunk) => chunk.map_err(fault),
        Err(late) => Err(io::Error::from(late).into()),
    };
    let host = response.url().host_str().unwrap_or_default();
    Ok(chunk.map_err(|fault| fault.with_host(host))?.map(|chunk| (chunk, response)))
}

fn fault(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    if error.is_builder() {
        Fault::not_sent(Cause::Misconfigured, root(&error))
    } else if error.is_connect() {
        unconnected(&error)
    } else {
        Fault::maybe_accepted(Cause::Disconnected, root(&error))
    }
}

fn unconnected(error: &(dyn Error + 'static)) -> Fault {
    let offline = successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .any(|io| {
            matches!(io.kind(), io::ErrorKind::NetworkUnreachable | io::ErrorKind::NetworkDown)
        });
    Fault::not_sent(if offline { Cause::Offline } else { Cause::Unreachable }, root(error))
}

fn root<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

/// Brokers' address allow-lists are usually IPv4, even where the host answers on both.
async fn resolve(address: impl tokio::net::ToSocketAddrs) -> io::Result<Vec<SocketAddr>> {
    let found = lookup_host(address).await;
    let unresolved = |error| io::Error::new(io::ErrorKind::NetworkUnreachable, error);
    let mut addresses: Vec<_> = found.map_err(unresolved)?.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

struct Ipv4First;

impl dns::Resolve for Ipv4First {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        Box::pin(async move { Ok(Box::new(resolve((name.as_str(), 0)).await?.into_iter()) as _) })
    }
}
