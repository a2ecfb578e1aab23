//! A simulated broker. It only speaks the protocol: the test kit keeps its books and its faults.

mod bot;

use jiff::Timestamp;
use mamori_core::kit::http::StatusCode;
use mamori_core::kit::http::header::AUTHORIZATION;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Decimal, Effect, Lane, OrderStatus, inventory, kit};
use mamori_testkit::{
    Booking, Call, Denial, Holding, HttpFace, Placed, Simulator, SimulatorPlugin, Trouble, Venue,
};
use serde_json::{Value, json};

use crate::adapter::LIQUID_SYMBOL;
use crate::wire::NewOrder;

const KEY: &str = "simulated-key";

inventory::submit! {
    SimulatorPlugin {
        kind: crate::KIND,
        build: |venue| {
            venue.cash = Decimal::from(1_000_000);
            venue.list(LIQUID_SYMBOL, Decimal::ONE_HUNDRED, Decimal::new(1, 2));
            Box::new(Simulated)
        },
        config: |address| format!("url = \"http://{address}\"\nkey = \"{KEY}\""),
        symbol: LIQUID_SYMBOL,
        quantity: Decimal::TEN,
        trading_time: Timestamp::constant(1_767_625_200, 0), // 2026-01-05 15:00 UTC, a Monday
        bot: |line| Box::new(bot::Bot(line)),
    }
}

struct Simulated;

impl Simulator for Simulated {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        Some(self)
    }
}

impl HttpFace for Simulated {
    fn describe(&self, request: &Request) -> Call {
        let path = kit::decoded_path(request);
        match (request.method().as_str(), &kit::segments(&path)[..]) {
            ("GET", ["quotes", _]) => Call::read("quote", Lane::Quotes),
            ("GET", ["account"]) => Call::read("account", Lane::Account),
            ("GET", ["positions"]) => Call::read("positions", Lane::Account),
            ("GET", ["orders" | "client-orders", ..]) => Call::read("orders", Lane::Account),
            ("POST", ["orders"]) => Call::write("place"),
            ("DELETE", ["orders", _]) => Call::write("cancel"),
            _ => Call::read("other", Lane::Account),
        }
    }

    fn handle(&mut self, now: Timestamp, venue: &mut Venue, request: &Request) -> Verbatim {
        if request.headers().get(AUTHORIZATION).is_none_or(|key| *key != format!("Bearer {KEY}")) {
            return self.word(now, Trouble::BadKey, request);
        }
        match answer(now, venue, request) {
            Ok(body) => Verbatim::json(StatusCode::OK, &body),
            Err(Failure(status, body)) => Verbatim::json(status, &body),
        }
    }

    fn word(&mut self, _: Timestamp, trouble: Trouble, _: &Request) -> Verbatim {
        let (code, message) = match trouble {
            Trouble::ServerError(_) => ("internal", "something went wrong"),
            Trouble::RateLimit => ("rate-limit", "too many calls"),
            Trouble::Maintenance => ("maintenance", "down for maintenance"),
            Trouble::BadKey => ("bad-key", "the key is not valid"),
            Trouble::Rejection => ("rejected", "not enough cash"),
            Trouble::Unlisted => ("clause-77", Trouble::UNLISTED_TEXT),
        };
        let Failure(status, body) = Failure::new(trouble.status(), code, message);
        Verbatim::json(status, &body)
    }
}

struct Failure(StatusCode, Value);

impl Failure {
    fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self(status, json!({ "code": code, "message": message.to_string() }))
    }

    fn rejected(message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "rejected", message)
    }
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Self {
        let nothing_left = match denial {
            Denial::NotHeld { held, .. } => held.is_zero(),
            denial => matches!(denial, Denial::Ended(_)),
        };
        let code = if nothing_left { "nothing-left" } else { "rejected" };
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, denial)
    }
}

fn answer(now: Timestamp, venue: &mut Venue, request: &Request) -> Result<Value, Failure> {
    let not_found = || Failure::new(StatusCode::NOT_FOUND, "not-found", "there is no such thing");
    let number = |id: &str| id.parse().map_err(|_| not_found());
    let listed = |wanted: &dyn Fn(&Placed) -> bool| {
        venue.visible_orders(now).filter(|placed| wanted(placed)).map(order).collect()
    };
    let path = kit::decoded_path(request);
    Ok(match (request.method().as_str(), &kit::segments(&path)[..]) {
        ("GET", ["quotes", symbol]) => {
            let quote = venue.quote(now, symbol).ok_or_else(not_found)?;
            json!({ "bid": quote.bid, "ask": quote.ask, "time": quote.time })
        }
        ("GET", ["account"]) => json!({ "currency": "USD", "cash": venue.cash, "may_trade": true }),
        ("GET", ["positions"]) => venue.visible_holdings(now).iter().map(position).collect(),
        ("GET", ["orders"]) => listed(&Placed::is_working),
        ("GET", ["client-orders"]) => {
            let id = kit::parameter(request, "client_id").ok_or_else(not_found)?;
            listed(&|placed| placed.ticket.client_id.as_deref() == Some(&id))
        }
        ("GET", ["orders", id]) => order(venue.order(number(id)?).ok_or_else(not_found)?),
        ("POST", ["orders"]) => {
            let asked = serde_json::from_slice(request.body()).map_err(Failure::rejected)?;
            order(&place(now, venue, asked)?)
        }
        ("DELETE", ["orders", id]) => order(&venue.cancel(now, number(id)?)?),
        _ => return Err(not_found()),
    })
}

fn place(now: Timestamp, venue: &mut Venue, asked: NewOrder) -> Result<Placed, Failure> {
    if asked.client_id.as_ref().is_some_and(|id| venue.named(id).is_some()) {
        return Err(Failure::new(StatusCode::CONFLICT, "duplicate-id", "that client id is taken"));
    }
    let closes = asked.effect == Effect::Close;
    let ticket = mamori_testkit::Ticket {
        limit_price: asked.limit,
        stop_price: asked.stop,
        booking: if closes { Booking::Close(Vec::new()) } else { Booking::Open },
        client_id: asked.client_id,
        ..mamori_testkit::Ticket::market(&asked.symbol, asked.side, asked.quantity)
    };
    Ok(venue.place(now, ticket)?)
}

fn position(lot: &Holding) -> Value {
    json!({ "symbol": lot.symbol, "quantity": lot.quantity, "price": lot.price })
}

fn order(placed: &Placed) -> Value {
    let asked = &placed.ticket;
    let state = match placed.status {
        OrderStatus::Open => "working",
        OrderStatus::Filled => "filled",
        _ => "cancelled",
    };
    json!({
        "id": placed.id.to_string(),
        "symbol": asked.symbol,
        "side": asked.side,
        "effect": if asked.booking == Booking::Open { Effect::Open } else { Effect::Close },
        "quantity": asked.quantity,
        "limit": asked.limit_price,
        "stop": asked.stop_price,
        "client_id": asked.client_id,
        "filled": placed.filled(),
        "state": state,
        "created": placed.placed_at,
    })
}
