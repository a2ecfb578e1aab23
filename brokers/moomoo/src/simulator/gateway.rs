//! The simulated OpenD's connections: frames, the handshake, its own state, and pushes.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use jiff::Timestamp;
use mamori_core::Lane;
use mamori_core::clock::between;
use mamori_testkit::{Call, Connection, Output, Split, StreamFace, Trouble, Venue};
use prost::Message;

use super::refusals::{self, Words};
use super::subscriptions::Subscriptions;
use super::{OpenD, listings};
use crate::cipher::Cipher;
use crate::frame::{self, Frame, REQUEST_LIMIT};
use crate::wire::order::Write;
use crate::wire::session::{Hello, KeepAlive, Program, State, Welcome, algorithm, market_state};
use crate::wire::{self, failure, id, result, success};

const IDLE_LIMIT: Duration = Duration::from_secs(30);
const GONE_LIMIT: usize = 128;
const MARKET_CLOSED: i32 = 11;
const LOGIN_FAILED: i32 = 5;
const NEEDS_SMS: i32 = 4;

pub struct Peer {
    /// `None` until the handshake.
    cipher: Option<Cipher>,
    kept_alive_at: Timestamp,
    last_write: u32,
    /// How many notices it has had, if it wants them.
    notices: Option<u64>,
    /// The accounts whose orders it follows, and the venue's revision that it has seen.
    accounts: Vec<u64>,
    revision: u64,
    pub prices: Subscriptions,
}

impl Peer {
    pub fn drop_subscriptions(&mut self) {
        self.accounts.clear();
        self.prices = Subscriptions::default();
    }
}

/// The request of Trd_SubAccPush.
#[derive(Clone, Message)]
struct Subscribe {
    #[prost(uint64, repeated, packed = "false", tag = "1")]
    accounts: Vec<u64>,
}

/// The push Notify, of the type that tells of OpenD's links.
#[derive(Clone, Message)]
struct Notice {
    #[prost(int32, required, tag = "1", default = "3")]
    kind: i32,
    #[prost(message, required, tag = "4")]
    links: Links,
}

#[derive(Clone, Message)]
struct Links {
    #[prost(bool, required, tag = "1")]
    quotes: bool,
    #[prost(bool, required, tag = "2")]
    trading: bool,
}

/// A request that has been decrypted.
struct Request {
    id: u32,
    serial: u32,
    cipher: Cipher,
    content: Bytes,
}

impl Request {
    fn answer(&self, body: Bytes) -> Output {
        let mut bytes = BytesMut::new();
        append(&mut bytes, &self.cipher, self.id, self.serial, body);
        Output::send(bytes)
    }
}

impl StreamFace for OpenD {
    fn opened(&mut self, now: Timestamp, connection: Connection) {
        let (cipher, last_write, notices, accounts, revision, prices) = Default::default();
        let peer =
            Peer { cipher, kept_alive_at: now, last_write, notices, accounts, revision, prices };
        self.peers.insert(connection, peer);
    }

    fn closed(&mut self, connection: Connection) {
        self.gone.push_front(connection);
        for forgotten in self.gone.drain(GONE_LIMIT.min(self.gone.len())..) {
            self.peers.remove(&forgotten);
        }
    }

    fn split(&self, buffer: &[u8]) -> Split {
        let mut rest = BytesMut::from(buffer);
        match frame::decode(&mut rest, REQUEST_LIMIT) {
            Ok(Some(_)) => Split::Frame(buffer.len() - rest.len()),
            Ok(None) => Split::Incomplete,
            Err(_) => Split::Invalid,
        }
    }

