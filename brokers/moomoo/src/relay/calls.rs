//! A bot's calls through the guard, and their answers in OpenD's shape.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use mamori_core::{Broker, CallError, Caller, Delivery, Endpoint, Fault, Intent, Refusal, Stamp};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::route::Call;
use crate::cipher::Cipher;
use crate::client::Client;
use crate::connection::open_reply;
use crate::frame::Frame;
use crate::limits;
use crate::link::Link;
use crate::wire::account::Unlock;
use crate::wire::{failure, id, result};
use crate::write::{Write, receipt};

/// The SDK drops a reply that takes 12 s, and the guard would think that the bot had it.
const PATIENCE: Duration = Duration::from_secs(11);

/// One bot's connection.
pub struct Session {
    client: Arc<Client>,
    broker: Broker,
    caller: Caller,
    /// The bot's own connection to OpenD.
    link: Link,
    /// Whether the bot has shown the configured password, and so may have it used for its orders.
    entitled: AtomicBool,
}

impl Session {
    pub fn new(client: Arc<Client>, broker: Broker, caller: Caller, link: Link) -> Self {
        Self { client, broker, caller, link, entitled: AtomicBool::new(false) }
    }

    pub async fn pass(&self, request: Frame, write: bool) {
        if write {
            self.broker.went_unguarded(&self.caller);
        }
        // A failure closes the link, which the relay sees.
        let _ = self.link.send(request).await;
    }

    /// The frame that answers `request`, unless the bot is to be left to time out.
    pub async fn answer(
        self: Arc<Self>,
        request: Frame,
        call: Call,
        cipher: Cipher,
    ) -> Option<Frame> {
        let Frame { id, serial, .. } = request;
        // In observe mode a request goes as it is, on the bot's own connection.
        let unchanged = self.broker.observes().then(|| (request.clone(), cipher.clone()));
        let body = match call {
            Call::Unlock(unlock) => return self.unlock(request, &unlock, &cipher).await,
            Call::Stale if unchanged.is_some() => {
                self.pass(request, true).await;
                return None;
            }
            Call::Stale => {
                let problem = "it repeats a packet, or was made for a connection that has closed";
                word(Refusal::Invalid(problem.into()).into(), false)
            }
            Call::Read(endpoint, content) => self.read(id, endpoint, content, unchanged).await,
            Call::Write(write, intent) => self.write(write, *intent, unchanged).await,
        };
        cipher.seal(id, serial, body).ok()
    }

    /// The bot's password is its own affair. It goes to OpenD untouched, and we note the outcome.
    async fn unlock(&self, request: Frame, unlock: &Unlock, cipher: &Cipher) -> Option<Frame> {
        let lock = &self.client.lock;
        let proved = lock.is_proved_by(unlock);
        self.entitled.fetch_or(proved, Relaxed);
        let reply = timeout(PATIENCE, self.link.exchange(|| Ok(request))).await.ok()?.ok()?;
        if open_reply(cipher, &reply).is_ok() {
            lock.seen_open();
            if proved {
                lock.vindicate().await;
            }
        }
        Some(reply)
    }

    async fn read(
        self: &Arc<Self>,
        call: u32,
        endpoint: Endpoint,
        content: Bytes,
        unchanged: Option<(Frame, Cipher)>,
    ) -> Bytes {
        let session = self.clone();
        let read = self.broker.read(&self.caller, endpoint, move || {
            let (session, content, unchanged) =
                (session.clone(), content.clone(), unchanged.clone());
            async move {
                let reply = match unchanged {
                    Some((request, cipher)) => {
                        open_reply(&cipher, &session.link.exchange(|| Ok(request)).await?)?
                    }
                    None => session.client.read(endpoint.lane, call, content).await?,
                };
                // The SDK would read a success with no content as an empty list.
                reply.parse::<()>().map(|()| reply.body)
            }
        });
        match timeout(PATIENCE, read).await {
            Ok(outcome) => outcome.unwrap_or_else(|error| word(error, false)),
            Err(_) => failure(result::TIMEOUT, "mamori: failed: the broker did not answer in time"),
        }
    }

    async fn write(
        self: &Arc<Self>,
        write: Write,
        intent: Intent,
        unchanged: Option<(Frame, Cipher)>,
    ) -> Bytes {
        let endpoint = if write.call == id::MODIFY { limits::MODIFY } else { limits::PLACE };
        let (session, write) = (self.clone(), Arc::new(write));
        // The guard's "unknown" has none of OpenD's words, and they may be the reason for a refusal.
        let last_words = Arc::new(Mutex::new(None));
        let words = last_words.clone();
        let send = move |stamp: Stamp| {
            let (session, write, words) = (session.clone(), write.clone(), words.clone());
            let unchanged = unchanged.clone();
            async move {
                let Session { client, link, entitled, .. } = &*session;
                let outcome = match unchanged {
                    Some((request, cipher)) => {
                        open_reply(&cipher, &link.exchange(|| Ok(request)).await?)
                            .and_then(|reply| receipt(write.call, reply))
                    }
                    None => {
                        write
                            .send(client, &client.desk().await?, &stamp, entitled.load(Relaxed))
                            .await
                    }
                };
                outcome.inspect_err(|fault: &Fault| *words.lock() = Some(fault.message.clone()))
            }
        };
        let doubt = match timeout(PATIENCE, self.broker.write(&self.caller, endpoint, intent, send))
            .await
        {
            Ok(Ok(accepted)) => return accepted.receipt.reply.body,
            Ok(Err(unknown @ CallError::Unknown { .. })) => unknown.to_string(),
            Ok(Err(error)) => return word(error, true),
            Err(_) => {
                "there is no outcome yet, so the order may be live; see `mamori orders`".into()
            }
        };
        let words = last_words.lock().take().map(|words| format!(" ({words})")).unwrap_or_default();
        failure(result::UNKNOWN, format!("mamori: unknown: {doubt}{words}"))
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
