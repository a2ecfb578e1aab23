//! Daemons that share a store send one set of notices between them.
//!
//! Each judges its brokers alone, but sends no news of an outage or its orders by itself. In each
//! sync it reads the [`ClusterAlerts`], changes that by what it sees, and writes it back unless
//! another was quicker. Only a change that is written sends a notice. If the store fails, each
//! sends its own.

mod alerts;
mod incident;
mod orders;
mod pending;
mod view;

pub(crate) use self::alerts::ClusterAlerts;
pub(crate) use self::pending::PendingSync;
pub(crate) use self::view::{Peer, View};