    fn describe(&self, _: Connection, frame: &[u8]) -> Call {
        match decode(frame).map_or(0, |frame| frame.id) {
            id::HELLO => Call::session("handshake"),
            id::STATE => Call::session("state"),
            id::KEEP_ALIVE => Call::session("keep-alive"),
            id::ACCOUNTS => Call::session("accounts"),
            id::UNLOCK => Call::session("unlock"),
            id::ACCOUNT_PUSHES => Call::session("subscribe"),
            id::SUBSCRIBE => Call::session("subscribe to prices"),
            id::SUBSCRIBED => Call::session("subscriptions"),
            id::SNAPSHOTS => Call::read("snapshot", Lane::Quotes),
            id::FUNDS => Call::read("funds", Lane::Account),
            id::POSITIONS => Call::read("positions", Lane::Account),
            id::ORDERS => Call::read("orders", Lane::Account),
            id::HISTORY => Call::read("history", Lane::Account),
            id::PLACE | id::PLACE_COMBO => Call::write("place"),
            id::MODIFY => Call::write("modify"),
            _ => Call::session("unknown"),
        }
    }

    fn receive(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        connection: Connection,
        frame: &[u8],
    ) -> Output {
        let Some(request) = self.open(connection, frame).filter(|_| now >= self.starting_until)
        else {
            return Output::close();
        };
        let write = matches!(request.id, id::PLACE | id::PLACE_COMBO | id::MODIFY);
        // OpenD checks a write's serial number as it arrives, and not once it has been queued.
        if write && venue.queued.is_zero() && self.is_replay(connection, &request) {
            return Output::default();
        }
        let body = self.act(now, venue, connection, &request);
        request.answer(body.unwrap_or_else(|words| self.refuse(words)))
    }

    fn word(
        &mut self,
        now: Timestamp,
        trouble: Trouble,
        connection: Connection,
        frame: &[u8],
    ) -> Output {
        let Some(request) = self.open(connection, frame) else { return Output::close() };
        let state = self.state(now, true);
        request.answer(match (trouble, request.id) {
            (Trouble::ServerError(status), _) => match status.as_u16() {
                502 => failure(result::DISCONNECTED, ""),
                503 => self.refuse(refusals::TIMEOUT),
                504 => failure(result::TIMEOUT, ""),
                _ => failure(result::UNKNOWN, ""),
            },
            (Trouble::Maintenance, id::STATE) => {
                success(&State { quotes_linked: false, trading_linked: false, ..state })
            }
            (Trouble::BadKey, id::STATE) => {
                success(&State { program: Some(Program { status: LOGIN_FAILED }), ..state })
            }
            (Trouble::Maintenance, _) => self.refuse(refusals::NOT_READY),
            (Trouble::BadKey, _) => self.refuse(refusals::NO_AGREEMENT),
            (Trouble::RateLimit, _) => self.refuse(refusals::TOO_FREQUENT),
            (Trouble::Rejection, _) => self.refuse(refusals::NO_MONEY),
            (Trouble::Unlisted, _) => failure(result::FAILED, Trouble::UNLISTED_TEXT),
        })
    }

    fn pushes(&mut self, now: Timestamp, venue: &Venue, connection: Connection) -> Output {
        let peer = self.peers.get_mut(&connection);
        let Some(peer) = peer.filter(|peer| between(peer.kept_alive_at, now) <= IDLE_LIMIT) else {
            return Output::close();
        };
        let Some(cipher) = &peer.cipher else { return Output::default() };
        let mut bytes = BytesMut::new();
        if peer.notices.is_some_and(|seen| seen < self.notices) {
            peer.notices = Some(self.notices);
            let links = Links { quotes: !self.quotes_down, trading: !self.trading_down };
            let notice = Notice { links, ..Notice::default() };
            append(&mut bytes, cipher, id::NOTICE, 0, success(&notice));
        }
        for update in venue.changed_since(peer.revision).map(listings::update) {
            if peer.accounts.contains(&update.header.account) {
                append(&mut bytes, cipher, id::ORDER_PUSH, 0, success(&update));
            }
        }
        peer.revision = venue.revision();
        let due = peer.prices.due(now, venue);
        if !(due.quotes.is_empty() || self.no_pushes || self.quotes_down || venue.closed) {
            append(&mut bytes, cipher, id::QUOTE_PUSH, 0, success(&due));
        }
        Output::send(bytes)
    }
}

