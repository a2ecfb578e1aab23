//! Keeps the changes of the list of symbols within the app's rate limit.
//!
//! The guard counts a bot's call once. Sharing the list can take several, a read can set one off,
//! and one too many costs every bot a second, orders included.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::capabilities::{LONG_SECOND, REGISTER_RATE};

/// When the latest calls left. They are made one at a time, under the list's lock.
#[derive(Default)]
pub struct ListPace(Mutex<VecDeque<Instant>>);

impl ListPace {
    /// Waits until one more call is within the limit, and counts it.
    pub async fn take_slot(&self) {
        let oldest = {
            let sent = self.0.lock();
            sent.front().copied().filter(|_| sent.len() >= REGISTER_RATE as usize)
        };
        if let Some(free) = oldest.map(|at| at + LONG_SECOND).filter(|&at| at > Instant::now()) {
            sleep_until(free).await;
        }
        let mut sent = self.0.lock();
        if oldest.is_some() {
            sent.pop_front();
        }
        sent.push_back(Instant::now());
    }
}
