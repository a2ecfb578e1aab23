//! The sockets of mamori: a drop-in port for each broker, and one port for the unified API, the
//! status page and the metrics.
//!
//! Whether a call may go is the guard's decision. This crate decides who may ask, and sees that no
//! caller, however slow or wasteful, stands in the way of another's exit.

mod api;
mod drop_in;
mod page;
mod port;
mod relay;
pub mod wire;

pub use self::api::{Api, ConfigRequest, KeyIssuer, serve_api};
pub use self::drop_in::serve_drop_in;
pub use self::port::{
    BindError, Connection, Listener, SocketKeeper, Sockets, bind, listening_sockets,
};
pub use self::relay::{FindPort, NODE_HOOK, PYTHON_HOOK, Relay, RelayPlan, RelayPorts};
