//! What the trading host tells.

use jiff::Timestamp;
use mamori_core::kit::{decoded_path, parameter};
use mamori_core::transport::Request;
use mamori_testkit::{Placed, Venue};

use super::query::Query;
use super::render::{self, Id};
use super::{
    Answer, ApiError, Simulated, account, activities, assets, calendar, ok, options, trading,
};
use crate::symbol;
use crate::wire::flag;

impl Simulated {
    pub(super) fn read(
        &self,
        now: Timestamp,
        venue: &Venue,
        request: &Request,
        path: &[&str],
    ) -> Answer {
        let holdings = venue.visible_holdings(now);
        match path {
            ["account"] => ok(self.account(now, venue)),
            ["account", "activities"] => activities::list(now, venue, request, None),
            ["account", "activities", kind] => activities::list(now, venue, request, Some(kind)),
            ["account", "portfolio", "history"] => account::portfolio_history(now, venue, request),
            ["clock"] => ok(calendar::clock(now, venue)),
            ["calendar"] => calendar::list(now, venue, request),
            ["assets"] => assets::list(venue, request),
            ["assets", ..] => {
                ok(assets::find(venue, decoded_path(request).trim_start_matches("/v2/assets/"))?)
            }
            ["options", "contracts"] => options::contracts(now, venue, request),
            ["options", "contracts", name] => options::contract(venue, name),
            ["positions"] => {
                ok(holdings.iter().map(|held| render::position(now, venue, held)).collect())
            }
            ["positions", name] => {
                let symbol = render::listed(venue, name);
                let held = holdings.iter().find(|held| Some(&held.symbol) == symbol.as_ref());
                let held = held.ok_or_else(|| ApiError::not_found("position does not exist"))?;
                ok(render::position(now, venue, held))
            }
            ["orders"] => orders(now, venue, request),
            ["orders", id] => {
                one_order(venue, Some(trading::find(venue, id)?).filter(|o| o.visible_at <= now))
            }
            ["orders:by_client_order_id"] => {
                let id = parameter(request, "client_order_id").unwrap_or_default();
                let generated = Id::ClientOrder.number(&id).and_then(|number| venue.order(number));
                one_order(venue, venue.named(&id).or(generated).filter(|o| o.visible_at <= now))
            }
            _ => Err(ApiError::not_found("endpoint not found")),
        }
    }
}

fn one_order(venue: &Venue, order: Option<&Placed>) -> Answer {
    ok(render::nested(venue, order.ok_or_else(|| ApiError::not_found("order not found"))?))
}

fn orders(now: Timestamp, venue: &Venue, request: &Request) -> Answer {
    let query = |name| parameter(request, name);
    let checked = Query::trading(request);
    let (after, until) = (checked.time("after")?, checked.time("until")?);
    let status = checked.one_of("status", &["open", "closed", "all"])?;
    let ascending = checked.one_of("direction", &["asc", "desc"])? == Some("asc");
    let limit = checked.read("limit", |text| text.parse().ok())?.unwrap_or(50).min(500);
    let [before_id, after_id] =
        ["before_order_id", "after_order_id"].map(|name| Id::Order.number(&query(name)?));
    if after.or(until).is_some() && before_id.or(after_id).is_some() {
        return Err(ApiError::invalid("order ids cannot be combined with after or until"));
    }
    let (symbols, side) = (query("symbols"), checked.one_of("side", &["buy", "sell"])?);
    let nested = flag(request, "nested");
    let shown = |order: &&Placed| {
        let ticket = &order.ticket;
        let in_status = match status {
            Some("all") => true,
            Some("closed") => !order.is_working(),
            _ => order.is_working() && render::status(venue, order) != "held",
        };
        let parent = ticket.details["parent"].as_u64().and_then(|id| venue.order(id));
        let folded = parent.is_some_and(|parent| parent.is_working() || status == Some("all"));
        in_status
            && !(nested && folded)
            && after.is_none_or(|after| render::submitted(order) > after)
            && until.is_none_or(|until| render::submitted(order) < until)
            && after_id.is_none_or(|id| order.id > id)
            && before_id.is_none_or(|id| order.id < id)
            && side.is_none_or(|side| side == ticket.side.to_string())
            && symbols
                .as_deref()
                .is_none_or(|all| all.split(',').any(|s| symbol::held_as(s) == ticket.symbol))
    };
    let mut orders: Vec<_> = venue.visible_orders(now).filter(shown).collect();
    if !ascending {
        orders.reverse();
    }
    orders.truncate(limit);
    let render = if nested { render::nested } else { render::order };
    ok(orders.into_iter().map(|order| render(venue, order)).collect())
}
