//! The codes of login links. Each works once, and none outlives the daemon.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::after;
use subtle::ConstantTimeEq;

/// The most that wait to be used. One more ends the oldest.
const MOST_LINKS: usize = 64;
const LIFETIME: Duration = Duration::from_mins(5);

/// Each code with the time at which it expires, oldest first.
#[derive(Default)]
pub struct LoginLinks(Vec<(String, Timestamp)>);

impl LoginLinks {
    /// Adds a code, and says when it expires.
    pub fn add(&mut self, code: String, now: Timestamp) -> Timestamp {
        if self.0.len() >= MOST_LINKS {
            self.0.remove(0);
        }
        let expires_at = after(now, LIFETIME);
        self.0.push((code, expires_at));
        expires_at
    }

    /// Uses a code up. False if it was not valid.
    pub fn spend(&mut self, offered: &str, now: Timestamp) -> bool {
        self.0.retain(|(_, expires_at)| now < *expires_at);
        let matches = |(code, _): &(String, _)| code.as_bytes().ct_eq(offered.as_bytes()).into();
        self.0.iter().position(matches).map(|index| self.0.remove(index)).is_some()
    }
}
