//! The simulator's GET endpoints.

use std::collections::BTreeMap;
use std::time::Duration;

use mamori_core::Side;
use mamori_core::clock::between;
use mamori_testkit::{Fill, Holding, Placed};
use serde_json::{Value, json};

use super::fields::size_step;
use super::market::tick;
use super::rows::{root, side_of};
use super::{Error, Fields, Handler};
use crate::Product::{Crypto, Fx};
use crate::envelope::time;
use crate::lists::PAGE;

const DAY: Duration = Duration::from_hours(24);

impl Handler<'_> {
    pub fn public(&self, name: &str, query: &Fields) -> Result<Value, Error> {
        match (self.product, name) {
            (_, "status") => Ok(json!({ "status": self.status() })),
            (_, "ticker") => {
                let only = self.symbol_filter(query, false)?.filter(|_| self.product == Crypto);
                let symbols = self.venue.symbols().filter(|&symbol| fits(only, symbol));
                Ok(symbols.map(|symbol| self.ticker(symbol)).collect())
            }
            (_, "symbols") => Ok(self.venue.symbols().map(|symbol| self.rules(symbol)).collect()),
            (Crypto, "orderbooks") => {
                let symbol = self.symbol(query)?;
                let best = |side| self.venue.price(self.now, symbol, side);
                let level = |side| json!([{ "price": best(side), "size": "10" }]);
                Ok(json!({ "symbol": symbol, "asks": level(Side::Buy), "bids": level(Side::Sell) }))
            }
            (Crypto, "trades") => self.trades(query),
            (_, "klines") => self.klines(query),
            _ => Err(Error::NO_SUCH_PATH),
        }
    }

    pub fn private(&self, name: &str, query: &Fields) -> Result<Value, Error> {
        match (self.product, name) {
            (_, "account/assets") => Ok(self.assets()),
            (Crypto, "account/margin") => Ok(self.margin_report()),
            (_, "orders") => {
                let orders = self.look_up(
                    query,
                    if self.product == Fx { "rootOrderId" } else { "clientOrderId" },
                )?;
                Ok(self.list(orders.into_iter().map(|order| self.order_row(order))))
            }
            (_, "executions") if query.has("executionId") && !query.has("orderId") => {
                let wanted = query.list("executionId")?;
                let named = |fill: &Fill| wanted.contains(&json!(fill.id.to_string()));
                Ok(self.list(self.executions(named)))
            }
            (_, "executions") => {
                let by_client_id = self.product == Crypto && query.has("clientOrderId");
                let orders = self
                    .look_up(query, if by_client_id { "clientOrderId" } else { "executionId" })?;
                Ok(self.list(self.executions(|fill| orders.iter().any(|it| it.id == fill.order))))
            }
            (_, "activeOrders") => {
                let only = self.symbol_filter(query, self.product == Crypto)?;
                let active = self.newest_first(only).filter(|order| order.is_working());
                self.page(query, active.map(|order| (order.id, self.order_row(order))))
            }
            (_, "latestExecutions") => {
                let symbol = self.symbol(query)?;
                let recent =
                    |fill: &Fill| fill.symbol == symbol && between(fill.at, self.now) < DAY;
                // FX shows the newest hundred, and has no cursor for the rest.
                let reach = if self.product == Fx { PAGE } else { usize::MAX };
                self.page(query, self.executions(recent).take(reach).map(|row| (0, row)))
            }
            (_, "openPositions") => {
                let only = self.symbol_filter(query, self.product == Crypto)?;
                let lots = self.positions().rev().filter(|lot| fits(only, &lot.symbol));
                self.page(query, lots.map(|lot| (lot.id, self.position_row(lot))))
            }
            (_, "positionSummary") => {
                let only = self.symbol_filter(query, false)?;
                Ok(self.list(self.summaries(only).into_iter()))
            }
            _ => Err(Error::NO_SUCH_PATH),
        }
    }

    /// The positions, summed by symbol and side.
    pub fn summaries(&self, only: Option<&str>) -> Vec<Value> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for lot in self.positions().filter(|lot| fits(only, &lot.symbol)) {
            groups.entry((&lot.symbol, lot.quantity.is_sign_negative())).or_default().push(lot);
        }
        let summary = |lots: Vec<&Holding>| {
            lots.first().map(|first| self.summary_row(&first.symbol, side_of(first), &lots))
        };
        groups.into_values().filter_map(summary).collect()
    }

    /// The listed fills that are `wanted`, newest first.
    fn executions(&self, wanted: impl Fn(&Fill) -> bool) -> impl Iterator<Item = Value> {
        let fills = self.venue.fills().rev();
        fills
            .filter(move |fill| fill.visible_at <= self.now && wanted(fill))
            .filter_map(|fill| Some(self.execution_row(self.venue.order(fill.order)?, fill)))
    }

    /// The listed symbol that a request must name.
    pub fn symbol<'a>(&self, fields: &'a Fields) -> Result<&'a str, Error> {
        let symbol = fields.text("symbol")?;
        self.venue.quote(self.now, symbol).map(|_| symbol).ok_or_else(|| Error::parameter("symbol"))
    }

    fn symbol_filter<'a>(
        &self,
        query: &'a Fields,
        required: bool,
    ) -> Result<Option<&'a str>, Error> {
        (required || query.has("symbol")).then(|| self.symbol(query)).transpose()
    }

    fn status(&self) -> &'static str {
        match self.product {
            _ if !self.venue.closed => "OPEN",
            Crypto => "PREOPEN",
            Fx => "CLOSE",
        }
    }

    pub fn ticker(&self, symbol: &str) -> Value {
        let quote = self.venue.quote(self.now, symbol).unwrap_or_default();
        let at = quote.time.unwrap_or(self.now);
        match self.product {
            Crypto => json!({
                "symbol": symbol, "ask": quote.ask, "bid": quote.bid, "last": quote.last,
                "high": quote.ask, "low": quote.bid, "volume": "100", "timestamp": time(at),
            }),
            Fx => json!({
                "symbol": symbol, "ask": quote.ask, "bid": quote.bid,
                "status": self.status(), "timestamp": format!("{at:.6}"),
            }),
        }
    }

    fn rules(&self, symbol: &str) -> Value {
        let step = size_step(self.product);
        let mut rules = json!({
            "symbol": symbol, "maxOrderSize": "1000000000000",
            "sizeStep": step, "tickSize": tick(self.product, symbol),
        });
        rules[if self.product == Fx { "minOpenOrderSize" } else { "minOrderSize" }] = json!(step);
        if self.product == Crypto {
            rules["takerFee"] = "0".into();
            rules["makerFee"] = "0".into();
        }
        rules
    }

    fn newest_first(&self, symbol: Option<&str>) -> impl Iterator<Item = &Placed> {
        self.venue
            .visible_orders(self.now)
            .rev()
            .filter(move |order| fits(symbol, &order.ticket.symbol))
    }

    /// The orders that a query names, by `orderId` or else by the endpoint's `other` field.
    fn look_up(&self, query: &Fields, other: &str) -> Result<Vec<&Placed>, Error> {
        let field = match (query.has("orderId"), query.has(other)) {
            (true, true) => return Err(Error::new(5208, "Specify one kind of id.")),
            (_, true) => other,
            _ => "orderId",
        };
        let wanted = query.list(field)?;
        let key = |order: &Placed| match field {
            "clientOrderId" => order.ticket.client_id.clone(),
            "rootOrderId" => Some(root(order).to_string()),
            _ => Some(order.id.to_string()),
        };
        Ok(self.newest_first(None).filter(|order| wanted.contains(&json!(key(order)))).collect())
    }

    /// One page of rows that come with their ids, newest first.
    fn page(
        &self,
        query: &Fields,
        rows: impl Iterator<Item = (u64, Value)>,
    ) -> Result<Value, Error> {
        let number = |name| {
            query.optional(name, Fields::id).map(|id| id.and_then(|id| usize::try_from(id).ok()))
        };
        let count = number("count")?.unwrap_or(PAGE).min(PAGE);
        if self.product == Fx {
            let cursor = query.optional("prevId", Fields::id)?.unwrap_or(u64::MAX);
            return Ok(
                self.list(rows.filter(|(id, _)| *id < cursor).map(|(_, row)| row).take(count))
            );
        }
        let page = number("page")?.unwrap_or(1);
        let skipped = page.saturating_sub(1).saturating_mul(count);
        let mut data = self.list(rows.map(|(_, row)| row).skip(skipped).take(count));
        if data.get("list").is_some() {
            data["pagination"] = json!({ "currentPage": page, "count": count });
        }
        Ok(data)
    }

    fn list(&self, rows: impl Iterator<Item = Value>) -> Value {
        let rows = Vec::from_iter(rows);
        if rows.is_empty() && self.product == Crypto { json!({}) } else { json!({ "list": rows }) }
    }
}

fn fits(only: Option<&str>, symbol: &str) -> bool {
    only.is_none_or(|only| only == symbol)
}
