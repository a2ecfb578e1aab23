//! How a service is, at a glance.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How a service is now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ServiceStatus {
    /// Its name; nothing for the unnamed callers, who count as one service.
    pub name: Option<String>,
    /// When it last called.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub last_seen: Option<Timestamp>,
    /// What it has done in the last hour, at all brokers together.
    pub last_hour: ServiceCounts,
    /// The brokers at which a person has halted it, each with the reason.
    pub halted: BTreeMap<String, String>,
    /// What about it needs a person.
    pub concerns: Vec<ServiceConcern>,
    /// Whether it runs under `mamori exec` and holds a real key, with which it could go direct.
    #[serde(default)]
    pub could_bypass: bool,
}

/// What a service has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ServiceCounts {
    /// Calls of every kind.
    pub calls: u64,
    /// New entries that mamori let through.
    pub entries: u64,
    /// Closes and stops that mamori let through.
    pub exits: u64,
    /// Writes that mamori or the broker refused.
    pub refusals: u64,
}

/// Something about a service that needs a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ServiceConcern {
    /// It has not called for `silent_after`.
    Silent {
        /// When it last called or, if it never has, since when it has been expected.
        #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
        since: Timestamp,
    },
    /// Entries have lately been refused for `max_entries`.
    Limited {
        /// How many it may send.
        entries: u32,
        /// In how long.
        seconds: u64,
    },
    /// It has lately sent entries far beyond its habit.
    Burst {
        /// The most in five minutes.
        entries: u32,
    },
    /// Its orders at a broker are all refused in the same way.
    Refused {
        /// The broker's name.
        broker: String,
        /// How many in a row.
        orders: u32,
        /// Why.
        error: String,
    },
    /// It has repeated a closing sale, and is now short.
    WentShort {
        /// The broker's name.
        broker: String,
        /// What is short.
        symbol: String,
    },
}
