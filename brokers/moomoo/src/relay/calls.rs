//! A bot's calls through the guard, and their answers in OpenD's shape.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use mamori_core::trading::Refusal;
use mamori_core::{Broker, CallError, Caller, Delivery, Endpoint, Fault, Intent, Lane, Stamp};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::fallback::Original;
use super::route::Call;
use super::upstream::Upstream;
use crate::cipher::Cipher;
use crate::client::Client;
use crate::connection::open_reply;
use crate::errors::Success;
use crate::frame::Frame;
use crate::positions;
use crate::wire::account::{Header, Unlock};
use crate::wire::{failure, id, result};
use crate::write::{Write, receipt};

/// The SDK drops a reply that takes 12 s, and the guard would think that the bot had it. To give up
/// much sooner would lose replies that a direct bot gets.
const REPLY_TIMEOUT: Duration = Duration::from_millis(11_800);
/// No bot waits this long for a reply.
const PASS_TIMEOUT: Duration = Duration::from_secs(120);

/// The reply to a read, and the positions that it shows.
struct Read {
    body: Bytes,
    positions: Vec<positions::Reading>,
    asked: Instant,
}

/// What comes of a bot's call.
pub enum Answer {
    Reply(Frame),
    /// The bot is left to time out.
    Silence,
    /// Nothing was done for this request, and the next process is to answer it.
    PassOn(Frame),
}

impl From<Option<Frame>> for Answer {
    fn from(reply: Option<Frame>) -> Self {
        reply.map_or(Self::Silence, Self::Reply)
    }
}

/// One bot's connection.
pub struct Session {
    pub client: Arc<Client>,
    pub broker: Broker,
    pub caller: Caller,
    pub upstream: Upstream,
    /// Cancelled when the connection is to go to the next process.
    pub handover: CancellationToken,
    /// Whether the bot has shown the configured password, and so may have it used for its orders.
    entitled: AtomicBool,
}

impl Session {
    pub fn new(
        client: Arc<Client>,
        broker: Broker,
        caller: Caller,
        upstream: Upstream,
        handover: CancellationToken,
    ) -> Self {
        Self { client, broker, caller, upstream, handover, entitled: AtomicBool::new(false) }
    }

    pub async fn pass(&self, request: Frame, write: bool) {
        if write {
            self.broker.went_unguarded(&self.caller);
        }
        self.upstream.send(request).await;
    }

    /// Sends another account's write as it is, or gives the frame that refuses it.
    pub async fn pass_foreign(
        &self,
        request: Frame,
        header: Header,
        intent: &Intent,
        cipher: &Cipher,
    ) -> Option<Frame> {
        let positions = positions::of_other_account(&self.client, header);
        if let Err(refusal) = self.broker.admit_unguarded(&self.caller, intent, positions).await {
            return cipher.seal(request.id, request.serial, word(refusal, true)).ok();
        }
        self.upstream.send(request).await;
        None
    }

    pub async fn answer(self: Arc<Self>, request: Frame, call: Call, cipher: Cipher) -> Answer {
        let original = Original { frame: request.clone(), cipher: cipher.clone() };
        let body = match call {
            Call::Unlock(unlock) => return self.unlock(request, &unlock, &cipher).await.into(),
            _ if self.broker.observes() => return self.observe(request, call, cipher).await.into(),
            Call::Stale => {
                let problem = "it repeats a packet, or was made for a connection that has closed";
                Some(word(Refusal::Invalid(problem.into()).into(), false))
            }
            // A slow read must not keep the exit behind it from the next process.
            Call::Read(endpoint, content) => tokio::select! {
                biased;
                () = self.handover.cancelled() => None,
                body = self.read(original, endpoint, content) => Some(body),
            },
            Call::Write(endpoint, write, intent) => {
                self.write(original, endpoint, write, *intent).await
            }
        };
        match body {
            Some(body) => cipher.seal(request.id, request.serial, body).ok().into(),
            None => Answer::PassOn(request),
        }
    }

    /// Notes whether the bot has shown the configured password.
    pub fn note_password(&self, unlock: &Unlock) -> bool {
        // A bot that locks again wants its next order to fail.
        let proved = unlock.unlock && self.client.lock.is_proved_by(unlock);
        self.entitled.store(proved, Relaxed);
        proved
    }

    /// Sends a request as it is, on the bot's own connection.
    async fn forward(self: Arc<Self>, request: Frame) -> Result<Frame, Fault> {
        let reply = timeout(PASS_TIMEOUT, self.upstream.exchange(request)).await;
        reply.map_err(io::Error::from)?
    }

    /// The bot's password is its own affair. It goes to OpenD untouched, and we note the outcome.
    async fn unlock(
        self: &Arc<Self>,
        request: Frame,
        unlock: &Unlock,
        cipher: &Cipher,
    ) -> Option<Frame> {
        let lock = &self.client.lock;
        let proved = self.note_password(unlock);
        let reply = self.clone().forward(request).await.ok()?;
        if unlock.unlock && open_reply(cipher, &reply).is_ok() {
            lock.seen_open();
            if proved {
                lock.forget_refusal();
            }
        }
        Some(reply)
    }

