//! What a daemon could know of the notices that others, or its own earlier runs, had sent.

use std::time::Duration;

use jiff::Timestamp;

use super::Checker;
use super::evidence::seconds;
use crate::history::{At, Fault, Span};

/// A daemon tries a failed store again within this time.
const RETRIED_WITHIN: Duration = seconds(2);
/// The longest that a daemon waits for a shared store before it speaks for itself.
const STORE_TIMEOUT: Duration = seconds(10);

impl Checker<'_> {
    /// Whether a notice that arrived `at` went without the record of the others, or left none.
    pub(super) fn is_untracked(&self, at: At) -> bool {
        self.is_lost(at) || self.is_out_of_touch(at)
    }

    /// Whether the store was failing `at`, and a daemon ended before it worked again.
    pub(super) fn is_lost(&self, at: At) -> bool {
        let failing = self.failing_from(at);
        failing.is_some_and(|it| self.history.restarts(it).any(|down| down.to > at))
    }

    /// Whether a daemon had been unable to read the store, since it started or beside another.
    pub(super) fn is_out_of_touch(&self, at: At) -> bool {
        let mut starts = self.history.restarts(Span::new(At::ZERO, at)).map(|down| down.to);
        self.is_cut_off(at)
            || starts.any(|start| self.failing_from(start).is_some_and(|it| it.holds(at)))
    }

    /// Whether there are two daemons, and their store had just failed.
    pub(super) fn is_cut_off(&self, at: At) -> bool {
        let lately = self.history.and_awake_before(Span::moment(at), STORE_TIMEOUT);
        self.scenario.daemons > 1 && self.history.store_faltered(lately)
    }

    /// If the store was failing `at`, the time until a daemon would have found it working.
    fn failing_from(&self, at: At) -> Option<Span> {
        let history = self.history;
        let began = history.and_awake_before(Span::moment(at), RETRIED_WITHIN);
        let mut failing = None;
        for call in history.faults(|it| *it == Fault::StoreCall) {
            let so_far = failing.unwrap_or(began);
            if call.meets(so_far) {
                let retried = history.awake_after(call.to, RETRIED_WITHIN);
                failing = Some(Span::new(began.from, retried.max(so_far.to)));
            }
        }
        failing
    }

    /// The moments up to `until` at which a machine's clock may have said `time`.
    pub(super) fn moments_of(&self, time: Timestamp, until: At) -> impl Iterator<Item = At> {
        let shown = time.duration_since(self.scenario.brokers[0].plugin.trading_time);
        let when_wrong = self.history.faults.iter().filter_map(move |(wrong, fault)| {
            let Fault::WrongClock(error) = fault else { return None };
            At::try_from(shown - *error).ok().filter(|&at| wrong.holds(at))
        });
        At::try_from(shown).into_iter().chain(when_wrong).filter(move |&at| at <= until)
    }
}
