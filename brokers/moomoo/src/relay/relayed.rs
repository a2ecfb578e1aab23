//! One bot's frames, both ways, from the end of its handshake to a close or a restart.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::future::OptionFuture;
use futures_util::{SinkExt, StreamExt};
use mamori_core::adapter::Suspended;
use mamori_core::trading::having_waited;
use mamori_core::transport::Stream;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::Framed;
use tokio_util::task::AbortOnDropHandle;

use super::calls::{Answer, Session};
use super::recap::Recap;
use super::route::{Call, Route, Router};
use super::subscriptions::Subscriptions;
use super::upstream::REPLY_AWAITED;
use super::watch::Watch;
use crate::frame::{Codec, Frame};

/// How long a handshake may take, or either side may leave a frame unread.
pub const STALL: Duration = Duration::from_secs(10);
/// How many guarded calls a bot may have open, before the next is left unread.
const CALLS: usize = 256;
/// After OpenD has hung up, a bot's socket stays open until it has been idle for this long. An exit
/// often follows a wake-up or a reply at once, and the SDK takes 6 s to connect again.
const LINGER: Duration = Duration::from_millis(250);
/// After this long it closes as soon as no call is open, since the bot is missing its pushes.
const LONGEST_LINGER: Duration = Duration::from_secs(2);

pub type Bot = Framed<Box<dyn Stream>, Codec>;

pub struct Relayed {
    bot: Bot,
    from_opend: mpsc::Receiver<Frame>,
    session: Arc<Session>,
    router: Router,
    recap: Recap,
    subscriptions: Arc<Mutex<Subscriptions>>,
    /// Dropping these is how the guard learns that the bot has hung up.
    calls: JoinSet<Answer>,
    /// The requests that the next process is to answer.
    passed_on: BytesMut,
}

impl Relayed {
    pub fn new(
        bot: Bot,
        from_opend: mpsc::Receiver<Frame>,
        session: Session,
        router: Router,
        recap: Recap,
    ) -> Self {
        let (session, calls) = (Arc::new(session), JoinSet::new());
        let (subscriptions, passed_on) = Default::default();
        Self { bot, from_opend, session, router, recap, subscriptions, calls, passed_on }
    }

