//! The drop-in port: what a bot's request is, who sent it, and our errors in GMO's shape.

use http::{Method, StatusCode};
use mamori_core::kit::Access;
use mamori_core::trading::Refusal;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{CallError, Delivery, Route};

use crate::client::Gmo;
use crate::endpoints::{self, PRIVATE_READS, PUBLIC_READS, STREAM_TOKEN, WRITES};
use crate::signing::{Signature, TOLERANCE};
use crate::{envelope, write};

impl Gmo {
    pub fn route_of(&self, request: &Request, path: &[&str]) -> Route {
        let name = endpoints::name_in(request);
        match (request.method(), path) {
            (_, ["ws", ..]) => {
                let why = "GMO Coin's streams connect directly, not through this port";
                Route::Answer(Verbatim { status: StatusCode::NOT_FOUND, ..self.failure(5204, why) })
            }
            (&Method::GET, ["public", ..]) => Route::Read(PUBLIC_READS.get(&name)),
            (&Method::GET, _) => Route::Read(PRIVATE_READS.get(&name)),
            _ if name == STREAM_TOKEN.name => Route::Once(STREAM_TOKEN),
            _ => {
                Route::write(WRITES.get(&name), write::intent(self.product, &name, request.body()))
            }
        }
    }

    pub fn access_of(&self, request: &Request) -> Access {
        if !endpoints::is_private(request) {
            let is_public = request.uri().path().starts_with("/public/");
            let is_read = request.method() == Method::GET;
            return if is_public && is_read { Access::Granted } else { Access::Foreign };
        }
        // A bot on this machine shares its clock, however wrong, and one elsewhere keeps GMO's.
        let clocks = [self.clock.now(), self.clock.local.now()];
        let denied = |code, why| Access::Denied(self.failure(code, why));
        match self.credentials.check(request, &clocks, TOLERANCE) {
            Signature::Valid => Access::Granted,
            // With our key and another secret, ours may be the wrong one: GMO is the judge.
            Signature::OtherKey | Signature::OtherSecret => Access::Foreign,
            Signature::Missing => denied(5011, "the request is not signed"),
            Signature::Late => denied(5008, "API-TIMESTAMP is too old; sign it again"),
            Signature::Early => denied(5009, "API-TIMESTAMP is in the future; check the clock"),
        }
    }

    /// Each error takes the nearest of GMO's own codes, because clients fail on one that they lack.
    pub fn nearest_error(&self, error: &CallError, status: StatusCode) -> Verbatim {
        use Refusal::*;
        let (code, status) = match error {
            CallError::Unknown { .. } => (554, status),
            CallError::Failed(fault) if fault.delivery == Delivery::MaybeAccepted => (554, status),
            CallError::Refused(RateLimit | Busy | TooLate | HungUp) => (5003, StatusCode::OK),
            CallError::Refused(Unsettled(_) | CouldOverclose(_) | OncePerDay(_)) => {
                (200, StatusCode::OK)
            }
            CallError::Refused(Invalid(_)) | CallError::Conflict { .. } => (5106, StatusCode::OK),
            CallError::Failed(fault) if fault.is_rejection() => (5106, StatusCode::OK),
            _ => (5202, StatusCode::OK),
        };
        Verbatim { status, ..self.failure(code, &error.to_string()) }
    }

    fn failure(&self, code: u16, words: &str) -> Verbatim {
        let body = envelope::failure(code, &format!("mamori: {words}"), self.clock.now());
        Verbatim::json(StatusCode::OK, &body)
    }
}
