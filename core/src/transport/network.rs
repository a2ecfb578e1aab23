//! The real network.

mod upgrade;

use std::collections::HashMap;
use std::error::Error;
use std::iter::successors;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http::uri::Authority;
use http::{HeaderValue, Method, Version, header};
use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, Response, Url};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::dns::{Dns, Resolver, SystemResolver};
use super::{Reply, Request, Stream, Transport, Upgrade, Verbatim, strip_hop_by_hop};
use crate::config::is_loopback;
use crate::{Cause, Fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long an idle connection is kept for reads, which are retried if it closes under them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// The same for writes: an order that is written just as the server closes would be unknown. Common
/// servers close after five seconds at the earliest, and a new TLS connection costs round trips.
const WRITE_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Without TLS the server is near, and a new connection costs next to nothing.
const PLAIN_WRITE_IDLE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a streamed body may stall.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// How much of a body is read before the rest is left to stream.
const START: usize = 64 << 10;

/// The [`Transport`] that uses sockets.
pub struct Network {
    dns: Dns,
    /// By [`Pool`], then whether they use TLS, then whether they may use a proxy. Each is built
    /// when first needed.
    clients: [[[OnceLock<Client>; 2]; 2]; 2],
    /// When each host last answered on a connection of the shared pool.
    last_replies: Mutex<HashMap<Authority, Instant>>,
}

/// A set of kept connections.
#[derive(Clone, Copy, PartialEq)]
enum Pool {
    /// For reads, and for writes while its last connection has only just been used.
    Shared,
    /// For the other writes. Its connections are dropped before a server would close them.
    Writes,
}

impl Default for Network {
    fn default() -> Self {
        Self::with_resolver(Arc::new(SystemResolver))
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").finish_non_exhaustive()
    }
}

impl Network {
    /// A network that looks up host names with `resolver`.
    pub fn with_resolver(resolver: Arc<dyn Resolver>) -> Self {
        Self {
            dns: Dns::new(resolver),
            clients: Default::default(),
            last_replies: Mutex::default(),
        }
    }

    fn pool(&self, request: &Request) -> Pool {
        if request.method().is_safe() {
            return Pool::Shared;
        }
        let uri = request.uri();
        let last_reply =
            uri.authority().and_then(|host| self.last_replies.lock().get(host).copied());
        let limit = write_idle_timeout(uri.scheme_str() == Some("https"));
        if last_reply.is_some_and(|at| at.elapsed() < limit) { Pool::Shared } else { Pool::Writes }
    }

    fn note_reply(&self, host: &Authority) {
        let mut last_replies = self.last_replies.lock();
        match last_replies.get_mut(host) {
            Some(last_reply) => *last_reply = Instant::now(),
            None => drop(last_replies.insert(host.clone(), Instant::now())),
        }
    }

    fn client(&self, url: &Url, pool: Pool) -> Result<&Client, Fault> {
        let secure = url.scheme() == "https";
        // A proxy could read plain HTTP, and its loopback is not ours.
        let proxied = secure && !is_loopback(url);
        let cell = &self.clients[pool as usize][usize::from(secure)][usize::from(proxied)];
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let builder = ClientBuilder::new()
            .user_agent(concat!("mamori/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .http1_only()
            .retry(reqwest::retry::never())
            .dns_resolver(self.dns.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(match pool {
                Pool::Shared => IDLE_TIMEOUT,
                Pool::Writes => write_idle_timeout(secure),
            });
        let builder = if secure { builder } else { builder.tls_certs_only([]) };
        let builder = if proxied { builder } else { builder.no_proxy() };
        let client = builder.build().map_err(fault)?;
        Ok(cell.get_or_init(|| client))
    }

    async fn exchange(&self, mut request: Request, pool: Pool) -> Result<Reply, Fault> {
        frame(&mut request);
        if !request.method().is_safe() {
            // This lets the runtime notice a close that has arrived. The client then takes a new
            // connection, where otherwise it would write to the dead one.
            tokio::task::yield_now().await;
        }
        let is_head = request.method() == Method::HEAD;
        let request = reqwest::Request::try_from(request).map_err(fault)?;
        let mut response =
            self.client(request.url(), pool)?.execute(request).await.map_err(fault)?;
        let headers = std::mem::take(response.headers_mut());
        let mut start = Verbatim { status: response.status(), headers, body: Bytes::new() };
        // In the reply to a HEAD, the length frames nothing, and is what the caller asked for.
        let length = start.headers.get(header::CONTENT_LENGTH).filter(|_| is_head).cloned();
        strip_hop_by_hop(&mut start.headers);
        start.headers.extend(length.map(|length| (header::CONTENT_LENGTH, length)));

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
        let pool = self.pool(&request);
        let reply = self.exchange(request, pool).await.map_err(|fault| fault.with_host(host()))?;
        if let Some(authority) = uri.authority().filter(|_| pool == Pool::Shared) {
            self.note_reply(authority);
        }
        Ok(reply)
    }

    async fn upgrade(&self, request: Request) -> Result<Upgrade, Fault> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        self.switch_protocols(request).await.map_err(|fault| fault.with_host(host))
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        let connect = async {
            let stream = TcpStream::connect(&*self.dns.socket_addresses(address).await?).await?;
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

fn write_idle_timeout(secure: bool) -> Duration {
    if secure { WRITE_IDLE_TIMEOUT } else { PLAIN_WRITE_IDLE_TIMEOUT }
}

/// Frames a request for our own connection, whatever the bot's was like.
fn frame(request: &mut Request) {
    *request.version_mut() = Version::HTTP_11;
    // Servers answer 411 to these without a length, and the client adds none for an empty body.
    let takes_body = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    if takes_body && request.body().is_empty() {
        request.headers_mut().insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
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
    } else if was_never_started(&error) {
        Fault::not_sent(Cause::Disconnected, root(&error))
    } else {
        Fault::maybe_accepted(Cause::Disconnected, root(&error))
    }
}

/// Whether the connection closed while the request was still queued for it. In HTTP/1, hyper calls
/// a request cancelled only if it has not begun to write it. reqwest does not export that error's
/// type, so it is known by its words; other words would only leave the write in doubt.
fn was_never_started(error: &(dyn Error + 'static)) -> bool {
    successors(Some(error), |&error| error.source())
        .any(|error| error.to_string() == "operation was canceled")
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
