//! `max_entries`: at most so many entries in any stretch of that length.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use mamori_model::Hazard;
use mamori_model::notice::ServiceNews;
use serde::{Deserialize, Serialize};

use super::ServiceConcern;
use crate::orders::Moment;

/// Refusals with less than this between them are one piece of news.
const QUIET: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub struct EntryLimit {
    entries: u32,
    per: Duration,
    /// When the latest `entries` were sent, the oldest first.
    sent: VecDeque<Moment>,
    last_refusal: Option<Moment>,
}

/// The last refusal, and the limit that it was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedRefusal {
    at: Timestamp,
    entries: u32,
    per: Duration,
}

impl EntryLimit {
    pub fn new((entries, per): (u32, Duration)) -> Self {
        Self { entries, per, sent: VecDeque::new(), last_refusal: None }
    }

    /// The same count under another limit.
    pub fn changed_to(mut self, (entries, per): (u32, Duration)) -> Self {
        if (entries, per) != (self.entries, self.per) {
            self.last_refusal = None;
        }
        self.sent.drain(..self.sent.len().saturating_sub(entries as usize));
        Self { entries, per, ..self }
    }

    pub fn hazard(&self, now: Moment) -> Option<Hazard> {
        let is_recent = |&sent: &Moment| now.since(sent) < self.per;
        let is_spent = self.is_full() && self.sent.front().is_none_or(is_recent);
        is_spent.then_some(Hazard::EntryLimit { entries: self.entries, per: self.per })
    }

    pub fn count(&mut self, now: Moment) {
        if self.is_full() {
            self.sent.pop_front();
        }
        self.sent.push_back(now);
    }

    pub fn refused(&mut self, now: Moment) -> Option<ServiceNews> {
        let is_news = self.concern(now).is_none();
        self.last_refusal = Some(now);
        is_news.then_some(ServiceNews::Limited { entries: self.entries, per: self.per })
    }

    pub fn concern(&self, now: Moment) -> Option<ServiceConcern> {
        let lasts = now.since(self.last_refusal?) < QUIET || self.hazard(now).is_some();
        let seconds = self.per.as_secs().max(1);
        lasts.then_some(ServiceConcern::Limited { entries: self.entries, seconds })
    }

    pub fn saved(&self) -> Option<SavedRefusal> {
        Some(SavedRefusal { at: self.last_refusal?.wall, entries: self.entries, per: self.per })
    }

    pub fn sent_to_save(&self) -> Vec<Timestamp> {
        self.sent.iter().map(|sent| sent.wall).collect()
    }

    /// The entries of the last run come before any that this one has counted.
    pub fn restore_sent(&mut self, earlier: &[Timestamp], now: Moment) {
        let since = std::mem::take(&mut self.sent);
        earlier.iter().map(|&at| now.recall(at)).chain(since).for_each(|sent| self.count(sent));
    }

    /// A person who has changed the limit has seen to its refusals.
    pub fn restore(&mut self, saved: SavedRefusal, now: Moment) {
        if (saved.entries, saved.per) == (self.entries, self.per) {
            self.last_refusal.get_or_insert(now.recall(saved.at));
        }
    }

    fn is_full(&self) -> bool {
        self.sent.len() >= self.entries as usize
    }
}
