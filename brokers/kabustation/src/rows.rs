//! The app's replies, and what they are in mamori's terms.

use jiff::Timestamp;
use mamori_core::adapter::{Price, Stage};
use mamori_core::kit::{Listed, State};
use mamori_core::{Balance, Cause, Decimal, Fault, Position, Quote, Side};
use serde::Deserialize;

use crate::account::{self, Funding};

// `State` of an order.
const WAITING: i64 = 1;
const BEING_SENT: i64 = 2;
const BEING_CHANGED: i64 = 4;
const FINISHED: i64 = 5;
// `RecType` of a detail.
const RECEIVED: i64 = 1;
const SENT: i64 = 4;
const CANCELLED: i64 = 6;
// `State` of a detail.
const DONE: i64 = 3;
const FAILED: i64 = 4;

#[derive(Deserialize)]
#[serde(remote = "Side")]
enum SideCode {
    #[serde(rename = "1")]
    Sell,
    #[serde(rename = "2")]
    Buy,
}

fn known(price: Option<Decimal>) -> Option<Decimal> {
    price.filter(|&price| price > Decimal::ZERO).map(|price| price.normalize())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Board {
    /// Required, so that some other object is not taken for a board with no prices.
    #[serde(rename = "Symbol")]
    _symbol: serde::de::IgnoredAny,
    current_price: Option<Decimal>,
    current_price_time: Option<Timestamp>,
    bid_price: Option<Decimal>,
    bid_time: Option<Timestamp>,
    ask_price: Option<Decimal>,
    ask_time: Option<Timestamp>,
}

impl From<Board> for Quote {
    fn from(board: Board) -> Self {
        Self {
            // The app names them from the trader's side: its `Bid` is the best offer to sell.
            bid: known(board.ask_price),
            ask: known(board.bid_price),
            last: known(board.current_price),
            time: board.current_price_time.max(board.bid_time).max(board.ask_time),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Wallet {
    /// Required even if null, so that some other object is not taken for a wallet.
    #[serde(deserialize_with = "Option::deserialize")]
    stock_account_wallet: Option<Decimal>,
}

impl TryFrom<Wallet> for Balance {
    type Error = Fault;

    fn try_from(wallet: Wallet) -> Result<Self, Fault> {
        let why = "the app gives no buying power, as on its test port";
        let amount = wallet.stock_account_wallet.ok_or(Fault::refused(Cause::Unsupported, why))?;
        let buying_power = amount.normalize();
        Ok(Self { currency: "JPY".to_owned(), buying_power, cash: None, equity: None })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PositionRow {
    #[serde(rename = "ExecutionID")]
    execution_id: Option<String>,
    symbol: String,
    #[serde(with = "SideCode")]
    side: Side,
    account_type: Option<i64>,
    margin_trade_type: Option<i64>,
    leaves_qty: Decimal,
    price: Option<Decimal>,
}

impl PositionRow {
    /// `None` for a closed position, which stays listed until the app restarts.
    pub fn held(self) -> Option<Position> {
        (self.leaves_qty > Decimal::ZERO).then(|| self.typed())
    }

    pub fn typed(self) -> Position {
        let id = self.execution_id.filter(|id| !id.is_empty());
        // Only a cash holding has no id.
        let funding = match id {
            Some(_) => Funding::Margin(self.margin_trade_type),
            None => Funding::listed(self.margin_trade_type),
        };
        Position {
            account: account::name(&self.symbol, self.account_type, funding),
            symbol: self.symbol,
            quantity: self.side.signed(self.leaves_qty).normalize(),
            average_price: known(self.price),
            id,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct OrderRow {
    #[serde(rename = "ID")]
    pub id: String,
    symbol: String,
    #[serde(with = "SideCode")]
    side: Side,
    pub recv_time: Timestamp,
    pub ord_type: Option<i64>,
    pub cash_margin: Option<i64>,
    pub margin_trade_type: Option<i64>,
    pub account_type: Option<i64>,
    state: i64,
    price: Option<Decimal>,
    order_qty: Decimal,
    cum_qty: Option<Decimal>,
    details: Option<Vec<Detail>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Detail {
    seq_num: i64,
    rec_type: i64,
    state: Option<i64>,
    price: Option<Decimal>,
    qty: Option<Decimal>,
}

impl OrderRow {
    fn details(&self) -> impl Iterator<Item = &Detail> {
        self.details.iter().flatten()
    }

    fn as_received(&self) -> Option<&Detail> {
        self.details().find(|detail| detail.rec_type == RECEIVED)
    }

    /// `OrderQty` drops to zero when the order is cancelled.
    pub fn original_quantity(&self) -> Decimal {
        self.as_received().and_then(|detail| detail.qty).unwrap_or(self.order_qty)
    }

    /// `Price` changes when a person amends the order in the app.
    pub fn original_price(&self) -> Option<Decimal> {
        self.as_received().and_then(|detail| detail.price).or(self.price)
    }

    /// Its price now, which is zero for a market order.
    pub fn listed_price(&self) -> Option<Price> {
        self.price.map(|_| known(self.price).map_or(Price::Market, Price::At))
    }

    /// The app does not list a stop's trigger.
    pub fn listed(&self) -> Listed {
        let funding = Funding::listed(self.margin_trade_type);
        Listed {
            id: self.id.clone(),
            symbol: Some(self.symbol.clone()),
            account: account::name(&self.symbol, self.account_type, funding),
            side: Some(self.side),
            quantity: Some(self.order_qty.normalize()),
            filled: Some(self.cum_qty.unwrap_or_default().normalize()),
            limit_price: known(self.price),
            created: Some(self.recv_time),
            state: self.state(),
            stage: if self.state == BEING_SENT { Stage::Submitting } else { Stage::Live },
            ..Listed::default()
        }
    }

    /// The app does not say that an order is a stop, but one that is at the exchange is none.
    pub fn may_be_stop(&self) -> bool {
        let sent = self.details().filter(|detail| detail.rec_type == SENT);
        let latest = sent.max_by_key(|detail| detail.seq_num);
        self.state == WAITING || latest.is_none_or(|detail| detail.state != Some(DONE))
    }

    fn state(&self) -> State {
        let filled = self.cum_qty.unwrap_or_default();
        let is_cancel = |it: &Detail| it.rec_type == CANCELLED && it.state != Some(FAILED);
        let has_cancel = self.details().any(is_cancel);
        let last = self.details().max_by_key(|detail| detail.seq_num);
        match self.state {
            _ if filled > Decimal::ZERO && filled >= self.original_quantity() => State::Filled,
            BEING_CHANGED if has_cancel => State::Cancelling,
            FINISHED if has_cancel => State::Cancelled,
            FINISHED if last.is_some_and(|last| last.state == Some(FAILED)) => State::Rejected,
            FINISHED if self.order_qty.is_zero() => State::Cancelled,
            FINISHED => State::Expired,
            _ => State::Working,
        }
    }
}

#[cfg(test)]
mod tests {
    use mamori_core::OrderStatus::*;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_finished_order_is_told_by_its_details() {
        // `State`, `OrderQty`, `CumQty`, and the `RecType` and `State` of the last detail.
        for (state, quantity, filled, last, status) in [
            (3, 200, 0, (4, 3), Open),
            (3, 200, 0, (6, 4), Open),
            (4, 200, 0, (5, 2), Open),
            (4, 200, 0, (6, 2), Open),
            (3, 200, 100, (8, 3), PartlyFilled),
            (5, 100, 100, (6, 3), PartlyFilled),
            (5, 200, 200, (8, 3), Filled),
            (5, 0, 0, (6, 3), Cancelled),
            (5, 200, 0, (3, 3), Expired),
            (5, 200, 0, (7, 3), Expired),
            (5, 200, 0, (4, 4), Rejected),
        ] {
            let row = json!({
                "ID": "1", "Symbol": "7203", "Side": "2", "State": state,
                "RecvTime": "2027-01-08T09:00:00.1234567+09:00",
                "OrderQty": f64::from(quantity), "CumQty": f64::from(filled),
                "Details": [
                    {"SeqNum": 5, "RecType": last.0, "State": last.1, "Qty": null},
                    {"SeqNum": 1, "RecType": 1, "State": 3, "Qty": 200.0},
                ],
            });
            assert_eq!(OrderRow::deserialize(&row).unwrap().listed().status(), status, "{row}");
        }
    }

    #[test]
    fn a_board_without_prices_is_a_quote_without_prices() {
        let board = json!({"Symbol": "7203", "CurrentPrice": null, "BidPrice": 0.0});
        assert_eq!(Quote::from(Board::deserialize(board).unwrap()), Quote::default());
        assert!(Board::deserialize(Value::Object(Default::default())).is_err());
    }
}
