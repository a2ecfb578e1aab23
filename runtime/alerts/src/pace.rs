//! How many messages about one broker may go, and how soon.
//!
//! Four may go in any ten minutes: news of its orders and of the jobs and bots that fail with
//! it, and word that its outage now needs a person. An outage's alert and its recovery notice are
//! never held back, and make that six.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::after;
use serde::{Deserialize, Serialize};

/// The time in which messages are counted: ten minutes, and a margin for one that is slow to leave.
pub(crate) const PERIOD: Duration = Duration::from_secs(615);
const MOST_IN_PERIOD: usize = 4;
/// The time between messages. It spreads the four evenly, with the last inside the ten minutes.
const GAP: Duration = Duration::from_secs(190);
/// The least time after the first message. The second goes early if the news has stopped coming.
const FIRST_GAP: Duration = Duration::from_secs(30);

/// When the latest messages went. Each has an id, so that one known from two sources counts once.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pace(BTreeMap<String, Timestamp>);

impl Pace {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn record(&mut self, id: &str, at: Timestamp) {
        self.0.entry(id.to_owned()).or_insert(at);
    }

    /// Adds the messages of `other`, and says whether any was new.
    pub fn merge(&mut self, other: &Self) -> bool {
        let known = self.len();
        other.0.iter().for_each(|(id, &at)| self.record(id, at));
        self.len() > known
    }

    /// Like [`Self::merge`], but the times of `other` are the better ones.
    pub fn correct(&mut self, other: &Self) -> bool {
        let known = self.len();
        self.0.extend(other.0.clone());
        self.len() > known
    }

    /// The same, with its times on another clock.
    pub fn retimed(&self, convert: impl Fn(Timestamp) -> Timestamp) -> Self {
        Self(self.0.iter().map(|(id, &at)| (id.clone(), convert(at))).collect())
    }

    /// Those that went less than `time` before `now`.
    pub fn within(&self, time: Duration, now: Timestamp) -> Self {
        let mut recent = self.clone();
        recent.0.retain(|_, at| now < after(*at, time));
        recent
    }

    /// When the next message would be within the limit.
    pub fn room_at(&self) -> Timestamp {
        self.latest().get(MOST_IN_PERIOD - 1).map_or(Timestamp::MIN, |&at| after(at, PERIOD))
    }

    /// When the gap after the last message ends. The first ends early if the news has stopped by
    /// `lull_at`, and a short `wait` shortens it further.
    pub fn gap_ends(&self, wait: Duration, lull_at: Timestamp) -> Option<Timestamp> {
        match self.latest()[..] {
            [] => None,
            [only] => Some(after(only, FIRST_GAP.min(wait)).max(lull_at).min(after(only, GAP))),
            [last, ..] => Some(after(last, GAP)),
        }
    }

    /// When the last message no longer counts.
    pub fn ends(&self) -> Timestamp {
        self.latest().first().map_or(Timestamp::MIN, |&at| after(at, PERIOD))
    }

    /// Forgets what bears on no later message. After a whole period without one, that is all.
    pub fn forget_old(&mut self, now: Timestamp) {
        if self.ends() <= now {
            self.0.clear();
        } else if let Some(&oldest) = self.latest().get(MOST_IN_PERIOD - 1) {
            self.0.retain(|_, at| oldest <= *at || now < after(*at, PERIOD));
        }
    }

    /// The newest first.
    fn latest(&self) -> Vec<Timestamp> {
        let mut times: Vec<_> = self.0.values().copied().collect();
        times.sort_unstable_by(|one, other| other.cmp(one));
        times
    }
}
