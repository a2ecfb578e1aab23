//! The search for a write whose reply was lost. Orders carry no client id, so it goes by likeness.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::adapter::Price;
use mamori_core::clock::after;
use mamori_core::transport::Verbatim;
use mamori_core::{Action, Cause, Decimal, Fault, Lost, OrderStatus, Receipt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::account::Funding;
use crate::fields::Fields;
use crate::intent::{Product, STOP};
use crate::rows::OrderRow;
use crate::session::{Call, Session};

/// How long an order may sit in the app, which sends one at a time and waits a minute for each.
const LONGEST_QUEUE: Duration = Duration::from_secs(300);
/// How long after it was asked for a list can have been drawn up.
const LONGEST_REPLY: Duration = Duration::from_secs(30);

/// What the order's row in `/orders` will say. `None` is what cannot be foretold.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clues {
    /// The `product` filter: 0 all, 1 cash, 2 margin, 3 futures, 4 options.
    product: u8,
    cash_margin: Option<i64>,
    margin_trade_type: Option<i64>,
    account_type: Option<i64>,
    ord_type: Option<i64>,
    price: Option<Decimal>,
}

impl Clues {
    pub fn of(product: Product, order: Fields) -> Self {
        let order_type = order.integer("FrontOrderType");
        let price = match order_type {
            // What `Price` a stop shows is not documented.
            Some(STOP) => None,
            // A market order shows zero, whatever it was sent with.
            Some(10..=18 | 120) => Some(Decimal::ZERO),
            _ => order.number("Price"),
        };
        let stock = Self {
            price,
            account_type: order.integer("AccountType"),
            ord_type: order_type.and_then(ord_type),
            ..Self::default()
        };
        let derivative = |product| Self {
            product,
            price,
            cash_margin: order.integer("TradeType").map(|kind| kind.saturating_add(1)),
            ..Self::default()
        };
        match (product, order.integer("CashMargin")) {
            (Product::Stock, Some(1)) => Self { product: 1, ..stock },
            (Product::Stock, cash_margin @ Some(2 | 3)) => {
                let margin_trade_type = order.integer("MarginTradeType");
                Self { product: 2, cash_margin, margin_trade_type, ..stock }
            }
            (Product::Stock, _) => stock,
            (Product::Future, _) => derivative(3),
            (Product::Option, _) => derivative(4),
        }
    }

    fn fit(&self, row: &OrderRow) -> bool {
        // One read may list every product, and a cash row may bear a `CashMargin` too.
        let on_margin = matches!(Funding::listed(row.margin_trade_type), Funding::Margin(_));
        let same_product = match self.product {
            1 => !on_margin,
            2 => on_margin || row.cash_margin.is_some(),
            _ => true,
        };
        same_product
            && agree(self.cash_margin, row.cash_margin)
            && agree(self.margin_trade_type, row.margin_trade_type)
            && agree(self.account_type, row.account_type)
            && agree(self.ord_type, row.ord_type)
            && agree(self.price, row.original_price())
    }
}

/// A stock's `FrontOrderType` as the coarser `OrdType` that is listed.
pub fn ord_type(front_order_type: i64) -> Option<i64> {
    match front_order_type {
        10 | 20 => Some(1),
        13 | 14 | 21 | 22 => Some(2),
        15 | 16 | 23 | 24 => Some(3),
        25 | 26 => Some(4),
        17 | 27 => Some(6),
        _ => None,
    }
}

fn agree<T: PartialEq>(sent: Option<T>, listed: Option<T>) -> bool {
    sent.zip(listed).is_none_or(|(sent, listed)| sent == listed)
}

