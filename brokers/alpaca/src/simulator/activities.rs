//! The account's activities. Nothing happens to it but fills.

use jiff::Timestamp;
use mamori_core::kit::parameter;
use mamori_core::transport::Request;
use mamori_core::{Decimal, Side};
use mamori_testkit::{Fill, Venue};
use serde_json::{Value, json};

use super::query::Query;
use super::render::{self, Id};
use super::{Answer, ApiError, calendar, ok};

const PAGE_SIZE: usize = 100;

/// `in_path` is the type that the path names, if it names one.
pub fn list(now: Timestamp, venue: &Venue, request: &Request, in_path: Option<&str>) -> Answer {
    let query = Query::trading(request);
    let (after, until, date) = (query.time("after")?, query.time("until")?, query.date("date")?);
    let ascending = query.one_of("direction", &["asc", "desc"])? == Some("asc");
    let category = query.one_of("category", &["trade_activity", "non_trade_activity"])?;
    let page_size = query.count("page_size", PAGE_SIZE)?.unwrap_or(PAGE_SIZE);
    let last_seen = query.read("page_token", |id| Id::Execution.number(id.split_once("::")?.1))?;
    let order = parameter(request, "order_id").map(|id| Id::Order.number(&id));
    let types = parameter(request, "activity_types");
    if category.is_some() && types.is_some() {
        return Err(ApiError::invalid("category cannot be used with activity_types"));
    }
    let wants_fills = category != Some("non_trade_activity")
        && in_path.or(types.as_deref()).is_none_or(|all| all.split(',').any(|one| one == "FILL"));

    let shown = |fill: &&Fill| {
        wants_fills
            && fill.visible_at <= now
            && after.is_none_or(|after| fill.at > after)
            && until.is_none_or(|until| fill.at < until)
            && date.is_none_or(|date| calendar::date_of(fill.at) == date)
            && order.is_none_or(|order| order == Some(fill.order))
            && last_seen.is_none_or(|id| if ascending { fill.id > id } else { fill.id < id })
    };
    let mut fills: Vec<_> = venue.fills().filter(shown).collect();
    if !ascending {
        fills.reverse();
    }
    ok(fills.into_iter().take(page_size).map(row).collect())
}

fn row(fill: &Fill) -> Value {
    let time = calendar::zone().to_datetime(fill.at).strftime("%Y%m%d%H%M%S%3f");
    let whole = fill.remaining.is_zero();
    let short = fill.side == Side::Sell && fill.position < Decimal::ZERO;
    json!({
        "id": format!("{time}::{}", Id::Execution.of(fill.id)),
        "activity_type": "FILL",
        "transaction_time": fill.at,
        "type": if whole { "fill" } else { "partial_fill" },
        "price": fill.price,
        "qty": fill.quantity,
        "side": if short { json!("sell_short") } else { json!(fill.side) },
        "symbol": render::spelled(&fill.symbol),
        "leaves_qty": fill.remaining,
        "order_id": Id::Order.of(fill.order),
        "cum_qty": fill.traded,
        "order_status": if whole { "filled" } else { "partially_filled" },
    })
}
