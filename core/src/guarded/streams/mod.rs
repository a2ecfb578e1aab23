//! The driver of the stream engine: a task for each feed's link, and one for each bot's socket.
//!
//! ```text
//! broker ─ link ─ FeedMachine ─┬─ bot
//!                              └─ bot
//! ```

mod bot;
mod foreign;
mod hub;
mod link;
mod socket;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use http::{StatusCode, Uri};
use mamori_machine::streams::{End, Event, Pacer, Written};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::bot::Bot;
use self::hub::{Hub, Membership};
use self::link::Link;
use super::{Broker, Inner, unpanicked};
use crate::keys::StandIn;
use crate::stream::{Carries, Feed, FeedRules, FeedStatus, Opening};
use crate::transport::{Request, Stream, Transport, Upgrade, Verbatim};
use crate::{Caller, DropIn, StreamDropIn};

const NOT_A_HANDSHAKE: &str = "connect to this path with a WebSocket client";

/// All of a broker's feeds.
pub(super) struct Streams {
    transport: Arc<dyn Transport>,
    hubs: Mutex<BTreeMap<String, Arc<Hub>>>,
    pacer: Mutex<Pacer>,
    closing: CancellationToken,
    links: TaskTracker,
}

/// The reply to an upgrade, and who takes the connection over if it is a `101`.
pub(super) type Opened = (Verbatim, Option<Arc<dyn StreamDropIn>>);

impl Streams {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        let (hubs, pacer, closing, links) = Default::default();
        Self { transport, hubs, pacer, closing, links }
    }

    /// Closes every link cleanly, so that the broker lets the next process in at once.
    pub async fn close(&self) {
        self.closing.cancel();
        self.links.close();
        let _ = timeout(link::CLOSE_TIMEOUT * 2, self.links.wait()).await;
    }

    fn hubs(&self) -> Vec<Arc<Hub>> {
        self.hubs.lock().values().cloned().collect()
    }
}

impl Broker {
    /// Each feed that a bot has asked for since the start.
    pub fn feeds(&self) -> Vec<FeedStatus> {
        self.inner.feeds()
    }

    /// Answers a bot's upgrade. One that has shown its credentials waits here for the link.
    pub(super) async fn open_stream(
        &self,
        request: &Request,
        opening: Opening,
        caller: &Caller,
        stand_in: Option<StandIn>,
    ) -> Opened {
        let Some(acceptance) = socket::acceptance(request) else {
            return self.refuse_upgrade(StatusCode::BAD_REQUEST, NOT_A_HANDSHAKE);
        };
        let Some(feed) = self.inner.feed_named(&opening.feed) else {
            return self.refuse_upgrade(StatusCode::NOT_FOUND, "the broker has no such stream");
        };
        let (must_log_in, headers) = (opening.must_log_in, request.headers().clone());
        let mut bot = Bot::new(self.inner.clone(), feed, opening, headers, caller.clone());
        match if must_log_in { Ok(()) } else { bot.log_in(stand_in).await } {
            Ok(()) => (acceptance, Some(Accepted::of(Peer::Engine(Box::new(bot))))),
            Err(End::Unavailable(fault)) => {
                let reason = format!("the broker's stream is unavailable: {fault}");
                self.refuse_upgrade(StatusCode::SERVICE_UNAVAILABLE, &reason)
            }
            Err(_) => self.refuse_upgrade(
                StatusCode::SERVICE_UNAVAILABLE,
                "the stream has closed; try again",
            ),
        }
    }

    /// Passes on an upgrade that has other credentials.
    pub(super) async fn open_foreign_stream(&self, request: &Request, uri: Uri) -> Opened {
        if socket::acceptance(request).is_none() {
            return self.refuse_upgrade(StatusCode::BAD_REQUEST, NOT_A_HANDSHAKE);
        }
        match foreign::upgrade(&*self.inner.streams.transport, request.clone(), uri).await {
            Ok(Upgrade::Switched(reply, link)) => (reply, Some(Accepted::of(Peer::Broker(link)))),
            Ok(Upgrade::Refused(reply)) => (reply, None),
            Err(fault) => self.refuse_upgrade(StatusCode::BAD_GATEWAY, &fault.to_string()),
        }
    }

