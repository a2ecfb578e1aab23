//! The task that holds one feed's link to the broker, and runs its machine's effects.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, SinkExt, StreamExt};
use mamori_machine::queue::Priority;
use mamori_machine::streams::{Effect, Event};
use tokio::time::{Instant, sleep, timeout};

use super::hub::Hub;
use super::socket::{self, Socket, Wire};
use crate::guarded::gate::caught;
use crate::guarded::{Inner, unpanicked};
use crate::stream::{Dial, Feed, FeedRules, FeedState, Incoming};
use crate::{Cause, Endpoint, Fault};

/// How many messages are read before the bots get their turn.
const MOST_AT_ONCE: usize = 256;
const SEND_TIMEOUT: Duration = Duration::from_secs(2);
/// A link that is not closed cleanly can keep its place at the broker, and shut out the next.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// The wait after a renewal has failed in a way that passes.
const RENEW_AGAIN: Duration = Duration::from_secs(30);
const CHANGES_TIMEOUT: Duration = Duration::from_secs(1);
const IDLE_SLEEP: Duration = Duration::from_secs(3600);

/// The end of something that runs beside the link.
enum Done {
    /// With whether the login has yet to be answered.
    Dialled(Box<Socket>, bool),
    Event(Event),
}

pub(super) struct Link {
    inner: Arc<Inner>,
    hub: Arc<Hub>,
    socket: Option<Socket>,
    jobs: FuturesUnordered<BoxFuture<'static, Done>>,
    incoming: Vec<Incoming>,
}

impl Link {
    pub fn new(inner: Arc<Inner>, hub: Arc<Hub>) -> Self {
        Self { inner, hub, socket: None, jobs: FuturesUnordered::new(), incoming: Vec::new() }
    }

    pub async fn run(mut self) {
        let closing = self.inner.streams.closing.clone();
        closing.run_until_cancelled(self.serve()).await;
        self.hang_up().await;
    }

    async fn serve(&mut self) {
        let mut timer = pin!(sleep(Duration::ZERO));
        loop {
            let wake = self.run_effects().await.unwrap_or_else(|| Instant::now() + IDLE_SLEEP);
            // Each item puts the next wake off. Waking early costs less than moving the timer.
            if timer.is_elapsed() || wake < timer.deadline() {
                timer.as_mut().reset(wake);
            }
            let frame = async {
                match &mut self.socket {
                    Some(socket) => socket.next().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(done) = self.jobs.next() => self.finish(done),
                frame = frame => {
                    if self.receive(frame) == MOST_AT_ONCE {
                        self.hub.wake_bots();
                        tokio::task::yield_now().await;
                    }
                }
                () = self.hub.changed.notified() => {}
                () = &mut timer => {}
            }
        }
    }

    /// Returns when the machine next has something to do.
    async fn run_effects(&mut self) -> Option<Instant> {
        loop {
            let next = {
                let mut state = self.hub.state.lock();
                let pacer = &mut self.inner.streams.pacer.lock();
                let effect = state.machine.next_effect(self.hub.now(), pacer);
                if state.machine.is_idle() {
                    state.feed = None;
                }
                effect
                    .map(|effect| (effect, state.feed.clone()))
                    .ok_or_else(|| state.machine.next_wake())
            };
            match next {
                Ok((Effect::Report, _)) => self.inner.feed_changed(&self.hub.status()),
                Ok((Effect::Announce(event), _)) => self.inner.order_event_came(&event),
                Ok((Effect::RecallWrites, _)) => self.inner.tell_feeds_of_pending_writes(),
                Ok((Effect::HangUp, _)) => self.hang_up().await,
                Ok((effect, Some(feed))) => {
                    if let Err(fault) = caught(self.carry_out(effect, feed)).await {
                        self.handle(failed(fault));
                    }
                }
                Ok((_, None)) => {}
                Err(wake) => {
                    self.hub.wake_bots();
                    return wake.map(Instant::from);
                }
            }
        }
    }

    async fn carry_out(&mut self, effect: Effect, feed: Arc<dyn Feed>) -> Result<(), Fault> {
        let (inner, hub, rules) = (self.inner.clone(), self.hub.clone(), feed.rules());
        // An outage has an alert, and would fill the log.
        if let Effect::Dial(Some(fault)) = &effect
            && !matches!(self.hub.status().state, FeedState::Down { .. })
        {
            tracing::info!(broker = %inner.name, feed = self.hub.name, %fault, "reconnecting a stream");
        }
        match effect {
            Effect::Send(change) => match feed.command(&change) {
                Some(command) => self.send(socket::wire(command)).await?,
                None => self.handle(Event::Said(Incoming::Accepted)),
            },
            Effect::Ping => self.send(Wire::Ping(Bytes::new())).await?,
            Effect::Dial(last) => self.start(async move {
                let dialled = caught(inner.dial(&*feed, &rules, last.as_deref())).await;
                dialled.unwrap_or_else(|fault| Done::Event(failed(fault)))
            }),
            Effect::Sample(topics) => self.start(async move {
                let sample = async { feed.sample(&topics).await };
                Done::Event(Event::Sampled(inner.read_for_feed(rules.reads, sample).await.ok()))
            }),
            Effect::ReadBack(topics, since, working) => self.start(async move {
                let events = async { feed.read_back(&topics, since, &working).await };
                // What other daemons have sent must be accounted for too.
                let theirs = timeout(CHANGES_TIMEOUT, inner.read_changes());
                let events = inner.read_for_feed(rules.reads, events);
                let (_, events, lead) = tokio::join!(biased; theirs, events, inner.recent_lead());
                // By a wrong clock, the read may not have reached back to what was missed.
                let was_off = lead.is_some_and(|lead| hub.correct_clock(lead));
                Done::Event(Event::ReadBack(events.ok().filter(|_| !was_off)))
            }),
            Effect::HangUp | Effect::RecallWrites | Effect::Announce(_) | Effect::Report => {}
        }
        Ok(())
    }

    fn start(&mut self, job: impl Future<Output = Done> + Send + 'static) {
        self.jobs.push(job.boxed());
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Event(event) => self.handle(event),
            Done::Dialled(socket, awaits_login) => {
                self.socket = Some(*socket);
                self.start(keep_token(self.inner.clone(), self.hub.clone()));
                if !awaits_login {
                    self.handle(Event::Said(Incoming::LoggedIn));
                }
            }
        }
    }

