//! A service's counts for the last hour.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;

use super::ServiceCounts;
use crate::orders::Moment;

const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

/// Counts by the minute, the latest first.
#[derive(Debug, Default)]
pub struct Tally(VecDeque<(Moment, ServiceCounts)>);

impl Tally {
    /// The counts of the present minute.
    pub fn at(&mut self, now: Moment) -> &mut ServiceCounts {
        if self.0.front().is_none_or(|&(start, _)| now.since(start) >= MINUTE) {
            self.0.truncate(59);
            self.0.push_front((now, ServiceCounts::default()));
        }
        &mut self.0[0].1
    }

    /// The minutes of the hour that ends with the latest.
    pub fn saved(&self) -> Vec<(Timestamp, ServiceCounts)> {
        let Some(&(latest, _)) = self.0.front() else { return Vec::new() };
        let recent = self.0.iter().filter(|&&(start, _)| latest.since(start) < HOUR);
        recent.map(|&(start, counts)| (start.wall, counts)).collect()
    }

    /// The last run's minutes come before any of this one's.
    pub fn restore(&mut self, saved: Vec<(Timestamp, ServiceCounts)>, now: Moment) {
        self.0.extend(saved.into_iter().map(|(start, counts)| (now.recall(start), counts)));
    }

    pub fn last_hour(&self, now: Moment) -> ServiceCounts {
        let recent = self.0.iter().filter(|&&(start, _)| now.since(start) < HOUR);
        recent.fold(ServiceCounts::default(), |sum, (_, minute)| ServiceCounts {
            calls: sum.calls + minute.calls,
            entries: sum.entries + minute.entries,
            exits: sum.exits + minute.exits,
            refusals: sum.refusals + minute.refusals,
        })
    }
}
