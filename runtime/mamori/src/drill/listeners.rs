//! Where a run's events and notices go.

use std::sync::Arc;
use std::time::Duration;

use mamori_alerts::Alerts;
use mamori_core::event::{Event, Observer};
use mamori_core::notice::Undelivered;
use mamori_core::{Notice, Notifier, async_trait};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Passes the guard's events on to the alerts, and wakes the rig when health changes.
pub struct HealthObserver {
    pub alerts: Arc<Alerts>,
    pub health_changed: Notify,
}

impl Observer for HealthObserver {
    fn observe(&self, event: Event<'_>) {
        if matches!(event, Event::Troubled { .. } | Event::Healthy { .. }) {
            self.health_changed.notify_waiters();
        }
        self.alerts.observe(event);
    }
}

/// Stands in for every notifier.
#[derive(Default)]
pub struct RecordingNotifier(pub Mutex<Vec<Notice>>);

#[async_trait]
impl Notifier for RecordingNotifier {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        self.0.lock().push(notice.clone());
        Ok(Duration::ZERO)
    }
}
