//! The drop-in port: a relay between a bot and OpenD.
//!
//! Each bot has a connection of its own to OpenD, which carries its handshake, its subscriptions,
//! its pushes and whatever mamori does not know, byte for byte. Its orders and its main reads go
//! through the guard and out on mamori's connection. There they can wait, overtake and be retried
//! without tripping OpenD's check that serials rise, and they outlive the bot's socket.

mod calls;
mod handshake;
mod route;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use mamori_core::transport::Stream;
use mamori_core::{Broker, Caller, Cause, StreamDropIn, async_trait};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::codec::Framed;

use self::calls::Session;
use self::route::{Route, Router};
use crate::client::Client;
use crate::frame::{Codec, Frame, REQUEST_LIMIT};
use crate::link::Link;

/// How long a handshake may take, or either side may leave a frame unread.
const STALL: Duration = Duration::from_secs(10);
/// How many of OpenD's frames may wait for a slow bot, before OpenD has to wait too.
const BACKLOG: usize = 16;
/// How many guarded calls a bot may have open, before the next is left unread.
const CALLS: usize = 256;

type Bot = Framed<Box<dyn Stream>, Codec>;

pub struct Relay(pub Arc<Client>);

#[async_trait]
impl StreamDropIn for Relay {
    async fn serve(&self, stream: Box<dyn Stream>, broker: Broker, caller: Caller) {
        if let Err(error) =
            self.run(Framed::new(stream, Codec(REQUEST_LIMIT)), broker, caller).await
        {
            tracing::debug!(%error, "closed a bot's connection to OpenD");
        }
    }

    /// The SDK waits out a refused connection, but a context that is hung up on while it is being
    /// created races its own reconnect, and is broken for good.
    async fn is_reachable(&self) -> bool {
        // A bot may get through where mamori's own key does not.
        self.0.connection().await.err().is_none_or(|fault| fault.cause == Cause::Misconfigured)
    }
}

impl Relay {
    async fn run(&self, mut bot: Bot, broker: Broker, caller: Caller) -> io::Result<()> {
        let (sender, mut from_opend) = mpsc::channel(BACKLOG);
        // The SDK never recovers from a refused handshake, but does from a closed socket.
        let greet = async {
            let hello = next(&mut bot).await?;
            let stream = self.0.dial().await.map_err(io::Error::other)?;
            let link = Link::new(stream, move |frame| {
                let sender = sender.clone();
                async move { drop(sender.send(frame).await) }
            });
            let welcome = link.exchange(|| Ok(hello.clone())).await.map_err(io::Error::other)?;
            let terms = handshake::terms_of(&hello, &welcome, self.0.config.key.as_ref())?;
            bot.send(welcome).await?;
            io::Result::Ok((link, terms))
        };
        let (link, mut terms) = timeout(STALL, greet).await??;
        let caller = terms.as_mut().and_then(|terms| terms.service.take()).unwrap_or(caller);
        let session = Arc::new(Session::new(self.0.clone(), broker, caller, link));
        let mut router = Router::new(self.0.config.account, terms);

        // Dropping these is how the guard learns that the bot has hung up.
        let mut calls = JoinSet::new();
        let mut linked = true;
        // When OpenD hangs up, the bot still gets the outcome of the orders that it has sent.
        while linked || !calls.is_empty() {
            let for_bot = tokio::select! {
                biased;
                request = next(&mut bot), if calls.len() < CALLS => {
                    let request = request?;
                    match router.route(&request) {
                        _ if !linked => None,
                        Route::Pass { write } => {
                            timeout(STALL, session.pass(request, write)).await?;
                            None
                        }
                        Route::Foreign(header, intent, cipher) => {
                            let passed = session.pass_foreign(request, header, &intent, &cipher);
                            timeout(STALL, passed).await?
                        }
                        Route::Call(call, cipher) => {
                            calls.spawn(session.clone().answer(request, call, cipher));
                            None
                        }
                    }
                }
                Some(answer) = calls.join_next() => answer?,
                frame = from_opend.recv(), if linked => {
                    linked = frame.is_some();
                    frame
                }
            };
            if let Some(frame) = for_bot {
                session.show(&frame, router.cipher());
                timeout(STALL, bot.send(frame)).await??;
            }
        }
        Ok(())
    }
}

async fn next(bot: &mut Bot) -> io::Result<Frame> {
    bot.next().await.ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)
}
