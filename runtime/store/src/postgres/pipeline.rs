//! Sends each call as it comes, without waiting for the answers to earlier ones.
//!
//! The server runs them in order. So an order's claim never waits out the round trips of the
//! lease, the alerts and the scheduler, which share the connection.

use std::collections::VecDeque;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use mamori_core::store::StoreError;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::Address;
use super::session::{Session, TIMEOUT, no_answer, unique_name};
use crate::Result;
use crate::database::{Queue, SHARE_FAILURE_AFTER, still_awaited};
use crate::sql::{Columns, Value};

/// The most calls that are sent and not yet answered.
const IN_FLIGHT: usize = 64;

type Answer = oneshot::Sender<Result<Vec<Columns>>>;

struct Call {
    sql: String,
    parameters: Vec<Value>,
    queued: Instant,
    /// Whether it is left unsent once its caller has been told that it failed.
    expires: bool,
    answer: Answer,
}

pub struct Pipeline(Queue<Call>);

impl Pipeline {
    pub fn start(address: Result<Address>) -> Self {
        Self(Queue::start(|queue| {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(serve(queue, address)),
                Err(error) => tracing::error!(%error, "the store's thread could not start"),
            }
        }))
    }

    pub async fn run(&self, sql: impl Into<String>, values: Vec<Value>) -> Result<Vec<Columns>> {
        self.queue(sql.into(), values, false).await
    }

    /// As [`Self::run`], unless its turn comes after its caller has been told that it failed.
    pub async fn run_if_awaited(&self, sql: &str, values: Vec<Value>) -> Result<Vec<Columns>> {
        self.queue(sql.into(), values, true).await
    }

    async fn queue(
        &self,
        sql: String,
        parameters: Vec<Value>,
        expires: bool,
    ) -> Result<Vec<Columns>> {
        self.0.run(|answer| Call { sql, parameters, queued: Instant::now(), expires, answer }).await
    }
}

/// Why a connection is given up.
enum Ended {
    /// The store was dropped, and every call has its answer.
    Finished,
    /// It closed while it was idle, so this call has not been sent.
    Closed(Call),
    /// After a failover the old server may still answer, so any failure means connecting anew.
    Failed(StoreError),
}

async fn serve(mut queue: mpsc::Receiver<Call>, address: Result<Address>) {
    let name = unique_name();
    let mut failure: Option<StoreError> = None;
    let mut unsent = None;
    loop {
        let call = if unsent.is_some() { unsent.take() } else { queue.recv().await };
        let Some(call) = call else { return };
        if let Some(failure) = &failure
            && call.queued.elapsed() > SHARE_FAILURE_AFTER
        {
            let _ = call.answer.send(Err(failure.clone()));
            continue;
        }
        let connect = async { Session::open(address.as_ref().map_err(Clone::clone)?, &name).await };
        match connect.await {
            Ok(session) => match exchange(&session, call, &mut queue).await {
                Ended::Finished => return session.close().await,
                Ended::Closed(call) => {
                    unsent = Some(call);
                    failure = None;
                }
                Ended::Failed(error) => failure = Some(error),
            },
            Err(error) => {
                let _ = call.answer.send(Err(error.clone()));
                failure = Some(error);
            }
        }
    }
}

/// Sends calls and hands out their answers for as long as the connection lasts.
async fn exchange(session: &Session, first: Call, queue: &mut mpsc::Receiver<Call>) -> Ended {
    let mut sent = FuturesOrdered::new();
    let mut waiting: VecDeque<Answer> = VecDeque::new();
    // It runs from the last answer, or from the first call after an idle time.
    let mut silence = Box::pin(sleep(TIMEOUT));
    let mut next = Some(first);
    let mut is_open = true;
    let error = loop {
        if let Some(Call { sql, parameters, queued, expires, answer }) = next.take()
            && (!expires || still_awaited(queued).is_ok())
        {
            if waiting.is_empty() {
                silence.set(sleep(TIMEOUT));
            }
            // Polling it sends it, and `biased` does that before the next call is taken.
            sent.push_back(async move { session.query(&sql, &parameters).await });
            waiting.push_back(answer);
        }
        tokio::select! {
            biased;
            Some(result) = sent.next() => {
                if let Err(error) = result {
                    break error;
                }
                if let Some(answer) = waiting.pop_front() {
                    let _ = answer.send(result);
                }
                silence.set(sleep(TIMEOUT));
            }
            () = &mut silence, if !waiting.is_empty() => break no_answer(),
            call = queue.recv(), if is_open && waiting.len() < IN_FLIGHT => match call {
                Some(call) if waiting.is_empty() && session.is_closed() => {
                    return Ended::Closed(call);
                }
                Some(call) => next = Some(call),
                None => is_open = false,
            },
            else => return Ended::Finished,
        }
    };
    for answer in waiting {
        let _ = answer.send(Err(error.clone()));
    }
    Ended::Failed(error)
}
