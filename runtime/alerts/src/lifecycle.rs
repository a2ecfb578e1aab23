//! When an outage is announced, escalated, repeated and called over.
//!
//! One daemon's incident and the incident that several daemons share both ask this, so they keep
//! the same rules. They differ only in how they arrive at the [`Condition`].

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Cause;
use mamori_core::clock::after;
use mamori_core::notice::{Incident, Topic};
use serde::{Deserialize, Serialize};

use crate::settings::AlertSettings;

const SHORTEST_REMINDER: Duration = Duration::from_mins(1);
/// No reminder adds to the messages of an outage's first ten minutes.
const FIRST_REMINDER: Duration = Duration::from_mins(10);
/// An idle broker is checked once a minute, so by this time its outage is known.
pub(crate) const NOTICED_WITHIN: Duration = Duration::from_secs(70);
/// An incident whose broker says nothing for this long has left the config.
pub(crate) const FORGET_AFTER: Duration = Duration::from_hours(24);

/// What people have been told of one outage.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lifecycle {
    /// When they last heard that it is down.
    told_at: Option<Timestamp>,
    /// When they heard that it is over, if that was the last word.
    #[serde(rename = "closed_at")]
    recovered_at: Option<Timestamp>,
    /// The causes that needed a person and have been told.
    alarms: Vec<Cause>,
    /// Whether there has been a reminder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reminded: bool,
}

/// How an outage stands.
pub(crate) enum Condition {
    /// It fails. `alarms` are its causes that need a person, and `due` is when it earns an alert.
    /// Once it is announced, a new such cause is told no sooner than `room_at`.
    Failing { alarms: Vec<Cause>, due: Timestamp, room_at: Timestamp },
    /// It is in maintenance, or nothing is known.
    Waiting,
    /// It works, and by `due` will have worked for long enough.
    Over { due: Timestamp },
}

/// What there is to tell.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum News {
    Detected,
    Escalated,
    Reminder,
    Recovered,
}

impl Lifecycle {
    /// An outage that people last heard of at `told_at`, and believe to be going on.
    pub fn announced(told_at: Timestamp, alarms: Vec<Cause>) -> Self {
        Self { told_at: Some(told_at), recovered_at: None, alarms, reminded: false }
    }

    /// When people last heard that it is down, while they are owed a recovery notice.
    pub fn announced_at(&self) -> Option<Timestamp> {
        self.told_at.filter(|_| self.recovered_at.is_none())
    }

    pub fn is_announced(&self) -> bool {
        self.announced_at().is_some()
    }

    /// Until when a relapse is held back, after a recovery notice.
    pub fn quiet_until(&self, settings: &AlertSettings) -> Option<Timestamp> {
        self.recovered_at.map(|at| after(at, settings.window))
    }

    pub fn alarms(&self) -> &[Cause] {
        &self.alarms
    }

    /// What to tell next and when, unless the condition changes first.
    pub fn next(
        &self,
        condition: &Condition,
        settings: &AlertSettings,
    ) -> Option<(Timestamp, News)> {
        let has_new = |alarms: &[Cause]| alarms.iter().any(|cause| !self.alarms.contains(cause));
        match (self.announced_at(), condition) {
            (_, Condition::Waiting) | (None, Condition::Over { .. }) => None,
            (None, Condition::Failing { alarms, .. }) if has_new(alarms) => {
                Some((Timestamp::MIN, News::Detected))
            }
            (None, &Condition::Failing { due, .. }) => {
                Some((due.max(self.quiet_until(settings).unwrap_or(due)), News::Detected))
            }
            (Some(_), Condition::Failing { alarms, room_at, .. }) if has_new(alarms) => {
                Some((*room_at, News::Escalated))
            }
            (Some(told_at), Condition::Failing { .. }) => {
                let least = if self.reminded { SHORTEST_REMINDER } else { FIRST_REMINDER };
                Some((after(told_at, settings.remind?.max(least)), News::Reminder))
            }
            (Some(_), &Condition::Over { due }) => Some((due, News::Recovered)),
        }
    }

    /// What to tell `now`, if anything.
    pub fn due(
        &self,
        condition: &Condition,
        settings: &AlertSettings,
        now: Timestamp,
    ) -> Option<News> {
        self.next(condition, settings).filter(|&(at, _)| at <= now).map(|(_, news)| news)
    }

    /// Takes what is due `now` as told, and returns it.
    pub fn advance(
        &mut self,
        condition: &Condition,
        settings: &AlertSettings,
        now: Timestamp,
    ) -> Option<News> {
        let news = self.due(condition, settings, now)?;
        if news == News::Detected {
            *self = Self::default();
        }
        self.reminded |= news == News::Reminder;
        match condition {
            Condition::Failing { alarms, .. } => {
                self.told_at = Some(now);
                for cause in alarms {
                    if !self.alarms.contains(cause) {
                        self.alarms.push(*cause);
                    }
                }
            }
            Condition::Waiting | Condition::Over { .. } => self.recovered_at = Some(now),
        }
        Some(news)
    }
}

impl News {
    pub fn about(self, incident: Incident) -> Topic {
        let incident = Box::new(incident);
        match self {
            Self::Detected => Topic::Detected { incident },
            Self::Escalated => Topic::Escalated { incident },
            Self::Reminder => Topic::Reminder { incident },
            Self::Recovered => Topic::Recovered { incident },
        }
    }
}
