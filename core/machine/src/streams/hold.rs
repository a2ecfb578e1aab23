//! The order events that wait until none before them is missing, and the order that they then go in.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Instant;

use jiff::Timestamp;
use mamori_model::stream::{Item, OrderEvent};

use super::bots::Origin;
use super::order_item::{event_of, fill_of, time_of};
use super::tally::Tally;

#[derive(Debug, Default)]
pub(super) struct Hold {
    /// Each with the time at which it came.
    pub live: Vec<(Item, Timestamp)>,
    /// What was read back. Some of it may have come live too.
    pub missed: Vec<Item>,
    pub needs_read: bool,
    /// Until when the link may have lost anything, if it has had a gap.
    pub gap_ended: Option<Instant>,
    pub until: Option<Instant>,
    /// The last read that found a fill of which nothing was known.
    last_find: Option<RangeInclusive<Instant>>,
}

impl Hold {
    pub fn until(until: Instant) -> Self {
        Self { until: Some(until), ..Self::default() }
    }

    pub fn live_items(&self) -> impl Iterator<Item = &Item> {
        self.live.iter().map(|(item, _)| item)
    }

    /// Takes in what a `read` has found.
    pub fn add_missed(&mut self, mut items: Vec<Item>, read: RangeInclusive<Instant>) {
        let known = keys(self.live_items().chain(&self.missed));
        if items.iter().filter_map(fill_of).any(|fill| !known.contains(&fill.key)) {
            self.last_find = Some(read);
        }
        // The later read comes first, since it has more of the events that share a time.
        let found = keys(&items);
        self.missed.retain(|item| event_of(item).is_some_and(|it| !found.contains(&it.key)));
        items.append(&mut self.missed);
        self.missed = items;
        self.needs_read = false;
    }

    /// The fills that were read back, and have not come live.
    pub fn lost_fills(&self) -> impl Iterator<Item = &OrderEvent> {
        let live = keys(self.live_items());
        self.missed.iter().filter_map(fill_of).filter(move |fill| !live.contains(&fill.key))
    }

    /// A link that has lost one fill may have lost others until that was found, as in a gap.
    pub fn is_accounted_for(&self, tally: &Tally) -> bool {
        !self.needs_read
            && self.gap_ended.is_none_or(|ended| tally.accounts_for(ended))
            && (self.last_find.as_ref().is_none_or(|read| tally.lists_all(read))
                || self.lost_fills().next().is_none())
    }

    /// The live items keep their order, and one that was also read back goes as it came.
    pub fn in_order(self) -> Vec<(Item, Origin)> {
        let came_live = keys(self.live_items());
        // Some events have only the time at which they came, which is late on a slow link. So what
        // is listed or happened after a live fill waits for that fill, whatever those times say.
        let mut awaited = keys(self.live_items().filter(|item| fill_of(item).is_some()));
        let Self { live, mut missed, .. } = self;
        let has_come =
            |item: &Item| event_of(item).is_some_and(|event| came_live.contains(&event.key));
        missed.retain(|item| fill_of(item).is_some() || !has_come(item));
        missed.sort_by_key(time_of);
        let as_missed = |item: Item| {
            let at = time_of(&item).filter(|_| !has_come(&item))?;
            Some((item, Origin::Missed(at)))
        };
        let (mut missed, mut all) = (VecDeque::from(missed), Vec::new());
        let mut fill_times: VecDeque<_> =
            live.iter().filter_map(|(item, _)| Some(fill_of(item)?.at)).collect();
        for (item, came) in live {
            // An item with no time of its own says nothing of which came first.
            let goes_first = |it: &mut Item| {
                time_of(it) <= time_of(&item)
                    && fill_times.front().is_none_or(|&next| time_of(it) <= Some(next))
                    && event_of(it).is_none_or(|event| !awaited.contains(&event.key))
            };
            while let Some(first) = missed.pop_front_if(goes_first) {
                all.extend(as_missed(first));
            }
            if let Some(fill) = fill_of(&item) {
                awaited.remove(&fill.key);
                fill_times.pop_front();
            }
            all.push((item, Origin::Held(came)));
        }
        all.extend(missed.into_iter().filter_map(as_missed));
        all
    }
}

fn keys<'a>(items: impl IntoIterator<Item = &'a Item>) -> BTreeSet<String> {
    items.into_iter().filter_map(event_of).map(|event| event.key.clone()).collect()
}
