//! A summary of a broker's state.

use std::fmt;

use jiff::Timestamp;
use mamori_model::{Class, Environment, Holdings, OpenExit};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Broker, Inner, Metrics, Mode, unpanicked};
use crate::guard::Circuit;
use crate::stream::{Carries, FeedCounts, FeedState, FeedStatus};
use crate::{Fault, Lane};

/// How a broker is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BrokerStatus {
    /// Whether its account is paper or live, if its adapter can tell.
    pub environment: Option<Environment>,
    /// Whether mamori acts, or only watches.
    pub mode: Mode,
    /// Whether it may take entries. Exits always get a try.
    pub entries: Entries,
    /// Why entries are blocked or, in observe mode, why they would be.
    pub reason: Option<String>,
    /// Whether a person has halted it.
    pub halted: bool,
    /// The class of its trouble, if it has any.
    pub class: Option<Class>,
    /// Its lanes.
    pub lanes: Vec<LaneStatus>,
    /// The endpoints that fail while their lanes work.
    pub broken_endpoints: Vec<BrokenEndpoint>,
    /// The feeds that its bots have asked for since the start.
    #[serde(default)]
    pub feeds: Vec<FeedSummary>,
    /// The source that is serving quotes in its place.
    pub fallback: Option<String>,
    /// How many of its orders are unknown.
    pub unknown_orders: usize,
    /// What is held and whether it has a stop, as last known, once it has been read.
    pub holdings: Option<Holdings>,
    /// The exits that failed, or were accepted and have left their position open. Each needs a person.
    pub open_exits: Vec<OpenExit>,
    /// Whether it is an API that takes no orders. It has one lane, and `entries` means nothing.
    #[serde(default)]
    pub plain_api: bool,
}

/// Whether a broker may take entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Entries {
    /// It may.
    Allowed,
    /// It is in safe state.
    Blocked,
}

/// How a lane is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LaneStatus {
    /// Which lane.
    pub lane: Lane,
    /// Its breaker.
    pub circuit: Circuit,
    /// Its last fault, while it is failing.
    pub error: Option<String>,
    /// Whether nothing shows that it works: it has not been tried yet, or not since another failed.
    #[serde(default)]
    pub untested: bool,
}

/// An endpoint that fails while its lane works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BrokenEndpoint {
    /// The adapter's name for it.
    pub endpoint: String,
    /// Its last fault.
    pub error: String,
}

/// How a feed is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FeedSummary {
    /// The adapter's name for it.
    pub name: String,
    /// What it is for.
    pub carries: Carries,
    /// How it stands.
    pub state: FeedCondition,
    /// When its gap began, while it is down.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub down_since: Option<Timestamp>,
    /// Its last fault, while it is down.
    pub error: Option<String>,
    /// The services that listen to it, with `null` for the unnamed callers. While it is down, their
    /// entries are paused.
    pub listeners: Vec<Option<String>>,
    /// How many bots' sockets it serves.
    pub bots: usize,
    /// What has happened on it since the start.
    pub counts: FeedCounts,
}

/// How a feed stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum FeedCondition {
    /// No bot wants it.
    Idle,
    /// Its first link is being opened.
    Connecting,
    /// It works.
    Live,
    /// Its link is being replaced, and the bots are still connected.
    Bridging,
    /// It has failed or is frozen.
    Down,
}

impl FeedCondition {
    /// Each of them.
    pub const ALL: [Self; 5] =
        [Self::Idle, Self::Connecting, Self::Live, Self::Bridging, Self::Down];
}

impl fmt::Display for FeedCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Inner {
    /// The engine's feeds and the relayed ones, with their faults in these words.
    pub(super) fn feed_summaries(&self, word: impl Fn(&Fault) -> String) -> Vec<FeedSummary> {
        let summary = |feed: FeedStatus| {
            let (state, down) = match &feed.state {
                FeedState::Idle => (FeedCondition::Idle, None),
                FeedState::Connecting => (FeedCondition::Connecting, None),
                FeedState::Live => (FeedCondition::Live, None),
                FeedState::Bridging => (FeedCondition::Bridging, None),
                FeedState::Down { since, fault } => (FeedCondition::Down, Some((*since, fault))),
            };
            FeedSummary {
                state,
                down_since: down.map(|(since, _)| since),
                error: down.map(|(_, fault)| word(fault)),
                listeners: feed.listeners.iter().map(|it| it.as_deref().map(Into::into)).collect(),
                name: feed.name,
                carries: feed.carries,
                bots: feed.bots,
                counts: feed.counts,
            }
        };
        self.feeds().into_iter().chain(self.relayed.statuses()).map(summary).collect()
    }
}

impl Broker {
    /// How it is now.
    pub fn status(&self) -> BrokerStatus {
        let (inner, now) = (&*self.inner, Instant::now().into_std());
        let plain_api = inner.capabilities().plain_api;
        let hazard = inner.hazard().filter(|_| !plain_api);
        let halted = inner.orders.halt_reason().is_some();
        let unknown_orders = inner.orders.ask(|orders| orders.unknown_orders());
        let open_exits = self.open_exits();
        let environment = unpanicked(|| inner.api().environment()).ok().flatten();
        let feeds = inner.feed_summaries(Fault::to_string);
        let health = inner.health.lock();
        let lane = |lane| LaneStatus {
            lane,
            circuit: health.circuit(lane, now),
            error: health.lane_fault(lane).map(ToString::to_string),
            untested: health.is_untested(lane),
        };
        let broken_endpoints = health.broken_endpoints().map(|(name, failure)| BrokenEndpoint {
            endpoint: name.to_owned(),
            error: failure.fault.to_string(),
        });
        let class = health.worst_failure(now).map(|(failure, _)| failure.verdict.class);
        BrokerStatus {
            environment,
            mode: inner.settings().mode,
            entries: if hazard.is_some() && !self.observes() {
                Entries::Blocked
            } else {
                Entries::Allowed
            },
            reason: hazard.map(|hazard| hazard.to_string()),
            halted,
            class,
            lanes: if plain_api { vec![lane(Lane::Account)] } else { Lane::ALL.map(lane).into() },
            broken_endpoints: broken_endpoints.collect(),
            feeds,
            fallback: inner.fallback.serving().filter(|_| class.is_some()),
            unknown_orders,
            holdings: self.holdings(),
            open_exits,
            plain_api,
        }
    }

    /// Whether the broker itself works. A halt or a journal that is down is not its fault.
    pub fn is_healthy(&self) -> bool {
        let checked =
            self.inner.settings().breaker.probe_every.is_none() || self.inner.has_reported();
        let health = self.inner.health.lock();
        let now = Instant::now().into_std();
        let in_doubt = |lane| health.last_probe_failed(lane);
        checked && health.hazard(now).is_none() && !Lane::ALL.into_iter().any(in_doubt)
    }

    /// What the guard has counted since it started.
    pub fn metrics(&self) -> Metrics {
        self.inner.metrics.lock().clone()
    }
}
