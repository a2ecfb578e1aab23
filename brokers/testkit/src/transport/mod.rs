//! The ways to reach a simulation: in process, or on loopback. Neither has fault logic of its own.

mod connection;
mod control;
mod in_process;
mod socket;
mod websocket;

pub use self::in_process::InProcessNetwork;
pub(crate) use self::in_process::{PIPE_CAPACITY, as_received};
pub use self::socket::{Listening, Simulate};
