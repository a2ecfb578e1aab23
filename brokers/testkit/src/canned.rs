//! A transport with set answers, for testing a notifier.

use std::sync::Arc;

use jiff::Timestamp;
use mamori_core::transport::{Reply, Request, Stream, Transport, Verbatim};
use mamori_core::{Cause, Clock, Context, Fault, async_trait};
use parking_lot::Mutex;

/// Gives its replies in order, then hangs, and keeps the requests.
pub struct Canned {
    replies: Mutex<std::vec::IntoIter<Verbatim>>,
    requests: Mutex<Vec<Request>>,
}

impl Canned {
    /// A transport with these replies.
    pub fn new(replies: impl Into<Vec<Verbatim>>) -> Arc<Self> {
        Arc::new(Self {
            replies: Mutex::new(replies.into().into_iter()),
            requests: Mutex::default(),
        })
    }

    /// A reply with this status, these headers and this body. It skips a header that is not valid.
    pub fn reply(status: u16, headers: &[(&str, &str)], body: &str) -> Verbatim {
        let header = |(name, value): &(&str, &str)| name.parse().ok().zip(value.parse().ok());
        Verbatim {
            status: status.try_into().unwrap_or_default(),
            headers: headers.iter().filter_map(header).collect(),
            body: body.to_owned().into(),
        }
    }

    /// A context whose only way out is this transport.
    pub fn context(self: &Arc<Self>) -> Context {
        Context::simulated(self.clone(), Clock::starting_at(Timestamp::UNIX_EPOCH), 0)
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    /// Their bodies. One that is not JSON is null.
    pub fn bodies(&self) -> Vec<serde_json::Value> {
        let json = |request: &Request| serde_json::from_slice(request.body()).unwrap_or_default();
        self.requests.lock().iter().map(json).collect()
    }
}

#[async_trait]
impl Transport for Canned {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        self.requests.lock().push(request);
        let reply = self.replies.lock().next();
        match reply {
            Some(reply) => Ok(reply.into()),
            None => std::future::pending().await,
        }
    }

    async fn connect(&self, _: &str) -> Result<Box<dyn Stream>, Fault> {
        Err(Fault::not_sent(Cause::Unreachable, "a canned transport has no streams"))
    }
}
