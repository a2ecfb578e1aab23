//! The drop-in port: GMO's own paths, for a bot that changes only its base URL.

use http::{Method, StatusCode, header};
use mamori_core::adapter::Coverage;
use mamori_core::trading::Refusal;
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{
    Action, CallError, Caller, Delivery, Fault, HttpDropIn, Position, Receipt, Route, Stamp,
    async_trait,
};

use crate::client::Gmo;
use crate::endpoints::{self, PRIVATE_READS, PUBLIC_READS, STREAM_TOKEN, WRITES};
use crate::signing::{Proof, TOLERANCE};
use crate::{envelope, positions, write};

#[async_trait]
impl HttpDropIn for Gmo {
    fn route(&self, request: &Request) -> Route {
        let path = request.uri().path();
        let reads = request.method() == Method::GET;
        let name = endpoints::name_in(request);
        let intent = || Box::new(write::intent(self.product, name, request.body()));
        let foreign =
            || Route::Foreign { write: (!reads && name != STREAM_TOKEN.name).then(intent) };
        // Dots and escapes could lead elsewhere than they seem to, so we lend them nothing.
        let plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_".contains(&byte));
        match path.split('/').nth(1) {
            Some("ws") => {
                let reply =
                    self.error(5204, "GMO Coin's streams connect directly, not through this port");
                Route::Answer(Verbatim { status: StatusCode::NOT_FOUND, ..reply })
            }
            Some("public") if plain && reads => Route::Read(PUBLIC_READS.get(name)),
            Some("private") if plain => match self.proof(request) {
                Proof::Valid if reads => Route::Read(PRIVATE_READS.get(name)),
                Proof::Valid if name == STREAM_TOKEN.name => Route::Once(STREAM_TOKEN),
                Proof::Valid => Route::Write(WRITES.get(name), intent()),
                // With our key and another secret, ours may be the wrong one: GMO is the judge.
                Proof::OtherKey | Proof::BadSignature => foreign(),
                Proof::Missing => Route::Answer(self.error(5011, "the request is not signed")),
                Proof::Late => {
                    Route::Answer(self.error(5008, "API-TIMESTAMP is too old; sign it again"))
                }
                Proof::Early => Route::Answer(
                    self.error(5009, "API-TIMESTAMP is in the future; check the clock"),
                ),
            },
            _ => foreign(),
        }
    }

    async fn forward(&self, request: &Request, _caller: &Caller) -> Result<Reply, Fault> {
        self.send(request.method().clone(), target(request), request.body().clone()).await
    }

    async fn submit(&self, request: &Request, stamp: &Stamp) -> Result<Receipt, Fault> {
        let method = request.method().clone();
        self.write(method, target(request), endpoints::name_in(request), request.body(), stamp)
            .await
    }

    async fn pass(&self, request: &Request) -> Result<Reply, Fault> {
        let mut request = request.clone();
        *request.uri_mut() = self.url.join(target(&request))?;
        request.headers_mut().remove(header::HOST);
        self.transport.send(request).await
    }

    /// Each error takes the nearest of GMO's own codes, because clients fail on one that they lack.
    fn word(&self, error: &CallError, status: StatusCode) -> Verbatim {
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
            CallError::Refused(_) | CallError::Failed(_) => (5202, StatusCode::OK),
        };
        Verbatim { status, ..self.error(code, error) }
    }

    fn lists_positions(&self, request: &Request) -> Option<Coverage> {
        positions::coverage(self.product, request)
    }

    fn positions_in(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        positions::shown(request, reply)
    }

    /// Crypto looks an order up by its client id, and FX cancels and amends by it.
    fn client_id_fields(&self, request: &Request) -> &'static [&'static str] {
        match write::action(endpoints::name_in(request)) {
            Action::Amend | Action::Cancel => &["clientOrderId", "clientOrderIds"],
            _ if request.method() == Method::GET => &["clientOrderId"],
            _ => &[],
        }
    }

    /// Clients sign what follows the path's first segment, whatever that is.
    fn allows_name_in_path(&self) -> bool {
        false
    }
}

impl Gmo {
    /// A bot on this machine shares its clock, however wrong, and one elsewhere keeps GMO's.
    fn proof(&self, request: &Request) -> Proof {
        self.credentials.check(request, &[self.clock.now(), self.clock.local.now()], TOLERANCE)
    }

    fn error(&self, code: u16, words: impl std::fmt::Display) -> Verbatim {
        let body = envelope::failure(code, &format!("mamori: {words}"), self.clock.now());
        Verbatim::json(StatusCode::OK, &body)
    }
}

fn target(request: &Request) -> &str {
    request.uri().path_and_query().map_or("/", |target| target.as_str())
}
