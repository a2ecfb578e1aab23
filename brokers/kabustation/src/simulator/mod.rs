//! A simulated kabu STATION, with the real one's habits: one token, one list of 50 symbols, one
//! WebSocket, `Host: localhost`, rejections as HTTP 500, and a second of refusals after a 429.
//!
//! | Control | Does |
//! |---|---|
//! | `log-out`, `log-in` | logs the app out, which kills its token, and in again |
//! | `restart` | kills the token, empties the symbol list and closes the WebSocket |
//! | `drop-push` | closes the WebSocket |
//! | `fail-next-order` | answers the next order or cancel with the code given as the value |
//! | `orders-stick` | `true` lists every working order in `State` 2, as being sent |
//! | `blank-wallets` | `true` makes every amount in a wallet null, as on the test port |
//! | `rate-limits` | `false` lifts the rate limits, and `true` puts them back |

mod account;
mod board;
mod bot;
mod limiter;
mod orders;
mod reference;
mod websocket;

use http::StatusCode;
use http::header::HOST;
use jiff::Timestamp;
use mamori_core::adapter::exact_json;
use mamori_core::clock::between;
use mamori_core::kit::decoded_path;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Decimal, Lane, inventory};
use mamori_testkit::{Call, HttpFace, Simulator, SimulatorPlugin, Trouble, Venue, WebSocketFace};
use serde_json::{Value, json};

use self::limiter::Limiter;
use crate::codes::SOME_NOT_REGISTERED;
use crate::drop_in::error;
use crate::fields::{Fields, without_bom};
use crate::product::Product;
use crate::session::TOKEN_HEADER;
use crate::symbols::Slot;

/// The simulated app's API password.
pub const PASSWORD: &str = "simulated-api-password";
/// The future that it lists. Any code that a stock could have is a stock.
pub const FUTURE: &str = "162030018";
/// An option that it lists.
pub const OPTION: &str = "132038018";

inventory::submit! {
    SimulatorPlugin {
        kind: "kabustation",
        build,
        config: |address| format!("url = \"http://{address}\"\npassword = \"{PASSWORD}\""),
        symbol: "7203",
        quantity: Decimal::ONE_HUNDRED,
        // Wednesday 13 January 2027, 09:30 in Tokyo.
        trading_time: Timestamp::constant(1_799_800_200, 0),
        bot: bot::build,
    }
}

fn build(venue: &mut Venue) -> Box<dyn Simulator> {
    venue.cash = 100_000_000.into();
    let named = [("7203", 2500, 1), ("6758", 3000, 1), ("520A", 800, 1)];
    for (symbol, price, tick) in named.into_iter().chain([(FUTURE, 38000, 10), (OPTION, 200, 5)]) {
        venue.list(symbol, price.into(), tick.into());
    }
    (1301..=1400).for_each(|code| venue.list(&code.to_string(), 1000.into(), Decimal::ONE));
    venue.unlisted = Some(reference::invent);
    Box::new(App::default())
}

/// One of the app's errors: the HTTP status, the `Code`, and the field that it is about.
#[derive(Clone, Copy)]
struct Code(u16, i64, Option<&'static str>);

impl Code {
    const fn new(status: u16, code: i64) -> Self {
        Self(status, code, None)
    }

    /// The real app does not say which field is wrong. The simulator's message does.
    const fn field(name: &'static str) -> Self {
        Self(BAD_FIELDS.0, BAD_FIELDS.1, Some(name))
    }
}

const BAD_FIELDS: Code = Code::new(400, 4001005);
const TOO_MANY_CALLS: Code = Code::new(429, 4001006);
const LOGGED_OUT: Code = Code::new(401, 4001007);
const TOKEN_MISMATCH: Code = Code::new(401, 4001009);
const NO_SUCH_PATH: Code = Code::new(404, 4001012);
const WRONG_PASSWORD: Code = Code::new(401, 4001013);
const UNKNOWN_SYMBOL: Code = Code::new(400, 4002001);
const NO_FUNDS: Code = Code::new(500, 21);

impl From<Code> for Verbatim {
    fn from(Code(status, code, field): Code) -> Self {
        let message = match code {
            4001005 => "パラメータ変換エラー",
            4001006 => "API実行回数エラー",
            4001007 => "ログイン認証エラー",
            4001009 => "APIキー不一致",
            4001013 => "トークン取得失敗",
            _ => "エラー",
        };
        let message = &field.map_or(message.to_owned(), |name| format!("{message}: {name}"));
        error(status.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), code, message)
    }
}

#[derive(Default)]
struct App {
    logged_out: bool,
    token: Option<String>,
    /// The token before that, and when it died.
    replaced: Option<(String, Timestamp)>,
    issued: u64,
    list: Vec<Slot>,
    limiter: Limiter,
    /// The one link that PUSH goes to.
    link: Option<u64>,
    next_order_fails: Option<i64>,
    blank_wallets: bool,
    orders_stick: bool,
}

