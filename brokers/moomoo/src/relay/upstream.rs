//! A bot's own connection to OpenD.
//!
//! After a restart it is a new one, with another `connID` and key than those that the bot was
//! given. Frames are then translated on their way.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use mamori_core::Fault;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::Instant;

use super::handshake::Terms;
use crate::cipher::Cipher;
use crate::frame::Frame;
use crate::link::Link;
use crate::wire::order::{self, PACKET_FIELD, PacketId};
use crate::wire::{self, id};

/// The SDK has given up on a reply by then.
pub const REPLY_AWAITED: Duration = Duration::from_secs(12);
/// The most requests whose replies are looked out for.
pub const MOST_AWAITED: usize = 256;

/// What the bot believes that it has agreed with OpenD, and what OpenD has agreed with us.
pub struct Translation {
    pub bot: Terms,
    pub opend: Terms,
}

pub struct Upstream {
    link: Link,
    translation: Option<Translation>,
    /// The id, the serial and the time of each request that was passed on and not answered.
    awaited: Mutex<VecDeque<(u32, u32, Instant)>>,
    /// The serial of the last guarded write that went here.
    last_write: AtomicU32,
}

impl Upstream {
    pub fn new(link: Link, translation: Option<Translation>) -> Self {
        Self { link, translation, awaited: Mutex::default(), last_write: AtomicU32::new(0) }
    }

    /// Sends a bot's frame, whose reply comes with OpenD's pushes.
    pub async fn send(&self, request: Frame) {
        {
            let mut awaited = self.awaited.lock();
            if awaited.len() == MOST_AWAITED {
                awaited.pop_front();
            }
            awaited.push_back((request.id, request.serial, Instant::now()));
        }
        // A failure closes the link, which the relay sees.
        let _ = self.link.send(self.for_opend(request)).await;
    }

    /// Sends a bot's frame, and waits for the reply.
    pub async fn exchange(&self, request: Frame) -> Result<Frame, Fault> {
        let reply = self.link.exchange(|| Ok(self.for_opend(request))).await?;
        Ok(self.for_bot(reply))
    }

    /// Whether a write can go under this serial. OpenD ignores one whose serial has not risen.
    pub fn take_write_serial(&self, serial: u32) -> bool {
        self.last_write.fetch_max(serial, Relaxed) < serial
    }

    /// Until when the bot may still want the reply to something that it sent with [`Self::send`].
    pub fn awaited_until(&self) -> Option<Instant> {
        self.awaited.lock().back().map(|&(.., sent)| sent + REPLY_AWAITED)
    }

    /// A frame from OpenD, as the bot is to get it.
    pub fn for_bot(&self, frame: Frame) -> Frame {
        self.awaited.lock().retain(|&(id, serial, _)| (id, serial) != (frame.id, frame.serial));
        let translated = self.translation.as_ref().and_then(|Translation { bot, opend }| {
            resealed(&frame, opend.cipher.open(&frame)?, &bot.cipher)
        });
        translated.unwrap_or(frame)
    }

    fn for_opend(&self, frame: Frame) -> Frame {
        let translated = self.translation.as_ref().and_then(|terms| {
            let body = terms.bot.cipher.open(&frame)?;
            let body = terms.renumbered(&frame, body.clone()).unwrap_or(body);
            resealed(&frame, body, &terms.opend.cipher)
        });
        translated.unwrap_or(frame)
    }
}

impl Translation {
    /// The body of a write, with OpenD's `connID` in the place of the bot's.
    fn renumbered(&self, frame: &Frame, body: Bytes) -> Option<Bytes> {
        let content = wire::content(body).filter(|_| id::TRADING.contains(&frame.id))?;
        let order::Write { packet, .. } = Message::decode(content.clone()).ok()?;
        if packet.connection != self.bot.connection {
            return None;
        }
        let packet = PacketId { connection: self.opend.connection, ..packet };
        let mut whole = Vec::new();
        prost::encoding::message::encode(PACKET_FIELD, &packet, &mut whole);
        whole.extend(wire::without(PACKET_FIELD, &content).ok()?);
        Some(wire::request(whole))
    }
}

fn resealed(frame: &Frame, plain: Bytes, cipher: &Cipher) -> Option<Frame> {
    let Frame { digest, body, .. } = cipher.seal(frame.id, frame.serial, plain).ok()?;
    Some(Frame { digest, body, ..frame.clone() })
}
