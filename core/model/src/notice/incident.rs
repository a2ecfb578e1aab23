//! The record of one outage, as notices tell it and as it is listed and stored.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use http::uri::Authority;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::positions::PositionsNote;
use crate::stream::Carries;
use crate::{Cause, Class};

/// One outage, with its relapses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Incident {
    /// Its id, the same in every notice about it.
    pub id: String,
    /// The broker's name, or several if this machine was offline.
    pub brokers: BTreeSet<String>,
    /// The one endpoint that fails, if the rest of the broker works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The machines that it was seen from, if several share a store.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub machines: BTreeSet<String>,
    /// Whether this machine, rather than a broker, seems to be at fault.
    pub offline: bool,
    /// When the first failure was seen.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub started_at: Timestamp,
    /// When health returned; nothing while the failure lasts.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub ended_at: Option<Timestamp>,
    /// When it was first announced; nothing for a blip or for maintenance.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub announced_at: Option<Timestamp>,
    /// The time spent failing, which leaves out the health between relapses.
    pub down_seconds: u64,
    /// How often the failure came back.
    pub relapses: u32,
    /// The gravest failure as last seen or, once it is over, the one that lasted longest.
    pub failure: Failure,
    /// Whether it outlasted the maintenance window that it began in.
    pub overran: bool,
    /// Whether only probes vouch for the recovery.
    pub untested: bool,
    /// Who was affected.
    pub services: Services,
    /// Which orders were affected.
    pub trades: Trades,
    /// The positions as last known, by broker. Only a notice of a lasting outage has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub positions: BTreeMap<String, PositionsNote>,
    /// How many exits still wait for the broker's answer. Only a notice of a lasting outage has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exits_waiting: Option<usize>,
}

impl Incident {
    /// Counts in the services and orders that `other`, a part of the same outage, reached.
    pub fn add_harm(&mut self, other: &Self) {
        let Self { services, trades, .. } = self;
        services.named.extend(other.services.named.iter().cloned());
        services.unnamed |= other.services.unnamed;
        services.known = services.known.max(other.services.known).max(services.affected());
        for (ours, theirs) in [
            (&mut trades.entries_refused, other.trades.entries_refused),
            (&mut trades.exits_failed, other.trades.exits_failed),
            (&mut trades.orders_unknown, other.trades.orders_unknown),
        ] {
            *ours = ours.saturating_add(theirs);
        }
    }
}

/// What is wrong, and what mamori is doing about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Failure {
    /// Why calls fail.
    pub cause: Cause,
    /// The kind of failure.
    pub class: Class,
    /// The error, in words.
    pub error: String,
    /// The host that failed.
    pub host: Option<String>,
    /// What mamori is doing.
    pub doing: Doing,
    /// The source that serves quotes in the broker's place.
    pub fallback: Option<String>,
    /// Whether it lies in a maintenance window.
    pub expected: bool,
    /// Whether it is an API that takes no orders.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plain_api: bool,
}

impl Failure {
    /// Whether the host is this machine, as a broker's own gateway program is.
    pub fn is_local(&self) -> bool {
        let authority = self.host.as_deref().and_then(|host| host.parse::<Authority>().ok());
        authority.is_some_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host.eq_ignore_ascii_case("localhost")
                || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        })
    }
}

/// What mamori is doing about an outage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Doing {
    /// Retrying a call.
    Retrying {
        /// The try that failed.
        attempt: u32,
        /// The most tries.
        of: u32,
    },
    /// Counting failures; calls still pass.
    Watching,
    /// The circuit is open, and entries are paused.
    CircuitOpen,
    /// Entries are paused; reads still pass.
    EntriesPaused,
    /// Calls to this endpoint are paused; the rest of the broker works.
    EndpointPaused(String),
    /// Nothing, because the mode is `observe`.
    Observing,
    /// Reconnecting to feeds that are down. The broker's calls work.
    FeedsDown {
        /// Their names, and what each is for.
        feeds: BTreeMap<String, Carries>,
        /// Whether the mode is `observe`. If not, their listeners' entries are paused.
        observing: bool,
    },
}

impl Doing {
    /// Whether it is feeds that have failed, and not calls.
    pub fn is_about_feeds(&self) -> bool {
        matches!(self, Self::FeedsDown { .. })
    }
}

/// The services that an outage reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Services {
    /// Those with a name.
    pub named: BTreeSet<String>,
    /// Whether it reached a caller without one. All of those count as one service.
    pub unnamed: bool,
    /// How many services there are: the jobs, and the callers of the last day.
    pub known: usize,
}

impl Services {
    /// How many it reached.
    pub fn affected(&self) -> usize {
        self.named.len() + usize::from(self.unnamed)
    }
}

/// The orders that an outage reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Trades {
    /// Entries that mamori refused.
    pub entries_refused: u64,
    /// Exits that failed.
    pub exits_failed: u64,
    /// Orders whose reply was lost.
    pub orders_unknown: u64,
}
