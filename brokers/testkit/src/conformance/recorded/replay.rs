//! A recording, and the transport that plays it back.

use std::sync::Arc;

use jiff::Timestamp;
use mamori_core::config::Section;
use mamori_core::transport::{Reply, Request, Stream, Transport, Verbatim};
use mamori_core::{
    Adapter, BrokerPlugin, Cause, Clock, Context, Decimal, Delivery, Effect, Fault, OrderRequest,
    Side, async_trait,
};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::conformance::STAMPED_ID;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    pub at: Timestamp,
    pub symbol: String,
    pub quantity: Decimal,
    reply: Vec<RecordedReply>,
    pub error: Vec<RecordedError>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordedReply {
    request: String,
    status: Option<u16>,
    #[serde(default)]
    body: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedError {
    pub status: Option<u16>,
    pub body: String,
    pub cause: Cause,
    pub delivery: Option<Delivery>,
}

impl RecordedReply {
    fn answers(&self, request: &Request) -> bool {
        let (line, query) = self.request.split_once('?').unwrap_or((&self.request, ""));
        let sent: Vec<_> = request.uri().query().unwrap_or_default().split('&').collect();
        line == method_and_path(request)
            && query.split_terminator('&').all(|pair| sent.contains(&&*with_id(pair)))
    }
}

/// A recording's broker, which keeps the requests that it gets.
pub struct Replay {
    pub recording: Recording,
    requests: Mutex<Vec<Request>>,
    /// A method and path, and what they get in place of their recorded reply.
    replaced: Mutex<Option<(String, Result<Verbatim, Fault>)>>,
}

impl Replay {
    /// The broker of a recording, and the adapter that calls it.
    pub fn start(text: &str) -> (Arc<Self>, Adapter) {
        let start = || {
            let mut root = Section::from_toml(text)?;
            let mut section = root.take_section("broker")?;
            let recording: Recording = root.extract()?;
            let clock = Clock::starting_at(recording.at);
            let replay = Arc::new(Self {
                recording,
                requests: Mutex::default(),
                replaced: Mutex::default(),
            });
            let context = Context::simulated(replay.clone(), clock, 1);
            (BrokerPlugin::named_in(&mut section)?.build)(&section, &context)
                .map(|adapter| (replay, adapter))
        };
        start().unwrap_or_else(|error| panic!("the recording is not valid: {error}"))
    }

    /// The recorded order.
    pub fn order(&self) -> OrderRequest {
        let Recording { symbol, quantity, .. } = &self.recording;
        OrderRequest::market(Effect::Open, Side::Buy, symbol, *quantity)
    }

    /// The requests since it was last asked.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock())
    }

    /// The last of them. Those before it may be logins.
    pub fn take_last_request(&self) -> Request {
        self.take_requests().pop().expect("the adapter should have sent a request")
    }

    /// Gives `outcome` to every request with this one's method and path.
    pub fn replace(&self, like: &Request, outcome: Result<Verbatim, Fault>) {
        *self.replaced.lock() = Some((method_and_path(like), outcome));
    }

    /// Goes back to the recorded replies.
    pub fn restore(&self) {
        *self.replaced.lock() = None;
    }
}

#[async_trait]
impl Transport for Replay {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        self.requests.lock().push(request.clone());
        if let Some((line, outcome)) = &*self.replaced.lock()
            && *line == method_and_path(&request)
        {
            return outcome.clone().map(Reply::from);
        }
        let Some(reply) = self.recording.reply.iter().find(|reply| reply.answers(&request)) else {
            panic!("add a [[reply]] with request = \"{}\"", method_and_path(&request));
        };
        Ok(json_reply(reply.status, &reply.body).into())
    }

    async fn connect(&self, _: &str) -> Result<Box<dyn Stream>, Fault> {
        Err(Fault::not_sent(Cause::Unsupported, "a recording has no streams"))
    }
}

pub fn json_reply(status: Option<u16>, body: &str) -> Verbatim {
    let status = status.unwrap_or(200).try_into().expect("an HTTP status");
    Verbatim::new(status, "application/json", with_id(body))
}

pub fn method_and_path(request: &Request) -> String {
    format!("{} {}", request.method(), request.uri().path())
}

fn with_id(text: &str) -> String {
    text.replace("{client_id}", STAMPED_ID)
}
