//! The thread that owns the connection.

use std::time::Instant;

use mamori_core::store::StoreError;
use tokio::sync::{mpsc, oneshot};

use super::session::{Durability, Session};
use crate::Result;
use crate::database::{Queue, SHARE_FAILURE_AFTER};

/// The most jobs that share one sync, and so the most that the first of them waits for.
const GROUP: usize = 256;

type Work = Box<dyn FnOnce(Result<&mut Session>) -> Done + Send>;

struct Job {
    queued: Instant,
    access: Access,
    work: Work,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    /// Its writes must be on the disk before it is answered.
    SyncedWrite,
}

/// A job whose caller has not been answered yet.
struct Done {
    outcome: Result<()>,
    /// Takes the outcome of the commit.
    answer: Box<dyn FnOnce(Result<()>)>,
}

impl Done {
    /// Answers a job that was in no group.
    fn finish(self) -> Result<()> {
        (self.answer)(Ok(()));
        self.outcome
    }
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
        self.0.run(|answer| job(Access::Write, work, answer)).await
    }

    /// As [`Self::run`], for work that writes nothing.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.run(|answer| job(Access::Read, work, answer)).await
    }

    /// As [`Self::run`], in a transaction that is synced. The jobs that wait behind it join that
    /// transaction, so a burst costs few syncs.
    pub async fn run_synced<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.run(|answer| job(Access::SyncedWrite, work, answer)).await
    }
}

fn job<T: Send + 'static>(
    access: Access,
    work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    answer: oneshot::Sender<Result<T>>,
) -> Job {
    let work: Work = Box::new(|session| {
        let result = session.and_then(work);
        Done {
            outcome: result.as_ref().map(drop).map_err(StoreError::clone),
            answer: Box::new(|committed| drop(answer.send(committed.and(result)))),
        }
    });
    Job { queued: Instant::now(), access, work }
}

fn serve(mut queue: mpsc::Receiver<Job>, mut connect: impl FnMut() -> Result<Session>) {
    let mut kept: Option<Session> = None;
    let mut last: Result<()> = Ok(());
    let mut last_access = Access::Read;
    while let Some(Job { queued, access, work }) = queue.blocking_recv() {
        // A file that is locked or full turns down a write, and can still be read.
        let may_work = access == Access::Read && last_access != Access::Read && kept.is_some();
        if let Err(failure) = &last
            && queued.elapsed() > SHARE_FAILURE_AFTER
            && !may_work
        {
            let _ = work(Err(failure.clone())).finish();
            continue;
        }
        last_access = access;
        last = match kept.take().filter(Session::is_usable).map_or_else(&mut connect, Ok) {
            Ok(mut connection) => {
                let outcome = match connection.check_in_place() {
                    Ok(()) if access == Access::SyncedWrite => {
                        run_group(&mut connection, work, &mut queue)
                    }
                    in_place => work(in_place.map(|()| &mut connection)).finish(),
                };
                if outcome.is_ok() {
                    connection.maintain();
                }
                // A broken one closes its file at once, so that a person can move it.
                kept = Some(connection).filter(Session::is_usable);
                outcome
            }
            Err(failure) => work(Err(failure)).finish(),
        };
    }
}

/// Does `first` and the jobs behind it, in order, in one synced transaction. None is answered
/// before the commit, since a read may have seen a claim that is then rolled back.
fn run_group(session: &mut Session, first: Work, queue: &mut mpsc::Receiver<Job>) -> Result<()> {
    let (mut first, mut answers) = (Some(first), Vec::new());
    let committed = session.transaction(Durability::PowerCut, |session| {
        while answers.len() < GROUP
            && let Some(work) = first.take().or_else(|| Some(queue.try_recv().ok()?.work))
        {
            let Done { outcome, answer } = work(Ok(session));
            answers.push(answer);
            outcome?;
        }
        Ok(())
    });
    if let (Some(never_begun), Err(failure)) = (first, &committed) {
        return never_begun(Err(failure.clone())).finish();
    }
    answers.into_iter().for_each(|answer| answer(committed.clone()));
    committed
}
