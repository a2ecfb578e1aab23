//! A chat service that only remembers what it was sent.

use std::collections::VecDeque;
use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::Clock;
use mamori_core::transport::{Request, Verbatim};
use parking_lot::Mutex;

use crate::{Call, HttpFace, Simulation, Simulator, Trouble, Venue};

const POST_LIMIT: usize = 1_000;

/// A recording webhook, which answers `200 ok` on any path.
#[derive(Clone)]
pub struct Webhook {
    /// The service itself, to plug in, to put on a socket, or to break.
    pub simulation: Simulation,
    recorder: Recorder,
}

/// One message that a [`Webhook`] took.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Post {
    /// When it arrived.
    pub at: Timestamp,
    /// Its body.
    pub body: String,
}

impl Webhook {
    /// A webhook that has been sent nothing.
    pub fn new(clock: Clock) -> Self {
        let recorder = Recorder::default();
        Self { simulation: Simulation::new(clock, |_| Box::new(recorder.clone())), recorder }
    }

    /// The last 1,000 messages, oldest first.
    pub fn posts(&self) -> Vec<Post> {
        self.recorder.0.lock().iter().cloned().collect()
    }
}

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<VecDeque<Post>>>);

impl Simulator for Recorder {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        Some(self)
    }
}

impl HttpFace for Recorder {
    fn describe(&self, _: &Request) -> Call {
        Call::session("post")
    }

    fn handle(&mut self, at: Timestamp, _: &mut Venue, request: &Request) -> Verbatim {
        let mut posts = self.0.lock();
        if posts.len() == POST_LIMIT {
            posts.pop_front();
        }
        posts.push_back(Post { at, body: String::from_utf8_lossy(request.body()).into_owned() });
        Verbatim::new(StatusCode::OK, "text/plain", "ok")
    }

    fn word(&mut self, _: Timestamp, trouble: Trouble, _: &Request) -> Verbatim {
        Verbatim::new(trouble.status(), "text/plain", "error")
    }
}
