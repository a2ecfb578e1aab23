//! The drop-in port. Bots log in to mamori, and mamori alone logs in to the app.

use hmac::digest::InvalidLength;
use hmac::{Hmac, KeyInit, Mac};
use http::StatusCode;
use mamori_core::adapter::{Coverage, exact_json};
use mamori_core::config::Secret;
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{
    Action, CallError, Caller, Fault, HttpDropIn, Intent, Position, Receipt, Route, Stamp,
    async_trait, fingerprint,
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::capabilities::{self, CANCEL, OTHER_WRITE, POSITIONS, REGISTER, UNREGISTER};
use crate::fields::{Fields, without_bom};
use crate::intent::{self, Product};
use crate::positions::Filters;
use crate::session::{Call, TOKEN_HEADER};
use crate::symbols::Slot;
use crate::{Kabustation, codes, push};

// Our own codes lie outside the app's, so that no bot mistakes one for a dead token.
const NOT_PLACED: i64 = 9000001;
const UNKNOWN: i64 = 9000002;
const READ_FAILED: i64 = 9000003;
const BAD_REQUEST: i64 = 4001005;

/// What bots get from `/token`: shaped like the app's, the same after a restart, and void once the
/// password changes.
pub fn local_token(local_secret: &Secret, password: &Secret) -> Result<Secret, InvalidLength> {
    let mac = Hmac::<Sha256>::new_from_slice(local_secret.expose().as_bytes())?
        .chain_update("kabustation token\0")
        .chain_update(password.expose());
    Ok(Secret::new(&hex::encode(&mac.finalize().into_bytes()[..16])))
}

/// An error in the app's shape.
pub fn error(status: StatusCode, code: i64, message: &str) -> Verbatim {
    Verbatim::json(status, &json!({ "Code": code, "Message": message }))
}

/// What a request asks for.
enum Asked {
    Token,
    Push,
    Read(mamori_core::Endpoint, Option<Slot>),
    Register,
    Unregister,
    UnregisterAll,
    Order(Product),
    Cancel,
    OtherWrite,
}

impl Asked {
    /// Paths are read as Windows reads them: decoded, and in any letter case.
    fn of(request: &Request) -> Self {
        let path = percent_decode_str(request.uri().path()).decode_utf8_lossy().to_lowercase();
        let mut parts = Vec::new();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        match (request.method().as_str(), parts.strip_prefix(&["kabusapi"]).unwrap_or_default()) {
            (_, ["token"]) => Self::Token,
            ("GET", ["websocket"]) => Self::Push,
            ("GET", [name @ ("board" | "symbol"), symbol]) => {
                Self::Read(capabilities::read(name), Slot::parse(symbol))
            }
            ("GET" | "HEAD" | "OPTIONS", parts) => {
                Self::Read(capabilities::read(parts.first().unwrap_or(&"")), None)
            }
            ("PUT", ["register"]) => Self::Register,
            ("PUT", ["unregister"]) => Self::Unregister,
            ("PUT", ["unregister", "all"]) => Self::UnregisterAll,
            ("POST", ["sendorder"]) => Self::Order(Product::Stock),
            ("POST", ["sendorder", "future"]) => Self::Order(Product::Future),
            ("POST", ["sendorder", "option"]) => Self::Order(Product::Option),
            ("PUT", ["cancelorder"]) => Self::Cancel,
            _ => Self::OtherWrite,
        }
    }
}

/// The body, or null if it is not JSON.
fn body(request: &Request) -> Value {
    exact_json(without_bom(request.body())).unwrap_or_default()
}

impl Kabustation {
    /// It asks nothing of the app, so a bot that starts while the app is logged out needs no restart.
    fn log_in(&self, request: &Request) -> Verbatim {
        match Fields::of(&body(request)).text("APIPassword") {
            Some(password) if self.config.password.matches(&password) => {
                let issued = json!({ "ResultCode": 0, "Token": self.local_token.expose() });
                Verbatim::json(StatusCode::OK, &issued)
            }
            Some(_) => {
                let why = "mamori: `APIPassword` is not the `password` in mamori's config";
                error(StatusCode::UNAUTHORIZED, codes::WRONG_PASSWORD, why)
            }
            None => {
                let why = r#"mamori: send {"APIPassword": "..."} as JSON"#;
                error(StatusCode::BAD_REQUEST, BAD_REQUEST, why)
            }
        }
    }

    /// A write that cannot be read. It may hold a password, so its digest is keyed.
    fn opaque(&self, request: &Request) -> Intent {
        let (key, target) = (self.local_token.expose(), request.uri().to_string());
        let [key, method, target] = [key, request.method().as_str(), &target].map(str::as_bytes);
        let fingerprint = fingerprint(&[key, method, target, request.body()]);
        Intent { fingerprint, ..Intent::default() }
    }
}

#[async_trait]
impl HttpDropIn for Kabustation {
    fn route(&self, request: &Request) -> Route {
        let write = |endpoint, intent| Route::Write(endpoint, Box::new(intent));
        let token = request.headers().get(TOKEN_HEADER);
        let route = match (Asked::of(request), token) {
            (Asked::Token, _) => Route::Answer(self.log_in(request)),
            // The app asks for no token here either.
            (Asked::Push, _) => match push::accept(request) {
                Some(switch) => Route::Upgrade(switch, self.push.clone()),
                None => {
                    let why = "mamori: connect to this path with a WebSocket client";
                    Route::Answer(error(StatusCode::BAD_REQUEST, BAD_REQUEST, why))
                }
            },
            (_, None) => {
                let why = "mamori: send the token from /kabusapi/token as X-API-KEY";
                Route::Answer(error(StatusCode::UNAUTHORIZED, codes::TOKEN_MISMATCH, why))
            }
            (Asked::Read(endpoint, _), _) => Route::Read(endpoint),
            (Asked::Register, _) => Route::Once(REGISTER),
            (Asked::Unregister | Asked::UnregisterAll, _) => Route::Once(UNREGISTER),
            (Asked::Order(product), _) => match body(request) {
                Value::Null => write(OTHER_WRITE, self.opaque(request)),
                body => {
                    write(product.endpoint(Fields::of(&body)), intent::of_order(product, &body))
                }
            },
            (Asked::Cancel, _) => match Fields::of(&body(request)).text("OrderId") {
                Some(id) => write(CANCEL, Intent::cancel(&id)),
                // With no target it would stand for a cancel of everything.
                None => {
                    let (action, targets) = (Action::Cancel, vec![String::new()]);
                    write(CANCEL, Intent { action, targets, ..self.opaque(request) })
                }
            },
            (Asked::OtherWrite, _) => write(OTHER_WRITE, self.opaque(request)),
        };
        let is_ours = token.is_some_and(|token| self.local_token.matches(token));
        if is_ours { route } else { route.into_foreign() }
    }

    async fn forward(&self, request: &Request, caller: &Caller) -> Result<Reply, Fault> {
        let (call, service) = (Call::of(request), &caller.service);
        let named = || Slot::list(Fields::of(&body(request)), "Symbols");
        let unreadable = || {
            let why = r#"mamori: send {"Symbols": [{"Symbol": "7203", "Exchange": 1}]} as JSON"#;
            Ok(error(StatusCode::BAD_REQUEST, BAD_REQUEST, why))
        };
        let reply = match Asked::of(request) {
            Asked::Read(_, slot) => return self.symbols.read(&call, slot).await,
            Asked::UnregisterAll => self.symbols.unregister(service, None).await,
            asked => match (asked, named()) {
                (Asked::Register, Some(slots)) => {
                    self.symbols.register(&call, service, slots).await
                }
                (Asked::Unregister, Some(slots)) => {
                    self.symbols.unregister(service, Some(&slots)).await
                }
                _ => unreadable(),
            },
        };
        reply.map(Reply::from)
    }

    async fn submit(&self, request: &Request, stamp: &Stamp) -> Result<Receipt, Fault> {
        let call = Call::of(request);
        match Asked::of(request) {
            Asked::Order(_) => self.send_order(call, stamp).await,
            Asked::Cancel => self.send_cancel(call, stamp).await,
            _ => {
                Ok(Receipt { reply: self.session.write(&call, stamp).await?, ..Receipt::default() })
            }
        }
    }

    async fn pass(&self, request: &Request) -> Result<Reply, Fault> {
        // The app would say the same, and start its second of refusals again for everyone.
        if self.session.is_silenced() {
            let why = "mamori: the app is refusing calls; wait a second";
            return Ok(error(StatusCode::TOO_MANY_REQUESTS, codes::RATE_LIMIT, why).into());
        }
        self.session.exchange(&Call::of(request), request.headers().clone()).await
    }

    fn lists_positions(&self, request: &Request) -> Option<Coverage> {
        let asked = matches!(Asked::of(request), Asked::Read(endpoint, _) if endpoint == POSITIONS);
        asked.then(|| Filters::of(request).coverage())
    }

    fn positions_in(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        Filters::of(request).shown(reply)
    }

    fn word(&self, failure: &CallError, status: StatusCode) -> Verbatim {
        let code = match status {
            StatusCode::INTERNAL_SERVER_ERROR => UNKNOWN,
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => READ_FAILED,
            _ => NOT_PLACED,
        };
        error(status, code, &format!("mamori: {failure}"))
    }
}
