//! The drop-in port. Bots log in to mamori, and mamori alone logs in to the app.

use hmac::digest::InvalidLength;
use hmac::{Hmac, KeyInit, Mac};
use http::StatusCode;
use http::header::SEC_WEBSOCKET_KEY;
use mamori_core::adapter::exact_json;
use mamori_core::config::Secret;
use mamori_core::keys::Login;
use mamori_core::kit::{self, Access};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{Action, CallError, Caller, Fault, Intent, Route, fingerprint};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::capabilities::{self, CANCEL, OTHER_WRITE, REGISTER, UNREGISTER};
use crate::fields::{Fields, without_bom};
use crate::product::Product;
use crate::session::TOKEN_HEADER;
use crate::symbols::Slot;
use crate::{Kabustation, codes, intent, push};

// Our own codes lie outside the app's, so that no bot mistakes one for a dead token.
const NOT_PLACED: i64 = 9000001;
const UNKNOWN: i64 = 9000002;
const READ_FAILED: i64 = 9000003;
const BAD_REQUEST: i64 = 4001005;

/// What bots get from `/token`: shaped like the app's, the same after a restart, and different for
/// each password.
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

/// One of mamori's own errors in that shape.
pub fn own_error(failure: &CallError, status: StatusCode) -> Verbatim {
    let code = match status {
        StatusCode::INTERNAL_SERVER_ERROR => UNKNOWN,
        StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => READ_FAILED,
        _ => NOT_PLACED,
    };
    error(status, code, &format!("mamori: {failure}"))
}

fn bad_request(fix: &str) -> Verbatim {
    error(StatusCode::BAD_REQUEST, BAD_REQUEST, &format!("mamori: {fix}"))
}

fn unauthorised(code: i64, why: &str) -> Verbatim {
    error(StatusCode::UNAUTHORIZED, code, &format!("mamori: {why}"))
}

/// What a request asks for.
pub enum Operation {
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

impl Operation {
    /// Windows reads paths in any letter case.
    pub fn of(request: &Request) -> Self {
        let path = kit::decoded_path(request).to_lowercase();
        let parts = kit::segments(&path);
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
    /// It asks nothing of the app, so a bot can start while the app is logged out.
    fn log_in(&self, request: &Request) -> Verbatim {
        let Some(password) = Fields::of(&body(request)).text("APIPassword") else {
            return bad_request(r#"send {"APIPassword": "..."} as JSON"#);
        };
        let token = match self.keys.check_secret(&password) {
            // It serves as its own token, which then names the service and ends with it.
            Login::StandIn(stand_in) => stand_in.secret,
            Login::Other if self.config.password.matches(&password) => self.local_token.clone(),
            Login::Other => {
                let why = "`APIPassword` is not the `password` in mamori's config";
                return unauthorised(codes::WRONG_PASSWORD, why);
            }
            Login::Refused(why) => return unauthorised(codes::WRONG_PASSWORD, why),
        };
        Verbatim::json(StatusCode::OK, &json!({ "ResultCode": 0, "Token": token.expose() }))
    }

    /// A write that cannot be read. It may hold a password, so its digest is keyed.
    fn opaque(&self, request: &Request) -> Intent {
        let (key, target) = (self.local_token.expose(), request.uri().to_string());
        let [key, method, target] = [key, request.method().as_str(), &target].map(str::as_bytes);
        let fingerprint = fingerprint(&[key, method, target, request.body()]);
        Intent { fingerprint, ..Intent::default() }
    }

    pub fn route_of(&self, request: &Request) -> Route {
        match Operation::of(request) {
            Operation::Token => Route::Answer(self.log_in(request)),
            // The app asks for no token here either.
            Operation::Push if request.headers().contains_key(SEC_WEBSOCKET_KEY) => {
                Route::Stream(push::opening())
            }
            Operation::Push => {
                Route::Answer(bad_request("connect to this path with a WebSocket client"))
            }
            Operation::Read(endpoint, _) => Route::Read(endpoint),
            Operation::Register => Route::Once(REGISTER),
            Operation::Unregister | Operation::UnregisterAll => Route::Once(UNREGISTER),
            Operation::Order(product) => match body(request) {
                Value::Null => Route::write(OTHER_WRITE, self.opaque(request)),
                body => Route::write(
                    product.endpoint(Fields::of(&body)),
                    intent::of_order(product, &body),
                ),
            },
            Operation::Cancel => match Fields::of(&body(request)).text("OrderId") {
                Some(id) => Route::write(CANCEL, Intent::cancel(&id)),
                // With no target it would stand for a cancel of everything.
                None => {
                    let (action, targets) = (Action::Cancel, vec![String::new()]);
                    Route::write(CANCEL, Intent { action, targets, ..self.opaque(request) })
                }
            },
            Operation::OtherWrite => Route::write(OTHER_WRITE, self.opaque(request)),
        }
    }

    /// A token of an earlier password lasts as the app's own would: until the app issues another.
    fn accepts(&self, offered: &[u8]) -> bool {
        let lasts = |(token, generation): &(Secret, u64)| {
            *generation == self.session.generation() && token.matches(offered)
        };
        self.local_token.matches(offered) || self.former_tokens.iter().any(lasts)
    }

    pub fn access_of(&self, request: &Request) -> Access {
        let denied = |why| Access::Denied(unauthorised(codes::TOKEN_MISMATCH, why));
        let Some(token) = request.headers().get(TOKEN_HEADER) else {
            return denied("send the token from /kabusapi/token as X-API-KEY");
        };
        match self.keys.check_secret(token) {
            Login::StandIn(_) => Access::Granted,
            Login::Refused(why) => denied(why),
            Login::Other if self.accepts(token.as_bytes()) => Access::Granted,
            Login::Other => Access::Foreign,
        }
    }

    /// Sends a bot's read or its change to the list of symbols, which all bots share.
    pub async fn forward_shared(&self, request: &Request, caller: &Caller) -> Result<Reply, Fault> {
        let (symbols, service) = (&self.symbols, &caller.service);
        let named = Slot::list(Fields::of(&body(request)), "Symbols");
        let reply = match (Operation::of(request), named) {
            (Operation::Read(_, slot), _) => return symbols.read(request, slot).await,
            (Operation::Register, Some(slots)) => symbols.register(request, service, slots).await?,
            (Operation::Unregister, Some(slots)) => {
                symbols.unregister(service, Some(&slots)).await?
            }
            (Operation::UnregisterAll, _) => symbols.unregister(service, None).await?,
            _ => bad_request(r#"send {"Symbols": [{"Symbol": "7203", "Exchange": 1}]} as JSON"#),
        };
        Ok(reply.into())
    }
}
