//! What a bot's frame is.

use bytes::Bytes;
use mamori_core::{Endpoint, Intent};
use prost::Message;

use super::handshake::Terms;
use crate::cipher::Cipher;
use crate::frame::Frame;
use crate::limits::{self, cached};
use crate::wire::account::{GetFunds, GetPositions, Header, Unlock};
use crate::wire::order::{self, GetOrders};
use crate::wire::quote::{GetSnapshots, US};
use crate::wire::{self, id};
use crate::write::Write;

pub enum Route {
    /// It goes to OpenD on the bot's own connection, as it is.
    Pass {
        /// Whether it could move money but cannot be read. A notice then says that it went
        /// unguarded.
        write: bool,
    },
    /// A write for another account. It goes as it is too, unless a halt stops it.
    Foreign(Header, Box<Intent>, Cipher),
    /// The relay answers it, in this cipher.
    Call(Call, Cipher),
}

pub enum Call {
    Read(Endpoint, Bytes),
    Write(Endpoint, Write, Box<Intent>),
    /// A write that OpenD's own check for replays would stop, if it went on the bot's connection.
    Stale,
    Unlock(Unlock),
}

pub struct Router {
    account: u64,
    terms: Option<Terms>,
    last_write: Option<u32>,
}

impl Router {
    pub fn new(account: u64, terms: Option<Terms>) -> Self {
        Self { account, terms, last_write: None }
    }

    /// The bot's cipher, if we can read its frames.
    pub fn cipher(&self) -> Option<&Cipher> {
        self.terms.as_ref().map(|terms| &terms.cipher)
    }

    pub fn route(&mut self, frame: &Frame) -> Route {
        let write = matches!(frame.id, id::PLACE | id::MODIFY | id::PLACE_COMBO);
        self.guarded(frame, write).unwrap_or(Route::Pass { write })
    }

    fn guarded(&mut self, frame: &Frame, known_write: bool) -> Option<Route> {
        let of_interest = id::TRADING.contains(&frame.id) || frame.id == id::SNAPSHOTS;
        let terms = self.terms.as_ref().filter(|_| of_interest && frame.format == 0)?;
        let content = wire::content(terms.cipher.open(frame)?)?;
        let call = if frame.id == id::UNLOCK {
            Call::Unlock(Unlock::decode(content).ok()?)
        } else if let Some(endpoint) = self.read(frame.id, content.clone()) {
            Call::Read(endpoint, content)
        } else {
            let order::Write { packet, header } = Message::decode(content.clone()).ok()?;
            // Only writes begin with the connection's id, so a new kind of write is known as one.
            let from_here = packet.connection == terms.connection;
            if !(known_write || from_here) {
                return None;
            }
            if header.account != self.account {
                let intent = Write::of_bot(frame.id, &content).ok()?.intent().ok()?;
                return Some(Route::Foreign(header, Box::new(intent), terms.cipher.clone()));
            }
            if !from_here || self.last_write.replace(packet.serial) == Some(packet.serial) {
                Call::Stale
            } else {
                let write = Write::of_bot(frame.id, &content).ok()?;
                let intent = write.intent().ok()?;
                let endpoint = if frame.id == id::MODIFY { limits::MODIFY } else { limits::PLACE };
                Call::Write(endpoint, write, Box::new(intent))
            }
        };
        Some(Route::Call(call, terms.cipher.clone()))
    }

    /// The endpoint of a read that does not depend on the bot's connection.
    ///
    /// The list of accounts is not among them: the SDK fetches it before every exit.
    fn read(&self, call: u32, content: Bytes) -> Option<Endpoint> {
        let ours = |header: &Header, endpoint, refresh: bool| {
            (header.account == self.account)
                .then(|| if refresh { endpoint } else { cached(endpoint) })
        };
        match call {
            id::FUNDS => {
                let request = GetFunds::decode(content).ok()?;
                ours(&request.header, limits::FUNDS, request.refresh())
            }
            id::POSITIONS => {
                let request = GetPositions::decode(content).ok()?;
                ours(&request.header, limits::POSITIONS, request.refresh())
            }
            id::ORDERS => {
                let request = GetOrders::decode(content).ok()?;
                ours(&request.header, limits::ORDERS, request.refresh())
            }
            id::HISTORY => ours(&GetOrders::decode(content).ok()?.header, limits::HISTORY, true),
            // Trouble with another market's feed says nothing about ours.
            id::SNAPSHOTS => {
                let GetSnapshots { securities } = Message::decode(content).ok()?;
                securities.iter().all(|security| security.market == US).then_some(limits::SNAPSHOTS)
            }
            _ => None,
        }
    }
}
