//! Keeps unattended trading bots running through broker API failures.
//!
//! This crate reads a whole config and wires the parts together. It re-exports [`mamori_core`],
//! and links the plugins that its features name.
//!
//! ```no_run
//! use mamori::{Caller, Effect, Mamori, OrderRequest, Side};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mamori = Mamori::open("mamori.toml").await?;
//! let broker = mamori.broker("us").ok_or("no such broker")?;
//! let caller = Caller::named("momentum").with_key("2027-01-04/AAPL/entry");
//! broker.place(&caller, OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 10)).await?;
//! mamori.shut_down().await;
//! # Ok(()) }
//! ```
//!
//! A binary with plugins of your own names their crates, and calls `cli::main`.

#[cfg(feature = "cli")]
pub mod cli;
mod daemon;
#[cfg(feature = "drill")]
pub mod drill;
mod handover;
mod plugins;
mod ports;
mod reload;
mod running;
mod setup;

pub use mamori_alerts as alerts;
pub use mamori_core::{
    Action, Adapter, Balance, Broker, BrokerApi, BrokerPlugin, CallError, Caller, Capabilities,
    Case, Cause, ClientId, Clock, Context, Decimal, Delivery, DropIn, Effect, Endpoint, Endpoints,
    Fault, Guard, HttpDropIn, Intent, Lane, Limit, Lost, Notice, Notifier, NotifierPlugin, Order,
    OrderRequest, OrderStatus, OrderType, Policy, PolicyPlugin, Position, Quote, Receipt, Route,
    Scope, Side, Stamp, StreamDropIn, Verdict, adapter, async_trait, calendar, clock, config,
    event, fingerprint, guard, inventory, kit, lease, notice, policy, registry, settings, status,
    store, trading, transport,
};
#[cfg(feature = "mock")]
pub use mamori_core::{MockBrokerApi, MockNotifier, MockPolicy};
pub use mamori_scheduler as scheduler;

pub use self::daemon::Daemon;
pub use self::handover::Retired;
pub use self::reload::ReloadError;
pub use self::running::{Mamori, StartError};
pub use self::setup::{BrokerPlan, Config, Plan};
