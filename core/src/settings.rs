//! The settings of a [`Broker`](crate::Broker), as `[brokers.NAME]` in the config gives them.

pub use mamori_machine::services::ServiceSettings;
pub use mamori_model::OrderSettings;

pub use crate::guarded::{
    BrokerSettings, Defaults, LAST_KNOWN, Mode, NewAdapter, Rate, RateLimit, read_services,
};
