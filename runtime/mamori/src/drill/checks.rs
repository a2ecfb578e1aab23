//! What a run expects, and how it ends.

use std::fmt::Display;
use std::ops::RangeInclusive;

use mamori_core::status::Entries;

use super::rig::Rig;
use super::{Check, words};

/// A run fails on a missed check, or with a reason of its own.
pub type RunResult = Result<(), String>;

impl Rig<'_> {
    /// Records whether `found` is what was `expected`.
    pub fn expect(&self, what: String, expected: impl Display, found: impl Display) {
        let (expected, found) = (expected.to_string(), found.to_string());
        self.record(Check { what, passed: expected == found, expected, found });
    }

    /// Records whether entries are allowed or stopped as `expected`. A plain API has none.
    pub fn expect_entries(&self, what: String, expected: Entries) {
        if !self.subject.is_plain_api() {
            let found = words::entries(self.language, self.broker.status().entries);
            self.expect(what, words::entries(self.language, expected), found);
        }
    }

    /// Records whether a count is in its `expected` range.
    pub fn expect_count(&self, what: String, expected: RangeInclusive<u64>, found: u64) {
        let (passed, (least, most)) = (expected.contains(&found), expected.into_inner());
        let expected = match (least, most) {
            _ if least == most => least.to_string(),
            (_, u64::MAX) => say!(self.language, "at least {least}", "{least} 以上"),
            (0, _) => say!(self.language, "at most {most}", "{most} 以下"),
            _ => say!(self.language, "{least} to {most}", "{least}〜{most}"),
        };
        self.record(Check { what, expected, found: found.to_string(), passed });
    }
}
