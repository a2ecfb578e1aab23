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
    venues.contains(&slot.exchange) && venue.knows(&slot.symbol)
}

pub fn listing(slot: &Slot) -> Value {
    let Slot { symbol, exchange } = slot;
    json!({
        "Symbol": symbol, "SymbolName": name(symbol),
        "Exchange": exchange, "ExchangeName": exchange_name(symbol),
    })
}

pub fn name(symbol: &str) -> String {
    format!("銘柄{symbol}")
}

pub fn exchange_name(symbol: &str) -> &'static str {
    if is_derivative(symbol) { "大阪日通" } else { "東証プ" }
}

pub fn security_type(symbol: &str) -> u8 {
    if is_derivative(symbol) { 101 } else { 1 }
}

/// The simulated market trades at all hours, so its day ends at midnight in Japan.
fn midnight(time: Timestamp) -> Timestamp {
    let japan = Offset::constant(9);
    japan.to_timestamp(japan.to_datetime(time).date().into()).unwrap_or(time)
}

pub fn previous_close(now: Timestamp, venue: &Venue, symbol: &str) -> Option<Decimal> {
    venue.past_quote(midnight(now), symbol)?.last
}

pub fn percent(part: Decimal, whole: Decimal) -> Value {
    let share = part.saturating_mul(Decimal::ONE_HUNDRED).checked_div(whole);
    float(share.unwrap_or_default().round_dp(2))
}

pub fn board(now: Timestamp, venue: &Venue, slot: &Slot) -> Result<Value, Code> {
    let quote = venue.quote(now, &slot.symbol).ok_or(UNKNOWN_SYMBOL)?;
    let [buy, sell, last] = [quote.bid, quote.ask, quote.last].map(Option::unwrap_or_default);
    let time = Value::from(quote.time.map(jst));
    let mut board = listing(slot);
    let at = quote.time.unwrap_or(now);
    let today = venue.candle(at, &slot.symbol, &(midnight(at)..Timestamp::MAX)).unwrap_or_default();
    let close = previous_close(at, venue, &slot.symbol).unwrap_or(last);
    let volume = Decimal::from(at.duration_since(midnight(at)).as_secs() * 100);
    for (name, value, since) in [
        ("CurrentPrice", last, at),
        ("PreviousClose", close, midnight(at)),
        ("OpeningPrice", today.open, midnight(at)),
        ("HighPrice", today.high.max(last), at),
        ("LowPrice", today.low.min(last), at),
        ("TradingVolume", volume, at),
    ] {
        board[name] = float(value);
        board[format!("{name}Time")] = jst(since).into();
    }
    let average = (today.high + today.low) / Decimal::TWO;
    board["VWAP"] = float(average);
    board["TradingValue"] = float(average.saturating_mul(volume));
    for name in ["MarketOrderSellQty", "MarketOrderBuyQty", "OverSellQty", "UnderBuyQty"] {
        board[name] = 0.0.into();
    }
    board["CalcPrice"] = float(last);
    board["CurrentPriceChangeStatus"] = "0056".into();
    board["CurrentPriceStatus"] = 1.into();
    board["ChangePreviousClose"] = float(last - close);
    board["ChangePreviousClosePer"] = percent(last - close, close);
    board["SecurityType"] = security_type(&slot.symbol).into();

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
