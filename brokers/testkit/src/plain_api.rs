//! A stand-in for an HTTP API that takes no orders.

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::config::{ConfigError, Section};
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Clock, Lane};
use serde_json::json;

use crate::{Call, HttpFace, Simulation, Simulator, Trouble, Venue};

/// Says that [`PlainApi`] can stand in for a kind. Register one with [`inventory::submit!`].
pub struct PlainApiPlugin {
    /// The kind of the adapter.
    pub kind: &'static str,
    /// The adapter's settings for a stand-in at this `host:port`, as TOML with no header or `kind`.
    /// They act as the user's section does, and hold none of its addresses or secrets.
    pub config: fn(&str, &Section) -> Result<String, ConfigError>,
}

inventory::collect!(PlainApiPlugin);

impl PlainApiPlugin {
    /// The one for this kind, if it is linked.
    pub fn find(kind: &str) -> Option<&'static Self> {
        inventory::iter::<Self>().find(|plugin| plugin.kind == kind)
    }
}

/// An API that answers `200` on every path. Its writes are the requests of an unsafe method.
pub struct PlainApi;

impl PlainApi {
    /// A fresh simulation on this clock.
    pub fn start(clock: Clock) -> Simulation {
        Simulation::new(clock, |_| Box::new(Self))
    }
}

impl Simulator for PlainApi {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        Some(self)
    }
}

impl HttpFace for PlainApi {
    fn describe(&self, request: &Request) -> Call {
        if request.method().is_safe() {
            Call::read("read", Lane::Account)
        } else {
            Call::write("write")
        }
    }

    fn handle(&mut self, _: Timestamp, _: &mut Venue, _: &Request) -> Verbatim {
        Verbatim::json(StatusCode::OK, &json!({ "ok": true }))
    }

    fn word(&mut self, _: Timestamp, trouble: Trouble, _: &Request) -> Verbatim {
        Verbatim::json(trouble.status(), &json!({ "ok": false }))
    }
}
