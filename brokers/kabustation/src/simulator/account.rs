//! The account as the app lists it.

use jiff::Timestamp;
use mamori_core::{Decimal, OrderStatus, Side};
use mamori_testkit::{Booking, Holding, Placed, Ticket, Venue};
use serde_json::{Value, json};

use super::board::{day, exchange_name, float, jst, name, percent, security_type};
use super::orders::{FUTURES, MARGIN, hold_id, order_id};
use super::{Code, NO_SUCH_PATH};
use crate::fields::side_code;

/// A query string. Its values need no decoding.
#[derive(Clone, Copy)]
pub struct Query<'a>(pub &'a str);

impl Query<'_> {
    /// Whether the filter `name` is absent, or asks for `value`.
    fn allows(self, name: &str, value: &str) -> bool {
        let pairs = self.0.split('&').filter_map(|pair| pair.split_once('='));
        let mut named = pairs.filter(|(key, _)| key.eq_ignore_ascii_case(name));
        named.all(|(_, asked)| asked.is_empty() || asked == value)
    }

    fn selects(self, account: Option<&str>, symbol: &str, side: Side) -> bool {
        let product = match account {
            None => "1",
            Some(MARGIN) => "2",
            Some(FUTURES) => "3",
            Some(_) => "4",
        };
        (self.allows("product", "0") || self.allows("product", product))
            && self.allows("symbol", symbol)
            && self.allows("side", side_code(side))
    }
}

pub fn orders(now: Timestamp, venue: &Venue, query: Query, sticking: bool) -> Value {
    let state = |order: &Placed| match order.is_working() {
        true if sticking => 2,
        true => 3,
        false => 5,
    };
    let selected = venue.visible_orders(now).filter(|order| {
        let Ticket { account, symbol, side, .. } = &order.ticket;
        query.selects(account.as_deref(), symbol, *side)
            && query.allows("id", &order_id(order))
            && query.allows("state", &state(order).to_string())
    });
    selected.map(|order| order_row(order, state(order), query.allows("details", "true"))).collect()
}

fn order_row(order: &Placed, state: u8, with_details: bool) -> Value {
    let ticket = &order.ticket;
    let price = ticket.limit_price.unwrap_or_default();
    let detail = |seq_num: u8, rec_type: u8, state: u8, price, time| {
        json!({
            "SeqNum": seq_num, "ID": format!("{}{seq_num}", order_id(order)),
            "RecType": rec_type, "State": state, "TransactTime": jst(time),
            "Price": float(price), "Qty": float(ticket.quantity),
            "ExchangeID": order.id.to_string(), "OrdType": ticket.details["OrdType"],
            "ExecutionID": (rec_type == 8).then(|| hold_id(order.holding.unwrap_or(order.id))),
            "ExecutionDay": (rec_type == 8).then(|| jst(time)), "DelivDay": day(time),
            "Commission": 0.0, "CommissionTax": 0.0,
        })
    };
    let held_back = order.is_working() && ticket.stop_price.is_some();
    let mut details = vec![
        detail(1, 1, 3, price, order.placed_at),
        detail(4, 4, if held_back { 1 } else { 3 }, price, order.placed_at),
    ];
    let ending = match order.status {
        OrderStatus::Open => None,
        OrderStatus::Filled => Some(8),
        OrderStatus::Cancelled => Some(6),
        _ => Some(7),
    };
    let last_price = order.fill_price.unwrap_or(price);
    details.extend(ending.map(|rec_type| detail(5, rec_type, 3, last_price, order.updated_at)));

    let cancelled = order.status == OrderStatus::Cancelled;
    let mut row = json!({
        "ID": order_id(order), "State": state, "OrderState": state,
        "RecvTime": jst(order.placed_at), "ExpireDay": day(order.placed_at),
        "Symbol": ticket.symbol, "Side": side_code(ticket.side), "Price": float(price),
        "OrderQty": float(if cancelled { order.filled() } else { ticket.quantity }),
        "CumQty": float(order.filled()),
        "SymbolName": name(&ticket.symbol), "ExchangeName": exchange_name(&ticket.symbol),
        "Details": if with_details { details } else { Vec::new() },
    });
    for (name, value) in ticket.details.as_object().into_iter().flatten() {
        row[name] = value.clone();
    }
    row
}

pub fn positions(now: Timestamp, venue: &Venue, query: Query) -> Value {
    let row = |holding: &Holding| {
        let Holding { id, symbol, account, quantity, price, opened_at } = holding;
        let side = if quantity.is_sign_negative() { Side::Sell } else { Side::Buy };
        let close = Ticket {
            account: account.clone(),
            booking: Booking::Close(account.iter().map(|_| *id).collect()),
            ..Ticket::market(symbol, side.opposite(), quantity.abs())
        };
        // A holding that was seeded has no order behind it.
        let opened_by = venue.orders().find(|order| order.holding == Some(*id));
        let opened_with = |name: &str, usual: i64| {
            opened_by.and_then(|order| order.ticket.details[name].as_i64()).unwrap_or(usual)
        };
        let on_margin = account.as_deref() == Some(MARGIN);
        let current = venue.quote(now, symbol).and_then(|quote| quote.last).unwrap_or(*price);
        let gain = current.saturating_sub(*price).saturating_mul(*quantity);
        query.selects(account.as_deref(), symbol, side).then(|| {
            json!({
                "ExecutionID": account.as_ref().map(|_| hold_id(*id)),
                "Symbol": symbol, "Side": side_code(side), "Price": float(*price),
                "AccountType": opened_with("AccountType", 4),
                "MarginTradeType": on_margin.then(|| opened_with("MarginTradeType", 1)),
                "LeavesQty": float(quantity.abs()), "HoldQty": float(venue.reserved(&close)),
                "SymbolName": name(symbol), "SecurityType": security_type(symbol),
                "Exchange": opened_with("Exchange", 1), "ExchangeName": exchange_name(symbol),
                "ExecutionDay": account.as_ref().map(|_| day(*opened_at)),
                "Expenses": 0.0, "Commission": 0.0, "CommissionTax": 0.0,
                "CurrentPrice": float(current),
                "Valuation": float(current.saturating_mul(quantity.abs())),
                "ProfitLoss": float(gain),
                "ProfitLossRate": percent(gain, price.saturating_mul(quantity.abs())),
            })
        })
    };
    venue.visible_holdings(now).iter().filter_map(row).collect()
}

pub fn wallet(cash: Option<Decimal>, kind: &str) -> Result<Value, Code> {
    let zero = cash.map(|_| 0.0);
    let cash = cash.map(float);
    match kind {
        "cash" => Ok(json!({
            "StockAccountWallet": cash, "AuKCStockAccountWallet": cash, "AuJbnStockAccountWallet": zero,
        })),
        "margin" => Ok(json!({
            "MarginAccountWallet": cash, "DepositkeepRate": zero,
            "ConsignmentDepositRate": null, "CashOfConsignmentDepositRate": null,
        })),
        "future" => Ok(json!({ "FutureTradeLimit": cash, "MarginRequirement": null })),
        "option" => Ok(json!({
            "OptionBuyTradeLimit": cash, "OptionSellTradeLimit": cash, "MarginRequirement": null,
        })),
        _ => Err(NO_SUCH_PATH),
    }
}

pub fn soft_limits() -> Value {
    json!({
        "Stock": 200.0, "Margin": 200.0, "Future": 10.0, "FutureMini": 100.0, "FutureMicro": 1000.0,
        "Option": 20.0, "MiniOption": 200.0, "KabuSVersion": "5.41.0.0",
    })
}
