//! A simulated GMO Coin, crypto or FX.
//!
//! Its status follows its controls and not the calendar, so a test gives the same result on a
//! Saturday. The controls are:
//!
//! - `status`: `"OPEN"`, `"MAINTENANCE"`, `"PREOPEN"` (crypto) or `"CLOSE"` (FX)
//! - `forbid`: the endpoints and channels that the key may not use, such as `["account/assets"]`
//! - `timestamp-window`: by how many seconds a request's timestamp may differ from GMO's clock
//! - `fail-next-order`: the number of the code that the next write gets, such as 626
//! - `expire-tokens`: ends every stream token, and closes the links that they opened
//! - `margin-call` (crypto), `restrict`, `revoke-key`, `rate-limits`: `true` or `false`

mod account;
mod bot;
mod changes;
mod error;
mod fields;
mod market;
mod orders;
mod reads;
mod rows;
mod streams;

use std::collections::VecDeque;
use std::time::Duration;

use http::{Method, StatusCode};
use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::config::Secret;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Decimal, inventory};
use mamori_testkit::{Call, HttpFace, Simulator, SimulatorPlugin, Trouble, Venue, WebSocketFace};
use serde::Deserialize;
use serde_json::{Value, json};

use self::error::Error;
use self::fields::Fields;
use self::streams::Tokens;
use crate::endpoints::{self, PRIVATE_READS, PUBLIC_READS, STREAM_TOKEN, WRITES};
use crate::signing::{Credentials, Signature, TOLERANCE};
use crate::{Product, envelope};

const KEY: &str = "simulated-gmo-key";
const SECRET: &str = "simulated-gmo-secret";
const CONTROLS: &str = "status, forbid, timestamp-window, fail-next-order, margin-call (crypto), \
                        restrict, revoke-key, expire-tokens or rate-limits";
/// A Wednesday at 10:00 in Tokyo.
const TRADING_TIME: Timestamp = Timestamp::constant(1_799_802_000, 0);

inventory::submit! {
    SimulatorPlugin {
        kind: Product::Crypto.kind(),
        build: |venue| Exchange::open(Product::Crypto, venue),
        config,
        symbol: "BTC_JPY",
        quantity: Decimal::from_parts(1, 0, 0, false, 2),
        trading_time: TRADING_TIME,
        bot: |line| bot::connect(Product::Crypto, line),
    }
}

inventory::submit! {
    SimulatorPlugin {
        kind: Product::Fx.kind(),
        build: |venue| Exchange::open(Product::Fx, venue),
        config,
        symbol: "USD_JPY",
        quantity: Decimal::from_parts(10_000, 0, 0, false, 0),
        trading_time: TRADING_TIME,
        bot: |line| bot::connect(Product::Fx, line),
    }
}

fn config(address: &str) -> String {
    format!("url = \"http://{address}\"\nkey = \"{KEY}\"\nsecret = \"{SECRET}\"")
}

fn credentials() -> Credentials {
    Credentials::new(Secret::new(KEY), Secret::new(SECRET))
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Open,
    PreOpen,
    Maintenance,
    Close,
}

/// All that stands between a request and the account: status, key, permissions and limits.
struct Exchange {
    product: Product,
    credentials: Credentials,
    maintenance: bool,
    forbidden: Vec<String>,
    margin_call: bool,
    restricted: bool,
    revoked: bool,
    timestamp_window: Duration,
    next_write_fails: Option<u16>,
    rate_limits: bool,
    gets: VecDeque<Timestamp>,
    posts: VecDeque<Timestamp>,
    tokens: Tokens,
    /// When a stream last took a command.
    last_command: Option<Timestamp>,
}

/// One admitted request's view of the market and the account.
struct Handler<'a> {
    product: Product,
    now: Timestamp,
    venue: &'a mut Venue,
    margin_call: bool,
}

impl Exchange {
    fn open(product: Product, venue: &mut Venue) -> Box<dyn Simulator> {
        market::list(product, venue);
        venue.cash = 1_000_000_000.into();
        venue.fills_whole = product == Product::Fx;
        Box::new(Self {
            product,
            credentials: credentials(),
            maintenance: false,
            forbidden: Vec::new(),
            margin_call: false,
            restricted: false,
            revoked: false,
            timestamp_window: TOLERANCE,
            next_write_fails: None,
            rate_limits: true,
            gets: VecDeque::new(),
            posts: VecDeque::new(),
            tokens: Tokens::default(),
            last_command: None,
        })
    }

    fn answer(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        request: &Request,
    ) -> Result<Value, Error> {
        // Even the status endpoint answers with this error.
        if self.maintenance {
            return Err(Error::MAINTENANCE);
        }
        let mut handler =
            Handler { product: self.product, now, venue, margin_call: self.margin_call };
        let (method, path) = (request.method(), request.uri().path());
        if let (&Method::GET, Some(name)) = (method, path.strip_prefix("/public/v1/")) {
            return handler.public(name, &Fields::of_query(request));
        }
        let name = path.strip_prefix("/private/v1/").ok_or(Error::NO_SUCH_PATH)?;
        self.admit(now, name, request)?;
        match (method, name) {
            (&Method::GET, _) => handler.private(name, &Fields::of_query(request)),
            (&Method::POST, "ws-auth") => Ok(json!(self.tokens.issue(now))),
            (&Method::PUT, "ws-auth") => {
                let live = self.tokens.extend(now, Fields::of_body(request)?.text("token")?);
                live.then_some(Value::Null).ok_or_else(|| Error::parameter("token"))
            }
            (&Method::DELETE, "ws-auth") => {
                self.tokens.revoke(Fields::of_body(request)?.text("token")?);
                Ok(Value::Null)
            }
            (&Method::POST, _) => match self.next_write_fails.take() {
                Some(code) => Err(Error::new(code, "The request failed.")),
                None => handler.write(name, &Fields::of_body(request)?),
            },
            _ => Err(Error::NO_SUCH_PATH),
        }
    }

