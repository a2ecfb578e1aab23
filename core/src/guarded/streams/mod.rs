//! The driver of the stream engine.

use super::{Broker, Inner};
use crate::stream::FeedStatus;

impl Broker {
    /// Each feed that a bot has asked for since the start.
    pub fn feeds(&self) -> Vec<FeedStatus> {
        self.inner.feeds()
    }
}

impl Inner {
    pub(super) fn feeds(&self) -> Vec<FeedStatus> {
        Vec::new()
    }

    /// Says that the feeds of orders should have told of something by now. They are read back at
    /// once, and a link that has missed an event is replaced.
    pub(super) fn suspect_order_feeds(&self) {}
}
