//! What every port does alike: listen, bound its connections, and stop gently.

mod activity;
mod bind;
mod body;
pub(crate) mod exchange;
mod listener;
mod memory;
mod origin;
mod restart;
pub(crate) mod socket;
mod sockets;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::{self, AbortHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use self::activity::Phase;
use self::activity::{Activity, Loss};
pub use self::bind::{BindError, listening_sockets};
pub(crate) use self::listener::PausableListener;
pub use self::listener::{Listener, bind};
pub(crate) use self::origin::Hosts;
use self::socket::Socket;
pub use self::sockets::{Connection, SocketKeeper, Sockets};

/// The most connections that one port holds.
const MOST_CONNECTIONS: usize = 512;
/// How many idle connections are closed when one cannot be accepted.
const FREED_AT_ONCE: usize = 32;
/// How long a stop waits for requests under way: longer than a call's default deadline.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How soon to look again for room, or for the end of a request.
const POLL_EVERY: Duration = Duration::from_millis(20);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// Gives each connection a task of its own, so that a panic ends that connection alone.
pub(crate) async fn serve<F>(
    mut listener: PausableListener,
    stop: CancellationToken,
    handle: impl Fn(Socket) -> F,
) where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = Connections::default();
    let mut sweep = interval(SWEEP_EVERY);
    sweep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failing = false;
    let handed_over = listener.sockets.handed_over().clone();
    while !stop.is_cancelled() && !handed_over.is_cancelled() {
        tokio::select! {
            () = stop.cancelled() => {}
            () = handed_over.cancelled() => {}
            Some(ended) = connections.tasks.join_next_with_id() => connections.remove_ended(ended),
            _ = sweep.tick(), if !connections.open.is_empty() => {
                let now = Instant::now();
                connections.close_where(|activity| activity.is_overdue(now));
            }
            accepted = listener.accept() => match accepted {
                Ok(socket) => {
                    failing = false;
                    if stop.run_until_cancelled(connections.make_room()).await.is_some() {
                        connections.admit(socket, &handle);
                    }
                }
                Err(error) if is_client_error(&error) => {}
                // Most likely no file descriptor is left. Free enough for the broker's side too.
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!(%error, "a connection cannot be accepted");
                    }
                    for _ in 0..FREED_AT_ONCE {
                        connections.evict(Loss::Nothing);
                    }
                    sleep(POLL_EVERY).await;
                }
            }
        }
    }
    drop(listener);
    if handed_over.is_cancelled() {
        stop.run_until_cancelled(connections.see_off()).await;
    }
    let _ = timeout(DRAIN_TIMEOUT, connections.drain()).await;
    connections.tasks.shutdown().await;
}

fn is_client_error(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset)
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<task::Id, (Arc<Mutex<Activity>>, AbortHandle)>,
}

impl Connections {
    fn admit<F>(&mut self, socket: Socket, handle: impl Fn(Socket) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let activity = socket.activity.clone();
        let handling = Box::pin(handle(socket));
        let task = self.tasks.spawn(async {
            // A hang-up may be queued behind the first request, as after a suspend. tokio reads a
            // new socket at once, but learns of that only in the next turn of its event loop.
            task::yield_now().await;
            handling.await;
        });
        self.open.insert(task.id(), (activity, task));
    }

    fn remove_ended(&mut self, ended: Result<(task::Id, ()), task::JoinError>) {
        if ended.as_ref().is_err_and(task::JoinError::is_panic) {
            tracing::error!("a panic ended a connection");
        }
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }

    /// A newcomer may carry an exit, so at the cap it is another connection that has to go.
    async fn make_room(&mut self) {
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.remove_ended(ended);
            }
            if self.open.len() < MOST_CONNECTIONS || self.evict(Loss::Feed) {
                return;
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Closes the connection that will be missed least, unless even that loses more than `at_most`.
    fn evict(&mut self, at_most: Loss) -> bool {
        let now = Instant::now();
        let spare = self
            .open
            .iter()
            .filter_map(|(id, (activity, _))| Some((activity.lock().eviction_rank(now)?, *id)));
        let least = spare.min_by_key(|(rank, _)| *rank).filter(|((loss, _), _)| *loss <= at_most);
        least.and_then(|(_, id)| self.open.remove(&id)).map(|(_, task)| task.abort()).is_some()
    }

    fn close_where(&self, mut should: impl FnMut(&mut Activity) -> bool) {
        for (activity, task) in self.open.values() {
            if should(&mut activity.lock()) {
                task.abort();
            }
        }
    }

    /// Waits for each connection to go to the next daemon. A feed cannot, so it is closed.
    async fn see_off(&mut self) {
        while !self.tasks.is_empty() {
            let now = Instant::now();
            self.close_where(|activity| activity.is_feed() || activity.is_overdue(now));
            let all_ended = async { while self.tasks.join_next().await.is_some() {} };
            let _ = timeout(SWEEP_EVERY, all_ended).await;
        }
    }

    async fn drain(&mut self) {
        while !self.tasks.is_empty() {
            self.close_where(|activity| {
                activity.closing = true;
                !activity.is_under_way()
            });
            let all_ended = async { while self.tasks.join_next().await.is_some() {} };
            let _ = timeout(POLL_EVERY, all_ended).await;
        }
    }
}