    fn handle(&mut self, event: Event) {
        self.hub.state.lock().machine.handle(self.hub.now(), event);
    }

    /// Reads `first` and what has come behind it, and gives the number of frames.
    fn receive(&mut self, first: Option<Result<Wire, socket::Error>>) -> usize {
        let feed = self.hub.state.lock().feed.clone();
        let (Some(feed), Some(socket)) = (feed, &mut self.socket) else { return 0 };
        let (incoming, mut next, mut count) = (&mut self.incoming, Some(first), 0);
        while let Some(frame) = next {
            count += 1;
            let read = match frame {
                Some(Ok(Wire::Close(_))) | None => Err(socket::broken(None)),
                Some(Err(error)) => Err(socket::broken(Some(error))),
                Some(Ok(frame)) if socket::is_data(&frame) => {
                    unpanicked(|| feed.read(&frame.into_data(), incoming))
                }
                Some(Ok(_)) => Ok(()),
            };
            let goes_on = read.is_ok() && count < MOST_AT_ONCE;
            incoming.extend(read.err().map(Incoming::Failed));
            next = if goes_on { socket.next().now_or_never() } else { None };
        }
        let (now, mut state) = (self.hub.now(), self.hub.state.lock());
        state.machine.handle(now, Event::Heard);
        incoming.drain(..).for_each(|said| state.machine.handle(now, Event::Said(said)));
        count
    }

    async fn send(&mut self, frame: Wire) -> Result<(), Fault> {
        let Some(socket) = &mut self.socket else { return Ok(()) };
        let sent = timeout(SEND_TIMEOUT, socket.send(frame)).await.map_err(std::io::Error::from)?;
        sent.map_err(|error| socket::broken(Some(error)))
    }

    async fn hang_up(&mut self) {
        self.jobs.clear();
        if let Some(socket) = self.socket.take() {
            socket::close(socket, None, CLOSE_TIMEOUT).await;
        }
    }
}

fn failed(fault: Fault) -> Event {
    Event::Said(Incoming::Failed(Fault { reply: None, ..fault }))
}

/// Renews the link's token, if it has one, until the broker will not.
async fn keep_token(inner: Arc<Inner>, hub: Arc<Hub>) -> Done {
    // It is looked up each time, since a reload can replace it.
    let token = || {
        let feed = hub.state.lock().feed.clone()?;
        Some((unpanicked(|| feed.rules().token).ok()??, feed))
    };
    let Some(((_, every), _)) = token() else { return pending().await };
    let mut wait = every;
    loop {
        sleep(wait).await;
        let Some(((endpoint, _), feed)) = token() else { return pending().await };
        wait = match inner.read_for_feed(endpoint, async { feed.renew().await }).await {
            Ok(()) => every,
            Err(fault) if fault.cause.is_passing() || fault.cause == Cause::RateLimited => {
                RENEW_AGAIN.min(every)
            }
            Err(fault) => return Done::Event(failed(fault)),
        };
    }
}

impl Inner {
    async fn dial(
        &self,
        feed: &dyn Feed,
        rules: &FeedRules,
        failed: Option<&Fault>,
    ) -> Result<Done, Fault> {
        let Dial { request, login } = match rules.token.filter(|_| feed.needs_token(failed)) {
            Some((endpoint, _)) => self.read_for_feed(endpoint, feed.dial(failed)).await?,
            None => feed.dial(failed).await?,
        };
        let mut socket = socket::dial(&*self.streams.transport, request).await?;
        let awaits_login = login.is_some();
        if let Some(login) = login {
            socket.send(socket::wire(login)).await.map_err(|error| socket::broken(Some(error)))?;
        }
        Ok(Done::Dialled(Box::new(socket), awaits_login))
    }

    /// It is made for the bots that listen, so it waits in the queue as their own reads do.
    async fn read_for_feed<T>(
        &self,
        endpoint: Endpoint,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        match self.internal_read(endpoint, Priority::Read, self.timeout(&endpoint), call).await {
            Ok(result) => result.map_err(|failure| failure.fault),
            Err(refusal) => Err(Fault::not_sent(Cause::RateLimited, refusal)),
        }
    }
}
