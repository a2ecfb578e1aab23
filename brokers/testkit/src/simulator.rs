//! What a simulated broker implements: its wire format, with no socket, clock or fault logic.

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use mamori_core::Lane;
use mamori_core::transport::{Request, Verbatim};
use serde::Serialize;

use crate::{Venue, WebSocketFace};

/// A simulated broker. It must not panic or grow without bound, whatever it is sent.
pub trait Simulator: Send {
    /// Its HTTP face. Without one, a connection goes straight to the stream face.
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        None
    }

    /// Its face for raw TCP, or for connections that the HTTP face upgraded with a `101`.
    fn stream(&mut self) -> Option<&mut dyn StreamFace> {
        None
    }

    /// Its WebSocket streams.
    fn websocket(&mut self) -> Option<&mut dyn WebSocketFace> {
        None
    }

    /// Works a control that only this broker has, such as `log-out`. The error lists the controls.
    fn control(
        &mut self,
        _now: Timestamp,
        _venue: &mut Venue,
        name: &str,
        _value: &serde_json::Value,
    ) -> Result<(), String> {
        Err(format!("unknown control \"{name}\"; this simulator has none"))
    }
}

/// A broker that answers HTTP. A request has a path, a query and a `Host` header.
pub trait HttpFace {
    /// What a request is, so that faults can be aimed at it and it can be counted.
    fn describe(&self, request: &Request) -> Call;

    /// Acts on a request and answers it. A `101` hands the connection to the [`StreamFace`].
    fn handle(&mut self, now: Timestamp, venue: &mut Venue, request: &Request) -> Verbatim;

    /// Answers a request as this broker does when it is in `trouble`, and does not act on it.
    fn word(&mut self, now: Timestamp, trouble: Trouble, request: &Request) -> Verbatim;
}

/// A broker that exchanges frames. It keeps what it must remember under each [`Connection`].
pub trait StreamFace {
    /// A connection has opened.
    fn opened(&mut self, now: Timestamp, connection: Connection);

    /// A connection has closed.
    fn closed(&mut self, connection: Connection);

    /// Where the first frame in `buffer` ends. The buffer is never empty.
    fn split(&self, buffer: &[u8]) -> Split;

    /// What a frame is, so that faults can be aimed at it and it can be counted.
    fn describe(&self, connection: Connection, frame: &[u8]) -> Call;

    /// Acts on a frame and answers it. After a slow accept, the connection may have closed.
    fn receive(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        connection: Connection,
        frame: &[u8],
    ) -> Output;

    /// Answers a frame as this broker does when it is in `trouble`, and does not act on it.
    fn word(
        &mut self,
        now: Timestamp,
        trouble: Trouble,
        connection: Connection,
        frame: &[u8],
    ) -> Output;

    /// What to send unasked. It is asked after every call or control, and once a second; see
    /// [`Venue::changed_since`].
    fn pushes(&mut self, now: Timestamp, venue: &Venue, connection: Connection) -> Output;
}

/// One connection, numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Connection(pub u64);

/// Where a frame ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// More bytes are needed to tell.
    Incomplete,
    /// It is this long, header included, though it may not all have arrived.
    Frame(usize),
    /// These bytes are not this protocol, so the connection closes.
    Invalid,
}

/// What to do on a connection. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// Whole frames to send.
    pub bytes: Bytes,
    /// Whether to close afterwards.
    pub close: bool,
}

impl Output {
    /// Sends these bytes.
    pub fn send(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), close: false }
    }

    /// Closes the connection.
    pub fn close() -> Self {
        Self { bytes: Bytes::new(), close: true }
    }
}

/// What a request or a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Call {
    /// Its endpoint. The names are static, so that odd paths cannot grow the counts.
    pub endpoint: &'static str,
    /// Its lane, unless it only keeps a session going.
    pub lane: Option<Lane>,
    /// Whether it places, amends or cancels an order, or moves money.
    pub write: bool,
    /// Whether the broker counts it in a rate limit of writes.
    #[serde(skip)]
    pub spends_write_limit: bool,
}

impl Call {
    /// A call that moves no money.
    pub const fn read(endpoint: &'static str, lane: Lane) -> Self {
        Self { endpoint, lane: Some(lane), write: false, spends_write_limit: false }
    }

    /// An order, an amendment, a cancel or a transfer.
    pub const fn write(endpoint: &'static str) -> Self {
        Self { endpoint, lane: Some(Lane::Orders), write: true, spends_write_limit: true }
    }

    /// A login, a handshake or a keep-alive. Faults aimed at a lane leave it alone.
    pub const fn session(endpoint: &'static str) -> Self {
        Self { endpoint, lane: None, write: false, spends_write_limit: false }
    }
}

/// A failure that each broker words in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// A failure of its own, which leaves open whether it acted. Over HTTP it has this status.
    ServerError(StatusCode),
    /// Too many calls.
    RateLimit,
    /// Maintenance.
    Maintenance,
    /// The credentials are no good.
    BadKey,
    /// An ordinary rejection, such as too little money.
    Rejection,
    /// An error in its own format, with [`Self::UNLISTED_CODE`] and [`Self::UNLISTED_TEXT`].
    Unlisted,
}

impl Trouble {
    /// A code that no adapter may list.
    pub const UNLISTED_CODE: u16 = 7777;
    /// Words that no adapter may list.
    pub const UNLISTED_TEXT: &str = "Declined under clause 77";

    /// The status that plain HTTP would give it.
    pub fn status(self) -> StatusCode {
        match self {
            Self::ServerError(status) => status,
            Self::RateLimit => StatusCode::TOO_MANY_REQUESTS,
            Self::Maintenance => StatusCode::SERVICE_UNAVAILABLE,
            Self::BadKey => StatusCode::UNAUTHORIZED,
            Self::Rejection => StatusCode::FORBIDDEN,
            Self::Unlisted => StatusCode::UNPROCESSABLE_ENTITY,
        }
    }
}
