//! Entries far beyond a service's habit. They are told of and never refused, since only a person
//! knows a loop from a busy day.

use std::time::Duration;

use jiff::Timestamp;
use mamori_model::notice::ServiceNews;
use mamori_model::time::between;
use serde::{Deserialize, Serialize};

use super::ServiceConcern;
use crate::orders::Moment;

/// Entries are counted in slots of this length.
const SLOT: Duration = Duration::from_mins(5);
/// A burst is this many times the habit in one slot, and no fewer than [`SMALLEST_BURST`].
const FAR_BEYOND: u32 = 5;
const SMALLEST_BURST: u32 = 50;
/// How long one burst is news.
const BURST_LASTS: Duration = Duration::from_hours(1);
/// A habit that has not been matched for this long is halved. A monthly rebalance keeps its own.
const HABIT_LASTS: Duration = Duration::from_hours(35 * 24);

/// A service's busiest slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habit {
    entries: u32,
    at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    start: Moment,
    entries: u32,
    /// Those that came outside a burst, so that one loop does not hide the next.
    ordinary: u32,
}

#[derive(Debug, Default)]
pub struct Bursts {
    habit: Habit,
    /// The slots that are not yet habit. A loop that starts late in one is caught in the next.
    recent: Vec<Slot>,
    /// When the last burst was told, and the most entries in one of its slots.
    burst: Option<(Moment, u32)>,
}

impl Bursts {
    pub fn count(&mut self, now: Moment) -> Option<ServiceNews> {
        if self.recent.last().is_none_or(|slot| now.since(slot.start) >= SLOT) {
            for slot in self.recent.extract_if(.., |slot| now.since(slot.start) >= 2 * SLOT) {
                self.habit = self.habit.with(slot);
            }
            self.recent.push(Slot { start: now, entries: 0, ordinary: 0 });
        }
        let slot = self.recent.last_mut()?;
        slot.entries = slot.entries.saturating_add(1);
        if let Some((told, most)) = &mut self.burst
            && now.since(*told) < BURST_LASTS
        {
            *most = slot.entries.max(*most);
            return None;
        }
        slot.ordinary = slot.ordinary.saturating_add(1);
        if slot.entries < self.habit.entries.saturating_mul(FAR_BEYOND).max(SMALLEST_BURST) {
            return None;
        }
        self.burst = Some((now, slot.entries));
        let within = now.since(slot.start);
        Some(ServiceNews::Burst { entries: slot.entries, within, habit: self.habit.entries })
    }

    pub fn concern(&self, now: Moment) -> Option<ServiceConcern> {
        let (told, entries) = self.burst?;
        (now.since(told) < BURST_LASTS).then_some(ServiceConcern::Burst { entries })
    }

    /// The habit, as it will be once the recent slots are part of it.
    pub fn habit_to_save(&self) -> Habit {
        self.recent.iter().copied().fold(self.habit, Habit::with)
    }

    pub fn burst_to_save(&self) -> Option<(Timestamp, u32)> {
        self.burst.map(|(told, entries)| (told.wall, entries))
    }

    pub fn restore(&mut self, habit: Habit, burst: Option<(Timestamp, u32)>, now: Moment) {
        self.burst = self.burst.or(burst.map(|(told, entries)| (now.recall(told), entries)));
        if habit.entries > self.habit.entries {
            self.habit = habit;
        }
    }
}

impl Habit {
    fn with(self, slot: Slot) -> Self {
        let at = slot.start.wall;
        if between(self.at, at) >= HABIT_LASTS {
            return Self { entries: slot.ordinary.max(self.entries / 2), at };
        }
        if slot.ordinary >= self.entries { Self { entries: slot.ordinary, at } } else { self }
    }
}
