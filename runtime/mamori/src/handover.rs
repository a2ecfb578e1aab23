//! A daemon's side of a restart.
//!
//! It gives up the store at a moment when no order is in flight, so that each order is finished by
//! the process that began it, and no exit waits behind a slow one. Reads and jobs that are under
//! way need no store, and end in this process while the next one serves.

use std::time::Duration;

use mamori_core::Broker;
use mamori_gateway::Sockets;
use mamori_scheduler::{InheritedRun, Scheduler};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::Daemon;

/// The longest that new orders are held, so that those in flight can end.
const LONGEST_HOLD: Duration = Duration::from_millis(400);
/// They are held for this long even while an order is slow, in case that one ends meanwhile.
const SHORTEST_HOLD: Duration = Duration::from_millis(10);
const LOOK_EVERY: Duration = Duration::from_millis(2);
/// How long a notice on its way is waited for. The next process sends what is left.
const NOTICES_LIMIT: Duration = Duration::from_millis(150);
/// How long a store that is known to fail may keep the next process from serving.
const FAILING_STORE_LIMIT: Duration = Duration::from_millis(200);
const STORE_LIMIT: Duration = Duration::from_secs(10);
/// How long requests may go on once the jobs have ended. A call to a broker lasts no longer.
const REQUESTS_LIMIT: Duration = Duration::from_secs(120);

/// A daemon that has handed over. It has no store, and begins nothing.
pub struct Retired {
    /// The runs that go on in it.
    pub runs: Vec<InheritedRun>,
    daemon: Daemon,
}

/// Lets held writes go when it is dropped.
struct Hold<'a>(&'a Sockets);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.release_writes();
    }
}

impl Daemon {
    /// Serves on until a moment when no order is in flight and no job is starting. Call
    /// [`Self::hand_over`] in that moment: on the same thread, with no `await` in between.
    pub async fn pause_between_orders(&self) {
        let hold = Hold(&self.sockets);
        loop {
            hold.0.hold_writes();
            let held = Instant::now();
            loop {
                sleep(LOOK_EVERY).await;
                let starting = self.mamori.scheduler.is_starting_a_run().then_some(Duration::MAX);
                let writing = self.mamori.brokers.iter().filter_map(Broker::writing_for);
                let Some(oldest) = writing.chain(starting).max() else { return };
                let longest = if oldest < LONGEST_HOLD { LONGEST_HOLD } else { SHORTEST_HOLD };
                if held.elapsed() >= longest {
                    break;
                }
            }
        }
    }

    /// Passes its connections on, saves everything, and gives up the store and the state folder.
    /// The caller of an order that is still in flight is told that its outcome is unknown.
    pub async fn hand_over(mut self) -> Retired {
        tracing::info!("handing over");
        let mamori = &mut self.mamori;
        self.sockets.hand_over();
        let runs = mamori.scheduler.hand_over();
        let brokers = JoinSet::from_iter(mamori.brokers.iter().map(Broker::hand_over));

        let is_failing = mamori.journal.trouble().is_some();
        let limit = if is_failing { FAILING_STORE_LIMIT } else { STORE_LIMIT };
        let save = async {
            tokio::join!(brokers.join_all(), mamori.scheduler.save(), mamori.services.shut_down());
            mamori.alerts.hand_over(NOTICES_LIMIT).await;
        };
        let _ = timeout(limit, save).await;
        mamori.brokers.iter().for_each(Broker::stop);
        mamori.alerts.stop();
        self.store.close(limit).await;
        mamori.release_state().await;
        Retired { runs, daemon: self }
    }
}

impl Retired {
    /// The scheduler of its runs.
    pub fn scheduler(&self) -> &Scheduler {
        &self.daemon.mamori.scheduler
    }

    /// Waits for its jobs until `stop_jobs`, and then for its requests until `stop_requests`.
    pub async fn finish(
        mut self,
        stop_jobs: impl Future<Output = ()>,
        stop_requests: impl Future<Output = ()>,
    ) {
        tokio::select! {
            () = self.scheduler().finish_runs() => {}
            () = stop_jobs => {}
        }
        self.scheduler().shut_down().await;
        tokio::select! {
            _ = timeout(REQUESTS_LIMIT, self.daemon.ports_ended()) => {}
            () = stop_requests => {}
        }
        self.daemon.close_ports().await;
    }
}
