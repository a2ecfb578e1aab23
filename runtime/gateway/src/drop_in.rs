//! A broker's drop-in port: a socket around [`Broker::answer`], or around the adapter's own server.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use http::{HeaderName, Method, StatusCode, header};
use mamori_core::trading::Answer;
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{Broker, Caller, DropIn, StreamDropIn};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::port::exchange::{Handler, serve_connection};
use crate::port::socket::Socket;
use crate::port::{self, Hosts, Listener, PausableListener, Phase};

const POLL_WHILE_UP: Duration = Duration::from_millis(250);
const POLL_WHILE_DOWN: Duration = Duration::from_secs(1);

/// How a request that a web page can cause begins. Any other method is preceded by `OPTIONS`.
const BROWSER_OPENINGS: [&[u8]; 4] = [b"GET ", b"HEAD ", b"POST ", b"OPTIONS "];
const NOT_HTTP: &[u8] = b"HTTP/1.1 403 Forbidden\r\ncontent-type: text/plain\r\n\
    x-mamori-outcome: refused\r\nconnection: close\r\n\r\n\
    mamori: this port speaks the broker's own protocol, not HTTP; connect with the broker's SDK\n";

/// Serves `broker`'s own protocol until `stop`, then gives requests under way ten seconds to end.
///
/// On a raw port the bot speaks first, and the port is closed while the broker's own is.
pub async fn serve_drop_in(listener: Listener, broker: Broker, stop: CancellationToken) {
    if raw_server(&broker).is_some() {
        let handle = |socket| handle_raw(socket, broker.clone());
        let (reachable, wanted) = watch::channel(true);
        let _watching =
            AbortOnDropHandle::new(tokio::spawn(track_reachability(broker.clone(), reachable)));
        port::serve(PausableListener::following(listener, wanted), stop, handle).await;
    } else {
        let hosts = Hosts::of(&listener);
        port::serve(listener.into(), stop, |socket| handle_http(socket, hosts, broker.clone()))
            .await;
    }
}

/// It is looked up at each use, since a reload can replace the adapter.
fn raw_server(broker: &Broker) -> Option<Arc<dyn StreamDropIn>> {
    match broker.drop_in()? {
        DropIn::Stream(server) => Some(server),
        DropIn::Http(_) => None,
    }
}

/// Keeps `reachable` true while the broker takes connections. If the adapter panics, the port is
/// left open.
async fn track_reachability(broker: Broker, reachable: watch::Sender<bool>) {
    while let Some(server) = raw_server(&broker) {
        let now = AssertUnwindSafe(server.is_reachable()).catch_unwind().await.unwrap_or(true);
        reachable.send_if_modified(|before| std::mem::replace(before, now) != now);
        sleep(if now { POLL_WHILE_UP } else { POLL_WHILE_DOWN }).await;
    }
}

async fn handle_http(socket: Socket, hosts: Hosts, broker: Broker) {
    let handler = DropInHandler { broker, upgrade: Mutex::default() };
    let Some((socket, read_ahead)) = serve_connection(socket, hosts, &handler).await else {
        return;
    };
    match handler.upgrade.into_inner() {
        Some((server, caller)) => {
            let stream = socket.hand_over(Phase::Listening, read_ahead);
            let serving = server.serve(stream, handler.broker.clone(), caller);
            handler.broker.while_adapter_lasts(serving).await;
        }
        None => socket.close().await,
    }
}

/// The broker's HTTP API, on one connection.
struct DropInHandler {
    broker: Broker,
    upgrade: Mutex<Option<(Arc<dyn StreamDropIn>, Caller)>>,
}

impl Handler for DropInHandler {
    fn body_limit(&self) -> usize {
        // An order is small, but a plain API may take uploads.
        if self.broker.capabilities().plain_api { 64 << 20 } else { 1 << 20 }
    }

    async fn answer(&self, request: Request) -> Reply {
        let Answer { mut reply, upgrade, .. } = self.broker.answer(request).await;
        if upgrade.is_some() {
            *self.upgrade.lock() = upgrade;
        }
        // The broker may welcome every origin; this port, which holds the keys, welcomes none.
        let is_cors = |name: &&HeaderName| name.as_str().starts_with("access-control-");
        while let Some(name) = reply.start.headers.keys().find(is_cors).cloned() {
            reply.start.headers.remove(name);
        }
        reply
    }

    fn refusal_reply(&self, status: StatusCode, reason: &str) -> Verbatim {
        self.broker.refusal_reply(status, reason)
    }

    fn may_be_linked_to(&self, request: &http::request::Parts) -> bool {
        let Some(DropIn::Http(port)) = self.broker.drop_in() else { return false };
        let is_brokers = |origin| port.stream_origins().iter().any(|own| origin == own);
        request.method == Method::GET
            && request.headers.contains_key(header::UPGRADE)
            && request.headers.get(header::ORIGIN).is_some_and(is_brokers)
    }
}

async fn handle_raw(mut socket: Socket, broker: Broker) {
    let mut opening = BytesMut::new();
    if !socket.is_resumed() {
        let handed_over = socket.sockets.handed_over().clone();
        match handed_over.run_until_cancelled(opens_with_http(&mut socket, &mut opening)).await {
            Some(Ok(false)) => {}
            Some(Ok(true)) => {
                let _ = socket.write_all(NOT_HTTP).await;
                return socket.close().await;
            }
            Some(Err(_)) => return,
            None => return socket.pass_on(&opening, Duration::ZERO),
        }
    }
    let Some(server) = raw_server(&broker) else { return };
    let serve = |stream, handover| {
        server.serve_until_handover(stream, broker.clone(), Caller::default(), handover)
    };
    broker.while_adapter_lasts(socket.lend(opening.freeze(), serve)).await;
}

/// Reads until it can tell. A page can put a broker's frames in the body of a `POST`.
async fn opens_with_http(socket: &mut Socket, opening: &mut BytesMut) -> io::Result<bool> {
    while BROWSER_OPENINGS.iter().any(|method| method.starts_with(opening)) {
        if socket.read_buf(opening).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(BROWSER_OPENINGS.iter().any(|method| opening.starts_with(method)))
}
