//! Probes of a failing broker, checks of a healthy one, and the canary: one read at a time.

mod keep_alive;

use std::sync::Arc;
use std::time::Duration;

use mamori_machine::canary::Canary;
use mamori_machine::health::Failure;
use mamori_machine::queue::Priority;
use tokio::time::{Instant, timeout_at};

use super::Inner;
use super::settings::BrokerSettings;
use crate::clock::before;
use crate::guard::Circuit;
use crate::{Case, Cause, Endpoint, Fault, Lane};

const CHECK_EVERY: Duration = Duration::from_secs(60);
/// How often a trouble is looked at again, in case a maintenance window has ended.
const REVIEW_EVERY: Duration = Duration::from_secs(5);

/// For this long after a window, each review probes, so that a late opening is no overrun.
const JUST_AFTER_WINDOW: Duration = Duration::from_secs(60);

impl Inner {
    /// Begins its round again whenever a new setup calls for it. It never ends.
    pub(super) async fn monitor(self: Arc<Self>) {
        for lane in [Lane::Account, Lane::Quotes] {
            self.spawn(self.clone().keep_alive(lane));
        }
        let mut canary = Canary::default();
        loop {
            let settings = self.settings();
            tokio::select! {
                biased;
                () = self.monitor_outdated.notified() => {}
                () = self.monitor_under(&settings, &mut canary) => {}
            }
            let newer = self.settings();
            if newer.canary != settings.canary || newer.breaker.probe_every.is_none() {
                canary = Canary::default();
                self.health.lock().frozen = None;
                if self.has_reported() {
                    self.report(None);
                }
            }
        }
    }

