//! What the next process needs to go on with a bot's connection after a restart.
//!
//! The SDK waits six seconds before it reconnects, and no exit can go meanwhile. So its socket is
//! kept, and the next process says to OpenD what the bot said to set its connection up.

use bytes::{Bytes, BytesMut};
use prost::Message;

use crate::cipher::Cipher;
use crate::frame::{Frame, REQUEST_LIMIT, decode};
use crate::wire::quote::Subscribe;
use crate::wire::{self, id};

/// The most bytes of requests that are kept for one connection.
const MOST_KEPT: usize = 1 << 20;

/// A connection's handshake and the requests that still hold, as they were on the wire.
pub struct Recap {
    pub hello: Frame,
    pub welcome: Frame,
    /// Oldest first. It is `None` once repeating them would not give the same subscriptions.
    standing: Option<Vec<Frame>>,
}

impl Recap {
    pub fn new(hello: Frame, welcome: Frame) -> Self {
        Self { hello, welcome, standing: Some(Vec::new()) }
    }

    /// Keeps a bot's request if its effect lasts.
    pub fn note(&mut self, request: &Frame, cipher: Option<&Cipher>) {
        let Some(standing) = &mut self.standing else { return };
        match request.id {
            // OpenD wants the accounts listed once, before a connection's other trading calls.
            id::ACCOUNTS if standing.iter().all(|old| old.id != id::ACCOUNTS) => {}
            id::UNLOCK | id::ACCOUNT_PUSHES => standing.retain(|old| old.id != request.id),
            // OpenD will not end a subscription in its first minute, so that cannot be repeated.
            id::SUBSCRIBE if !adds_subscription(request, cipher) => return self.standing = None,
            id::SUBSCRIBE | id::QUOTE_PUSHES => {
                standing.retain(|old| (old.id, old.digest) != (request.id, request.digest));
            }
            _ => return,
        }
        standing.push(request.detached());
        if standing.iter().map(|frame| size_of::<Frame>() + frame.body.len()).sum::<usize>()
            > MOST_KEPT
        {
            self.standing = None;
        }
    }

    pub fn standing(&self) -> &[Frame] {
        self.standing.as_deref().unwrap_or_default()
    }

    /// Its frames, one after another, unless the bot has to connect afresh.
    pub fn encode(&self) -> Option<Bytes> {
        let mut bytes = BytesMut::new();
        for frame in [&self.hello, &self.welcome].into_iter().chain(self.standing.as_ref()?) {
            frame.encode(&mut bytes);
        }
        Some(bytes.freeze())
    }

    pub fn decode(bytes: Bytes) -> Option<Self> {
        let mut frames = whole_frames(&mut bytes.into()).into_iter();
        Some(Self {
            hello: frames.next()?,
            welcome: frames.next()?,
            standing: Some(frames.collect()),
        })
    }
}

/// Takes every whole frame off the front of `bytes`.
pub fn whole_frames(bytes: &mut BytesMut) -> Vec<Frame> {
    std::iter::from_fn(|| decode(bytes, REQUEST_LIMIT).ok().flatten()).collect()
}

fn adds_subscription(request: &Frame, cipher: Option<&Cipher>) -> bool {
    let content = cipher.and_then(|cipher| wire::content(cipher.open(request)?));
    let request = content.and_then(|content| Subscribe::decode(content).ok());
    request.is_some_and(|request| request.adds && !request.ends_all())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subscription(serial: u32, adds: bool) -> Frame {
        let content = Subscribe { adds, ..Subscribe::default() }.encode_to_vec();
        Cipher::Plain.seal(id::SUBSCRIBE, serial, wire::request(content)).unwrap()
    }

    #[test]
    fn the_accounts_are_listed_before_order_pushes_are_asked_for() {
        let mut recap = Recap::new(Frame::default(), Frame::default());
        for id in [id::ACCOUNTS, id::ACCOUNT_PUSHES, id::ACCOUNTS] {
            recap.note(&Frame { id, ..Frame::default() }, Some(&Cipher::Plain));
        }
        let repeated = Vec::from_iter(recap.standing().iter().map(|frame| frame.id));
        assert_eq!(repeated, [id::ACCOUNTS, id::ACCOUNT_PUSHES]);
    }

    #[test]
    fn a_subscription_is_repeated_once_unless_one_was_ended() {
        let mut recap = Recap::new(Frame::default(), Frame::default());
        let keep_alive = Frame { id: id::KEEP_ALIVE, ..Frame::default() };
        for request in [subscription(1, true), keep_alive, subscription(3, true)] {
            recap.note(&request, Some(&Cipher::Plain));
        }
        let mut recap = Recap::decode(recap.encode().unwrap()).unwrap();
        assert_eq!(recap.standing(), [subscription(3, true)]);

        recap.note(&subscription(4, false), Some(&Cipher::Plain));
        assert_eq!(recap.encode(), None);
    }
}
