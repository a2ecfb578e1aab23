//! What mamori needs from each operating system.
//!
//! Nothing here compiles C, so the code for every system can be type-checked on any of them.

mod exec;
mod held_program;
mod limits;
mod link;
mod service;
mod signal;
mod supervisor;
mod tree;

pub use self::exec::{become_program, in_own_group, own_program};
pub use self::held_program::HeldProgram;
pub use self::limits::raise_limits;
pub use self::link::{Inbox, Link, OwnedSocket, Packet};
pub use self::service::{Os, Service, ServiceError};
pub use self::signal::{HangUps, shutdown_signal};
pub use self::supervisor::supervise;
pub use self::tree::ProcessTree;
