//! The drop-in port: what a bot's request is, who sent it, and our errors in GMO's shape.

use http::{Method, StatusCode};
use mamori_core::keys::Login;
use mamori_core::kit::Access;
use mamori_core::trading::Refusal;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{CallError, Delivery, Route};

use crate::client::Gmo;
use crate::endpoints::{self, PRIVATE_READS, PUBLIC_READS, STREAM_TOKEN, WRITES};
use crate::signing::{Credentials, KEY, Signature, TOLERANCE};
use crate::{envelope, write};

impl Gmo {
    pub fn route_of(&self, request: &Request, path: &[&str]) -> Route {
        let name = endpoints::name_in(request);
        match (request.method(), path) {
            (_, ["ws", ..]) => self.stream_route(request, path),
            (&Method::GET, ["public", ..]) => Route::Read(PUBLIC_READS.get(&name)),
            (&Method::GET, _) => Route::Read(PRIVATE_READS.get(&name)),
            _ if name == STREAM_TOKEN.name => self.token_route(request),
            _ => {
                Route::write(WRITES.get(&name), write::intent(self.product, &name, request.body()))
            }
        }
    }

    pub fn login(&self, request: &Request) -> Login {
        self.keys.check_key(request.headers().get(KEY).map_or(&[][..], |key| key.as_bytes()))
    }

    pub fn access_of(&self, request: &Request) -> Access {
        if request.method() == Method::GET && request.uri().path().starts_with("/public/") {
            return Access::Granted;
        }
        let denied = |code, why| Access::Denied(self.failure(code, why));
        let stand_in = match self.login(request) {
            Login::StandIn(stand_in) => Some(Credentials::new(stand_in.key, stand_in.secret)),
            Login::Refused(why) => return denied(5012, why),
            Login::Other => None,
        };
        if !endpoints::is_private(request) {
            return Access::Foreign;
        }
        // A bot on this machine shares its clock, however wrong, and one elsewhere keeps GMO's.
        let clocks = [self.clock.now(), self.clock.local.now()];
        match stand_in.as_ref().unwrap_or(&self.credentials).check(request, &clocks, TOLERANCE) {
            Signature::Valid => Access::Granted,
            Signature::OtherSecret if stand_in.is_some() => {
                denied(5010, "API-SIGN was not made with this stand-in key's secret")
            }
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

    pub fn failure(&self, code: u16, words: &str) -> Verbatim {
        let body = envelope::failure(code, &format!("mamori: {words}"), self.clock.now());
        Verbatim::json(StatusCode::OK, &body)
    }
}
