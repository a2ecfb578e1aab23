//! Keeps the connections to a quiet broker open, so that the next order need not wait for one.

use std::sync::Arc;
use std::time::Duration;

use mamori_machine::queue::Priority;
use tokio::time::{sleep, timeout};

use crate::guarded::Inner;
use crate::{DropIn, Lane};

/// How often to ask again, since a reload can change the settings and the host.
const ASK_EVERY: Duration = Duration::from_secs(60);

impl Inner {
    /// Makes a probe's read whenever the transport needs one for the host of `lane`. The read
    /// counts against mamori's own share of the rate limit, and not towards health. It ends only if
    /// the broker has no HTTP drop-in port.
    pub(super) async fn keep_alive(self: Arc<Self>, lane: Lane) {
        loop {
            let Some(DropIn::Http(port)) = self.drop_in() else { return };
            match timeout(ASK_EVERY, port.until_keep_alive(lane)).await {
                Ok(true) if self.may_keep_alive(lane) => {
                    let endpoints = self.capabilities().endpoints;
                    let like =
                        if lane == Lane::Quotes { endpoints.quote } else { endpoints.balance };
                    let probe = async { self.api().probe(lane).await };
                    self.try_internal_read(like, Priority::Internal, probe).await;
                }
                Ok(_) => sleep(ASK_EVERY).await,
                Err(_) => {}
            }
        }
    }

    fn may_keep_alive(&self, lane: Lane) -> bool {
        self.settings().breaker.probe_every.is_some()
            && self.health.lock().lane_fault(lane).is_none()
            && !self.is_quiet_time(self.clock.now())
    }
}
