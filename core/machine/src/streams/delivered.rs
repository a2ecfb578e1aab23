//! The order events that have been delivered, so that none comes twice.

use std::collections::{BTreeMap, VecDeque};

const MOST_KEYS: usize = 16_384;

#[derive(Debug, Default)]
pub(super) struct Delivered {
    /// Each key, and whether it has come live.
    keys: BTreeMap<String, bool>,
    keys_by_age: VecDeque<String>,
}

impl Delivered {
    pub fn has(&self, key: &str) -> bool {
        self.keys.contains_key(key)
    }

    /// Notes an event, and says whether it is to be delivered.
    pub fn admit(&mut self, key: &str, is_live: bool) -> bool {
        if let Some(has_come_live) = self.keys.get_mut(key) {
            // Some brokers' events have no ids, so two live ones can share a key.
            return is_live && std::mem::replace(has_come_live, true);
        }
        self.keys.insert(key.to_owned(), is_live);
        self.keys_by_age.push_back(key.to_owned());
        for oldest in self.keys_by_age.drain(..self.keys_by_age.len().saturating_sub(MOST_KEYS)) {
            self.keys.remove(&oldest);
        }
        true
    }
}
