//! The connections to one host, and which of them a request may use.
//!
//! It is not a library's pool, because a write goes by how long its own connection has been idle.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Response;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::Request;
use super::dial::{Dialled, root};
use super::idle_limit::{ASSUMED, IdleLimit, SHORTEST_KEEP_ALIVE};
use super::probes::Probes;
use crate::clock::Stopwatch;
use crate::{Cause, Clock, Fault};

/// How long an idle connection is kept. Reads use it until then, and are retried if it closes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// The limit for writes without TLS. The server is near, and a new connection costs next to nothing.
const PLAIN_WRITE_LIMIT: Duration = Duration::from_millis(500);
/// How often idle connections are looked over.
const REVIEW_EVERY: Duration = Duration::from_millis(500);
/// A server may have forgotten a connection while this machine slept for longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// The most that a connection reads at once, and so the longest head of a reply.
const BUFFER: usize = 128 << 10;

pub(super) type Dial = Box<dyn Fn() -> BoxFuture<'static, Result<Dialled, Fault>> + Send + Sync>;

pub(super) struct Pool {
    dial: Dial,
    secure: bool,
    clock: Clock,
    state: Mutex<State>,
}

struct State {
    /// The longest idle comes first. The last is taken first, so the others show the server's limit.
    idle: Vec<Idle>,
    /// Requests whose own connection is still opening. Each takes any that is free sooner.
    waiting: VecDeque<oneshot::Sender<Connection>>,
    limit: IdleLimit,
    /// When a request last began or ended.
    last_used: Instant,
    last_keep_alive: Option<Instant>,
    reviewer: Option<JoinHandle<()>>,
}

/// Dropping it closes it, once its reply has been read or dropped.
pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    probes: Option<Probes>,
    /// Until it has carried a request, servers time it by another rule.
    is_used: bool,
}

struct Idle {
    connection: Connection,
    since: Stopwatch,
    /// How long it had been idle when it was last seen open.
    seen_open: Duration,
}

impl Idle {
    fn is_usable(&self, limit: Duration) -> bool {
        let limit = if self.connection.is_used { limit } else { limit.min(ASSUMED) };
        self.connection.sender.is_ready()
            && self.since.elapsed() < limit
            && self.since.suspended() < LONGEST_SLEEP
    }
}

impl Pool {
    pub fn new(dial: Dial, secure: bool, clock: Clock) -> Arc<Self> {
        let state = State {
            idle: Vec::new(),
            waiting: VecDeque::new(),
            limit: IdleLimit::default(),
            last_used: Instant::now(),
            last_keep_alive: None,
            reviewer: None,
        };
        Arc::new(Self { dial, secure, clock, state: Mutex::new(state) })
    }

