//! What the streams tell the rest of a broker. The engine holds no lock while it calls these.

use std::sync::Arc;

use mamori_machine::feed_health::{FeedChange, FeedOutage};
use mamori_machine::health::Failure;
use tokio::time::Instant;

use super::Inner;
use crate::event::{Event, Harm};
use crate::policy::Class;
use crate::stream::{Carries, FeedState, FeedStatus};
use crate::{Case, Verdict};

impl Inner {
    /// A feed's state or its listeners have changed.
    pub(super) fn feed_changed(self: &Arc<Self>, status: &FeedStatus) {
        tracing::debug!(broker = %self.name, feed = status.name, state = %status.state, "a feed has changed");
        if self.stopped.is_cancelled() {
            return;
        }
        if status.carries == Carries::Orders && status.state != FeedState::Live {
            self.follow_exits_by_reads();
        }
        let change = self.feed_health.lock().on_status(status.clone(), Instant::now().into());
        if change == FeedChange::NewOutage {
            // A check shows in time for the alert whether the whole broker is down.
            self.monitor_outdated.notify_one();
        }
        if change != FeedChange::None {
            self.report(None);
            self.report_listeners();
        }
    }

    /// Counts the services that get no data among those that the present outage has reached.
    pub(super) fn report_listeners(&self) {
        let outages = self.feed_health.lock().outages();
        for service in outages.iter().flat_map(|outage| &outage.listeners) {
            let (broker, service) = (&*self.name, service.as_ref());
            self.observer.observe(Event::Affected { broker, service, harm: Harm::Call });
        }
    }

    /// The policies say only what class it is of. It is never told at once, since the check that it
    /// has set off may yet show it to be part of a wider outage.
    pub(super) fn judge_feeds(&self, outage: &FeedOutage) -> Failure {
        let case = Case {
            broker: self.name.clone(),
            endpoint: Case::FEED,
            lasted: Instant::from(outage.since).elapsed(),
            open_for: self.settings().breaker.open_for,
        };
        let class = self.policies().judge(&outage.fault, &case).class.max(Class::Transient);
        let verdict = Verdict { alert_at_once: false, ..class.into() };
        Failure { fault: outage.fault.clone(), verdict }
    }
}
