//! A simulated Alpaca, with both hosts and every stream at one address.
//!
//! | Control | Value | Does |
//! |---|---|---|
//! | `account` | `{"trading_blocked": true}` | sets `trading_blocked`, `account_blocked`, `trade_suspended_by_user` or `shorting_enabled` |
//! | `rate-limits` | `{"trading": 200, "data": 10000}` | states these calls a minute in every reply, and keeps to them |
//! | `key` | `"PKNEW"` | renews the key id, so that the old one is refused |
//! | `sip` | `true` | gives the account the paid feeds, for shares and for options |
//! | `pending` | `"cancel"`, `"replace"` or `null` | shows every working order as `pending_cancel` or `pending_replace`, or as it is again |
//! | `replace-error` | `"refused"`, `"taken"` or `null` | answers replacements with "order isn't sent to exchange yet", and makes them all the same if `"taken"` |
//! | `late-duplicate-check` | `true` | looks for a repeated client id after the money and the shares, and words it with Alpaca's other code |
//!
//! Any symbol of the right form can be traded. Only the stream has news, and an option's price has
//! nothing to do with its strike.
//! Cancels take effect at once, a trailing stop does not trail, a multi-leg order fills at the
//! market whatever its limit, and there is no wash-trade check and no rate limit until one is set.

mod account;
mod activities;
mod assets;
mod bot;
mod calendar;
mod history;
mod limit;
mod market;
mod options;
mod query;
mod records;
mod render;
mod streams;
mod tickets;
mod trading;
mod watchlists;

use std::collections::BTreeMap;

use http::{HeaderValue, Method, StatusCode};
use jiff::Timestamp;
use mamori_core::adapter::exact_json;
use mamori_core::config::Secret;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Decimal, Lane, inventory};
use mamori_testkit::{Call, HttpFace, Simulator, SimulatorPlugin, Trouble, Venue, WebSocketFace};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::credentials::holds;
use crate::endpoints::{self, Write};

/// The key id that the simulator accepts.
pub const KEY: &str = "PKSIMULATED0000000000";
/// Its secret.
pub const SECRET: &str = "simulated-alpaca-secret";

inventory::submit! {
    SimulatorPlugin {
        kind: "alpaca",
        build: |venue| Box::new(Simulated::new(venue)),
        config: |address| format!(
            "url = \"http://{address}\"\ndata_url = \"http://{address}\"\n\
             key = \"{KEY}\"\nsecret = \"{SECRET}\""
        ),
        symbol: "AAPL",
        quantity: Decimal::TEN,
        // Wednesday 13 January 2027, 10:00 in New York.
        trading_time: Timestamp::constant(1_799_852_400, 0),
        bot: |line| Box::new(bot::Bot(line)),
    }
}

struct Simulated {
    key: Secret,
    secret: Secret,
    flags: BTreeMap<&'static str, bool>,
    sip: bool,
    rate_limits: limit::RateLimits,
    late_duplicate_check: bool,
    watchlists: watchlists::Watchlists,
    replace_error: Option<ReplaceError>,
}

/// What becomes of a replacement that is answered with an error.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ReplaceError {
    Refused,
    Taken,
}

/// A reply, or an error that `?` can carry.
type Answer = Result<Verbatim, ApiError>;

/// An error's status and body.
struct ApiError(StatusCode, Value);

impl ApiError {
    fn new(status: u16, code: u32, message: impl Into<String>) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or_default();
        Self(status, json!({ "code": code, "message": message.into() }))
    }

    fn forbidden(message: impl Into<String>) -> Self {
        Self::new(403, 40_310_000, message)
    }

    fn not_found(message: impl Into<String>) -> Self {
        Self::new(404, 40_410_000, message)
    }

    fn invalid(message: impl Into<String>) -> Self {
        Self::new(422, 40_010_001, message)
    }

    fn unprocessable(message: impl Into<String>) -> Self {
        Self::new(422, 42_210_000, message)
    }

    /// As the data host and the check of keys word it: with no code.
    fn bare(status: StatusCode, message: &str) -> Self {
        Self(status, json!({ "message": message }))
    }

    fn bad_key() -> Self {
        Self::bare(StatusCode::UNAUTHORIZED, "unauthorized.")
    }

    fn reply(self) -> Verbatim {
        Verbatim::json(self.0, &self.1)
    }
}

fn ok(body: Value) -> Answer {
    Ok(Verbatim::json(StatusCode::OK, &body))
}

fn no_content() -> Answer {
    Ok(Verbatim { status: StatusCode::NO_CONTENT, ..Verbatim::default() })
}

fn body(request: &Request) -> Result<Value, ApiError> {
    // No real order is nearly this long, and parts of each are remembered.
    let body = Some(request.body()).filter(|body| body.len() <= 4_096);
    let body = body.and_then(|body| exact_json(body).ok()).filter(Value::is_object);
    body.ok_or_else(|| ApiError::new(400, 40_010_000, "request body format is invalid"))
}

impl Simulated {
    fn new(venue: &mut Venue) -> Self {
        venue.cash = Decimal::from(1_000_000);
        assets::stock(venue);
        Self {
            key: Secret::new(KEY),
            secret: Secret::new(SECRET),
            flags: BTreeMap::from([
                ("account_blocked", false),
                ("shorting_enabled", true),
                ("trade_suspended_by_user", false),
                ("trading_blocked", false),
            ]),
            sip: false,
            rate_limits: limit::RateLimits::default(),
            late_duplicate_check: false,
            watchlists: watchlists::Watchlists::default(),
            replace_error: None,
        }
    }

    fn is(&self, flag: &str) -> bool {
        self.flags.get(flag) == Some(&true)
    }

