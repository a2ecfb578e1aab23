//! The task that serves one bot's socket.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http::{HeaderMap, Uri};
use mamori_machine::streams::{End, Event, Outgoing, Window};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::foreign;
use super::hub::Membership;
use super::socket::{self, CLOSE_TIMEOUT, Socket, Wire};
use crate::Caller;
use crate::guarded::Inner;
use crate::keys::StandIn;
use crate::stream::{Ask, Carries, Change, Feed, FeedRules, ItemKind, Message, Opening, Tell};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
/// A refusal takes this long at least, since some clients try again at once and without end.
const REFUSAL_DELAY: Duration = Duration::from_secs(2);
/// A bot that takes nothing for this long is dropped.
const STALL: Duration = Duration::from_secs(60);
/// Some clients show only the first of the fills that come in one read.
const BETWEEN_MISSED_FILLS: Duration = Duration::from_millis(20);
const MOST_PER_WRITE: usize = 1024;
/// Clients refuse messages that are much larger.
const BATCH_BYTES: usize = 64 << 10;

/// Why a bot's socket is served no longer.
enum Stop {
    /// It has gone.
    HungUp,
    /// It is told this, if there is anything, and the socket is closed for this reason.
    Close(Option<Message>, &'static str),
    /// It has logged in to another account, with this message.
    PassThrough(Uri, Message),
}

impl From<socket::Error> for Stop {
    fn from(error: socket::Error) -> Self {
        match error {
            socket::Error::Capacity(_) => Self::Close(None, "a message may have 1 MiB at most"),
            _ => Self::HungUp,
        }
    }
}

pub(super) struct Bot {
    inner: Arc<Inner>,
    feed: Arc<dyn Feed>,
    rules: FeedRules,
    opening: Opening,
    caller: Caller,
    /// Those of its upgrade, in case it is passed through.
    headers: HeaderMap,
    stand_in: Option<StandIn>,
    news: Arc<Notify>,
    /// The feed that it opened comes first. There is none until it has logged in.
    memberships: Vec<Membership>,
    window: Option<Window>,
}

impl Bot {
    pub fn new(
        inner: Arc<Inner>,
        (feed, rules): (Arc<dyn Feed>, FeedRules),
        opening: Opening,
        headers: HeaderMap,
        caller: Caller,
    ) -> Self {
        let window = (rules.carries == Carries::Prices).then(Window::default);
        let (stand_in, news, memberships) = Default::default();
        Self { inner, feed, rules, opening, caller, headers, stand_in, news, memberships, window }
    }

    /// Joins the feed, and waits for it to have a link.
    pub async fn log_in(&mut self, stand_in: Option<StandIn>) -> Result<(), End> {
        let refuse_at = Instant::now() + REFUSAL_DELAY;
        if let Some(stand_in) = &stand_in {
            self.caller.service = Some(stand_in.service.clone());
        }
        self.stand_in = stand_in;
        self.inner.called(&self.caller);
        // A reload may have changed the account since the bot's credentials were checked.
        let is_current = |(_, rules): &(_, FeedRules)| rules.identity == self.rules.identity;
        let feed = self.inner.feed_named(&self.opening.feed).filter(is_current);
        let feed = feed.ok_or(End::Dropped)?;
        let membership = self.inner.join(&self.opening.feed, feed, &self.caller, &self.news);
        if let Err(end) = membership.admitted(&self.news).await {
            drop(membership);
            sleep_until(refuse_at).await;
            return Err(end);
        }
        if !self.opening.topics.is_empty() {
            let topics = Change::Add(self.opening.topics.clone());
            membership.hub.tell(Event::Asked(membership.bot, topics));
        }
        self.memberships.push(membership);
        Ok(())
    }