/// The decoded path after `/kabusapi/`.
fn path(request: &Request) -> String {
    let path = decoded_path(request).to_lowercase();
    path.strip_prefix("/kabusapi/").unwrap_or_default().trim_end_matches('/').to_owned()
}

/// The page that Windows answers with, for any host but `localhost`.
fn refusal_of_host(request: &Request) -> Option<Verbatim> {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    let name = host.and_then(|host| host.split(':').next());
    let page = "<HTML><BODY><h2>Bad Request - Invalid Hostname</h2></BODY></HTML>";
    let refusal = || Verbatim::new(StatusCode::BAD_REQUEST, "text/html; charset=us-ascii", page);
    name.is_none_or(|name| !name.eq_ignore_ascii_case("localhost")).then(refusal)
}

/// What a request is, and the rate limit that it counts against.
fn classify(request: &Request) -> (Call, Option<limiter::Group>) {
    use limiter::Group::{Info, Order, Register, Wallet};
    let (call, group) = match path(request).split('/').next().unwrap_or_default() {
        "token" => return (Call::session("token"), None),
        "websocket" => return (Call::session("websocket"), None),
        "sendorder" => (Call::write("sendorder"), Order),
        "cancelorder" => (Call::write("cancelorder"), Order),
        "wallet" => (Call::read("wallet", Lane::Account), Wallet),
        "orders" => (Call::read("orders", Lane::Account), Info),
        "positions" => (Call::read("positions", Lane::Account), Info),
        "register" => (Call::session("register"), Register),
        "unregister" => (Call::session("unregister"), Register),
        "board" => (Call::read("board", Lane::Quotes), Info),
        "symbol" => (Call::read("symbol", Lane::Quotes), Info),
        "apisoftlimit" => (Call::read("apisoftlimit", Lane::Quotes), Info),
        _ => (Call::read("other", Lane::Quotes), Info),
    };
    (call, Some(group))
}

impl App {
    fn answer(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        request: &Request,
    ) -> Result<Value, Code> {
        let (call, group) = classify(request);
        self.limiter.admit(now, group)?;
        if self.logged_out {
            return Err(LOGGED_OUT);
        }
        let body: Value = exact_json(without_bom(request.body())).unwrap_or_default();
        let (path, body) = (path(request), Fields::of(&body));
        let asked = (request.method().as_str(), &*path.split('/').collect::<Vec<_>>());
        if asked == ("POST", &["token"]) {
            return self.issue(now, body);
        }
        let offered = request.headers().get(TOKEN_HEADER);
        // A call that has been queueing showed its token when it arrived.
        let replaced =
            self.replaced.as_ref().filter(|(_, died)| between(*died, now) < venue.queued);
        let token = replaced.map(|(token, _)| token).or(self.token.as_ref());
        if offered.zip(token).is_none_or(|(offered, token)| offered != token) {
            return Err(TOKEN_MISMATCH);
        }
        if let Some(code) = self.next_order_fails.take_if(|_| call.write) {
            return Err(Code::new(500, code));
        }
        let query = account::Query(request.uri().query().unwrap_or_default());
        match asked {
            ("POST", ["sendorder"]) => orders::place(now, venue, Product::Stock, body),
            ("POST", ["sendorder", "future"]) => orders::place(now, venue, Product::Future, body),
            ("POST", ["sendorder", "option"]) => orders::place(now, venue, Product::Option, body),
            ("PUT", ["cancelorder"]) => orders::cancel(now, venue, body),
            ("GET", ["orders"]) => Ok(account::orders(now, venue, query, self.orders_stick)),
            ("GET", ["positions"]) => Ok(account::positions(now, venue, query)),
            ("GET", ["wallet", kind] | ["wallet", kind, _]) => {
                account::wallet((!self.blank_wallets).then_some(venue.cash), kind)
            }
            ("GET", ["apisoftlimit"]) => Ok(account::soft_limits()),
            ("GET", ["board", symbol]) => board::board(now, venue, &self.read(venue, symbol)?),
            ("GET", ["symbol", symbol]) => {
                reference::symbol(now, venue, &self.read(venue, symbol)?)
            }
            ("PUT", ["register"]) => self.register(venue, body),
            ("PUT", ["unregister"]) => {
                self.unregister(Slot::list(body, "Symbols").ok_or(BAD_FIELDS)?)
            }
            ("PUT", ["unregister", "all"]) => self.unregister(self.list.clone()),
            ("GET", path) => reference::read(venue, path),
            _ => Err(NO_SUCH_PATH),
        }
    }