/// What a lost write has left in the list of orders.
enum Trace<'a> {
    /// The order with this id.
    Order(&'a str),
    /// An order like it, on this symbol.
    Likeness(&'a str),
    /// A cancel of the order with this id.
    Cancel(&'a str),
}

impl<'a> Trace<'a> {
    fn of(lost: &'a Lost) -> Option<Self> {
        let intent = &lost.intent;
        match (intent.action, &lost.order_id, &intent.symbol, intent.targets.first()) {
            (Action::Place, Some(id), ..) => Some(Self::Order(id)),
            (Action::Place, None, Some(symbol), _) => Some(Self::Likeness(symbol)),
            (Action::Cancel, .., Some(id)) if !id.is_empty() => Some(Self::Cancel(id)),
            _ => None,
        }
    }

    /// The narrowest filters that list it.
    fn filters(&self, lost: &Lost) -> String {
        match self {
            Self::Order(id) | Self::Cancel(id) => by_id(id),
            Self::Likeness(symbol) => {
                format!("product={}&symbol={}", clues(lost).product, encoded(symbol))
            }
        }
    }
}

/// Looks for all of them in one read of the list.
pub async fn find_all(
    session: &Session,
    lost: &[Lost],
    now: Timestamp,
) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
    let mut filters = lost.iter().filter_map(|lost| Some(Trace::of(lost)?.filters(lost)));
    let rows = match filters.next() {
        None => Vec::new(),
        Some(first) if filters.all(|other| other == first) => list(session, &first).await?,
        Some(_) => list(session, "product=0").await?,
    };
    Ok(lost.iter().map(|lost| find_in(&rows, lost, now)).collect())
}

fn find_in(rows: &[OrderRow], lost: &Lost, now: Timestamp) -> Result<Vec<Receipt>, Fault> {
    let no_trace = || Fault::not_sent(Cause::Unsupported, "this write leaves no trace to look for");
    let (rows, clues) = (rows.iter(), clues(lost));
    let receipt = |row| receipt(row, &clues);
    Ok(match Trace::of(lost).ok_or_else(no_trace)? {
        Trace::Order(id) => rows.filter(|row| row.id == id).map(receipt).collect(),
        Trace::Likeness(symbol) => {
            let alike = |row: &&OrderRow| {
                row.symbol == symbol
                    && is_in_time(row.recv_time, lost, now)
                    && agree(lost.intent.side, Some(row.side))
                    && agree(lost.intent.quantity, Some(row.original_quantity()))
                    && clues.fit(row)
            };
            rows.filter(alike).map(receipt).collect()
        }
        Trace::Cancel(id) => {
            let status = OrderStatus::Cancelled;
            let cancelled = rows.filter(|row| row.id == id && row.is_cancelled());
            cancelled
                .map(|_| Receipt { status, reply: success(id), ..Receipt::default() })
                .collect()
        }
    })
}

fn is_in_time(received: Timestamp, lost: &Lost, now: Timestamp) -> bool {
    // A time that is yet to come shows that our clock is slow, and not that the order is a later one.
    let is_ahead = received > after(now, LONGEST_REPLY);
    received >= lost.earliest() && (received <= lost.latest(LONGEST_QUEUE) || is_ahead)
}

fn clues(lost: &Lost) -> Clues {
    Clues::deserialize(&lost.intent.clues).unwrap_or_default()
}

/// When the broker received the order `id`, by its own clock.
pub async fn received(session: &Session, id: &str) -> Result<Option<Timestamp>, Fault> {
    Ok(list(session, &by_id(id)).await?.iter().find(|row| row.id == id).map(|row| row.recv_time))
}

fn receipt(row: &OrderRow, clues: &Clues) -> Receipt {
    let status = row.status();
    // The `Price` of a stop tells nothing, which is why its clues have none.
    let price = clues.price.and(row.price).map(|price| price.normalize());
    Receipt {
        order_id: Some(row.id.clone()),
        status,
        filled: Some(row.filled()),
        rest_ended: status == OrderStatus::PartlyFilled && row.has_ended(),
        stage: row.stage(),
        price: price.map(|price| if price.is_zero() { Price::Market } else { Price::At(price) }),
        reply: success(&row.id),
    }
}

fn by_id(id: &str) -> String {
    format!("product=0&id={}", encoded(id))
}

fn encoded(value: &str) -> impl std::fmt::Display {
    utf8_percent_encode(value, NON_ALPHANUMERIC)
}

async fn list(session: &Session, filters: &str) -> Result<Vec<OrderRow>, Fault> {
    session.fetch(&Call::get(&format!("/kabusapi/orders?{filters}&details=true"))).await?.parse()
}

fn success(order_id: &str) -> Verbatim {
    Verbatim::json(StatusCode::OK, &json!({ "Result": 0, "OrderId": order_id }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_market_order_is_listed_at_zero_and_a_stop_at_any_price() {
        for (product, order_type, listed) in [
            (Product::Stock, 10, Some(0)),
            (Product::Stock, 20, Some(2500)),
            (Product::Stock, 30, None),
            (Product::Future, 18, Some(0)),
            (Product::Future, 28, Some(2500)),
            (Product::Future, 120, Some(0)),
        ] {
            let order = json!({ "FrontOrderType": order_type, "Price": 2500 });
            let price = Clues::of(product, Fields::of(&order)).price;
            assert_eq!(price, listed.map(Decimal::from), "{order}");
        }
    }
}
