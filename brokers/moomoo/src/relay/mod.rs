//! The drop-in port: a relay between a bot and OpenD.
//!
//! Each bot has a connection of its own to OpenD, which carries its handshake, its subscriptions,
//! its pushes and whatever mamori does not know, byte for byte. Its orders and its main reads go
//! through the guard and out on mamori's connections. There they can wait, overtake and be retried
//! without tripping OpenD's check that serials rise, and they outlive the bot's socket.

mod calls;
mod fallback;
mod handshake;
mod recap;
mod relayed;
mod route;
mod subscriptions;
mod upstream;
mod watch;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::SinkExt;
use mamori_core::adapter::{Handover, Suspended};
use mamori_core::config::Section;
use mamori_core::transport::Stream;
use mamori_core::{Adapter, Broker, Caller, Cause, Context, DropIn, StreamDropIn, async_trait};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::codec::Framed;

use self::calls::Session;
use self::handshake::Terms;
use self::recap::{Recap, whole_frames};
use self::relayed::{Bot, Relayed, STALL, next};
use self::route::Router;
use self::upstream::{Translation, Upstream};
use crate::client::Client;
use crate::config::Config;
use crate::frame::{Codec, Frame, REQUEST_LIMIT};
use crate::link::Link;

/// How many of OpenD's frames may wait for a slow bot, before OpenD has to wait too.
const BACKLOG: usize = 16;
/// How long OpenD gets to notice that connections have closed.
const CLOSE_NOTICED: Duration = Duration::from_millis(200);

pub struct Relay(pub Arc<Client>);

/// A client, with its relay as the drop-in port.
pub fn adapter(client: Client) -> Adapter {
    let client = Arc::new(client);
    Adapter { api: client.clone(), drop_in: Some(DropIn::Stream(Arc::new(Relay(client)))) }
}

#[async_trait]
impl StreamDropIn for Relay {
    async fn serve(&self, stream: Box<dyn Stream>, broker: Broker, caller: Caller) {
        self.serve_until_handover(stream, broker, caller, Handover::default()).await;
    }

    async fn serve_until_handover(
        &self,
        stream: Box<dyn Stream>,
        broker: Broker,
        caller: Caller,
        handover: Handover,
    ) -> Option<Suspended> {
        let bot = Framed::new(stream, Codec(REQUEST_LIMIT));
        let run = async {
            let began = Instant::now();
            let waited = handover.waited;
            let connected = timeout(STALL, self.connect(bot, broker, caller, handover)).await;
            // An OpenD that is full may leave the handshake unanswered.
            let (mut relayed, waiting) =
                connected.inspect_err(|_| _ = self.0.spares.make_room())??;
            for request in waiting {
                relayed.take(request, waited.saturating_add(began.elapsed())).await?;
            }
            relayed.run().await
        };
        let closed =
            |error: &io::Error| tracing::debug!(%error, "closed a bot's connection to OpenD");
        run.await.inspect_err(closed).ok().flatten()
    }

    fn successor(&self, section: &Section, context: &Context) -> Option<Adapter> {
        self.0.carry_on_with(Config::read(section).ok()?, context).map(adapter)
    }

    /// The SDK waits out a refused connection, but a context that is hung up on while it is being
    /// created races its own reconnect, and is broken for good.
    async fn is_reachable(&self) -> bool {
        // A bot may get through where mamori's own key does not.
        self.0.connection().await.err().is_none_or(|fault| fault.cause == Cause::Misconfigured)
    }
}

impl Relay {
    /// Connects a bot to OpenD, and gives the requests that have waited for that.
    ///
    /// The SDK never recovers from a refused handshake, but does from a closed socket.
    async fn connect(
        &self,
        mut bot: Bot,
        broker: Broker,
        caller: Caller,
        handover: Handover,
    ) -> io::Result<(Relayed, Vec<Frame>)> {
        let unusable = || io::Error::other("the connection cannot be taken over");
        let key = self.0.config.key.as_ref();
        let (mut earlier, mut waiting) = (None, Vec::new());
        if let Some(Suspended { session, unread }) = handover.resumed {
            earlier = Some(Recap::decode(session).ok_or_else(unusable)?);
            bot.read_buffer_mut().extend_from_slice(&unread);
            waiting = whole_frames(bot.read_buffer_mut());
        }
        let hello = match &earlier {
            Some(recap) => recap.hello.clone(),
            None => next(&mut bot).await?,
        };

        let (link, from_opend, welcome, agreed) = match self.greet(&hello).await {
            Err(_) if self.0.spares.make_room() => {
                sleep(CLOSE_NOTICED).await;
                self.greet(&hello).await?
            }
            greeted => greeted?,
        };
        let (recap, mut terms, translation) = match earlier {
            None => {
                bot.send(welcome.clone()).await?;
                (Recap::new(hello, welcome), agreed, None)
            }
            Some(recap) => {
                let terms = handshake::terms_of(&hello, &recap.welcome, key)?;
                let (bot, opend) = terms.clone().zip(agreed).ok_or_else(unusable)?;
                (recap, terms, Some(Translation { bot, opend }))
            }
        };

        let caller = terms.as_mut().and_then(|terms| terms.service.take()).unwrap_or(caller);
        let upstream = Upstream::new(link, translation);
        let session = Session::new(self.0.clone(), broker, caller, upstream, handover.asked);
        let router = Router::new(self.0.config.account, terms);
        let mut relayed = Relayed::new(bot, from_opend, session, router, recap);
        relayed.repeat_standing_requests().await?;
        Ok((relayed, waiting))
    }

    /// Passes a bot's handshake on, over a new connection.
    async fn greet(
        &self,
        hello: &Frame,
    ) -> io::Result<(Link, mpsc::Receiver<Frame>, Frame, Option<Terms>)> {
        let (sender, from_opend) = mpsc::channel(BACKLOG);
        let stream = self.0.dial().await.map_err(io::Error::other)?;
        let link = Link::new(stream, move |frame| {
            let sender = sender.clone();
            async move { drop(sender.send(frame).await) }
        });
        let welcome = link.exchange(|| Ok(hello.clone())).await.map_err(io::Error::other)?;
        let agreed = handshake::terms_of(hello, &welcome, self.0.config.key.as_ref())?;
        Ok((link, from_opend, welcome, agreed))
    }
}
