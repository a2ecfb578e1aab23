//! WebSockets, towards a bot and towards the broker.

use std::time::Duration;

use futures_util::StreamExt;
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
pub(super) use tokio_tungstenite::tungstenite::{Error, Message as Wire};

use crate::stream::Message;
use crate::transport::{Request, Stream, Transport, Upgrade, Verbatim};
use crate::{Cause, Fault};

pub(super) type Socket = WebSocketStream<Box<dyn Stream>>;

/// How long a bot's socket, or a link of its own, gets to close.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// It has room for a subscription to every listed share.
const LARGEST_FROM_BOT: usize = 1 << 20;
const LARGEST_FROM_BROKER: usize = 16 << 20;
/// What may wait for a peer that does not read, such as the answers to its pings.
const LARGEST_BACKLOG: usize = LARGEST_FROM_BROKER + (1 << 20);

fn limits(read_buffer: usize, largest: usize) -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(read_buffer);
    let config = config.write_buffer_size(64 << 10).max_write_buffer_size(LARGEST_BACKLOG);
    Some(config.max_frame_size(Some(largest)).max_message_size(Some(largest)))
}

pub(super) fn ask_for_upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// The `101` that answers a bot's handshake, if the request is one.
pub(super) fn acceptance(request: &Request) -> Option<Verbatim> {
    let version = request.headers().get(SEC_WEBSOCKET_VERSION);
    version.filter(|&version| version == "13" && request.method() == Method::GET)?;
    let proof = derive_accept_key(request.headers().get(SEC_WEBSOCKET_KEY)?.as_bytes());
    let mut reply = Verbatim { status: StatusCode::SWITCHING_PROTOCOLS, ..Verbatim::default() };
    ask_for_upgrade(&mut reply.headers);
    reply.headers.insert(SEC_WEBSOCKET_ACCEPT, proof.try_into().ok()?);
    Some(reply)
}

/// A bot's socket, after the `101`.
pub(super) async fn accept(stream: Box<dyn Stream>) -> Socket {
    Socket::from_raw_socket(stream, Role::Server, limits(2 << 10, LARGEST_FROM_BOT)).await
}

/// Opens a socket to the broker.
pub(super) async fn dial(transport: &dyn Transport, mut request: Request) -> Result<Socket, Fault> {
    let key = generate_key();
    let host = request.uri().host().unwrap_or_default().to_owned();
    let headers = request.headers_mut();
    ask_for_upgrade(headers);
    headers.insert(SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13"));
    if let Ok(key) = HeaderValue::try_from(&key) {
        headers.insert(SEC_WEBSOCKET_KEY, key);
    }
    match transport.upgrade(request).await? {
        Upgrade::Switched(reply, stream)
            if reply.header("sec-websocket-accept") == Some(&derive_accept_key(key.as_bytes())) =>
        {
            let limits = limits(32 << 10, LARGEST_FROM_BROKER);
            Ok(Socket::from_raw_socket(stream, Role::Client, limits).await)
        }
        Upgrade::Switched(reply, _) | Upgrade::Refused(reply) => {
            Err(refusal(&reply).with_host(host))
        }
    }
}

fn refusal(reply: &Verbatim) -> Fault {
    let cause = match reply.status.as_u16() {
        401 => Cause::BadCredentials,
        403 => Cause::Forbidden,
        404 => Cause::Rejected,
        429 => Cause::RateLimited,
        500.. => Cause::ServerError,
        _ => Cause::Unreadable,
    };
    let fault = Fault::refused(cause, "the stream would not open");
    Fault { status: Some(reply.status.as_u16()), wait: reply.retry_after(), ..fault }
}

/// The fault of a socket that has ended, with or without an error.
pub(super) fn broken(error: Option<Error>) -> Fault {
    match error {
        Some(Error::Io(error)) => error.into(),
        Some(Error::Capacity(error)) => Fault::maybe_accepted(Cause::Unreadable, error),
        _ => Fault::maybe_accepted(Cause::Disconnected, "the stream was closed"),
    }
}

pub(super) fn is_data(frame: &Wire) -> bool {
    frame.is_text() || frame.is_binary()
}

/// As a frame, so that text is not checked again for each bot.
pub(super) fn wire(message: Message) -> Wire {
    let data = if message.is_binary { Data::Binary } else { Data::Text };
    Wire::Frame(Frame::message(message.body, OpCode::Data(data), true))
}

/// Closes a socket, and waits for the peer's answer, so that it has read all that came before.
pub(super) async fn close(mut socket: Socket, frame: Option<CloseFrame>, limit: Duration) {
    let closing = async {
        if socket.close(frame).await.is_ok() {
            while let Some(Ok(_)) = socket.next().await {}
        }
    };
    let _ = timeout(limit, closing).await;
}
