//! What the broker received.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use crate::{Call, Mishap};

const LOG_LIMIT: usize = 10_000;

/// One call that reached the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Received {
    /// When it arrived.
    pub at: Timestamp,
    /// What it was.
    #[serde(flatten)]
    pub call: Call,
    /// Whether a script hit it.
    pub faulted: bool,
    /// With what.
    #[serde(skip)]
    pub mishap: Option<Mishap>,
}

/// How many calls were made. The first four fields count those that reached the broker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// All calls.
    pub calls: u64,
    /// Orders, amendments, cancels and transfers.
    pub writes: u64,
    /// Calls that a script hit.
    pub faulted: u64,
    /// Calls by endpoint.
    pub endpoints: BTreeMap<&'static str, u64>,
    /// Calls that were refused a connection. A socket that is not listening cannot count them.
    pub refused: u64,
    /// Calls that were sent and never arrived.
    pub lost: u64,
}

impl Counts {
    /// The calls to one endpoint.
    pub fn of(&self, endpoint: &str) -> u64 {
        self.endpoints.get(endpoint).copied().unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Log {
    pub counts: Counts,
    pub latest: VecDeque<Received>,
}

impl Log {
    pub fn record(&mut self, at: Timestamp, call: Call, mishap: Option<Mishap>) {
        match mishap {
            Some(Mishap::Refuse) => self.counts.refused += 1,
            Some(Mishap::NeverArrives) => self.counts.lost += 1,
            _ => {
                self.counts.calls += 1;
                self.counts.writes += u64::from(call.write);
                self.counts.faulted += u64::from(mishap.is_some());
                *self.counts.endpoints.entry(call.endpoint).or_default() += 1;
                if self.latest.len() == LOG_LIMIT {
                    self.latest.pop_front();
                }
                self.latest.push_back(Received { at, call, faulted: mishap.is_some(), mishap });
            }
        }
    }
}
