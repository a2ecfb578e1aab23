//! What can be traded: a few symbols by name, and any other that has the form of one.

use mamori_core::Decimal;
use mamori_core::kit::parameter;
use mamori_core::transport::Request;
use mamori_testkit::{Listing, Venue};
use serde_json::{Value, json};

use super::query::Query;
use super::{Answer, ApiError, ok, render};
use crate::symbol;

/// Each symbol, as positions spell it, with its price in dollars.
const LISTINGS: [(&str, i64); 8] = [
    ("AAPL", 200),
    ("MSFT", 400),
    ("SPY", 600),
    ("TSLA", 300),
    ("BTCUSD", 60_000),
    ("ETHUSD", 3_000),
    ("AAPL300118C00200000", 12),
    ("AAPL300118C00210000", 8),
];
/// More for the list of assets, since some clients will trade nothing that is not on it.
const WELL_KNOWN: &str = "AMD AMZN GOOGL IWM META NVDA QQQ \
    AAVEUSD AVAXUSD BCHUSD DOGEUSD DOTUSD LINKUSD LTCUSD SOLUSD UNIUSD XRPUSD";
const CENT: Decimal = Decimal::from_parts(1, 0, 0, false, 2);

pub fn stock(venue: &mut Venue) {
    for (symbol, dollars) in LISTINGS {
        venue.list(symbol, dollars.into(), CENT);
    }
    venue.unlisted = Some(invent);
}

fn invent(name: &str) -> Option<Listing> {
    let (longest, unit) = match render::asset_class(name) {
        "crypto" => (10, Decimal::ONE),
        "us_option" => (21, CENT),
        _ => return Listing::of_us_share(name),
    };
    let is_plain = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    let fits = name.len() <= longest && name.bytes().all(is_plain);
    fits.then(|| Listing::invented(name, unit, CENT))
}

pub fn list(venue: &Venue, request: &Request) -> Answer {
    let query = Query::trading(request);
    let class = query.one_of("asset_class", &["us_equity", "us_option", "crypto"])?;
    let active = query.one_of("status", &["active", "inactive"])? != Some("inactive");
    let exchange = parameter(request, "exchange");
    let mut names: Vec<_> = venue.symbols().chain(WELL_KNOWN.split(' ')).collect();
    names.sort_unstable();
    names.dedup();
    names.retain(|name| {
        active
            && class.map_or(!symbol::is_option(name), |class| class == render::asset_class(name))
            && exchange.as_deref().is_none_or(|exchange| exchange == render::exchange(name))
    });
    ok(names.into_iter().map(row).collect())
}

/// The asset that a request means by a symbol or an id.
pub fn find(venue: &Venue, name: &str) -> Result<Value, ApiError> {
    let symbol = render::listed(venue, name);
    Ok(row(&symbol.ok_or_else(|| ApiError::not_found(format!("asset not found for {name}")))?))
}

fn row(name: &str) -> Value {
    let crypto = symbol::pair(name).is_some();
    let margin = if crypto { 100 } else { 30 };
    json!({
        "id": render::asset_id(name),
        "class": render::asset_class(name),
        "exchange": render::exchange(name),
        "symbol": render::spelled(name),
        "name": format!("Simulated {}", render::spelled(name)),
        "status": "active",
        "tradable": true,
        "fractionable": true,
        "marginable": !crypto,
        "shortable": !crypto,
        "easy_to_borrow": !crypto,
        "maintenance_margin_requirement": margin,
        "margin_requirement_long": margin.to_string(),
        "margin_requirement_short": margin.to_string(),
        "attributes": [],
        "min_order_size": if crypto { "0.0001" } else { "0.000000001" },
        "min_trade_increment": "0.000000001",
        "price_increment": CENT,
    })
}
