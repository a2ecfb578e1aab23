//! Simulated brokers that fail on demand.
//!
//! A simulator only speaks its broker's wire format. The [`Venue`] keeps its orders, positions and
//! prices, and the [`Simulation`] around both applies fault [`Script`]s and counts what arrives.
//! A simulation is a [`Transport`](mamori_core::transport::Transport), so an adapter reaches it
//! with no socket and on a paused clock; [`Simulation::listen`] puts the same thing on loopback.
//!
//! # Writing a simulator
//!
//! Implement [`Simulator`] with an [`HttpFace`], a [`StreamFace`] or both, and register a
//! [`SimulatorPlugin`] under the adapter's kind. A broker that streams adds a [`WebSocketFace`],
//! which a [`StreamScript`] breaks and a [`Listener`] hears.
//!
//! ```
//! use http::StatusCode;
//! use jiff::Timestamp;
//! use mamori_core::transport::{Request, Transport, Verbatim};
//! use mamori_core::{Clock, Decimal, Side};
//! use mamori_testkit::*;
//! use serde_json::json;
//!
//! struct Tiny;
//!
//! impl Simulator for Tiny {
//!     fn http(&mut self) -> Option<&mut dyn HttpFace> {
//!         Some(self)
//!     }
//! }
//!
//! impl HttpFace for Tiny {
//!     fn describe(&self, _: &Request) -> Call {
//!         Call::write("buy")
//!     }
//!
//!     fn handle(&mut self, now: Timestamp, venue: &mut Venue, _: &Request) -> Verbatim {
//!         match venue.place(now, Ticket::market("ACME", Side::Buy, Decimal::TEN)) {
//!             Ok(order) => Verbatim::json(StatusCode::OK, &json!({ "id": order.id })),
//!             Err(denial) => Verbatim::json(StatusCode::FORBIDDEN, &json!(denial.to_string())),
//!         }
//!     }
//!
//!     fn word(&mut self, _: Timestamp, trouble: Trouble, _: &Request) -> Verbatim {
//!         Verbatim::json(trouble.status(), &json!("sorry"))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let broker = Simulation::new(Clock::system(), |venue| {
//!     venue.list("ACME", Decimal::ONE_HUNDRED, Decimal::new(1, 2));
//!     Box::new(Tiny)
//! });
//! broker.inject(Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(1));
//!
//! assert!(broker.send(Request::default()).await.is_err());
//! assert_eq!(broker.venue(|venue| venue.position("ACME")), Decimal::TEN);
//! assert_eq!(broker.counts().writes, 1);
//! # }
//! ```
//!
//! # Testing an adapter
//!
//! With the `conformance` feature, `mamori_testkit::conformance!("KIND");` in a test file runs
//! every fault against every operation, and `conformance::Desk` is its fixture, for further tests.
//! An adapter that has no simulator yet passes the stateless checks with `recorded!`.

mod canned;
#[cfg(feature = "conformance")]
pub mod conformance;
mod guarded;
mod line;
mod log;
mod named;
pub mod notices;
mod plain_api;
mod plugin;
mod script;
mod simulation;
mod simulator;
mod streams;
mod transport;
mod venue;
mod webhook;

pub use self::canned::Canned;
pub use self::guarded::{DropInPort, TypedBot};
pub use self::line::Line;
pub use self::log::{Counts, Received};
pub use self::named::Named;
pub use self::plain_api::{PlainApi, PlainApiPlugin};
pub use self::plugin::{Abilities, Bot, SimulatorPlugin};
pub use self::script::{Fate, Interceptor, Mishap, Script, Target};
pub use self::simulation::Simulation;
pub use self::simulator::{
    Call, Connection, HttpFace, Output, Simulator, Split, StreamFace, Trouble,
};
pub use self::streams::{
    Command, Heard, Interest, Link, LinkContext, LinkState, Listen, Listener, Pings, StreamFault,
    StreamScript, Streams, WebSocketFace,
};
pub use self::transport::{InProcessNetwork, Listening, Simulate};
pub use self::venue::{
    Booking, Candle, Change, Denial, Fill, Holding, Interval, Listing, OrderEvent, PartialFill,
    Placed, Ticket, Venue,
};
pub use self::webhook::{Post, Webhook};
