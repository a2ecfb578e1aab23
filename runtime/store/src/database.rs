//! What a back end provides, and the limits that all of them keep.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use mamori_core::async_trait;
use mamori_core::store::{Changes, Claim, Claimed, Feed, Row, StoreError};
use tokio::sync::{mpsc, oneshot};

use crate::Result;
use crate::sql::{Columns, Dialect, Value};

/// The most calls that wait for a connection.
pub const QUEUE: usize = 4096;
/// How long a caller waits, even if the disk or the server hangs.
pub const DEADLINE: Duration = Duration::from_secs(4);
/// A call that has queued this long behind a failure shares it, so that waits do not add up.
pub const SHARE_FAILURE_AFTER: Duration = Duration::from_millis(750);

/// A row to write, and the revision that the stored one must have if this is a swap.
pub type Write = (Row, Option<i64>);

/// A kind of database. Each call is one atomic step, and is queued when it is first polled.
#[async_trait]
pub trait Database: Dialect + Send + Sync {
    /// Whether several daemons can use one.
    const SHARED: bool;

    /// Runs a query. Its parameters are `$1`, `$2` and so on, first used in that order.
    async fn query(&self, sql: String, parameters: Vec<Value>) -> Result<Vec<Columns>>;

    /// As `Store::claim`.
    async fn claim(&self, claim: Claim) -> Result<Claimed>;

    /// Makes puts and swaps, and gives the rows that stood in the way.
    async fn write(&self, writes: Vec<Write>) -> Result<Vec<Row>>;

    /// Deletes up to a page of old rows, and counts them.
    async fn prune(&self, kind: String, before: Timestamp) -> Result<u64>;

    /// As `Store::changes`.
    async fn changes(&self, _feed: Feed) -> Result<Changes> {
        Ok(Changes::default())
    }

    /// As `Store::cursor`.
    async fn cursor(&self) -> Result<i64> {
        Ok(0)
    }

    /// The server's clock.
    async fn now(&self) -> Result<Option<Timestamp>> {
        Ok(None)
    }
}

/// The queue to a thread that owns a connection. Its one queue is what keeps calls in order.
pub struct Queue<Job> {
    // Dropped in this order: the queue closes, and then the thread is awaited.
    jobs: mpsc::Sender<Job>,
    _end: End,
}

/// Waits for queued writes and a clean close, but not for ever as a join would.
struct End(parking_lot::Mutex<std::sync::mpsc::Receiver<()>>);

impl Drop for End {
    fn drop(&mut self) {
        let _ = self.0.get_mut().recv_timeout(DEADLINE);
    }
}

impl<Job: Send + 'static> Queue<Job> {
    /// Starts the thread.
    pub fn start(serve: impl FnOnce(mpsc::Receiver<Job>) + Send + 'static) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let (running, ended) = std::sync::mpsc::channel();
        let thread = std::thread::Builder::new().name("mamori-store".into()).spawn(move || {
            serve(queue);
            drop(running);
        });
        if let Err(error) = thread {
            tracing::error!(%error, "the store's thread could not start");
        }
        Self { jobs, _end: End(ended.into()) }
    }

    /// Queues a job when first polled. It is then done even if the future is dropped.
    pub async fn run<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        if let Err(mpsc::error::TrySendError::Full(_)) = self.jobs.try_send(job(answer)) {
            return Err(too_slow());
        }
        match tokio::time::timeout(DEADLINE, answered).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(StoreError("the store's thread has stopped; restart mamori".into())),
            Err(_) => Err(too_slow()),
        }
    }
}

/// Fails a claim whose caller has been told that it failed, since nobody would release it.
pub fn still_awaited(asked: Instant) -> Result<()> {
    if asked.elapsed() < DEADLINE { Ok(()) } else { Err(too_slow()) }
}

fn too_slow() -> StoreError {
    StoreError(
        "the store is not keeping up; check the health and load of its disk or server".into(),
    )
}

/// The migrations that a database at `version` lacks, or else what is wrong with it.
pub fn missing<'a>(migrations: &'a [&'a str], version: i64) -> Result<&'a [&'a str], String> {
    usize::try_from(version).ok().and_then(|done| migrations.get(done..)).ok_or_else(|| {
        let known = migrations.len();
        format!("was written by a newer mamori (format {version}, not {known}); upgrade mamori")
    })
}
