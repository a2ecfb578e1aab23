//! The kinds of notice, which a destination chooses among, and which of them are urgent.

use serde::{Deserialize, Serialize};

use super::order::Resolution;
use super::positions::PositionsNote;
use super::service::ServiceNews;
use super::{JobNews, Notice, Topic};
use crate::{Action, Class, ExitState};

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

impl Notice {
    /// What is left of it for a reader of some kinds alone. A summary can hold several kinds.
    pub fn only(&self, wants: impl Fn(Kind) -> bool) -> Option<Self> {
        let Topic::OrderSummary { broker, news, omitted } = &self.topic else {
            return wants(self.topic.kind()).then(|| self.clone());
        };
        let news: Vec<_> = news.iter().filter(|it| wants(it.kind())).cloned().collect();
        let omitted = if wants(self.topic.kind()) { *omitted } else { 0 };
        let topic = match &news[..] {
            [] => return None,
            [one] if omitted == 0 => one.clone(),
            _ => Topic::OrderSummary { broker: broker.clone(), news, omitted },
        };
        Some(Self { id: self.id.clone(), machine: self.machine.clone(), topic, ..*self })
    }
}

impl Topic {
    /// The group that it belongs to.
    pub fn kind(&self) -> Kind {
        match self {
            Self::OrderSummary { news, .. } if news.iter().all(|it| it.kind() == Kind::Jobs) => {
                Kind::Jobs
            }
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
            _ if self.is_overtaken() || self.ends_a_told_search() => false,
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
        let is_closed = self.order().is_some_and(|order| order.position_closed);
        self.is_exit_in_trouble() && !is_closed && !self.ends_a_told_search()
    }

    /// Whether it says that the trouble of a job or a service is over.
    pub fn is_all_clear(&self) -> bool {
        matches!(
            self,
            Self::Job { news: JobNews::Recovered, .. }
                | Self::Service { news: ServiceNews::Back { .. }, .. }
        )
    }

    /// Whether it tells of an exit that came to nothing, whose position was closed another way.
    pub fn is_overtaken(&self) -> bool {
        let may_be_live = match self {
            Self::OrderUnknown { .. } => true,
            Self::ExitFailed { order, .. } => order.action == Action::Amend,
            Self::ExitFollowed { state, .. } => {
                use ExitState::{Failed, Gone, Rejected, Unfilled};
                !matches!(state, Rejected | Unfilled | Gone | Failed)
            }
            _ => false,
        };
        self.order().is_some_and(|order| order.position_closed) && !may_be_live
    }

    /// Whether it only ends the search for an exit that people already know to be missing.
    pub fn ends_a_told_search(&self) -> bool {
        matches!(self, Self::OrderResolved { order, resolution: Resolution::Lapsed }
            if order.told_missing)
    }

    /// Whether it tells of an exit that has not done its work, whatever became of its position.
    pub fn is_exit_in_trouble(&self) -> bool {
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
