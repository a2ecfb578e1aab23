//! What the relay learns from a handshake that it passes on unchanged.

use std::io;

use mamori_core::Caller;
use prost::Message;

use crate::cipher::{Cipher, RsaKey};
use crate::errors::judge;
use crate::frame::Frame;
use crate::wire::session::{Hello, Welcome};
use crate::wire::{self, id, result};

/// What a bot and OpenD agreed.
#[derive(Clone)]
pub struct Terms {
    pub cipher: Cipher,
    /// The `connID` that the bot's writes must carry.
    pub connection: u64,
    /// The bot's name, if its client id is `~name`. Other client ids can be random.
    pub service: Option<Caller>,
}

/// Reads a handshake, and fails if OpenD refused it.
///
/// There are no terms for a bot that speaks JSON, or whose encryption is not ours. Our connection
/// is encrypted with the configured key, so it carries nothing for a bot that lacks that key.
pub fn terms_of(hello: &Frame, reply: &Frame, key: Option<&RsaKey>) -> io::Result<Option<Terms>> {
    if hello.id != id::HELLO {
        return Err(io::Error::other("the first frame is not a handshake"));
    }
    let ours = Cipher::of_handshake(key);
    let Some(body) = Cipher::Plain.open(reply).or_else(|| ours.open(reply)) else {
        return Ok(None);
    };
    if reply.format != 0 {
        let reply: serde_json::Value = serde_json::from_slice(&body)?;
        let accepted = reply["retType"] == result::OK;
        return if accepted { Ok(None) } else { Err(io::Error::other("OpenD refused it")) };
    }
    let welcome: Welcome =
        judge(id::HELLO, body).and_then(|reply| reply.parse()).map_err(io::Error::other)?;
    Ok(terms(&ours, hello, &welcome))
}

fn terms(ours: &Cipher, hello: &Frame, welcome: &Welcome) -> Option<Terms> {
    let hello = Hello::decode(wire::content(ours.open(hello)?)?).ok()?;
    // The public half of the key is enough to say hello. Using the session's key is the proof.
    let cipher = ours.then(hello.algorithm, welcome).filter(|c| c.is_plain() == ours.is_plain())?;
    let service = hello.client_id.strip_prefix('~').map(Caller::named);
    Some(Terms { cipher, connection: welcome.connection, service })
}
