//! What a simulated broker implements in order to stream.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mamori_core::transport::{Request, Verbatim};

use super::link::{Link, Pings};
use crate::{OrderEvent, Venue};

/// A broker's WebSocket streams, which share the address of its [`HttpFace`](crate::HttpFace).
pub trait WebSocketFace {
    /// The name of the feed that a request's path leads to, if any does.
    fn feed(&self, request: &Request) -> Option<&'static str>;

    /// Lets an upgrade through, or gives the reply that refuses it.
    fn admit(&mut self, _now: Timestamp, _request: &Request) -> Result<(), Box<Verbatim>> {
        Ok(())
    }

    /// What the broker does about pings.
    fn pings(&self) -> Pings {
        Pings::Answers
    }

    /// A link has been opened by this request.
    fn opened(&mut self, context: &mut LinkContext, request: &Request);

    /// The client has sent a message, as text or as bytes.
    fn receive(&mut self, context: &mut LinkContext, message: &[u8]);

    /// Time has passed, or a call or a control may have changed something. It comes at least once
    /// a second.
    fn poll(&mut self, _context: &mut LinkContext) {}

    /// It is time to publish prices. Ticks are numbered in sequence, and alike on every link.
    fn tick(&mut self, context: &mut LinkContext, number: u64);

    /// An order has changed.
    fn order_event(&mut self, _context: &mut LinkContext, _event: &OrderEvent) {}
}

/// One link, and what the broker can see while it serves it.
pub struct LinkContext<'a> {
    /// The time at the broker.
    pub now: Timestamp,
    /// The market and the account.
    pub venue: &'a mut Venue,
    /// The link that is being served.
    pub link: &'a mut Link,
    pub(super) others: &'a BTreeMap<u64, Link>,
}

impl LinkContext<'_> {
    /// The other links to the same feed, with any dead ones that the broker has not yet noticed.
    pub fn rivals(&self) -> impl Iterator<Item = &Link> {
        self.others.values().filter(|other| other.feed == self.link.feed && !other.is_ending())
    }
}