    /// Subscribes again to what the bot had before a restart. It has had the replies already.
    pub async fn repeat_standing_requests(&mut self) -> io::Result<()> {
        for request in self.recap.standing().to_vec() {
            // An unlock holds for the whole of OpenD, where a person may have locked it since.
            if let Route::Call(Call::Unlock(unlock), _) = self.router.route(&request) {
                self.session.note_password(&unlock);
                continue;
            }
            // The bot believes that it has this, even if OpenD refuses it now.
            if let Some(cipher) = self.router.cipher() {
                self.subscriptions.lock().granted(&request, cipher);
            }
            let session = self.session.clone();
            let mut reply = std::pin::pin!(session.upstream.exchange(request));
            // Pushes begin at once, and the reply may be behind them.
            loop {
                tokio::select! {
                    reply = &mut reply => break reply.map(drop).map_err(io::Error::other)?,
                    Some(push) = self.from_opend.recv() => {
                        self.send_to_bot(session.upstream.for_bot(push)).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Relays until either side closes, or the connection is ready for the next process.
    pub async fn run(mut self) -> io::Result<Option<Suspended>> {
        let session = self.session.clone();
        let _watch = self.watch();
        // When OpenD hung up on the bot's own connection, and when a guarded call last ended.
        let (mut unlinked, mut answered) = (None::<Instant>, Instant::now());
        loop {
            let closes = unlinked.filter(|_| self.calls.is_empty());
            let closes = closes.map(|at| (at.max(answered) + LINGER).min(at + LONGEST_LINGER));
            let leaving = session.handover.is_cancelled();
            let awaited = session.upstream.awaited_until().filter(|_| leaving);
            let awaited = awaited.filter(|&until| until > Instant::now());
            if leaving && awaited.is_none() && self.calls.is_empty() {
                return Ok(self.suspend().filter(|_| unlinked.is_none()));
            }
            tokio::select! {
                biased;
                () = session.handover.cancelled(), if !leaving => {}
                request = next(&mut self.bot), if !leaving && self.calls.len() < CALLS => {
                    match unlinked {
                        None => self.take(request?, Duration::ZERO).await?,
                        Some(at) => self.take_unlinked(request?, at),
                    }
                }
                Some(answer) = self.calls.join_next() => {
                    answered = Instant::now();
                    match answer? {
                        Answer::Reply(reply) => self.send_to_bot(reply).await?,
                        Answer::PassOn(request) => request.encode(&mut self.passed_on),
                        Answer::Silence => {}
                    }
                }
                frame = self.from_opend.recv(), if unlinked.is_none() => match frame {
                    Some(frame) => self.pass_to_bot(session.upstream.for_bot(frame)).await?,
                    None => unlinked = Some(Instant::now()),
                },
                Some(()) = OptionFuture::from(awaited.map(sleep_until)) => {}
                Some(()) = OptionFuture::from(closes.map(sleep_until)) => return Ok(None),
            }
        }
    }

    /// Guarded calls go out on mamori's connection, so they are served without the bot's own. That
    /// has an end, or a bot whose calls overlap would never connect again.
    fn take_unlinked(&mut self, request: Frame, since: Instant) {
        if since.elapsed() < REPLY_AWAITED
            && let Route::Call(call, cipher) = self.router.route(&request)
        {
            self.calls.spawn(self.session.clone().answer(request, call, cipher));
        }
    }

    /// Acts on a request that has `waited` outside this process.
    pub async fn take(&mut self, request: Frame, waited: Duration) -> io::Result<()> {
        let session = self.session.clone();
        if !self.subscriptions.lock().asked(&request) {
            self.recap.note(&request, self.router.cipher());
        }
        match self.router.route(&request) {
            Route::Pass { write } => timeout(STALL, session.pass(request, write)).await?,
            Route::Foreign(header, intent, cipher) => {
                let passed = session.pass_foreign(request, header, &intent, &cipher);
                if let Some(refusal) = timeout(STALL, passed).await? {
                    self.send_to_bot(refusal).await?;
                }
            }
            Route::Call(call, cipher) => {
                self.calls.spawn(having_waited(waited, session.answer(request, call, cipher)));
            }
        }
        Ok(())
    }

    /// Watches the bot's subscriptions until the handle is dropped, if its frames can be read.
    fn watch(&self) -> Option<AbortOnDropHandle<()>> {
        let (session, subscriptions) = (self.session.clone(), self.subscriptions.clone());
        let watch = Watch { session, cipher: self.router.cipher()?.clone(), subscriptions };
        Some(AbortOnDropHandle::new(tokio::spawn(watch.run())))
    }

    /// Passes on a frame from the bot's own connection to OpenD.
    async fn pass_to_bot(&mut self, frame: Frame) -> io::Result<()> {
        if let Some(cipher) = self.router.cipher()
            && let Some(granted) = self.subscriptions.lock().heard(&frame, cipher)
        {
            self.recap.note(&granted, Some(cipher));
        }
        self.send_to_bot(frame).await
    }

    async fn send_to_bot(&mut self, frame: Frame) -> io::Result<()> {
        self.session.show(&frame, self.router.cipher());
        timeout(STALL, self.bot.send(frame)).await?
    }

    fn suspend(mut self) -> Option<Suspended> {
        // Frames that cannot be read cannot be translated.
        self.router.cipher()?;
        self.passed_on.extend_from_slice(self.bot.read_buffer());
        Some(Suspended { session: self.recap.encode()?, unread: self.passed_on.freeze() })
    }
}

pub async fn next(bot: &mut Bot) -> io::Result<Frame> {
    bot.next().await.ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)
}