    fn refuse_upgrade(&self, status: StatusCode, reason: &str) -> Opened {
        (self.refusal_reply(status, reason), None)
    }
}

impl Inner {
    pub(super) fn feeds(&self) -> Vec<FeedStatus> {
        self.streams.hubs().iter().map(|hub| hub.status()).collect()
    }

    /// Says that the feeds of orders should have told of something by now. They are read back at
    /// once, and a link that has missed an event is replaced.
    pub(super) fn suspect_order_feeds(&self) {
        self.streams.hubs().iter().for_each(|hub| hub.tell(Event::Suspected));
    }

    /// Gives the feeds of orders the `news` of a write, which is worked out only if there are any.
    /// It may be called with the order machine locked.
    pub(super) fn tell_order_feeds(&self, news: impl FnOnce() -> Option<(String, Written)>) {
        let mut hubs = self.streams.hubs();
        hubs.retain(|hub| hub.carries == Carries::Orders);
        let Some((id, news)) = (!hubs.is_empty()).then(news).flatten() else { return };
        hubs.iter().for_each(|hub| hub.tell(Event::Written(id.clone(), news.clone())));
    }

    /// After a reload, goes on with the new adapter's feeds, as far as they are the same ones.
    pub(super) fn replace_feeds(&self, keeps_streams: bool) {
        for hub in self.streams.hubs() {
            let Some((feed, rules)) = self.feed_named(&hub.name).filter(|_| keeps_streams) else {
                hub.tell(Event::Closed);
                continue;
            };
            let mut state = hub.state.lock();
            state.machine.set_rules(rules);
            state.feed = Some(feed);
            hub.changed.notify_one();
        }
    }

    fn feed_named(&self, name: &str) -> Option<(Arc<dyn Feed>, FeedRules)> {
        let Some(DropIn::Http(port)) = self.drop_in() else { return None };
        let feed = unpanicked(|| port.feed(name)).ok()??;
        let rules = unpanicked(|| feed.rules()).ok()?;
        Some((feed, rules))
    }

    fn join(
        self: &Arc<Self>,
        name: &str,
        (feed, rules): (Arc<dyn Feed>, FeedRules),
        caller: &Caller,
        news: &Arc<Notify>,
    ) -> Membership {
        let start = || {
            let hub = Arc::new(Hub::new(name, rules.clone(), self.clock.clone()));
            self.spawn(self.streams.links.track_future(Link::new(self.clone(), hub.clone()).run()));
            hub
        };
        let hub = self.streams.hubs.lock().entry(name.to_owned()).or_insert_with(start).clone();
        hub.join(feed, rules, caller.service.clone(), news.clone())
    }
}

/// Who a bot's socket is joined to.
enum Peer {
    Engine(Box<Bot>),
    Broker(Box<dyn Stream>),
}

/// An upgrade that has been accepted, and waits for its connection.
struct Accepted(Mutex<Option<Peer>>);

impl Accepted {
    fn of(peer: Peer) -> Arc<dyn StreamDropIn> {
        Arc::new(Self(Mutex::new(Some(peer))))
    }
}

#[async_trait]
impl StreamDropIn for Accepted {
    async fn serve(&self, mut stream: Box<dyn Stream>, _: Broker, _: Caller) {
        let peer = self.0.lock().take();
        match peer {
            Some(Peer::Engine(bot)) => bot.serve(socket::accept(stream).await).await,
            Some(Peer::Broker(mut link)) => {
                let _ = tokio::io::copy_bidirectional(&mut stream, &mut link).await;
            }
            None => {}
        }
    }
}
