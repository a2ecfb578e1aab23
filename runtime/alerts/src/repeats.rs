//! Suppresses repeats.
//!
//! The first is told at once, and the next after a quiet time carries their count.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use mamori_core::Action;
use mamori_core::notice::{JobNews, OrderNote, Topic};
use mamori_core::status::ExitState;
use tokio::time::Instant;

use crate::moment::Moment;
use crate::services::make_room;
use crate::settings::AlertSettings;

const MOST_SUBJECTS: usize = 1024;
/// The quiet time of routine news when reminders are off.
const DAILY: Duration = Duration::from_hours(24);

/// What makes two topics the same news.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    ExitFailed {
        broker: String,
        symbol: Option<String>,
        /// A failed cancel or stop must not hide a failed close.
        cancels: bool,
        closes_now: bool,
        /// Nor must one close of everything hide another that leaves other positions open.
        left_open: Vec<String>,
    },
    PassedInDoubt {
        broker: String,
        symbol: Option<String>,
    },
    /// An accepted exit came to nothing, as each of a bot's retries may.
    ExitEnded {
        broker: String,
        symbol: Option<String>,
        stop: bool,
    },
    /// An exit was answered with the order of this id.
    ExitReplayed(String),
    StillResting {
        broker: String,
        resting: String,
    },
    Unguarded {
        broker: String,
    },
    Job(String),
}

impl Subject {
    fn failure_of(exit: &OrderNote) -> Self {
        Self::ExitFailed {
            broker: exit.broker.clone(),
            symbol: exit.symbol.clone(),
            cancels: exit.action == Action::Cancel,
            closes_now: exit.closes() && !exit.is_stop(),
            left_open: exit.symbols_left_open().to_vec(),
        }
    }
}

struct LastTold {
    quiet_until: Instant,
    held: u32,
    /// A job that goes wrong in a new way is news.
    job_news: Option<Discriminant<JobNews>>,
}

pub(crate) struct RepeatSuppressor {
    urgent: Duration,
    routine: Duration,
    recent: BTreeMap<Subject, LastTold>,
}

impl RepeatSuppressor {
    pub fn new(settings: &AlertSettings) -> Self {
        let routine = settings.remind.unwrap_or(DAILY);
        Self { urgent: settings.window, routine, recent: BTreeMap::new() }
    }

    pub fn reconfigure(&mut self, settings: &AlertSettings) {
        *self = Self { recent: std::mem::take(&mut self.recent), ..Self::new(settings) };
    }

    /// Once an exit has been accepted, the failure of another is news again.
    pub fn accepted(&mut self, order: &OrderNote) {
        if order.exit {
            self.recent.remove(&Subject::failure_of(order));
        }
        if order.left_open.is_some() {
            self.recent.retain(|subject, _| {
                !matches!(subject, Subject::ExitFailed { broker, left_open, .. }
                    if *broker == order.broker && !left_open.is_empty())
            });
        }
    }

    /// `None` if the topic is held back; otherwise how many like it were.
    pub fn admit(&mut self, topic: &Topic, now: Moment) -> Option<u32> {
        let mut job_news = None;
        let (subject, quiet) = match topic {
            Topic::ExitFailed { order, .. } => (Subject::failure_of(order), self.urgent),
            Topic::ExitFollowed {
                order,
                stop,
                state: ExitState::Rejected | ExitState::Unfilled,
            } => {
                let (broker, symbol) = (order.broker.clone(), order.symbol.clone());
                (Subject::ExitEnded { broker, symbol, stop: *stop }, self.urgent)
            }
            Topic::PassedInDoubt { order } => {
                let (broker, symbol) = (order.broker.clone(), order.symbol.clone());
                (Subject::PassedInDoubt { broker, symbol }, self.urgent)
            }
            Topic::ExitReplayed { order, .. } => {
                (Subject::ExitReplayed(order.id.clone()), self.urgent)
            }
            Topic::StillResting { order, resting } => {
                let (broker, resting) = (order.broker.clone(), resting.clone());
                (Subject::StillResting { broker, resting }, self.urgent)
            }
            Topic::Unguarded { broker, .. } => {
                (Subject::Unguarded { broker: broker.clone() }, self.routine)
            }
            Topic::Job { job, news: JobNews::Recovered, .. } => {
                // After good news, bad news is new again.
                self.recent.remove(&Subject::Job(job.clone()));
                return Some(0);
            }
            Topic::Job { job, news, .. } => {
                job_news = Some(discriminant(news));
                (Subject::Job(job.clone()), self.routine)
            }
            _ => return Some(0),
        };
        let held = match self.recent.get_mut(&subject) {
            Some(last) if last.job_news != job_news => 0,
            Some(last) if now.steady < last.quiet_until => {
                last.held = last.held.saturating_add(1);
                return None;
            }
            Some(last) => last.held,
            None => {
                make_room(&mut self.recent, MOST_SUBJECTS, |last| last.quiet_until);
                0
            }
        };
        self.recent.insert(subject, LastTold { quiet_until: now.plus(quiet), held: 0, job_news });
        Some(held)
    }
}
