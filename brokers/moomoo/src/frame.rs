//! OpenD's frame: a 44-byte little-endian header, then a body that may be encrypted.

use std::{fmt, io};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder};

const MAGIC: &[u8] = b"FT";
const HEADER: usize = 44;
const LENGTH_AT: usize = 12;

/// The longest body that a bot may send.
pub const REQUEST_LIMIT: usize = 1 << 20;
/// The longest body that OpenD may send.
pub const REPLY_LIMIT: usize = 64 << 20;

/// One message as it travels. Decoding and encoding it gives back the same bytes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Frame {
    /// The protocol id: which call or push this is.
    pub id: u32,
    /// The body's format: 0 for protobuf, 1 for JSON.
    pub format: u8,
    /// The protocol's version.
    pub version: u8,
    /// Chosen by the client, and echoed in the reply.
    pub serial: u32,
    /// The SHA-1 of the body before encryption.
    pub digest: [u8; 20],
    /// Unused so far.
    pub reserved: [u8; 8],
    /// The body as it is on the wire.
    pub body: Bytes,
}

/// Why bytes are not a frame. Nothing after them can be trusted, so the connection must close.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// They do not begin with `FT`.
    #[error("this is not OpenD's protocol")]
    Foreign,
    /// The header announces a body over the limit.
    #[error("a frame of {0} bytes is over the limit")]
    TooLong(usize),
    /// The connection failed, or closed inside a frame.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Takes one frame off the front of `bytes`, or nothing until all of it is there.
///
/// It reserves no memory on a header's word, and refuses a body over `limit` before it arrives.
pub fn decode(bytes: &mut BytesMut, limit: usize) -> Result<Option<Frame>, FrameError> {
    if bytes.iter().zip(MAGIC).any(|(byte, expected)| byte != expected) {
        return Err(FrameError::Foreign);
    }
    let Some(mut length) = bytes.get(LENGTH_AT..HEADER) else { return Ok(None) };
    let length = length.get_u32_le() as usize;
    if length > limit {
        return Err(FrameError::TooLong(length));
    }
    if bytes.len() - HEADER < length {
        return Ok(None);
    }
    bytes.advance(MAGIC.len());
    let (id, format, version) = (bytes.get_u32_le(), bytes.get_u8(), bytes.get_u8());
    let mut frame = Frame { id, format, version, serial: bytes.get_u32_le(), ..Frame::default() };
    bytes.advance(size_of::<u32>());
    bytes.copy_to_slice(&mut frame.digest);
    bytes.copy_to_slice(&mut frame.reserved);
    frame.body = bytes.split_to(length).freeze();
    Ok(Some(frame))
}

impl Frame {
    /// A copy to keep. A clone would keep the whole buffer that the body was read into.
    pub(crate) fn detached(&self) -> Self {
        Self { body: Bytes::copy_from_slice(&self.body), ..self.clone() }
    }

    /// Appends the frame to `bytes`.
    pub fn encode(&self, bytes: &mut BytesMut) {
        bytes.reserve(HEADER + self.body.len());
        bytes.put_slice(MAGIC);
        bytes.put_u32_le(self.id);
        bytes.put_slice(&[self.format, self.version]);
        bytes.put_u32_le(self.serial);
        bytes.put_u32_le(self.body.len() as u32);
        bytes.put_slice(&self.digest);
        bytes.put_slice(&self.reserved);
        bytes.put_slice(&self.body);
    }
}

impl fmt::Debug for Frame {
    // The body can hold a password's hash.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({} #{}, {} bytes)", self.id, self.serial, self.body.len())
    }
}

/// Frames on a stream, with the longest body that it accepts.
#[derive(Clone, Copy)]
pub(crate) struct Codec(pub usize);

impl Decoder for Codec {
    type Item = Frame;
    type Error = FrameError;

    fn decode(&mut self, bytes: &mut BytesMut) -> Result<Option<Frame>, FrameError> {
        decode(bytes, self.0)
    }
}

impl Encoder<Frame> for Codec {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, bytes: &mut BytesMut) -> io::Result<()> {
        frame.encode(bytes);
        Ok(())
    }
}
