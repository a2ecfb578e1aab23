//! What the streams tell the rest of a broker. The engine holds no lock while it calls these.

use std::sync::Arc;

use bytes::Bytes;
use mamori_machine::orders::Event;

use super::Inner;
use crate::Caller;
use crate::stream::{FeedStatus, OrderEvent};

impl Inner {
    /// A feed's state or its listeners have changed.
    pub(super) fn feed_changed(self: &Arc<Self>, status: &FeedStatus) {
        tracing::debug!(broker = %self.name, feed = status.name, state = %status.state, "a feed has changed");
    }

    /// An order event has come, live or read back. Each comes once.
    pub(super) fn order_event_came(self: &Arc<Self>, _event: &OrderEvent) {}

    /// An order event has been written to a caller's socket.
    pub(super) fn order_event_given(self: &Arc<Self>, caller: &Caller, event: &OrderEvent) {
        let ids = format!("{} {}", event.order_id, event.client_id.as_deref().unwrap_or_default());
        self.feed([Event::Shown(caller.service.clone(), Bytes::from(ids))]);
    }
}
