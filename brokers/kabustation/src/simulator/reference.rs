//! What the app tells of a symbol, apart from its prices.

use jiff::Timestamp;
use mamori_core::Decimal;
use mamori_testkit::{Listing, Venue};
use serde_json::{Value, json};

use super::board::{self, float};
use super::{Code, FUTURE, NO_SUCH_PATH, OPTION, UNKNOWN_SYMBOL};
use crate::symbols::{Slot, is_derivative};

/// A price for any code that a stock could have, such as 9984 or 130A.
pub fn invent(code: &str) -> Option<Listing> {
    let fits = match code.as_bytes() {
        [b'1'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9' | b'A'..=b'Z'] => {
            ("1300"..="9997").contains(&code)
        }
        _ => false,
    };
    fits.then(|| Listing::invented(code, Decimal::TEN, Decimal::ONE))
}

/// The answer of `/symbol`. The daily limits are a fifth either way, and not the exchange's table.
pub fn symbol(now: Timestamp, venue: &Venue, slot: &Slot) -> Result<Value, Code> {
    let close = board::previous_close(now, venue, &slot.symbol).ok_or(UNKNOWN_SYMBOL)?;
    let range = (close / Decimal::from(5)).round();
    let mut row = board::listing(slot);
    row["DisplayName"] = row["SymbolName"].clone();
    row["UpperLimit"] = float(close + range);
    row["LowerLimit"] = float(close - range);
    if is_derivative(&slot.symbol) {
        row["TradingUnit"] = 1.0.into();
        row["PriceRangeGroup"] = "10118".into();
        row["Underlyer"] = "NK225".into();
        row["ClearingPrice"] = float(close);
    } else {
        row["TradingUnit"] = 100.0.into();
        row["PriceRangeGroup"] = "10000".into();
        for allowed in ["KCMarginBuy", "KCMarginSell", "MarginBuy", "MarginSell"] {
            row[allowed] = true.into();
        }
    }
    Ok(row)
}

/// The reads that put no symbol on the app's list.
pub fn read(venue: &Venue, path: &[&str]) -> Result<Value, Code> {
    let known = |text: &str| {
        let slot = Slot::parse(text).filter(|slot| venue.knows(&slot.symbol));
        slot.map(|slot| slot.symbol).ok_or(UNKNOWN_SYMBOL)
    };
    let named = |code| json!({ "Symbol": code, "SymbolName": board::name(code) });
    match path {
        ["symbolname", "future"] => Ok(named(FUTURE)),
        ["symbolname", "option" | "minioptionweekly"] => Ok(named(OPTION)),
        ["primaryexchange", code] => Ok(json!({ "Symbol": known(code)?, "PrimaryExchange": 1 })),
        ["regulations", code] => Ok(json!({ "Symbol": known(code)?, "RegulationsInfo": [] })),
        ["margin", "marginpremium", code] => {
            let free = json!({
                "MarginPremiumType": 0, "MarginPremium": null, "UpperMarginPremium": null,
                "LowerMarginPremium": null, "TickMarginPremium": null,
            });
            Ok(json!({ "Symbol": known(code)?, "GeneralMargin": free, "DayTrade": free }))
        }
        _ => Err(NO_SUCH_PATH),
    }
}