impl OpenD {
    /// `None` for anything before the handshake, a second handshake, or a damaged body.
    fn open(&self, connection: Connection, frame: &[u8]) -> Option<Request> {
        let frame = decode(frame).filter(|frame| frame.format == 0)?;
        let ciphers = match (frame.id, &self.peers.get(&connection)?.cipher) {
            (id::HELLO, None) => vec![Cipher::Plain, Cipher::of_handshake(self.key.as_ref())],
            (id::HELLO, Some(_)) | (_, None) => return None,
            (_, Some(cipher)) => vec![cipher.clone()],
        };
        ciphers.into_iter().find_map(|cipher| {
            let content = wire::content(cipher.open(&frame)?)?;
            Some(Request { id: frame.id, serial: frame.serial, cipher, content })
        })
    }

    fn is_replay(&mut self, connection: Connection, request: &Request) -> bool {
        let Write { packet, .. } = Message::decode(request.content.clone()).unwrap_or_default();
        let Some(peer) = self.peers.get_mut(&connection) else { return true };
        let fresh =
            packet.connection == connection_id(connection) && packet.serial > peer.last_write;
        if fresh {
            peer.last_write = packet.serial;
        }
        !fresh
    }

    fn act(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        connection: Connection,
        request: &Request,
    ) -> Result<Bytes, Words> {
        let content = request.content.clone();
        let peer = self.peers.get_mut(&connection).ok_or(refusals::INVALID)?;
        match request.id {
            id::HELLO if self.status == NEEDS_SMS => Err(refusals::NEEDS_CODE),
            id::HELLO => {
                let hello = Hello::decode(content)?;
                let welcome = Welcome {
                    server_version: 1011,
                    user: 100_001,
                    connection: connection_id(connection),
                    key: format!("{:016X}", connection.0),
                    keep_alive: 10,
                    iv: (hello.algorithm == Some(algorithm::CBC))
                        .then(|| "0123456789ABCDEF".into()),
                };
                peer.cipher = request.cipher.then(hello.algorithm, &welcome);
                peer.notices = hello.wants_notices().then_some(self.notices);
                Ok(success(&welcome))
            }
            id::KEEP_ALIVE => {
                peer.kept_alive_at = now;
                Ok(success(&KeepAlive { time: now.as_second() }))
            }
            id::STATE if self.desktop => Err(refusals::UNKNOWN_CALL),
            id::STATE => Ok(success(&self.state(now, !venue.closed))),
            call if id::TRADING.contains(&call)
                && self.key.is_some()
                && request.cipher.is_plain() =>
            {
                Err(refusals::NEEDS_ENCRYPTION)
            }
            id::ACCOUNT_PUSHES => {
                peer.accounts = Subscribe::decode(content)?.accounts;
                Ok(success(&()))
            }
            id::SUBSCRIBE if self.quotes_down => Err(refusals::TIMEOUT),
            id::SUBSCRIBE if self.no_quote_right => Err(refusals::NO_RIGHT),
            id::SUBSCRIBE => {
                peer.prices.change(now, venue, Message::decode(content)?).map(|()| success(&()))
            }
            id::SUBSCRIBED => Ok(success(&peer.prices.listed())),
            call => self.trade(now, venue, call, content),
        }
    }

    fn state(&self, now: Timestamp, open: bool) -> State {
        State {
            market_us: if open { market_state::AFTERNOON } else { MARKET_CLOSED },
            quotes_linked: !self.quotes_down,
            trading_linked: !self.trading_down,
            time: now.as_second(),
            program: Some(Program { status: self.status }),
            ..State::default()
        }
    }

    fn refuse(&self, words: Words) -> Bytes {
        failure(result::FAILED, words.text(self.chinese))
    }
}

fn connection_id(connection: Connection) -> u64 {
    7_000_000_000_000_000_000_u64.saturating_add(connection.0)
}

fn decode(frame: &[u8]) -> Option<Frame> {
    frame::decode(&mut frame.into(), REQUEST_LIMIT).ok().flatten()
}

fn append(bytes: &mut BytesMut, cipher: &Cipher, id: u32, serial: u32, body: Bytes) {
    if let Ok(frame) = cipher.seal(id, serial, body) {
        frame.encode(bytes);
    }
}
