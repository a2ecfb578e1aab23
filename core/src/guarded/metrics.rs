//! Counts of what the guard has done since it started.

use std::time::Duration;

use crate::Lane;

/// The upper bounds of the latency buckets, in seconds.
pub const LATENCY_BUCKETS: [f64; 11] =
    [0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

/// One broker's counts.
#[derive(Clone, Debug, Default)]
pub struct Metrics([LaneMetrics; 3]);

/// One lane's counts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LaneMetrics {
    /// Tries that were sent, probes and searches included.
    pub sent: u64,
    /// Of those, how many failed. A rejection is not a failure.
    pub failed: u64,
    /// Of those, how many were retries.
    pub retries: u64,
    /// Calls that were refused without a try.
    pub refused: u64,
    /// The time that all tries took.
    pub latency_sum: Duration,
    /// How many tries took no longer than each of [`LATENCY_BUCKETS`].
    pub latency_buckets: [u64; LATENCY_BUCKETS.len()],
}

impl Metrics {
    /// The counts of one lane.
    pub fn lane(&self, lane: Lane) -> &LaneMetrics {
        &self.0[lane as usize]
    }

    pub(super) fn lane_mut(&mut self, lane: Lane) -> &mut LaneMetrics {
        &mut self.0[lane as usize]
    }
}

impl LaneMetrics {
    pub(super) fn count_try(&mut self, took: Duration, failed: bool, retry: bool) {
        self.sent += 1;
        self.failed += u64::from(failed);
        self.retries += u64::from(retry);
        self.latency_sum += took;
        let first = LATENCY_BUCKETS.partition_point(|&bound| bound < took.as_secs_f64());
        self.latency_buckets[first..].iter_mut().for_each(|count| *count += 1);
    }
}