    pub async fn serve(mut self, mut socket: Socket) {
        let stopped = self.inner.stopped.clone();
        let stop = match stopped.run_until_cancelled(self.exchange(&mut socket)).await {
            Some(Ok(stop) | Err(stop)) => stop,
            None => Stop::Close(None, "mamori is stopping"),
        };
        self.memberships.clear();
        match stop {
            // This answers its close, if it sent one.
            Stop::HungUp => drop(timeout(CLOSE_TIMEOUT, socket.flush()).await),
            Stop::Close(last, reason) => {
                if let Some(last) = last {
                    let _ = timeout(CLOSE_TIMEOUT, socket.feed(socket::wire(last))).await;
                }
                let frame = CloseFrame { code: CloseCode::Error, reason: reason.into() };
                socket::close(socket, Some(frame), CLOSE_TIMEOUT).await;
            }
            Stop::PassThrough(uri, login) => {
                let is_greeted = self.say(Tell::Connected).is_some();
                let transport = &*self.inner.streams.transport;
                foreign::relay(transport, socket, uri, self.headers, login, is_greeted).await;
            }
        }
    }

    async fn exchange(&mut self, socket: &mut Socket) -> Result<Stop, Stop> {
        self.tell(socket, Tell::Connected).await?;
        if !self.memberships.is_empty() {
            self.tell(socket, Tell::LoggedIn).await?;
        }
        let log_in_by = Instant::now() + LOGIN_TIMEOUT;
        while self.memberships.is_empty() {
            tokio::select! {
                biased;
                () = sleep_until(log_in_by) => {
                    return Ok(Stop::Close(self.say(Tell::LoginTimedOut), "no login came"));
                }
                frame = socket.next() => self.hear(socket, frame).await?,
            }
        }
        let stand_in = self.stand_in.clone();
        let revoked = async {
            match stand_in {
                Some(stand_in) => stand_in.revoked().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            stop = self.relay(socket) => stop,
            () = revoked => Ok(Stop::Close(None, "the key was revoked")),
        }
    }

    async fn relay(&mut self, socket: &mut Socket) -> Result<Stop, Stop> {
        let mut taken = Vec::new();
        loop {
            let now = Instant::now();
            let room = self.window.as_ref().map_or(usize::MAX, |window| window.room(now.into()));
            let room = room.min(MOST_PER_WRITE);
            let ended = self.memberships.iter().try_for_each(|it| it.take(now, room, &mut taken));
            if room > 0 && taken.len() >= room {
                self.news.notify_one();
            }
            timeout(STALL, self.write(socket, now, &taken)).await.map_err(|_| Stop::HungUp)??;
            for outgoing in taken.drain(..) {
                if let Outgoing::Item(shared) = outgoing
                    && let ItemKind::Order(event) = &shared.item.kind
                {
                    self.inner.order_event_given(&self.caller, event);
                }
            }
            ended.map_err(|end| self.stop_for(&end))?;
            tokio::select! {
                biased;
                frame = socket.next() => self.hear(socket, frame).await?,
                () = self.news.notified() => {}
            }
        }
    }

    /// Writes these in as few messages as the feed allows, and with one flush.
    async fn write(
        &mut self,
        socket: &mut Socket,
        now: Instant,
        taken: &[Outgoing],
    ) -> Result<(), Stop> {
        let codec = self.opening.codec;
        let (mut batch, mut bytes, mut items) = (Vec::<Bytes>::new(), 0, 0);
        for (place, outgoing) in taken.iter().enumerate() {
            let message = match outgoing {
                Outgoing::Subscribed(topics) => self.say(Tell::Subscribed(topics)),
                Outgoing::Rejected(fault) => self.say(Tell::Rejected(fault)),
                Outgoing::Item(shared) => {
                    if let ItemKind::Order(event) = &shared.item.kind
                        && let Some(reply) = self.inner.reply_before(&self.caller, event)
                    {
                        socket.flush().await?;
                        reply.await;
                    }
                    let convert = || self.feed.convert(&shared.item.body, codec);
                    let body = match codec == self.rules.codec {
                        true => Some(&shared.item.body),
                        false => shared.converted.get_or_init(convert).as_ref(),
                    };
                    batch.extend(body.cloned());
                    bytes += body.map_or(0, Bytes::len);
                    items += 1;
                    let has_room = batch.len() < self.rules.batch && bytes < BATCH_BYTES;
                    let has_more = matches!(taken.get(place + 1), Some(Outgoing::Item(_)));
                    if batch.is_empty() || (has_room && has_more) {
                        continue;
                    }
                    let message = self.feed.pack(&batch, codec);
                    batch.clear();
                    bytes = 0;
                    Some(message)
                }
            };
            if let Some(message) = message {
                socket.feed(socket::wire(message)).await?;
            }
            if place + 1 < taken.len() && is_missed_fill(outgoing) {
                socket.flush().await?;
                sleep(BETWEEN_MISSED_FILLS).await;
            }
        }
        let ping = self.window.as_mut().and_then(|window| {
            window.wrote(items);
            window.ping(now.into())
        });
        if let Some(mark) = ping {
            socket.feed(Wire::Ping(Bytes::copy_from_slice(&mark.to_be_bytes()))).await?;
        }
        if ping.is_some() || !taken.is_empty() {
            socket.flush().await?;
        }
        Ok(())
    }

    async fn hear(
        &mut self,
        socket: &mut Socket,
        frame: Option<Result<Wire, socket::Error>>,
    ) -> Result<(), Stop> {
        let message = match frame.ok_or(Stop::HungUp)?? {
            Wire::Text(text) => Message::text(text),
            Wire::Binary(bytes) => Message::binary(bytes),
            Wire::Close(_) => return Err(Stop::HungUp),
            Wire::Pong(mark) => {
                if let (Some(window), Ok(mark)) = (&mut self.window, mark[..].try_into()) {
                    window.pong(Instant::now().into(), u64::from_be_bytes(mark));
                }
                return Ok(());
            }
            Wire::Ping(_) | Wire::Frame(_) => return Ok(()),
        };
        for ask in self.feed.hear(&message.body, self.opening.codec) {
            match (ask, self.memberships.first()) {
                (Ask::Answer(answer), _) => send(socket, answer).await?,
                (Ask::LogIn(stand_in), None) => {
                    self.log_in(stand_in).await.map_err(|end| self.stop_for(&end))?;
                    self.tell(socket, Tell::LoggedIn).await?;
                }
                (Ask::Refuse(answer), None) => {
                    sleep(REFUSAL_DELAY).await;
                    return Err(Stop::Close(Some(answer), "the login was refused"));
                }
                (Ask::PassThrough(uri), None) => return Err(Stop::PassThrough(uri, message)),
                (Ask::LogIn(_) | Ask::Refuse(_) | Ask::PassThrough(_), Some(_)) => {
                    self.tell(socket, Tell::AlreadyLoggedIn).await?;
                }
                (Ask::Change(_) | Ask::ChangeOn(..), None) => {
                    self.tell(socket, Tell::NotLoggedIn).await?;
                }
                (Ask::Change(change), Some(own)) => own.hub.tell(Event::Asked(own.bot, change)),
                (Ask::ChangeOn(name, change), Some(_)) => self.change_on(&name, change),
            }
        }
        Ok(())
    }

    fn change_on(&mut self, name: &str, change: Change) {
        let is_member = self.memberships.iter().any(|it| it.hub.name == name);
        if !is_member && !matches!(change, Change::Remove(_)) {
            let join = |feed| self.inner.join(name, feed, &self.caller, &self.news);
            self.memberships.extend(self.inner.feed_named(name).map(join));
        }
        if let Some(other) = self.memberships.iter().find(|it| it.hub.name == name) {
            other.hub.tell(Event::Asked(other.bot, change));
        }
    }

    fn stop_for(&self, end: &End) -> Stop {
        match end {
            End::Unavailable(fault) => Stop::Close(
                self.say(Tell::Unavailable(fault)),
                "the broker's stream is unavailable",
            ),
            End::TooSlow => Stop::Close(self.say(Tell::TooSlow), "this client reads too slowly"),
            End::Dropped => Stop::Close(None, "messages may have been missed; connect again"),
        }
    }

    fn say(&self, tell: Tell<'_>) -> Option<Message> {
        self.feed.say(tell, self.opening.codec)
    }

    async fn tell(&self, socket: &mut Socket, tell: Tell<'_>) -> Result<(), Stop> {
        let Some(message) = self.say(tell) else { return Ok(()) };
        send(socket, message).await
    }
}

fn is_missed_fill(outgoing: &Outgoing) -> bool {
    let Outgoing::Item(shared) = outgoing else { return false };
    shared.was_missed && matches!(&shared.item.kind, ItemKind::Order(event) if event.is_fill)
}

async fn send(socket: &mut Socket, message: Message) -> Result<(), Stop> {
    Ok(timeout(STALL, socket.send(socket::wire(message))).await.map_err(|_| Stop::HungUp)??)
}
