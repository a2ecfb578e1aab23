//! What waits to be written to one bot. It is bounded, so that no bot slows another.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use mamori_model::Fault;
use mamori_model::stream::{Item, ItemKind, Topics};

/// A bot that is further behind than this skips to the latest prices.
const BEHIND: Duration = Duration::from_secs(1);
/// The longest wait of a tick in a large backlog.
const STALE: Duration = Duration::from_secs(4);
/// A backlog that a direct link's buffers would hold, so that the broker would not cut the bot off.
const SMALL_BACKLOG: usize = 1 << 20;
/// The longest wait of a tick in a small one. Many bots stop reading while they place an order.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Skipping reads the whole queue, so it is not done for each item.
const SKIP_EVERY: Duration = Duration::from_millis(200);
const MOST_BYTES: usize = 16 << 20;
/// About what an item or a topic takes besides its text.
const OVERHEAD: usize = 160;

/// An item that all of its bots share.
#[derive(Debug)]
pub struct SharedItem {
    /// The item.
    pub item: Item,
    /// Whether it was missed, and has been read back.
    pub was_missed: bool,
    /// Its body in the other codec, once a bot has needed that.
    pub converted: OnceLock<Option<Bytes>>,
}

impl SharedItem {
    pub(super) fn new(item: Item, was_missed: bool) -> Arc<Self> {
        // A slice would keep the whole of the link's read buffer for as long as it waits.
        let item = Item { body: Bytes::copy_from_slice(&item.body), ..item };
        Arc::new(Self { item, was_missed, converted: OnceLock::new() })
    }
}

/// Something for a bot.
#[derive(Clone, Debug)]
pub enum Outgoing {
    /// An item that it subscribed to.
    Item(Arc<SharedItem>),
    /// Its change is made, and these are all of its topics.
    Subscribed(Topics),
    /// Its change was turned down.
    Rejected(Box<Fault>),
}

impl Outgoing {
    fn size(&self) -> usize {
        match self {
            Self::Item(shared) => OVERHEAD + shared.item.body.len(),
            Self::Subscribed(topics) => OVERHEAD * (1 + topics.len()),
            Self::Rejected(_) => OVERHEAD * 4,
        }
    }

    fn is_of(&self, kind: &ItemKind) -> bool {
        matches!(self, Self::Item(shared) if shared.item.kind == *kind)
    }
}

/// Why a bot is served no longer.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// The feed cannot be had.
    Unavailable(Box<Fault>),
    /// It reads too slowly.
    TooSlow,
    /// It has to connect again, and read for itself what it may have missed.
    Dropped,
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    queue: VecDeque<(Instant, Outgoing)>,
    bytes: usize,
    skipped_at: Option<Instant>,
}

/// The bot has to be cut off.
#[derive(Debug)]
pub(super) struct TooSlow;

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, now: Instant, outgoing: Outgoing) {
        self.bytes += outgoing.size();
        self.queue.push_back((now, outgoing));
    }

    /// Takes up to `room` items, and the answers among and after them.
    pub fn take(&mut self, mut room: usize, taken: &mut Vec<Outgoing>) {
        let is_item = |outgoing: &Outgoing| matches!(outgoing, Outgoing::Item(_));
        while let Some((_, next)) = self.queue.pop_front_if(|(_, next)| room > 0 || !is_item(next))
        {
            room -= usize::from(is_item(&next));
            self.bytes -= next.size();
            taken.push(next);
        }
    }

    /// Keeps a bot that is behind within the limits, and gives the number of items that it skips.
    pub fn catch_up(&mut self, now: Instant) -> Result<u64, TooSlow> {
        let is_behind = self.queue.front().is_some_and(|(since, _)| now - *since > BEHIND);
        let is_due = is_behind && self.skipped_at.is_none_or(|last| now - last >= SKIP_EVERY);
        let is_full = self.bytes > MOST_BYTES;
        if !is_due && !is_full {
            return Ok(0);
        }
        self.skipped_at = Some(now);
        let skipped = self.skip_to_latest();
        let oldest_tick = self.queue.iter().find(|(_, outgoing)| outgoing.is_of(&ItemKind::Tick));
        let longest = if self.bytes > SMALL_BACKLOG { STALE } else { LONGEST_PAUSE };
        let is_stale = oldest_tick.is_some_and(|(since, _)| now - *since > longest);
        if is_full && self.bytes > MOST_BYTES / 2 {
            *self = Self::default();
            return Err(TooSlow);
        }
        if is_stale { Err(TooSlow) } else { Ok(skipped) }
    }

    /// The latest of a topic takes the place of its first, so that a busy symbol still gets a turn.
    fn skip_to_latest(&mut self) -> u64 {
        let all = Vec::from(std::mem::take(&mut self.queue));
        let mut places = HashMap::new();
        for (since, outgoing) in &all {
            if let Outgoing::Item(shared) = outgoing
                && shared.item.kind == ItemKind::Latest
            {
                match places.entry(&shared.item.topic) {
                    Entry::Vacant(place) => _ = place.insert(self.queue.len()),
                    Entry::Occupied(place) => {
                        self.queue[*place.get()].1 = outgoing.clone();
                        continue;
                    }
                }
            }
            self.queue.push_back((*since, outgoing.clone()));
        }
        self.count_bytes();
        (all.len() - self.queue.len()) as u64
    }

    /// Leaves what is still worth writing to a socket that is about to be closed.
    pub fn drop_prices(&mut self) {
        self.queue.retain(|(_, it)| !it.is_of(&ItemKind::Latest) && !it.is_of(&ItemKind::Tick));
        self.count_bytes();
    }

    fn count_bytes(&mut self) {
        self.bytes = self.queue.iter().map(|(_, outgoing)| outgoing.size()).sum();
    }
}
