//! The PUSH WebSocket: one connection, which a new one displaces, and no answer to a ping.

use std::io::Cursor;

use jiff::Timestamp;
use mamori_testkit::{Call, Connection, Output, Split, StreamFace, Trouble, Venue};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::frame::{Frame, FrameHeader};

use super::App;
use super::board::board;

#[derive(Default)]
pub struct Socket {
    connection: Option<Connection>,
    /// The second of the prices that were last pushed.
    pushed: Option<i64>,
}

fn wire(frames: impl IntoIterator<Item = Frame>) -> Output {
    let mut bytes = Vec::new();
    for frame in frames {
        frame.format(&mut bytes).ok();
    }
    Output::send(bytes)
}

impl StreamFace for App {
    fn opened(&mut self, _: Timestamp, connection: Connection) {
        self.socket = Socket { connection: Some(connection), pushed: None };
    }

    fn closed(&mut self, connection: Connection) {
        self.socket.connection.take_if(|open| *open == connection);
    }

    fn split(&self, buffer: &[u8]) -> Split {
        let mut cursor = Cursor::new(buffer);
        match FrameHeader::parse(&mut cursor) {
            Ok(Some((_, length))) => usize::try_from(cursor.position().saturating_add(length))
                .map_or(Split::Invalid, Split::Frame),
            Ok(None) => Split::Incomplete,
            Err(_) => Split::Invalid,
        }
    }

    fn describe(&self, _: Connection, _: &[u8]) -> Call {
        Call::session("websocket frame")
    }

    fn receive(&mut self, _: Timestamp, _: &mut Venue, _: Connection, frame: &[u8]) -> Output {
        match FrameHeader::parse(&mut Cursor::new(frame)) {
            Ok(Some((FrameHeader { opcode: OpCode::Control(Control::Close), .. }, _))) => {
                Output { close: true, ..wire([Frame::close(None)]) }
            }
            _ => Output::default(),
        }
    }

    fn word(&mut self, _: Timestamp, _: Trouble, _: Connection, _: &[u8]) -> Output {
        Output::close()
    }

    fn pushes(&mut self, now: Timestamp, venue: &Venue, connection: Connection) -> Output {
        if self.socket.connection != Some(connection) {
            return Output::close();
        }
        let second = venue.frozen_at.unwrap_or(now).as_second();
        if venue.closed || self.socket.pushed.replace(second) == Some(second) {
            return Output::default();
        }
        let boards = self.list.iter().filter_map(|slot| board(now, venue, slot).ok());
        wire(boards.map(|board| Frame::message(board.to_string(), OpCode::Data(Data::Text), true)))
    }
}
