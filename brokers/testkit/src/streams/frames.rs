//! The server's side of RFC 6455. It works frame by frame, since a library would answer every
//! ping, and some brokers answer none.

use std::io::{self, Cursor};

use bytes::{Buf, BytesMut};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderValue, StatusCode};
use mamori_core::transport::{Request, Verbatim};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::frame::{Frame, FrameHeader};

const MESSAGE_LIMIT: usize = 1 << 20;

/// The `101` reply, if the request is a WebSocket handshake.
pub(super) fn accept(request: &Request) -> Option<Verbatim> {
    request.headers().get(SEC_WEBSOCKET_VERSION).filter(|&version| version == "13")?;
    let proof = derive_accept_key(request.headers().get(SEC_WEBSOCKET_KEY)?.as_bytes());
    let headers = [
        (CONNECTION, HeaderValue::from_static("Upgrade")),
        (UPGRADE, HeaderValue::from_static("websocket")),
        (SEC_WEBSOCKET_ACCEPT, proof.try_into().ok()?),
    ];
    let (status, headers) = (StatusCode::SWITCHING_PROTOCOLS, headers.into_iter().collect());
    Some(Verbatim { status, headers, ..Verbatim::default() })
}

pub(super) fn encode(message: Message, bytes: &mut Vec<u8>) {
    let frame = match message {
        Message::Text(text) => Frame::message(text, OpCode::Data(Data::Text), true),
        Message::Binary(data) => Frame::message(data, OpCode::Data(Data::Binary), true),
        Message::Ping(payload) => Frame::ping(payload),
        Message::Pong(payload) => Frame::pong(payload),
        Message::Close(reason) => Frame::close(reason),
        Message::Frame(frame) => frame,
    };
    // Writing to a vector cannot fail.
    frame.format(bytes).ok();
}

/// Turns a client's bytes into whole messages. Text comes out as bytes too.
#[derive(Default)]
pub(crate) struct Decoder {
    pub buffer: BytesMut,
    fragments: BytesMut,
}

impl Decoder {
    /// Every message that has wholly arrived.
    pub fn messages(&mut self) -> io::Result<Vec<Message>> {
        let mut messages = Vec::new();
        while let Some((header, payload)) = self.next_frame()? {
            match header.opcode {
                OpCode::Control(Control::Ping) => messages.push(Message::Ping(payload.freeze())),
                OpCode::Control(Control::Pong) => messages.push(Message::Pong(payload.freeze())),
                OpCode::Control(_) => messages.push(Message::Close(None)),
                OpCode::Data(_) => {
                    self.fragments.extend_from_slice(&payload);
                    if header.is_final {
                        messages.push(Message::Binary(self.fragments.split().freeze()));
                    }
                }
            }
        }
        Ok(messages)
    }

    fn next_frame(&mut self) -> io::Result<Option<(FrameHeader, BytesMut)>> {
        let mut cursor = Cursor::new(&self.buffer[..]);
        let parsed = FrameHeader::parse(&mut cursor).map_err(io::Error::other)?;
        let Some((header, length)) = parsed else { return Ok(None) };
        let start = cursor.position() as usize;
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        let fits = length <= MESSAGE_LIMIT - self.fragments.len();
        // A client must mask every frame.
        let mask = header.mask.filter(|_| fits).ok_or(io::ErrorKind::InvalidData)?;
        if self.buffer.len() < start + length {
            return Ok(None);
        }
        self.buffer.advance(start);
        let mut payload = self.buffer.split_to(length);
        payload.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
        Ok(Some((header, payload)))
    }
}
