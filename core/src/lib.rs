//! The traits, domain types and guard of mamori.
//!
//! Adapters ([`BrokerApi`]) say what happened, policies ([`Policy`]) say what it means, the guard
//! acts, and notifiers ([`Notifier`]) tell.

pub mod alerts;
mod broker;
pub mod calendar;
mod call;
pub mod clock;
pub mod config;
mod domain;
pub mod event;
mod fault;
pub mod guard;
mod guarded;
mod lease;
pub mod notice;
mod orders;
mod policy;
mod registry;
pub mod store;
pub mod transport;

pub use async_trait::async_trait;
pub use inventory;
pub use rust_decimal::Decimal;

pub use self::broker::*;
pub use self::call::*;
pub use self::clock::{Clock, Random};
pub use self::domain::*;
pub use self::fault::*;
pub use self::guard::{Guard, GuardError};
pub use self::guarded::*;
#[cfg(feature = "mock")]
pub use self::notice::MockNotifier;
pub use self::notice::{Notice, Notifier};
pub use self::orders::{Journal, KnownBy, OrderRecord, OrderSettings, OrderState};
pub use self::policy::*;
pub use self::registry::*;