    /// Writes a request once. Give the connection to [`Self::release`] when the body has been read.
    pub async fn send(
        self: &Arc<Self>,
        request: Request,
    ) -> Result<(Response<Incoming>, Connection), Fault> {
        let is_write = !request.method().is_safe();
        if is_write {
            // This lets the runtime notice a close that has arrived.
            tokio::task::yield_now().await;
        }
        let mut request = request.map(Full::new);
        loop {
            let mut connection = self.take(is_write).await?;
            let was_used = std::mem::replace(&mut connection.is_used, true);
            let mut error = match connection.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, connection)),
                Err(error) => error,
            };
            // hyper gives a request back only if it has written none of it.
            match (error.take_message(), error.into_error()) {
                (Some(unwritten), _) if was_used => request = unwritten,
                (Some(_), error) => return Err(Fault::not_sent(Cause::Disconnected, root(&error))),
                (None, error) => return Err(broken(&error)),
            }
        }
    }

    /// Keeps a connection for the next request, unless it closes instead of becoming ready.
    pub fn release(self: &Arc<Self>, mut connection: Connection) {
        if connection.sender.is_ready() {
            return self.keep(connection);
        }
        let pool = self.clone();
        tokio::spawn(async move {
            let ready = tokio::time::timeout(IDLE_TIMEOUT, connection.sender.ready()).await;
            if matches!(ready, Ok(Ok(()))) {
                pool.keep(connection);
            }
        });
    }

    /// Waits until only a read would keep a connection fit for writes. However many wait, it ends
    /// for one of them in ten seconds at most.
    pub async fn until_keep_alive(self: &Arc<Self>) {
        let wants_proof = loop {
            let now = Instant::now();
            let due = {
                let mut state = self.state.lock();
                state.review(now);
                let due = state.keep_alive_at(now);
                if due.is_some_and(|due| due <= now) {
                    state.last_keep_alive = Some(now);
                    break state.limit.wants_proof(now);
                }
                due
            };
            sleep_until(due.unwrap_or(now).max(now + REVIEW_EVERY)).await;
        };
        // The read then takes this one, and the older one stays idle.
        if wants_proof && let Ok(spare) = self.open().await {
            self.release(spare);
        }
    }

    async fn take(self: &Arc<Self>, is_write: bool) -> Result<Connection, Fault> {
        let freed = {
            let mut state = self.state.lock();
            state.last_used = Instant::now();
            let limit = match (is_write, self.secure) {
                (false, _) => IDLE_TIMEOUT,
                (true, false) => PLAIN_WRITE_LIMIT,
                (true, true) => {
                    state.review(Instant::now());
                    state.limit.for_writes()
                }
            };
            if let Some(at) = state.idle.iter().rposition(|idle| idle.is_usable(limit)) {
                let connection = state.idle.remove(at).connection;
                connection.probes.iter().for_each(Probes::set_busy);
                return Ok(connection);
            }
            let (free, freed) = oneshot::channel();
            state.waiting.retain(|waiter| !waiter.is_closed());
            state.waiting.push_back(free);
            freed
        };
        let (pool, (open, opened)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            if let Err(Ok(unwanted)) = open.send(pool.open().await) {
                pool.release(unwanted);
            }
        });
        let stopping = |_| Err(Fault::not_sent(Cause::Unreachable, "the program is stopping"));
        tokio::select! {
            biased;
            Ok(connection) = freed => Ok(connection),
            opened = opened => opened.unwrap_or_else(stopping),
        }
    }

    async fn open(&self) -> Result<Connection, Fault> {
        let Dialled { stream, probes } = (self.dial)().await?;
        let unopened = |error: hyper::Error| Fault::not_sent(Cause::Disconnected, root(&error));
        let handshake = Builder::new().max_buf_size(BUFFER).handshake(TokioIo::new(stream));
        let (mut sender, driver) = handshake.await.map_err(unopened)?;
        tokio::spawn(driver);
        sender.ready().await.map_err(unopened)?;
        Ok(Connection { sender, probes, is_used: false })
    }

    fn keep(self: &Arc<Self>, mut connection: Connection) {
        let mut state = self.state.lock();
        state.last_used = Instant::now();
        while let Some(waiter) = state.waiting.pop_front() {
            match waiter.send(connection) {
                Ok(()) => return,
                Err(unwanted) => connection = unwanted,
            }
        }
        connection.probes.iter().for_each(Probes::set_idle);
        let since = self.clock.stopwatch();
        state.idle.push(Idle { connection, since, seen_open: Duration::ZERO });
        if state.reviewer.as_ref().is_none_or(JoinHandle::is_finished) {
            state.reviewer = Some(tokio::spawn(review_while_idle(Arc::downgrade(self))));
        }
    }
}

impl State {
    /// Drops the connections that have closed or are too old, and learns from all of them.
    fn review(&mut self, now: Instant) {
        let (mut longest_open, limit) = (Duration::ZERO, &mut self.limit);
        self.idle.retain_mut(|idle| {
            let is_usable = idle.is_usable(IDLE_TIMEOUT);
            if idle.connection.is_used && is_usable {
                idle.seen_open = now.saturating_duration_since(idle.since.started());
                longest_open = longest_open.max(idle.seen_open);
            } else if idle.connection.is_used && idle.connection.sender.is_closed() {
                limit.note_closed(idle.seen_open, now);
            }
            is_usable
        });
        limit.note_open(longest_open, now);
    }

    fn keep_alive_at(&self, now: Instant) -> Option<Instant> {
        let after = self.limit.keep_alive_after(now).filter(|_| !self.idle.is_empty())?;
        let allowed = self.last_keep_alive.map(|last| last + SHORTEST_KEEP_ALIVE);
        allowed.max(Some(self.last_used + after))
    }
}

async fn review_while_idle(pool: Weak<Pool>) {
    loop {
        sleep(REVIEW_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.state.lock();
        state.review(Instant::now());
        if state.idle.is_empty() {
            state.reviewer = None;
            return;
        }
    }
}

/// The fault of a connection that broke after some of a request was written.
pub(super) fn broken(error: &hyper::Error) -> Fault {
    Fault::maybe_accepted(Cause::Disconnected, root(error))
}
