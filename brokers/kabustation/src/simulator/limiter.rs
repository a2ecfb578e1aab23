//! The app's rate limits, at their harshest reading: one refusal silences every group.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;

use super::{Code, TOO_MANY_CALLS};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Order,
    Wallet,
    Info,
    Register,
}

#[derive(Default)]
pub struct Limiter {
    pub lifted: bool,
    last_second: VecDeque<(Timestamp, Group)>,
    refused_at: Option<Timestamp>,
}

impl Limiter {
    pub fn admit(&mut self, now: Timestamp, group: Option<Group>) -> Result<(), Code> {
        let Some(group) = group.filter(|_| !self.lifted) else { return Ok(()) };
        let recent = |then| between(then, now) < SECOND;
        self.last_second.retain(|&(then, _)| recent(then));
        let calls = self.last_second.iter().filter(|&&(_, other)| other == group).count();
        let most = if group == Group::Order { 5 } else { 10 };
        if calls >= most || self.refused_at.is_some_and(recent) {
            self.refused_at = Some(now);
            return Err(TOO_MANY_CALLS);
        }
        self.last_second.push_back((now, group));
        Ok(())
    }
}
