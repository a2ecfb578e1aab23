//! The thread that owns a connection. Its one queue is what keeps calls in order.

use std::sync::mpsc as blocking;
use std::time::{Duration, Instant};

use mamori_core::store::StoreError;
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use crate::Result;
use crate::connection::Connection;

const QUEUE: usize = 4096;
/// How long a caller waits, even if the disk hangs.
pub const DEADLINE: Duration = Duration::from_secs(4);
/// A call that has queued this long behind a failure shares it, so that waits do not add up.
const PATIENCE: Duration = Duration::from_millis(750);

/// Answers its caller, and tells the worker how it went.
type Work = Box<dyn FnOnce(Result<&mut dyn Connection>) -> Result<()> + Send>;

struct Job {
    queued: Instant,
    work: Work,
}

pub struct Worker {
    // Dropped in this order: the queue closes, and then the thread is awaited.
    jobs: mpsc::Sender<Job>,
    _end: End,
}

/// Waits for queued writes and a clean close, but not for ever as a join would.
struct End(Mutex<blocking::Receiver<()>>);

impl Drop for End {
    fn drop(&mut self) {
        let _ = self.0.get_mut().recv_timeout(DEADLINE);
    }
}

impl Worker {
    /// Starts a thread that calls `connect` whenever it has work and no usable connection.
    pub fn start<C: Connection>(connect: impl FnMut() -> Result<C> + Send + 'static) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let (running, ended) = blocking::channel();
        let thread = std::thread::Builder::new().name("mamori-store".into()).spawn(move || {
            serve(queue, connect);
            drop(running);
        });
        if let Err(error) = thread {
            tracing::error!(%error, "the store's thread could not start");
        }
        Self { jobs, _end: End(Mutex::new(ended)) }
    }

    /// Queues `work` when first polled. It is then done even if the future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let work: Work = Box::new(|connection| {
            let result = connection.and_then(work);
            let outcome = result.as_ref().map(drop).map_err(StoreError::clone);
            let _ = answer.send(result);
            outcome
        });
        if let Err(TrySendError::Full(_)) = self.jobs.try_send(Job { queued: Instant::now(), work })
        {
            return Err(too_slow());
        }
        match tokio::time::timeout(DEADLINE, answered).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(StoreError("the store's thread has stopped; restart mamori".into())),
            Err(_) => Err(too_slow()),
        }
    }
}

pub fn too_slow() -> StoreError {
    StoreError(
        "the store is not keeping up; check the health and load of its disk or server".into(),
    )
}

fn serve<C: Connection>(mut queue: mpsc::Receiver<Job>, mut connect: impl FnMut() -> Result<C>) {
    let mut kept: Option<C> = None;
    let mut last: Result<()> = Ok(());
    while let Some(Job { queued, work }) = queue.blocking_recv() {
        if let Err(failure) = &last
            && queued.elapsed() > PATIENCE
        {
            let _ = work(Err(failure.clone()));
            continue;
        }
        last = match kept.take().filter(C::is_usable).map_or_else(&mut connect, Ok) {
            Ok(mut connection) => {
                let outcome = work(Ok(&mut connection));
                if outcome.is_ok() {
                    connection.tidy();
                }
                // A broken one lets go of its file at once, so that a person can move it.
                kept = Some(connection).filter(C::is_usable);
                outcome
            }
            Err(failure) => work(Err(failure)),
        };
    }
}
