//! A simulator's WebSocket streams. Frames, pings, faults and counts are handled here, so that a
//! simulator only says what its broker's messages are.

mod face;
mod faults;
mod frames;
mod link;
mod links;
mod listener;
mod report;

pub use self::face::{LinkContext, WebSocketFace};
pub use self::faults::{StreamFault, StreamScript};
pub(crate) use self::frames::Decoder;
pub use self::link::{Link, Pings};
pub(crate) use self::links::{Links, Step};
pub use self::listener::{Heard, Interest, Listen, Listener};
pub use self::report::{Command, LinkState, Streams};
