//! The traits, domain types and guard of mamori.
//!
//! Adapters ([`BrokerApi`]) say what happened, policies ([`Policy`]) say what it means, the guard
//! acts, and notifiers ([`Notifier`]) tell.
//!
//! The root has the three traits and the types that they are written in. The rest is by audience:
//!
//! | To | See |
//! |---|---|
//! | guard any async call | [`guard`] |
//! | trade through a [`Broker`] | [`trading`], [`settings`] |
//! | watch a broker | [`status`], [`event`] |
//! | write an adapter | [`kit`], [`adapter`], [`stream`], [`keys`], [`transport`] |
//! | write a notifier | [`notice`] |
//! | write a policy | [`policy`] |
//! | configure and register any plugin | [`config`], [`registry`] |
//! | write a store | [`store`] |

pub mod adapter;
mod broker;
pub mod clock;
pub mod config;
mod context;
pub mod guard;
mod guarded;
mod journal;
pub mod keys;
pub mod kit;
pub mod lease;
pub mod notice;
pub mod policy;
pub mod registry;
pub mod settings;
pub mod status;
pub mod store;
pub mod stream;
pub mod trading;
pub mod transport;

pub use async_trait::async_trait;
pub use inventory;
pub use mamori_model::{
    Action, Balance, CallError, Caller, Capabilities, Cause, ClientId, Decimal, Delivery, Effect,
    Endpoint, Endpoints, Fault, Intent, Lane, Limit, Lost, Order, OrderRequest, OrderStatus,
    OrderType, Position, Quote, Receipt, Scope, Side, Verdict, calendar, event, fingerprint,
};

pub use self::broker::{BrokerApi, Latest, Stamp};
pub use self::clock::Clock;
pub use self::context::Context;
pub use self::guard::Guard;
pub use self::guarded::{Adapter, Broker, DropIn, HttpDropIn, Route, StreamDropIn};
pub use self::notice::{Notice, Notifier};
pub use self::policy::{Case, Policy};
pub use self::registry::{BrokerPlugin, NotifierPlugin, PolicyPlugin};
#[cfg(feature = "mock")]
pub use self::{broker::MockBrokerApi, notice::MockNotifier, policy::MockPolicy};
