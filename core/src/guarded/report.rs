//! Tells the observer of changes in the broker's health.

use mamori_machine::feed_health::FeedOutage;
use mamori_machine::health::Failure;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Inner;
use crate::event::{Event, Trouble};
use crate::notice::Doing;

/// What the observer has been told.
#[derive(Default)]
pub(super) struct Reports {
    /// Held while a report is made and delivered, so that reports arrive in order. Nothing else
    /// takes it, so the observer may ask the broker for its status.
    delivery: Mutex<()>,
    /// `None` until the first call or check has ended.
    last: Mutex<Option<Option<Trouble>>>,
}

impl Inner {
    /// Tells the observer how the broker is, if that has changed.
    pub(super) fn report(&self, retrying: Option<Doing>) {
        let _in_order = self.reports.delivery.lock();
        let (trouble, untested) = self.present_trouble(retrying);
        let before = self.reports.last.lock().replace(trouble.clone());
        if before.as_ref() == Some(&trouble) {
            return;
        }
        let broker = &*self.name;
        match &trouble {
            Some(trouble) => {
                let is_worse = before.flatten().is_none_or(|before| {
                    before.doing != trouble.doing && trouble.doing == Doing::CircuitOpen
                });
                if is_worse {
                    tracing::warn!(broker, fault = %trouble.fault, doing = ?trouble.doing, "broker is failing");
                }
                self.observer.observe(Event::Troubled { broker, trouble });
                self.report_listeners();
            }
            None => {
                tracing::info!(broker, "broker is healthy");
                self.observer.observe(Event::Healthy { broker, untested });
            }
        }
        self.monitor_wanted.notify_one();
    }

    /// Whether the first call or check has ended.
    pub(super) fn has_reported(&self) -> bool {
        self.reports.last.lock().is_some()
    }

    /// Whether the last report was of trouble.
    pub(super) fn has_reported_trouble(&self) -> bool {
        matches!(*self.reports.last.lock(), Some(Some(_)))
    }

    /// What is wrong now and, if nothing is, whether only probes say so.
    fn present_trouble(&self, retrying: Option<Doing>) -> (Option<Trouble>, bool) {
        let outages = self.feed_health.lock().outages();
        let feeds_untested = std::mem::take(&mut self.feed_health.lock().untested);
        let mut feeds: Vec<_> = outages.iter().map(|outage| self.describe_feeds(outage)).collect();
        let mut health = self.health.lock();
        let Some((failure, doing)) = health.worst_failure(Instant::now().into()) else {
            return match feeds.pop() {
                Some(last) => (Some(Trouble { others: feeds, ..last }), false),
                None => (None, std::mem::take(&mut health.untested) || feeds_untested),
            };
        };
        let doing = match doing {
            // The feeds' trouble is told as part of the broker's, which must not hide the pause.
            Doing::Watching if !feeds.is_empty() => Doing::EntriesPaused,
            Doing::Watching => retrying.unwrap_or(Doing::Watching),
            doing => doing,
        };
        let suspect = health.sole_suspect().map(str::to_owned);
        let worst = Trouble { suspect, ..self.describe(failure, doing) };
        let others = health
            .broken_endpoints()
            .map(|(name, failure)| self.describe(failure, Doing::EndpointPaused(name.to_owned())))
            .filter(|other| other.endpoint != worst.endpoint);
        (Some(Trouble { others: others.chain(feeds).collect(), ..worst }), false)
    }

    fn describe_feeds(&self, outage: &FeedOutage) -> Trouble {
        let doing = Doing::FeedsDown { feeds: outage.feeds.clone(), observing: self.observes() };
        let trouble = self.describe(&self.judge_feeds(outage), doing.clone());
        Trouble { endpoint: Some(outage.name.clone()), doing, fallback: None, ..trouble }
    }

    fn describe(&self, failure: &Failure, doing: Doing) -> Trouble {
        Trouble {
            fault: failure.fault.clone(),
            class: failure.verdict.class,
            endpoint: match &doing {
                Doing::EndpointPaused(name) => Some(name.clone()),
                _ => None,
            },
            doing: if self.observes() { Doing::Observing } else { doing },
            fallback: self.fallback.serving(),
            alert_at_once: failure.verdict.alert_at_once,
            expected: self.is_quiet_time(self.clock.now()),
            plain_api: self.capabilities().plain_api,
            data_stays_local: self.capabilities().data_stays_local,
            suspect: None,
            others: Vec::new(),
        }
    }
}
