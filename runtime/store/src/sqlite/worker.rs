//! The thread that owns the connection.

use std::time::Instant;

use mamori_core::store::StoreError;
use tokio::sync::mpsc;

use super::session::Session;
use crate::Result;
use crate::database::{Queue, SHARE_FAILURE_AFTER};

/// Answers its caller, and tells the worker how it went.
type Work = Box<dyn FnOnce(Result<&mut Session>) -> Result<()> + Send>;

struct Job {
    queued: Instant,
    work: Work,
}

pub struct Worker(Queue<Job>);

impl Worker {
    /// Starts a thread that calls `connect` whenever it has work and no usable connection.
    pub fn start(connect: impl FnMut() -> Result<Session> + Send + 'static) -> Self {
        Self(Queue::start(|queue| serve(queue, connect)))
    }

    /// Queues `work` when first polled. It is then done even if the future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = |answer: tokio::sync::oneshot::Sender<_>| {
            let work: Work = Box::new(|session| {
                let result = session.and_then(work);
                let outcome = result.as_ref().map(drop).map_err(StoreError::clone);
                let _ = answer.send(result);
                outcome
            });
            Job { queued: Instant::now(), work }
        };
        self.0.run(job).await
    }
}

fn serve(mut queue: mpsc::Receiver<Job>, mut connect: impl FnMut() -> Result<Session>) {
    let mut kept: Option<Session> = None;
    let mut last: Result<()> = Ok(());
    while let Some(Job { queued, work }) = queue.blocking_recv() {
        if let Err(failure) = &last
            && queued.elapsed() > SHARE_FAILURE_AFTER
        {
            let _ = work(Err(failure.clone()));
            continue;
        }
        last = match kept.take().filter(Session::is_usable).map_or_else(&mut connect, Ok) {
            Ok(mut connection) => {
                let outcome = work(connection.check_in_place().map(|()| &mut connection));
                if outcome.is_ok() {
                    connection.maintain();
                }
                // A broken one closes its file at once, so that a person can move it.
                kept = Some(connection).filter(Session::is_usable);
                outcome
            }
            Err(failure) => work(Err(failure)),
        };
    }
}
