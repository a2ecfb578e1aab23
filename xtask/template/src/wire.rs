//! The broker's messages. Every call carries `Authorization: Bearer KEY`.
//!
//! | Call | Answer |
//! |---|---|
//! | `GET /quotes/SYMBOL` | a [`Quote`] |
//! | `GET /account` | an [`Account`] |
//! | `GET /positions` | every [`Position`] |
//! | `GET /orders` | every working [`Order`] |
//! | `GET /orders/ID` | that [`Order`] |
//! | `GET /client-orders?client_id=ID` | a list of the [`Order`] with that client id, if any |
//! | `POST /orders`, with a [`NewOrder`] | the new [`Order`] |
//! | `DELETE /orders/ID` | the cancelled [`Order`] |
//!
//! A failure is an [`ErrorBody`].

use jiff::Timestamp;
use mamori_core::kit::{Listed, State};
use mamori_core::transport::Verbatim;
use mamori_core::{Action, Cause, ClientId, Decimal, Effect, Fault, Intent, OrderRequest, Side};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct ErrorBody {
    pub code: String,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Quote {
    pub bid: Option<Decimal>,
    pub ask: Option<Decimal>,
    pub time: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Account {
    pub currency: String,
    pub cash: Decimal,
    pub may_trade: bool,
}

#[derive(Deserialize)]
struct Position {
    symbol: String,
    /// Negative for a short.
    quantity: Decimal,
    price: Decimal,
}

/// Reads the list of positions.
pub fn positions(reply: &Verbatim) -> Result<Vec<mamori_core::Position>, Fault> {
    let held = |Position { symbol, quantity, price }| mamori_core::Position {
        symbol,
        quantity,
        average_price: Some(price),
        ..Default::default()
    };
    Ok(reply.parse::<Vec<Position>>()?.into_iter().map(held).collect())
}

/// An order to place. The broker refuses a close of more than is held, and a client id that it has
/// seen before.
#[derive(Serialize, Deserialize)]
pub struct NewOrder {
    pub symbol: String,
    pub side: Side,
    pub effect: Effect,
    pub quantity: Decimal,
    pub limit: Option<Decimal>,
    pub stop: Option<Decimal>,
    pub client_id: Option<String>,
}

impl NewOrder {
    /// A typed order in the broker's terms. What the broker cannot hold is refused, never dropped.
    pub fn of(order: &OrderRequest) -> Result<Self, Fault> {
        if order.stop_loss.is_some() || order.take_profit.is_some() || !order.options.is_empty() {
            let fix = "this broker takes no `stop_loss`, `take_profit` or `options`; remove them";
            return Err(Fault::not_sent(Cause::Unsupported, fix));
        }
        // Without their trailing zeros, equal orders are equal requests.
        Ok(Self {
            symbol: order.symbol.clone(),
            side: order.side,
            effect: order.effect,
            quantity: order.quantity.normalize(),
            limit: order.limit_price.map(|price| price.normalize()),
            stop: order.stop_price.map(|price| price.normalize()),
            client_id: None,
        })
    }

    /// What it would do, in the journal's terms.
    pub fn intent(self) -> Intent {
        let price = self.limit.or(self.stop);
        Intent {
            action: Action::Place,
            symbol: Some(self.symbol),
            side: Some(self.side),
            effect: Some(self.effect),
            quantity: Some(self.quantity),
            price,
            rests: price.is_some(),
            stop: self.stop.is_some(),
            trigger: self.stop,
            client_id: self.client_id.map_or(ClientId::Wanted, ClientId::Own),
            ..Intent::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    #[serde(flatten)]
    terms: NewOrder,
    filled: Decimal,
    state: String,
    created: Timestamp,
}

impl Order {
    pub fn listed(&self) -> Listed {
        let terms = &self.terms;
        Listed {
            id: self.id.clone(),
            client_id: terms.client_id.clone(),
            symbol: Some(terms.symbol.clone()),
            side: Some(terms.side),
            effect: Some(terms.effect),
            quantity: Some(terms.quantity),
            filled: Some(self.filled),
            at_market: terms.limit.or(terms.stop).is_none(),
            limit_price: terms.limit,
            stop_price: terms.stop,
            created: Some(self.created),
            state: match self.state.as_str() {
                "filled" => State::Filled,
                "cancelled" => State::Cancelled,
                _ => State::Working,
            },
            ..Listed::default()
        }
    }
}