    fn admit(&mut self, now: Timestamp, name: &str, request: &Request) -> Result<(), Error> {
        match self.credentials.check(request, &[now], self.timestamp_window) {
            Signature::Missing => return Err(Error::new(5011, "API-key format invalid.")),
            Signature::OtherKey => return Err(Error::FORBIDDEN),
            Signature::OtherSecret => return Err(Error::BAD_SIGNATURE),
            Signature::Late => {
                return Err(Error::new(5008, "Timestamp for this request is too late."));
            }
            Signature::Early => {
                return Err(Error::new(5009, "Timestamp for this request is too early."));
            }
            Signature::Valid => {}
        }
        if self.revoked || self.forbidden.iter().any(|endpoint| endpoint == name) {
            return Err(Error::FORBIDDEN);
        }
        if self.restricted {
            return Err(Error::new(5127, "This operation is restricted."));
        }
        let (gets, posts) = endpoints::calls_a_second(self.product);
        let reads = request.method() == Method::GET;
        let (recent, limit) = if reads { (&mut self.gets, gets) } else { (&mut self.posts, posts) };
        recent.retain(|&time| between(time, now) < Duration::from_secs(1));
        if recent.len() < limit as usize {
            recent.push_back(now);
        } else if self.rate_limits {
            return Err(Error::TOO_MANY);
        }
        Ok(())
    }
}

impl Simulator for Exchange {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        Some(self)
    }

    fn websocket(&mut self) -> Option<&mut dyn WebSocketFace> {
        Some(self)
    }

    fn control(
        &mut self,
        _: Timestamp,
        venue: &mut Venue,
        name: &str,
        value: &Value,
    ) -> Result<(), String> {
        let set = match name {
            "status" => Status::deserialize(value).map(|status| {
                self.maintenance = status == Status::Maintenance;
                venue.closed = status != Status::Open;
            }),
            "forbid" => Vec::deserialize(value).map(|endpoints| self.forbidden = endpoints),
            "margin-call" if self.product == Product::Crypto => {
                bool::deserialize(value).map(|called| self.margin_call = called)
            }
            "timestamp-window" => u64::deserialize(value)
                .map(|seconds| self.timestamp_window = Duration::from_secs(seconds)),
            "fail-next-order" => {
                u16::deserialize(value).map(|code| self.next_write_fails = Some(code))
            }
            "expire-tokens" => {
                self.tokens.revoke_all();
                Ok(())
            }
            "restrict" => bool::deserialize(value).map(|restricted| self.restricted = restricted),
            "revoke-key" => bool::deserialize(value).map(|revoked| self.revoked = revoked),
            "rate-limits" => bool::deserialize(value).map(|on| self.rate_limits = on),
            _ => return Err(format!("unknown control \"{name}\"; use {CONTROLS}")),
        };
        set.map_err(|error| error.to_string())
    }
}

impl HttpFace for Exchange {
    fn describe(&self, request: &Request) -> Call {
        let name = &*endpoints::name_in(request);
        let table =
            if request.uri().path().starts_with("/public/") { PUBLIC_READS } else { PRIVATE_READS };
        if name == STREAM_TOKEN.name {
            Call { spends_write_limit: true, ..Call::session(STREAM_TOKEN.name) }
        } else if request.method() == Method::GET {
            let endpoint = table.get(name);
            Call::read(endpoint.name, endpoint.lane)
        } else {
            Call::write(WRITES.get(name).name)
        }
    }

    fn handle(&mut self, now: Timestamp, venue: &mut Venue, request: &Request) -> Verbatim {
        match self.answer(now, venue, request) {
            Ok(data) => envelope::success(data, now),
            Err(error) => error.reply(now),
        }
    }

    fn word(&mut self, now: Timestamp, trouble: Trouble, _: &Request) -> Verbatim {
        match trouble {
            Trouble::ServerError(status) => server_error(self.product, status, now),
            Trouble::RateLimit => Error::TOO_MANY.reply(now),
            Trouble::Maintenance => Error::MAINTENANCE.reply(now),
            Trouble::BadKey => Error::BAD_SIGNATURE.reply(now),
            Trouble::Rejection => Error::NO_MARGIN.reply(now),
            Trouble::Unlisted => {
                Error::new(Trouble::UNLISTED_CODE, Trouble::UNLISTED_TEXT).reply(now)
            }
        }
    }
}

/// Only crypto has a code for it.
fn server_error(product: Product, status: StatusCode, now: Timestamp) -> Verbatim {
    match product {
        Product::Crypto => {
            Verbatim { status, ..Error::new(554, "The server is unavailable.").reply(now) }
        }
        Product::Fx => Verbatim::new(status, "text/plain", status.to_string()),
    }
}
