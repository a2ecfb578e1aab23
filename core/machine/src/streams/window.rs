//! How many items may be on their way to a bot.
//!
//! The system's buffers hold minutes of a slow bot's prices, where they could no longer be skipped.
//! So pings are sent among the items, and each answer shows how far the bot has read.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const SMALLEST: u64 = 4;
const FIRST: u64 = 16;
const LARGEST: u64 = 1 << 16;
/// A bot that answers within this can take more.
const QUICK: Duration = Duration::from_millis(500);
/// The window is what a bot reads in this time.
const SLOW: Duration = Duration::from_secs(1);
/// How often a window that has grown is tested, in case the bot has slowed down.
const TEST_EVERY: Duration = Duration::from_millis(250);
const MOST_PINGS: usize = 16;

/// The flow of items to one socket. A client that has never answered a ping is not held back.
#[derive(Debug)]
pub struct Window {
    size: u64,
    written: u64,
    /// How many items the bot is known to have read, once it has answered a ping.
    read: Option<u64>,
    was_full: bool,
    last_ping: Option<Ping>,
    unanswered: VecDeque<Ping>,
}

#[derive(Clone, Copy, Debug)]
struct Ping {
    sent: Instant,
    /// How many items were written before it.
    mark: u64,
    /// How many of them may have been unread.
    ahead: u64,
}

impl Default for Window {
    fn default() -> Self {
        let unanswered = VecDeque::new();
        Self { size: FIRST, written: 0, read: None, was_full: false, last_ping: None, unanswered }
    }
}

impl Window {
    /// How many items may be written now.
    pub fn room(&self, now: Instant) -> usize {
        match self.read {
            None => LARGEST as usize,
            Some(_) if self.unanswered.front().is_some_and(|ping| now - ping.sent > SLOW) => 0,
            Some(read) => self.size.saturating_sub(self.written - read) as usize,
        }
    }

    /// Counts items that have been written.
    pub fn wrote(&mut self, items: usize) {
        self.written += items as u64;
        self.was_full |= self.read.is_some_and(|read| self.written - read >= self.size);
    }

    /// The mark of a ping to send now, if one is due.
    pub fn ping(&mut self, now: Instant) -> Option<u64> {
        let is_due = self.last_ping.is_none_or(|last| {
            let since = self.written - last.mark;
            since >= self.size / 2
                || (since > 0 && self.size > FIRST && now - last.sent >= TEST_EVERY)
        });
        if !is_due || self.unanswered.len() >= MOST_PINGS {
            return None;
        }
        let ahead = self.written - self.read.unwrap_or(0);
        let ping = Ping { sent: now, mark: self.written, ahead };
        self.last_ping = Some(ping);
        self.unanswered.push_back(ping);
        Some(ping.mark)
    }

    /// Takes the answer to a ping. A client may answer only the latest of several.
    pub fn pong(&mut self, now: Instant, mark: u64) {
        let Some(place) = self.unanswered.iter().position(|ping| ping.mark == mark) else { return };
        let Some(ping) = self.unanswered.drain(..=place).next_back() else { return };
        self.read = Some(mark);
        let took = now - ping.sent;
        if took > SLOW {
            let rate = ping.ahead as f64 / took.div_duration_f64(SLOW);
            self.size = (rate as u64).clamp(SMALLEST, self.size);
        } else if std::mem::take(&mut self.was_full) && took < QUICK {
            self.size = LARGEST.min(self.size * 2);
        }
    }
}
