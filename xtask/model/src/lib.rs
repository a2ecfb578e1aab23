//! Explores every run of the real order machine against a small broker, store and bots.
//!
//! The properties go by what the broker took and what the bots were told, never by what the machine
//! believes. `docs/reliability.md` states the bounds.

mod broker;
mod broker_kind;
mod check;
mod scenario;
pub mod scope;
mod script;
mod store;
mod time;
mod trace;
mod world;

pub use crate::broker::Fate;
pub use crate::broker_kind::BrokerKind;
pub use crate::check::{Counterexample, Report, check};
pub use crate::scenario::{Handle, Outage, Scenario};
pub use crate::script::Ask;
pub use crate::world::limits::Limit;
pub use crate::world::properties::Property;
pub use crate::world::table::cells;
