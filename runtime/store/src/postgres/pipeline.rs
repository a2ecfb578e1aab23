//! Sends each call as it comes, without waiting for the answers to earlier ones.
//!
//! The server runs them in order. So an order's claim never waits out the round trips of the
//! lease, the alerts and the scheduler, which share the connection. Claims that come one after
//! another in a burst are gathered, and go as one statement with one commit.

use std::collections::VecDeque;
use std::time::Instant;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use mamori_core::store::{Claim, Claimed, StoreError};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::Address;
use super::claims::claim_all;
use super::session::{Session, TIMEOUT, no_answer, unique_name};
use crate::Result;
use crate::database::{Queue, SHARE_FAILURE_AFTER, still_awaited};
use crate::sql::{Columns, Value};

/// The most statements that are sent and not yet answered.
const IN_FLIGHT: usize = 256;
/// With this many groups of claims unanswered, further claims are gathered for the next.
const GROUPS_IN_FLIGHT: usize = 2;
/// The most claims in a group.
const GROUP: usize = 64;

type Answer<T> = oneshot::Sender<Result<T>>;

struct Call {
    queued: Instant,
    asks: Asks,
}

enum Asks {
    Statement(String, Vec<Value>, Answer<Vec<Columns>>),
    Claim(Box<Claim>, Answer<Claimed>),
}

impl Call {
    fn new(asks: Asks) -> Self {
        Self { queued: Instant::now(), asks }
    }

    fn fail(self, error: StoreError) {
        match self.asks {
            Asks::Statement(.., answer) => drop(answer.send(Err(error))),
            Asks::Claim(_, answer) => drop(answer.send(Err(error))),
        }
    }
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
        self.0.run(|answer| Call::new(Asks::Statement(sql.into(), values, answer))).await
    }

    /// It is left unsent if its turn comes after its caller has been told that it failed.
    pub async fn claim(&self, claim: Claim) -> Result<Claimed> {
        self.0.run(|answer| Call::new(Asks::Claim(Box::new(claim), answer))).await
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
            call.fail(failure.clone());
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
                call.fail(error.clone());
                failure = Some(error);
            }
        }
    }
}

/// Sends calls and hands out their answers for as long as the connection lasts.
async fn exchange(session: &Session, first: Call, queue: &mut mpsc::Receiver<Call>) -> Ended {
    let mut calls = Calls::new(session);
    // It runs from the last answer, or from the first call after an idle time.
    let mut silence = Box::pin(sleep(TIMEOUT));
    let mut is_open = true;
    calls.add(first);
    let error = loop {
        if queue.is_empty() && calls.groups_in_flight() < GROUPS_IN_FLIGHT {
            calls.send_gathered();
        }
        tokio::select! {
            biased;
            // Polling a statement sends it, and `biased` does that before the next call is taken.
            Some(result) = calls.sent.next() => {
                match result {
                    Ok(answered) => calls.answer(answered),
                    Err(error) => break error,
                }
                silence.set(sleep(TIMEOUT));
            }
            () = &mut silence, if !calls.waiting.is_empty() => break no_answer(),
            call = queue.recv(), if is_open && calls.waiting.len() < IN_FLIGHT => match call {
                Some(call) if calls.is_idle() && session.is_closed() => return Ended::Closed(call),
                Some(call) => {
                    if calls.waiting.is_empty() {
                        silence.set(sleep(TIMEOUT));
                    }
                    calls.add(call);
                }
                None => is_open = false,
            },
            else => return Ended::Finished,
        }
    };
    calls.fail(&error);
    Ended::Failed(error)
}

/// The calls on one connection that have no answer yet.
struct Calls<'a> {
    session: &'a Session,
    sent: FuturesOrdered<LocalBoxFuture<'a, Result<Answered>>>,
    /// The callers of each of `sent`.
    waiting: VecDeque<Waiting>,
    /// The claims of the next group, and when each was queued.
    gathered: Vec<(Instant, Claim, Answer<Claimed>)>,
}

enum Waiting {
    Statement(Answer<Vec<Columns>>),
    Group(Vec<Answer<Claimed>>),
}

enum Answered {
    Statement(Vec<Columns>),
    Group(Vec<Claimed>),
}

impl<'a> Calls<'a> {
    fn new(session: &'a Session) -> Self {
        Self {
            session,
            sent: FuturesOrdered::new(),
            waiting: VecDeque::new(),
            gathered: Vec::new(),
        }
    }

    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.gathered.is_empty()
    }

    fn groups_in_flight(&self) -> usize {
        self.waiting.iter().filter(|waiting| matches!(waiting, Waiting::Group(_))).count()
    }

    fn add(&mut self, Call { queued, asks }: Call) {
        match asks {
            Asks::Claim(claim, answer) => {
                self.gathered.push((queued, *claim, answer));
                if self.gathered.len() == GROUP {
                    self.send_gathered();
                }
            }
            Asks::Statement(sql, parameters, answer) => {
                // Calls take effect in order, so none passes a claim.
                self.send_gathered();
                let session = self.session;
                let query =
                    async move { session.query(&sql, &parameters).await.map(Answered::Statement) };
                self.sent.push_back(query.boxed_local());
                self.waiting.push_back(Waiting::Statement(answer));
            }
        }
    }

    fn send_gathered(&mut self) {
        let awaited = self.gathered.drain(..).filter(|(queued, ..)| still_awaited(*queued).is_ok());
        let (claims, answers): (Vec<_>, Vec<_>) =
            awaited.map(|(_, claim, answer)| (claim, answer)).unzip();
        if !claims.is_empty() {
            let group = claim_all(self.session, claims).map(|all| all.map(Answered::Group));
            self.sent.push_back(group.boxed_local());
            self.waiting.push_back(Waiting::Group(answers));
        }
    }

    /// Answers the callers of the oldest statement.
    fn answer(&mut self, answered: Answered) {
        match (self.waiting.pop_front(), answered) {
            (Some(Waiting::Statement(answer)), Answered::Statement(rows)) => {
                let _ = answer.send(Ok(rows));
            }
            (Some(Waiting::Group(answers)), Answered::Group(all)) => {
                for (answer, claimed) in answers.into_iter().zip(all) {
                    let _ = answer.send(Ok(claimed));
                }
            }
            _ => {}
        }
    }

    fn fail(self, error: &StoreError) {
        let mut claims: Vec<_> = self.gathered.into_iter().map(|(.., answer)| answer).collect();
        for waiting in self.waiting {
            match waiting {
                Waiting::Statement(answer) => drop(answer.send(Err(error.clone()))),
                Waiting::Group(answers) => claims.extend(answers),
            }
        }
        claims.into_iter().for_each(|answer| drop(answer.send(Err(error.clone()))));
    }
}
