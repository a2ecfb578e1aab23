//! The real network.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, StreamExt, stream};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Method, Uri, Version, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::dial::Dialler;
use super::dns::{Dns, Resolver, SystemResolver};
use super::pool::{Connection, Pool, broken};
use super::{Reply, Request, Stream, Transport, Upgrade, Verbatim, strip_hop_by_hop, upgrade_over};
use crate::{Cause, Clock, Fault};

const USER_AGENT: &str = concat!("mamori/", env!("CARGO_PKG_VERSION"));
/// How long a streamed body may stall.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// How much of a body is read before the rest is left to stream.
const START: usize = 64 << 10;

/// The [`Transport`] that uses sockets. It speaks HTTP/1.1, in which a request that was never
/// written can be told from one that was.
pub struct Network {
    dialler: Arc<Dialler>,
    /// Hosts come from the config, so they are few.
    hosts: Mutex<Vec<Arc<Host>>>,
}

struct Host {
    scheme: Scheme,
    authority: Authority,
    /// Its `Host` header.
    name: HeaderValue,
    pool: Arc<Pool>,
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
        Self { dialler: Arc::new(Dialler::new(Dns::new(resolver))), hosts: Mutex::default() }
    }

    fn host(&self, uri: &Uri) -> Result<Arc<Host>, Fault> {
        let invalid = || Fault::not_sent(Cause::Misconfigured, "the URL names no host");
        let (scheme, authority) = uri.scheme().zip(uri.authority()).ok_or_else(invalid)?;
        let mut hosts = self.hosts.lock();
        let is_it = |host: &&Arc<Host>| host.authority == *authority && host.scheme == *scheme;
        if let Some(host) = hosts.iter().find(is_it) {
            return Ok(host.clone());
        }
        let secure = *scheme == Scheme::HTTPS;
        let name = match authority.port_u16().filter(|&port| port != if secure { 443 } else { 80 })
        {
            Some(port) => format!("{}:{port}", authority.host()),
            None => authority.host().to_owned(),
        };
        // The rest of a URI can be a secret, so it is not kept.
        let origin: Uri = format!("{scheme}://{name}").parse().map_err(|_| invalid())?;
        let dialler = self.dialler.clone();
        let dial = move || {
            let (dialler, origin) = (dialler.clone(), origin.clone());
            async move { dialler.open(&origin).await }.boxed()
        };
        let host = Arc::new(Host {
            scheme: scheme.clone(),
            authority: authority.as_str().parse().map_err(|_| invalid())?,
            name: name.try_into().map_err(|_| invalid())?,
            pool: Pool::new(Box::new(dial), secure, Clock::system()),
        });
        hosts.push(host.clone());
        Ok(host)
    }
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let host = self.host(request.uri())?;
        exchange(&host, request).await.map_err(|fault| fault.with_host(host.authority.host()))
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        match self.dialler.open_raw(address).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(fault) => Err(fault.with_host(address)),
        }
    }

    async fn upgrade(&self, mut request: Request) -> Result<Upgrade, Fault> {
        let host = self.host(request.uri())?;
        add_usual_headers(&mut request, &host);
        let upgrade = async {
            let stream = self.dialler.open(request.uri()).await?.stream;
            upgrade_over(stream, request).await
        };
        upgrade.await.map_err(|fault| fault.with_host(host.authority.host()))
    }

    async fn until_keep_alive(&self, uri: &Uri) -> bool {
        let Some(host) = self.host(uri).ok().filter(|host| host.scheme == Scheme::HTTPS) else {
            return false;
        };
        host.pool.until_keep_alive().await;
        true
    }
}

async fn exchange(host: &Arc<Host>, mut request: Request) -> Result<Reply, Fault> {
    frame(&mut request, host);
    let is_head = request.method() == Method::HEAD;
    let (response, connection) = host.pool.send(request).await?;
    let (head, incoming) = response.into_parts();
    let mut body = Body { incoming, connection: Some(connection), host: host.clone() };
    let mut start = Verbatim { status: head.status, headers: head.headers, body: Bytes::new() };
    // In the reply to a HEAD, the length frames nothing, and is what the caller asked for.
    let length = start.headers.get(header::CONTENT_LENGTH).filter(|_| is_head).cloned();
    strip_hop_by_hop(&mut start.headers);
    start.headers.extend(length.map(|length| (header::CONTENT_LENGTH, length)));

    let endless = start.header("content-type").is_some_and(|t| t.contains("event-stream"));
    while !endless && start.body.len() < START {
        match body.chunk().await? {
            // Most bodies come in one piece, which needs no copy.
            Some(chunk) if start.body.is_empty() => start.body = chunk,
            Some(chunk) => {
                let mut joined = BytesMut::from(start.body);
                joined.extend_from_slice(&chunk);
                start.body = joined.freeze();
            }
            None => return Ok(start.into()),
        }
    }
    Ok(Reply { start, rest: Some(stream::try_unfold(body, Body::next).boxed()) })
}

/// Frames a request for our own connection, whatever the bot's was like.
fn frame(request: &mut Request, host: &Host) {
    *request.version_mut() = Version::HTTP_11;
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    // Servers answer 411 to these without a length, and the client adds none for an empty body.
    let takes_body = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    if takes_body && request.body().is_empty() {
        request.headers_mut().insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
    }
    add_usual_headers(request, host);
}

fn add_usual_headers(request: &mut Request, host: &Host) {
    let headers = request.headers_mut();
    headers.entry(header::HOST).or_insert_with(|| host.name.clone());
    headers.entry(header::ACCEPT).or_insert(const { HeaderValue::from_static("*/*") });
    headers.entry(header::USER_AGENT).or_insert(const { HeaderValue::from_static(USER_AGENT) });
}

/// A reply's body, whose connection goes back to the pool once all of it has been read.
struct Body {
    incoming: Incoming,
    connection: Option<Connection>,
    host: Arc<Host>,
}

impl Body {
    async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        while !self.incoming.is_end_stream()
            && let Some(frame) = self.incoming.frame().await
        {
            if let Ok(chunk) = frame.map_err(|error| broken(&error))?.into_data() {
                return Ok(Some(chunk));
            }
        }
        if let Some(connection) = self.connection.take() {
            self.host.pool.release(connection);
        }
        Ok(None)
    }

    async fn next(mut self) -> Result<Option<(Bytes, Self)>, Fault> {
        let chunk = timeout(STALL_TIMEOUT, self.chunk()).await;
        let chunk = chunk.unwrap_or_else(|late| Err(io::Error::from(late).into()));
        let chunk = chunk.map_err(|fault| fault.with_host(self.host.authority.host()))?;
        Ok(chunk.map(|chunk| (chunk, self)))
    }
}
