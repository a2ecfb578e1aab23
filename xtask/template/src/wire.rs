//! The broker's protocol. Every call carries `Authorization: Bearer KEY`.
//!
//! | Call | Answer |
//! |---|---|
//! | `GET /quotes/SYMBOL` | a [`Quote`] |
//! | `GET /account` | an [`Account`] |
//! | `GET /positions` | every [`Position`] |
//! | `GET /orders` | every working [`Order`] |
//! | `GET /orders/ID` | that [`Order`] |
//! | `GET /client-orders?client_id=ID` | a list of the [`Order`] with that client id, if any |
//! | `POST /orders`, with a [`Ticket`] | the new [`Order`] |
//! | `DELETE /orders/ID` | the cancelled [`Order`] |
//!
//! A failure is a [`Complaint`].

use std::borrow::Cow;

use http::Method;
use jiff::Timestamp;
use mamori_core::adapter::Price;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{
    Cause, ClientId, Decimal, Effect, Fault, Intent, OrderRequest, OrderStatus, Receipt, Side,
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// What a request asks for.
pub enum Operation<'a> {
    Quote(Cow<'a, str>),
    Account,
    Positions,
    Orders,
    Order(Cow<'a, str>),
    ClientOrders(Cow<'a, str>),
    Place,
    Cancel(Cow<'a, str>),
}

impl<'a> Operation<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        let mut segments = request.uri().path().split('/').skip(1);
        let resource = segments.next()?;
        let name = segments.next().map(|name| percent_decode_str(name).decode_utf8_lossy());
        Some(match (request.method(), resource, name, segments.next()) {
            (&Method::GET, "quotes", Some(symbol), None) => Self::Quote(symbol),
            (&Method::GET, "account", None, None) => Self::Account,
            (&Method::GET, "positions", None, None) => Self::Positions,
            (&Method::GET, "orders", None, None) => Self::Orders,
            (&Method::GET, "orders", Some(id), None) => Self::Order(id),
            (&Method::GET, "client-orders", None, None) => {
                let id = request.uri().query()?.strip_prefix("client_id=")?;
                Self::ClientOrders(percent_decode_str(id).decode_utf8_lossy())
            }
            (&Method::POST, "orders", None, None) => Self::Place,
            (&Method::DELETE, "orders", Some(id), None) => Self::Cancel(id),
            _ => return None,
        })
    }

    /// Its request, with no host, credentials or body yet.
    pub fn request(&self) -> Result<Request, Fault> {
        let encoded = |name: &str| utf8_percent_encode(name, NON_ALPHANUMERIC).to_string();
        let under = |resource, name: &str| format!("/{resource}/{}", encoded(name));
        let (method, path) = match self {
            Self::Quote(symbol) => (Method::GET, under("quotes", symbol)),
            Self::Account => (Method::GET, "/account".to_owned()),
            Self::Positions => (Method::GET, "/positions".to_owned()),
            Self::Orders => (Method::GET, "/orders".to_owned()),
            Self::Order(id) => (Method::GET, under("orders", id)),
            Self::ClientOrders(id) => {
                (Method::GET, format!("/client-orders?client_id={}", encoded(id)))
            }
            Self::Place => (Method::POST, "/orders".to_owned()),
            Self::Cancel(id) => (Method::DELETE, under("orders", id)),
        };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header(http::header::CONTENT_TYPE, "application/json");
        request.body(bytes::Bytes::new()).map_err(|error| Fault::not_sent(Cause::Rejected, error))
    }
}

/// The key that a request offers.
pub fn bearer(request: &Request) -> Option<&str> {
    request.headers().get(http::header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

#[derive(Default, Serialize, Deserialize)]
pub struct Complaint {
    pub code: String,
    pub message: String,
}

#[derive(Serialize, Deserialize)]
pub struct Quote {
    pub bid: Option<Decimal>,
    pub ask: Option<Decimal>,
    pub time: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Account {
    pub currency: String,
    pub cash: Decimal,
    pub may_trade: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Position {
    pub symbol: String,
    /// Negative for a short.
    pub quantity: Decimal,
    pub price: Decimal,
}

impl From<Position> for mamori_core::Position {
    fn from(Position { symbol, quantity, price }: Position) -> Self {
        Self { symbol, quantity, average_price: Some(price), ..Self::default() }
    }
}

/// An order to place. The broker refuses a close of more than is held, and a client id that it has
/// seen before.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub symbol: String,
    pub side: Side,
    pub effect: Effect,
    pub quantity: Decimal,
    pub limit: Option<Decimal>,
    pub stop: Option<Decimal>,
    pub client_id: Option<String>,
}

impl Ticket {
    /// The ticket for a typed order. What the broker cannot hold is refused, never dropped.
    pub fn of(order: &OrderRequest) -> Result<Self, Fault> {
        if order.stop_loss.is_some() || order.take_profit.is_some() || !order.options.is_empty() {
            let fix = "this broker takes no `stop_loss`, `take_profit` or `options`; remove them";
            return Err(Fault::not_sent(Cause::Unsupported, fix));
        }
        Ok(Self {
            symbol: order.symbol.clone(),
            side: order.side,
            effect: order.effect,
            quantity: order.quantity,
            limit: order.limit_price,
            stop: order.stop_price,
            client_id: None,
        })
    }

    pub fn request(&self) -> Result<Request, Fault> {
        let body = serde_json::json!(self).to_string();
        Ok(Operation::Place.request()?.map(|_| body.into()))
    }

    /// What it would do, in the journal's terms.
    pub fn intent(&self) -> Intent {
        let mut order = OrderRequest::market(self.effect, self.side, &self.symbol, self.quantity);
        (order.limit_price, order.stop_price) = (self.limit, self.stop);
        let (order, client_id) = (Intent::of(&order), self.client_id.as_deref());
        let parts = [&order.fingerprint, client_id.unwrap_or_default()].map(str::as_bytes);
        Intent {
            rests: order.price.is_some(),
            stop: self.stop.is_some(),
            client_id: client_id.map_or(ClientId::Wanted, |id| ClientId::Own(id.to_owned())),
            fingerprint: mamori_core::fingerprint(&parts),
            ..order
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    #[serde(flatten)]
    pub ticket: Ticket,
    pub filled: Decimal,
    /// `working`, `filled` or `cancelled`.
    pub state: String,
}

impl Order {
    pub fn status(&self) -> OrderStatus {
        match self.state.as_str() {
            "filled" => OrderStatus::Filled,
            _ if !self.filled.is_zero() => OrderStatus::PartlyFilled,
            "cancelled" => OrderStatus::Cancelled,
            _ => OrderStatus::Open,
        }
    }

    /// The receipt for placing it, given the broker's reply.
    pub fn receipt(&self, reply: Verbatim) -> Receipt {
        Receipt {
            order_id: Some(self.id.clone()),
            status: self.status(),
            filled: Some(self.filled),
            rest_ended: self.state == "cancelled" && !self.filled.is_zero(),
            price: Some(self.ticket.limit.or(self.ticket.stop).map_or(Price::Market, Price::At)),
            reply,
            ..Receipt::default()
        }
    }
}

impl From<Order> for mamori_core::Order {
    fn from(order: Order) -> Self {
        Self {
            status: order.status(),
            id: order.id,
            client_id: order.ticket.client_id,
            symbol: order.ticket.symbol,
            account: None,
            side: order.ticket.side,
            quantity: Some(order.ticket.quantity),
            filled: order.filled,
            limit_price: order.ticket.limit,
            stop_price: order.ticket.stop,
        }
    }
}
