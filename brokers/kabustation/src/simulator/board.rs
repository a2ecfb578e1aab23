//! Market data as the app words it.

use jiff::Timestamp;
use jiff::tz::Offset;
use mamori_core::Decimal;
use mamori_testkit::Venue;
use serde_json::{Value, json};

use super::{Code, UNKNOWN_SYMBOL};
use crate::symbols::{Slot, is_derivative};

/// ISO 8601 in Japan's time.
pub fn jst(time: Timestamp) -> String {
    time.display_with_offset(Offset::constant(9)).to_string()
}

/// `yyyyMMdd` in Japan.
pub fn day(time: Timestamp) -> i32 {
    let date = Offset::constant(9).to_datetime(time).date();
    i32::from(date.year()) * 10_000 + i32::from(date.month()) * 100 + i32::from(date.day())
}

/// The app writes every price and quantity as a float.
pub fn float(number: Decimal) -> Value {
    f64::try_from(number).ok().into()
}

/// Prices come from the exchanges themselves, and not from SOR (9) or TSE+ (27).
pub fn exists(venue: &Venue, slot: &Slot) -> bool {
    let venues: &[i64] = if is_derivative(&slot.symbol) { &[2, 23, 24] } else { &[1, 3, 5, 6] };
    venues.contains(&slot.exchange) && venue.symbols().any(|symbol| symbol == slot.symbol)
}

pub fn listing(slot: &Slot) -> Value {
    let Slot { symbol, exchange } = slot;
    json!({ "Symbol": symbol, "SymbolName": format!("銘柄{symbol}"), "Exchange": exchange })
}

pub fn board(now: Timestamp, venue: &Venue, slot: &Slot) -> Result<Value, Code> {
    let quote = venue.quote(now, &slot.symbol).ok_or(UNKNOWN_SYMBOL)?;
    let [buy, sell, last] = [quote.bid, quote.ask, quote.last].map(Option::unwrap_or_default);
    let time = Value::from(quote.time.map(jst));
    let mut board = listing(slot);
    for name in ["CurrentPrice", "PreviousClose", "OpeningPrice", "HighPrice", "LowPrice"] {
        board[name] = float(last);
        board[format!("{name}Time")] = time.clone();
    }
    board["CalcPrice"] = float(last);
    board["CurrentPriceChangeStatus"] = "0056".into();
    board["CurrentPriceStatus"] = 1.into();
    board["ChangePreviousClose"] = 0.0.into();
    board["ChangePreviousClosePer"] = 0.0.into();
    board["SecurityType"] = if is_derivative(&slot.symbol) { 101 } else { 1 }.into();

    // `Bid` is the best offer to sell.
    for (best, depth, price, step) in
        [("Bid", "Sell", sell, sell - buy), ("Ask", "Buy", buy, buy - sell)]
    {
        board[format!("{best}Price")] = float(price);
        board[format!("{best}Qty")] = 1000.0.into();
        board[format!("{best}Time")] = time.clone();
        board[format!("{best}Sign")] = "0101".into();
        board[format!("{depth}1")] =
            json!({ "Price": float(price), "Qty": 1000.0, "Time": time, "Sign": "0101" });
        for level in 2..=10 {
            let price = price + step * Decimal::from(level - 1);
            board[format!("{depth}{level}")] = json!({ "Price": float(price), "Qty": 1000.0 });
        }
    }
    Ok(board)
}
