//! An API that keeps every request that reaches it.

use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::Clock;
use mamori_core::transport::{Request, Verbatim};
use mamori_testkit::{Call, HttpFace, PlainApi, Simulation, Simulator, Trouble, Venue};
use parking_lot::Mutex;

/// It answers with the caller's `Authorization`, refuses the key `wrong`, limits the key `spent`,
/// and fails at `/broken`.
#[derive(Clone, Default)]
pub struct Api(Arc<Mutex<Vec<Request>>>);

impl Api {
    pub fn start(clock: Clock) -> (Self, Simulation) {
        let api = Self::default();
        (api.clone(), Simulation::new(clock, |_| Box::new(api)))
    }

    pub fn requests(&self, method: &str) -> Vec<Request> {
        self.0.lock().iter().filter(|request| request.method() == method).cloned().collect()
    }
}

impl Simulator for Api {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        Some(self)
    }
}

impl HttpFace for Api {
    fn describe(&self, request: &Request) -> Call {
        self.0.lock().push(request.clone());
        PlainApi.describe(request)
    }

    fn handle(&mut self, _: Timestamp, _: &mut Venue, request: &Request) -> Verbatim {
        let key = request.headers().get("authorization").map_or("", |key| key.to_str().unwrap());
        let status = match request.uri().path() {
            path if path.starts_with("/broken") => StatusCode::INTERNAL_SERVER_ERROR,
            _ if key == "wrong" => StatusCode::UNAUTHORIZED,
            _ if key == "spent" => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::OK,
        };
        let mut reply = Verbatim::new(status, "text/plain", key.to_owned());
        if key == "spent" {
            reply.headers.insert("retry-after", 20.into());
        }
        reply
    }

    fn word(&mut self, now: Timestamp, trouble: Trouble, request: &Request) -> Verbatim {
        Verbatim { status: trouble.status(), ..self.handle(now, &mut Venue::default(), request) }
    }
}
