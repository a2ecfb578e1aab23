//! The simulator's endpoints that amend and cancel.

use mamori_core::Decimal;
use mamori_testkit::{Denial, Placed, Ticket};
use serde_json::{Value, json};

use super::rows::{root, settle_type};
use super::{Error, Fields, Handler};
use crate::Product::{Crypto, Fx};
use crate::wire::without_nulls;

/// How many orders crypto cancels in one bulk call.
const BULK_LIMIT: usize = 10;

impl Handler<'_> {
    pub fn change(&mut self, name: &str, fields: &Fields) -> Result<Value, Error> {
        match (self.product, name) {
            (Crypto, "cancelOrder") => {
                self.cancel(fields.id("orderId")?)?;
                Ok(Value::Null)
            }
            (Crypto, "cancelOrders") => Ok(self.cancel_each(fields.ids("orderIds")?)),
            (Crypto, "cancelBulkOrder") => {
                let ids = self.in_bulk(fields)?.into_iter().take(BULK_LIMIT);
                Ok(self.cancel_each(ids.collect())["success"].take())
            }
            (Fx, "cancelOrders") => {
                let legs = self.named_legs(fields)?;
                Ok(self.cancel_roots(legs))
            }
            (Fx, "cancelBulkOrder") => {
                let legs = self.in_bulk(fields)?;
                Ok(self.cancel_roots(legs))
            }
            (Crypto, "changeOrder") => {
                let losscut = fields.optional("losscutPrice", Fields::number)?;
                let id = fields.id("orderId")?;
                let price = self.price(self.symbol_of(id), fields, "price")?;
                self.venue.amend(self.now, id, |ticket| {
                    reprice(ticket, price);
                    if losscut.is_some() {
                        ticket.details["losscutPrice"] = json!(losscut);
                    }
                })?;
                Ok(Value::Null)
            }
            (Crypto, "changeLosscutPrice") => {
                let id = fields.id("positionId")?;
                let lot = self.positions().find(|lot| lot.id == id).ok_or(Error::NO_POSITION)?;
                self.price(&lot.symbol, fields, "losscutPrice").map(|_| Value::Null)
            }
            (Fx, "changeOrder") => self.amend(fields, "NORMAL", 5219, &["price"]),
            (Fx, "changeOcoOrder") => self.amend(fields, "OCO", 542, &["limitPrice", "stopPrice"]),
            (Fx, "changeIfdOrder") => {
                self.amend(fields, "IFD", 595, &["firstPrice", "secondPrice"])
            }
            (Fx, "changeIfoOrder") => self.amend(
                fields,
                "IFDOCO",
                595,
                &["firstPrice", "secondLimitPrice", "secondStopPrice"],
            ),
            _ => Err(Error::NO_SUCH_PATH),
        }
    }

    fn symbol_of(&self, order: u64) -> &str {
        self.venue.order(order).map_or("", |order| &order.ticket.symbol)
    }

    /// Crypto answers an unknown id with a code that its manual does not list.
    fn cancel(&mut self, id: u64) -> Result<Placed, Error> {
        self.venue.cancel(self.now, id).map_err(|denial| match denial {
            Denial::UnknownOrder => Error::new(151, "Service Unavailable"),
            denial => denial.into(),
        })
    }

    /// Crypto's answer, which is a success even if every cancel failed.
    fn cancel_each(&mut self, ids: Vec<u64>) -> Value {
        let (mut success, mut failed) = (Vec::new(), Vec::new());
        for id in ids {
            match self.cancel(id) {
                Ok(_) => success.push(id),
                Err(error) => {
                    let mut message = error.message();
                    message["orderId"] = json!(id);
                    failed.push(message);
                }
            }
        }
        json!({ "success": success, "failed": failed })
    }

    /// FX's answer, which leaves out what it could not cancel. A leg takes its tied legs with it.
    fn cancel_roots(&mut self, legs: Vec<u64>) -> Value {
        let cancelled = legs.into_iter().filter_map(|id| self.venue.cancel(self.now, id).ok());
        let ids = |order: Placed| {
            without_nulls(
                json!({ "rootOrderId": root(&order), "clientOrderId": order.ticket.client_id }),
            )
        };
        json!({ "success": Vec::from_iter(cancelled.map(ids)) })
    }

    fn named_legs(&self, fields: &Fields) -> Result<Vec<u64>, Error> {
        let (roots, client_ids) = (
            fields.optional("rootOrderIds", Fields::ids)?,
            fields.optional("clientOrderIds", Fields::list)?,
        );
        match (roots, client_ids) {
            (Some(roots), None) => Ok(self.working_ids(|order| roots.contains(&root(order)))),
            (None, Some(ids)) => {
                Ok(self.working_ids(|order| ids.contains(&json!(order.ticket.client_id))))
            }
            _ => Err(Error::new(5213, "Specify either rootOrderIds or clientOrderIds.")),
        }
    }

    fn in_bulk(&self, fields: &Fields) -> Result<Vec<u64>, Error> {
        let symbols = fields.0["symbols"].as_array().ok_or_else(|| Error::parameter("symbols"))?;
        let side = fields.optional("side", Fields::side)?;
        let settles = fields.optional("settleType", Fields::text)?;
        Ok(self.working_ids(|Placed { ticket, .. }| {
            symbols.iter().any(|symbol| *symbol == ticket.symbol)
                && side.is_none_or(|side| side == ticket.side)
                && settles.is_none_or(|settles| settles == settle_type(ticket))
        }))
    }

    fn working_ids(&self, wanted: impl Fn(&Placed) -> bool) -> Vec<u64> {
        self.venue.working().filter(|order| wanted(order)).map(|order| order.id).collect()
    }

    /// Reprices an FX order of one type. `prices` names the field of each leg, in their order.
    fn amend(
        &mut self,
        fields: &Fields,
        order_type: &str,
        wrong_type: u16,
        prices: &[&str],
    ) -> Result<Value, Error> {
        let first = match fields.optional("clientOrderId", Fields::text)? {
            Some(client_id) => self.venue.named(client_id).map(root),
            None => {
                Some(fields.id(if order_type == "NORMAL" { "orderId" } else { "rootOrderId" })?)
            }
        };
        let first = first.and_then(|id| self.venue.order(id)).ok_or(Denial::UnknownOrder)?;
        if first.ticket.details["orderType"].as_str().unwrap_or("NORMAL") != order_type {
            return Err(Error::new(wrong_type, "The order is of another type."));
        }
        let legs = Vec::from_iter((first.id..).zip(prices));
        if !prices.iter().any(|name| fields.has(name)) {
            return Err(Error::parameter("price"));
        }
        for &(id, name) in legs.iter().filter(|(_, name)| fields.has(name)) {
            let price = self.price(self.symbol_of(id), fields, name)?;
            self.venue.amend(self.now, id, |ticket| reprice(ticket, price))?;
        }
        Ok(legs
            .iter()
            .filter_map(|&(id, _)| self.venue.order(id))
            .map(|leg| self.order_row(leg))
            .collect())
    }
}

fn reprice(ticket: &mut Ticket, price: Decimal) {
    ticket.limit_price = ticket.limit_price.and(Some(price));
    ticket.stop_price = ticket.stop_price.and(Some(price));
}