    /// In observe mode the bot gets OpenD's own reply, however late, and the guard only watches.
    async fn observe(
        self: &Arc<Self>,
        request: Frame,
        call: Call,
        cipher: Cipher,
    ) -> Option<Frame> {
        let (Self { broker, caller, .. }, called) = (&**self, request.id);
        let reply = self.clone().forward(request).boxed().shared();
        let seen = reply.clone();
        let seen = move || {
            let cipher = cipher.clone();
            seen.clone().map(move |reply| open_reply(&cipher, &reply?))
        };
        let watch = async {
            match call {
                Call::Read(endpoint, _) => drop(broker.read(caller, endpoint, seen).await),
                Call::Write(endpoint, _, intent) => {
                    let seen = move |_| seen().map(move |reply| receipt(called, reply?));
                    drop(broker.write(caller, endpoint, *intent, seen).await);
                }
                Call::Stale | Call::Unlock(_) => broker.went_unguarded(caller),
            }
        };
        tokio::join!(reply, watch).0.ok()
    }

    async fn read(
        self: &Arc<Self>,
        original: Original,
        endpoint: Endpoint,
        content: Bytes,
    ) -> Bytes {
        let (session, call, request) = (self.clone(), original.frame.id, content.clone());
        let send = move || session.clone().read_once(call, request.clone());
        let read = async {
            let (usual, asked) = (self.broker.read(&self.caller, endpoint, send), Instant::now());
            match original.unless_cut_off(usual, self.links(), endpoint.lane).await {
                Some(read) => read,
                None => {
                    Ok(self.as_read(call, content, original.read(&self.upstream).await?, asked)?)
                }
            }
        };
        let read = match timeout(REPLY_TIMEOUT, read).await {
            Ok(Ok(read)) => read,
            Ok(Err(error)) => return word(error, false),
            Err(_) => {
                return failure(
                    result::TIMEOUT,
                    "mamori: failed: the broker did not answer in time",
                );
            }
        };
        for (held, coverage) in read.positions {
            self.broker.showed_positions(&self.caller, held, coverage, read.asked);
        }
        read.body
    }

    async fn read_once(self: Arc<Self>, call: u32, content: Bytes) -> Result<Read, Fault> {
        let asked = Instant::now();
        let connection = match call {
            id::SNAPSHOTS => self.client.feed().await?,
            _ => self.client.trading().await?.connection,
        };
        self.as_read(call, content.clone(), connection.call(call, content).await?, asked)
    }

    fn as_read(
        &self,
        call: u32,
        request: Bytes,
        reply: Success,
        asked: Instant,
    ) -> Result<Read, Fault> {
        let lists_positions = (call == id::POSITIONS).then_some(request);
        let positions =
            lists_positions.and_then(|it| positions::readings(&self.client, it, &reply));
        // The SDK would read a success with no content as an empty list.
        reply.parse::<()>()?;
        Ok(Read { body: reply.body, positions: positions.unwrap_or_default(), asked })
    }

    /// The two ways to OpenD: mamori's connections, and the bot's own.
    fn links(&self) -> (&Client, &Upstream) {
        (&self.client, &self.upstream)
    }

    /// Tells the guard of a frame that the bot is given, if it may name an order that is owed.
    pub fn show(&self, frame: &Frame, cipher: Option<&Cipher>) {
        if id::NAMING_ORDERS.contains(&frame.id)
            && self.broker.is_owed_anything()
            && let Some(body) = cipher.and_then(|cipher| cipher.open(frame))
        {
            self.broker.showed(&self.caller, body);
        }
    }

    /// The reply to a write, unless it came too late for this process to send it.
    async fn write(
        self: &Arc<Self>,
        original: Original,
        endpoint: Endpoint,
        write: Write,
        intent: Intent,
    ) -> Option<Bytes> {
        let began = Instant::now();
        self.client.learn_account().await;
        let intent = self.client.in_account(intent);
        let entitled = self.entitled.load(Relaxed);
        // The guard's "unknown" has none of OpenD's words, which may be the reason for a refusal.
        let last_words = Arc::new(Mutex::new(String::new()));
        let shared = Arc::new((self.clone(), original, write, last_words.clone()));
        let send = move |stamp: Stamp| {
            let shared = shared.clone();
            async move {
                let (session, original, write, words) = &*shared;
                let links @ (client, own) = session.links();
                let outcome =
                    match original.unless_cut_off(client.trading(), links, Lane::Account).await {
                        Some(trading) => write.send(client, &trading?, &stamp, entitled).await,
                        None => original.write(own, &stamp).await,
                    };
                outcome.inspect_err(|fault| *words.lock() = format!(" ({})", fault.message))
            }
        };
        let limit = REPLY_TIMEOUT.saturating_sub(began.elapsed());
        Some(match self.broker.write_within(&self.caller, endpoint, intent, limit, send).await {
            Ok(accepted) => accepted.receipt.reply.body,
            Err(CallError::Refused(Refusal::Stopping)) if self.handover.is_cancelled() => {
                return None;
            }
            Err(unknown @ CallError::Unknown { .. }) => {
                failure(result::UNKNOWN, format!("mamori: unknown: {unknown}{}", last_words.lock()))
            }
            Err(error) => word(error, true),
        })
    }
}

/// The reply for an error. The SDK shows a bot only the text, so that begins with the outcome.
fn word(error: CallError, write: bool) -> Bytes {
    let (result, outcome) = match &error {
        CallError::Failed(fault) => match &fault.reply {
            Some(reply) => return reply.body.clone(),
            None if !write => (result::FAILED, "failed"),
            None if fault.delivery == Delivery::MaybeAccepted => (result::UNKNOWN, "unknown"),
            None => (result::FAILED, "refused"),
        },
        CallError::Refused(_) | CallError::Conflict { .. } => (result::FAILED, "refused"),
        CallError::Unknown { .. } => (result::UNKNOWN, "unknown"),
    };
    failure(result, format!("mamori: {outcome}: {error}"))
}
