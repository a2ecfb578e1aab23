//! The kinds of notice, which a destination chooses among, and which of them are urgent.

use serde::{Deserialize, Serialize};

use super::Topic;
use super::order::Resolution;
use super::positions::PositionsNote;
use super::service::ServiceNews;
use crate::{Action, Class};

/// A group of topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// An outage was detected, got worse, goes on or is over.
    Outages,
    /// Money may be at risk: an unknown order, a failed exit, a dead journal or daemon.
    Urgent,
    /// Something befell a job.
    Jobs,
    /// The daemon restarted after a crash, refused a new config, or keeps refusing calls for a
    /// limit.
    Daemon,
    /// An order was placed.
    Orders,
    /// News of the notices themselves, which every destination gets.
    Delivery,
}

impl Topic {
    /// The group that it belongs to.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Detected { .. }
            | Self::Escalated { .. }
            | Self::Reminder { .. }
            | Self::Recovered { .. } => Kind::Outages,
            Self::OrderUnknown { .. }
            | Self::OrderResolved { .. }
            | Self::OrderOwed { .. }
            | Self::ExitNotFound { .. }
            | Self::ExitReplayed { .. }
            | Self::StillResting { .. }
            | Self::ExitFailed { .. }
            | Self::ExitFollowed { .. }
            | Self::PassedInDoubt { .. }
            | Self::OrderSummary { .. }
            | Self::Unguarded { .. }
            | Self::Service { .. }
            | Self::JournalDown { .. }
            | Self::JournalBack
            | Self::DaemonSilent { .. }
            | Self::DaemonBack { .. } => Kind::Urgent,
            Self::Job { .. } => Kind::Jobs,
            Self::Restarted { .. } | Self::ReloadRefused { .. } | Self::LimitReached { .. } => {
                Kind::Daemon
            }
            Self::OrderPlaced { .. } => Kind::Orders,
            Self::DestinationDead { .. }
            | Self::DestinationBack { .. }
            | Self::Skipped { .. }
            | Self::Test => Kind::Delivery,
        }
    }

    /// Whether money may be at risk until a person acts, so that it is worth waking one.
    pub fn is_urgent(&self) -> bool {
        match self {
            Self::Detected { incident } => {
                incident.failure.class == Class::Permanent
                    || incident.positions.values().any(PositionsNote::lacks_a_stop)
            }
            Self::Escalated { .. } | Self::DestinationDead { .. } => true,
            Self::OrderResolved { order, resolution } => match resolution {
                Resolution::Found => !order.answered,
                Resolution::SentAgain | Resolution::PlacedByHand => false,
                Resolution::NotPlacedByHand => order.closes(),
                _ => true,
            },
            Self::OrderSummary { news, omitted, .. } => {
                *omitted > 0 || news.iter().any(Self::is_urgent)
            }
            Self::ExitFollowed { state, .. } => state.is_trouble(),
            Self::JournalBack | Self::DaemonBack { .. } => false,
            Self::Service { news: ServiceNews::Back { .. }, .. } => false,
            _ => self.kind() == Kind::Urgent,
        }
    }

    /// Whether it tells of an exit that has not closed its position, or may not have.
    pub fn leaves_position_open(&self) -> bool {
        use Resolution::{Lapsed, NotAccepted, NotPlacedByHand};
        match self {
            Self::ExitFailed { order, .. } => order.action != Action::Cancel,
            Self::ExitFollowed { state, .. } => state.is_trouble(),
            Self::OrderUnknown { order, .. }
            | Self::ExitNotFound { order }
            | Self::OrderResolved { order, resolution: NotAccepted | Lapsed | NotPlacedByHand } => {
                order.closes()
            }
            _ => false,
        }
    }
}