    fn answer(&mut self, now: Timestamp, venue: &mut Venue, request: &Request) -> Answer {
        let path: Vec<_> = request.uri().path().split('/').skip(1).collect();
        let keyless = path.starts_with(&["v1beta3", "crypto"]);
        if !keyless && !holds(request.headers(), &self.key, &self.secret) {
            return Err(ApiError::bad_key());
        }
        match (Write::of(request), request.method(), &path[..]) {
            (Write::Place, ..) => self.place(now, venue, &body(request)?),
            (Write::Replace(id), ..) => self.replace(now, venue, &id, &body(request)?),
            (Write::Cancel(id), ..) => trading::cancel(now, venue, &id),
            (Write::CancelAll, ..) => trading::cancel_all(now, venue),
            (Write::Close(name), ..) => self.close(now, venue, &name, request),
            (Write::CloseAll, ..) => self.close_all(now, venue, request),
            (Write::DoNotExercise(contract), ..) => trading::do_not_exercise(venue, &contract),
            (_, _, ["v2", rest @ ..])
                if rest.first().is_some_and(|s| s.starts_with("watchlists")) =>
            {
                self.watchlists.answer(now, venue, request, rest)
            }
            (_, &Method::GET, ["v2", "account", "configurations"]) => self.configure(&Value::Null),
            (_, &Method::PATCH, ["v2", "account", "configurations"]) => {
                self.configure(&body(request)?)
            }
            (_, &Method::GET, ["v3", "clock"]) => ok(calendar::market_clock(now, venue)),
            (_, &Method::GET, ["v3", "calendar", _]) => calendar::market_days(now, venue, request),
            (_, &Method::GET, ["v1beta1", "news"]) => {
                ok(json!({ "news": [], "next_page_token": null }))
            }
            (
                _,
                &Method::GET,
                ["v2", "stocks", rest @ ..] | ["v1beta3", "crypto", _, rest @ ..],
            )
            | (_, &Method::GET, ["v1beta1", "options", rest @ ..]) => {
                self.market_data(now, venue, request, rest)
            }
            (_, &Method::GET, ["v2", rest @ ..]) => self.read(now, venue, request, rest),
            _ => Err(ApiError::not_found("endpoint not found")),
        }
    }
}

impl Simulator for Simulated {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        Some(self)
    }

    fn websocket(&mut self) -> Option<&mut dyn WebSocketFace> {
        Some(self)
    }

    fn control(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        name: &str,
        value: &Value,
    ) -> Result<(), String> {
        let switch = |value: &Value| value.as_bool().ok_or("the value must be true or false");
        match (name, value.as_object()) {
            ("rate-limits", Some(rates)) => self.rate_limits.set(now, rates)?,
            ("key", _) => self.key = Secret::new(value.as_str().ok_or("give the new key id")?),
            ("pending", _) => trading::show_pending(now, venue, value)?,
            ("replace-error", _) => {
                self.replace_error = Deserialize::deserialize(value)
                    .map_err(|_| r#"the value must be "refused", "taken" or null"#)?;
            }
            ("sip", _) => self.sip = switch(value)?,
            ("late-duplicate-check", _) => self.late_duplicate_check = switch(value)?,
            ("account", Some(flags)) => {
                let known = format!("the flags are {:?}", self.flags.keys());
                for (flag, value) in flags {
                    *self.flags.get_mut(flag.as_str()).ok_or(&known)? = switch(value)?;
                }
            }
            _ => {
                let controls = "use `sip`, `late-duplicate-check`, `key`, `pending`, \
                    `replace-error`, or `account` or `rate-limits` with an object";
                return Err(controls.into());
            }
        }
        Ok(())
    }
}

impl HttpFace for Simulated {
    fn describe(&self, request: &Request) -> Call {
        match endpoints::of(request) {
            endpoint if endpoint.lane == Lane::Orders => Call::write(endpoint.name),
            endpoint => Call::read(endpoint.name, endpoint.lane),
        }
    }

    fn handle(&mut self, now: Timestamp, venue: &mut Venue, request: &Request) -> Verbatim {
        let allowance = endpoints::of(request).allowance;
        let mut reply = match self.rate_limits.refusal(now, allowance) {
            Some(refusal) => refusal,
            None => self.answer(now, venue, request).unwrap_or_else(ApiError::reply),
        };
        self.rate_limits.state(now, allowance, &mut reply);
        reply
    }

    fn word(&mut self, now: Timestamp, trouble: Trouble, request: &Request) -> Verbatim {
        let status = trouble.status().as_u16();
        let coded = |message| ApiError::new(status, u32::from(status) * 100_000 + 10_000, message);
        let error = match (trouble, status) {
            (Trouble::BadKey, _) => ApiError::bad_key(),
            (Trouble::Rejection, _) if request.method().is_safe() => {
                ApiError::bare(StatusCode::BAD_REQUEST, "invalid parameter")
            }
            (Trouble::Rejection, _) => coded("insufficient buying power"),
            (Trouble::Unlisted, _) => {
                let code = u32::from(status) * 100_000 + u32::from(Trouble::UNLISTED_CODE);
                ApiError::new(status, code, Trouble::UNLISTED_TEXT)
            }
            (Trouble::RateLimit, _) => coded("rate limit exceeded"),
            (_, 503) => coded("service unavailable"),
            (_, 504) => coded("request timed out"),
            _ => coded("internal server error occurred"),
        };
        let mut reply = error.reply();
        if trouble == Trouble::RateLimit {
            let reset = now.as_second().saturating_add(2);
            for (name, value) in [("limit", 200), ("remaining", 0), ("reset", reset)] {
                if let Ok(name) = http::HeaderName::try_from(format!("x-ratelimit-{name}")) {
                    reply.headers.insert(name, HeaderValue::from(value));
                }
            }
        }
        reply
    }
}