    async fn monitor_under(self: &Arc<Self>, settings: &BrokerSettings, canary: &mut Canary) {
        let probing = settings.breaker.probe_every.is_some();
        let mut check_at = probing.then(Instant::now);
        let mut canary_at = check_at.filter(|_| settings.canary.is_some());
        // Until positions have been read, no exit can be told from an entry.
        let unread = || !self.capabilities().plain_api && !self.has_read_positions();
        let eager_until = Instant::now() + CHECK_EVERY;
        loop {
            let due = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now());
            let probe = self.next_probe();
            if let Some((_, lane)) = probe.filter(|&(at, _)| due(Some(at))) {
                if self.probe(lane).await && lane == Lane::Account && unread() {
                    check_at = Some(Instant::now());
                }
            } else if due(check_at) {
                self.check().await;
                let eager = unread() && Instant::now() < eager_until;
                check_at = Some(Instant::now() + if eager { REVIEW_EVERY } else { CHECK_EVERY });
            } else if let Some(symbol) = settings.canary.as_deref().filter(|_| due(canary_at)) {
                let rest = self.check_canary(canary, symbol).await;
                canary_at = Some(Instant::now() + rest);
            } else {
                let troubled = self.has_reported_trouble();
                let review = Instant::now() + if troubled { REVIEW_EVERY } else { CHECK_EVERY };
                let wake = [probe.map(|(at, _)| at), check_at, canary_at]
                    .into_iter()
                    .flatten()
                    .fold(review, Instant::min);
                if timeout_at(wake, self.monitor_wanted.notified()).await.is_ok() || !troubled {
                    continue;
                }
                self.health.lock().forget_idle(Instant::now().into());
                let now = self.clock.now();
                if !self.is_quiet_time(now) && self.is_quiet_time(before(now, JUST_AFTER_WINDOW)) {
                    self.health.lock().bring_probes_forward(Instant::now().into());
                    if self.next_probe().is_some_and(|(at, _)| due(Some(at))) {
                        continue;
                    }
                }
            }
            self.report(None);
        }
    }

    fn next_probe(&self) -> Option<(Instant, Lane)> {
        self.health.lock().next_probe().map(|(at, lane)| (at.into(), lane))
    }

    /// Probes one lane, and says whether it works.
    async fn probe(&self, lane: Lane) -> bool {
        let endpoints = &self.capabilities().endpoints;
        let like = if lane == Lane::Quotes { endpoints.quote } else { endpoints.balance };
        let endpoint = Endpoint { name: Case::PROBE, lane, ..like };
        // While a lane is down, entries wait for its probe, so the probe goes where they would.
        let blocks_entries = self.health.lock().hazard(Instant::now().into()).is_some()
            && self.health.lock().lane_fault(lane).is_some();
        let priority = if blocks_entries { Priority::Entry } else { Priority::Internal };
        let result = self
            .internal_read(endpoint, priority, self.timeout(&endpoint), async {
                self.api().probe(lane).await
            })
            .await;
        let mut health = self.health.lock();
        match result {
            Ok(Ok(())) => health.probe_succeeded(lane, Instant::now().into()),
            Ok(Err(failure)) => {
                health.probe_failed(lane, failure.without_reply(), Instant::now().into())
            }
            Err(_) => health.probe_skipped(lane, Instant::now().into()),
        }
        health.lane_fault(lane).is_none()
    }

    /// A search that gets no answer is as good as a failed check. It counts only as the first sign
    /// of trouble, and the probes say the rest.
    pub(super) fn search_timed_out(&self, lane: Lane, failure: &Failure) {
        let is_probed = self.settings().breaker.probe_every.is_some();
        let mut health = self.health.lock();
        if is_probed && failure.counts() && health.lane_fault(lane).is_none() {
            health.probe_failed(lane, failure.without_reply(), Instant::now().into());
            drop(health);
            self.report(None);
        }
    }

    /// Checks the lanes that seem healthy, so that a failure is found before a bot's call fails.
    async fn check(self: &Arc<Self>) {
        let seems_well = |lane| self.health.lock().lane_fault(lane).is_none();
        if !seems_well(Lane::Account) || !self.probe(Lane::Account).await {
            return;
        }
        if self.capabilities().plain_api {
            return;
        }
        self.refresh_positions().await;
        for lane in [Lane::Quotes, Lane::Orders] {
            if seems_well(lane) {
                self.probe(lane).await;
            }
        }
    }

    /// Reads the canary, and says when to read it again.
    async fn check_canary(&self, canary: &mut Canary, symbol: &str) -> Duration {
        let (endpoint, stale_after) =
            (self.capabilities().endpoints.quote, self.settings().stale_after);
        let usual = (stale_after / 4).clamp(Duration::from_secs(1), CHECK_EVERY);
        // Each look at the canary costs two reads, on top of the checks. If `stale_after` is too
        // short for mamori's own share of the limit, the canary reads at a bot's priority.
        let fits_own_share = self.queue.spacing(&endpoint) * 5 / 2 <= usual;
        let priority = if fits_own_share { Priority::Internal } else { Priority::Read };
        let lane_open =
            self.health.lock().circuit(Lane::Quotes, Instant::now().into()) == Circuit::Open;
        let quote = match lane_open {
            true => return usual,
            false => {
                self.internal_read(endpoint, priority, self.timeout(&endpoint), async {
                    self.api().quote(symbol).await
                })
                .await
            }
        };
        let still = match quote {
            Ok(Ok(quote)) => canary.is_unchanged(quote, Instant::now().into()),
            Ok(Err(failure)) if failure.fault.is_rejection() => {
                tracing::warn!(broker = %self.name, symbol, fault = %failure.fault, "the canary cannot be quoted");
                self.health.lock().frozen = None;
                return CHECK_EVERY;
            }
            _ => {
                canary.read_failed();
                return usual;
            }
        };
        let open = still && self.market_is_open(symbol, priority).await;
        let stale = still && canary.unchanged_for(open, Instant::now().into()) >= stale_after;
        let fault = || {
            Fault::refused(
                Cause::StaleData,
                format!("{symbol} has stopped moving in an open market"),
            )
        };
        let failure =
            stale.then(|| self.judge(&endpoint, fault())).filter(|failure| failure.counts());
        let mut health = self.health.lock();
        if failure.is_some() || !open {
            health.frozen = failure.map(|failure| (symbol.to_owned(), failure));
        }
        if still && !open { CHECK_EVERY.min(stale_after) } else { usual }
    }

    /// Whether the market is open. The broker's answer overrides the calendar.
    pub(super) async fn market_is_open(&self, symbol: &str, priority: Priority) -> bool {
        let endpoint = self.capabilities().endpoints.quote;
        let says = self
            .try_internal_read(endpoint, priority, async { self.api().market_open(symbol).await })
            .await
            .flatten();
        let capabilities = self.capabilities();
        let calendar = capabilities.market.calendar.as_ref();
        says.unwrap_or_else(|| calendar.is_none_or(|calendar| calendar.is_open(self.clock.now())))
    }
}