    fn issue(&mut self, now: Timestamp, body: Fields) -> Result<Value, Code> {
        if body.text("APIPassword").ok_or(BAD_FIELDS)? != PASSWORD {
            return Err(WRONG_PASSWORD);
        }
        self.issued += 1;
        self.replaced = self.token.take().map(|token| (token, now));
        let token = self.token.insert(format!("70ce{:028x}", self.issued));
        Ok(json!({ "ResultCode": 0, "Token": token }))
    }

    fn read(&mut self, venue: &Venue, symbol: &str) -> Result<Slot, Code> {
        let slot =
            Slot::parse(symbol).filter(|slot| symbol.contains('@') && board::exists(venue, slot));
        let slot = slot.ok_or(UNKNOWN_SYMBOL)?;
        self.add(vec![slot.clone()]).map(|()| slot)
    }

    fn register(&mut self, venue: &Venue, body: Fields) -> Result<Value, Code> {
        let slots = Slot::list(body, "Symbols").ok_or(BAD_FIELDS)?;
        let (known, unknown): (Vec<_>, Vec<_>) =
            slots.into_iter().partition(|slot| board::exists(venue, slot));
        self.add(known)?;
        // The others stay on the list, and the error names none of them.
        if !unknown.is_empty() {
            return Err(Code::new(400, SOME_NOT_REGISTERED));
        }
        Ok(json!({ "RegistList": self.list }))
    }

    fn add(&mut self, mut slots: Vec<Slot>) -> Result<(), Code> {
        slots.retain(|slot| !self.list.contains(slot));
        if self.list.len() + slots.len() > 50 {
            return Err(Code::new(400, 4002006));
        }
        self.list.append(&mut slots);
        Ok(())
    }

    fn unregister(&mut self, slots: Vec<Slot>) -> Result<Value, Code> {
        if !slots.iter().all(|slot| self.list.contains(slot)) {
            return Err(Code::new(400, 4001021));
        }
        self.list.retain(|slot| !slots.contains(slot));
        Ok(json!({ "RegistList": self.list }))
    }
}

impl Simulator for App {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        Some(self)
    }

    fn websocket(&mut self) -> Option<&mut dyn WebSocketFace> {
        Some(self)
    }

    fn control(
        &mut self,
        _: Timestamp,
        _: &mut Venue,
        name: &str,
        value: &Value,
    ) -> Result<(), String> {
        match name {
            "log-out" => {
                self.logged_out = true;
                self.token = None;
            }
            "log-in" => self.logged_out = false,
            "restart" => {
                self.token = None;
                self.list.clear();
                self.link = None;
            }
            "drop-push" => self.link = None,
            "fail-next-order" => {
                self.next_order_fails = Some(value.as_i64().ok_or("give a code, such as 21")?);
            }
            "orders-stick" => self.orders_stick = value.as_bool().ok_or("give true or false")?,
            "blank-wallets" => self.blank_wallets = value.as_bool().ok_or("give true or false")?,
            "rate-limits" => self.limiter.lifted = !value.as_bool().ok_or("give true or false")?,
            _ => {
                return Err(format!(
                    "unknown control \"{name}\"; use log-out, log-in, restart, drop-push, \
                     fail-next-order, orders-stick, blank-wallets or rate-limits"
                ));
            }
        }
        Ok(())
    }
}

impl HttpFace for App {
    fn describe(&self, request: &Request) -> Call {
        classify(request).0
    }

    fn handle(&mut self, now: Timestamp, venue: &mut Venue, request: &Request) -> Verbatim {
        if let Some(refusal) = refusal_of_host(request) {
            return refusal;
        }
        if path(request) == "websocket" {
            return BAD_FIELDS.into();
        }
        let answer = self.answer(now, venue, request);
        answer.map_or_else(Verbatim::from, |body| Verbatim::json(StatusCode::OK, &body))
    }

    fn word(&mut self, _: Timestamp, trouble: Trouble, request: &Request) -> Verbatim {
        let call = classify(request).0;
        Verbatim::from(match trouble {
            Trouble::ServerError(status) => Code::new(status.as_u16(), 4001001),
            Trouble::RateLimit => TOO_MANY_CALLS,
            // The broker's maintenance reaches the API as a logout.
            Trouble::Maintenance => LOGGED_OUT,
            Trouble::BadKey if call.endpoint == "token" => WRONG_PASSWORD,
            Trouble::BadKey => TOKEN_MISMATCH,
            Trouble::Rejection if call.write => NO_FUNDS,
            Trouble::Rejection => BAD_FIELDS,
            Trouble::Unlisted => {
                let status = StatusCode::INTERNAL_SERVER_ERROR;
                return error(status, Trouble::UNLISTED_CODE.into(), Trouble::UNLISTED_TEXT);
            }
        })
    }
}
