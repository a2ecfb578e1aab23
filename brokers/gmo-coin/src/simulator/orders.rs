//! The simulator's endpoints that create orders.

use mamori_core::{Decimal, Side};
use mamori_testkit::{Booking, Placed, Ticket};
use serde_json::{Value, json};

use super::fields::size_step;
use super::market::tick;
use super::rows::{side_of, sum};
use super::{Error, Fields, Handler};
use crate::Product::{Crypto, Fx};

impl Handler<'_> {
    pub fn write(&mut self, name: &str, fields: &Fields) -> Result<Value, Error> {
        if self.product == Crypto && self.venue.closed && !name.starts_with("cancel") {
            return Err(Error::new(5203, "The service is pre-open."));
        }
        let legs = match (self.product, name) {
            (_, "order") => self.open(fields)?,
            (_, "closeOrder") | (Crypto, "closeBulkOrder") => self.close(name, fields)?,
            (Fx, "speedOrder") => self.speed(fields)?,
            (Fx, "ifdOrder" | "ifoOrder") => self.bracket(name, fields)?,
            (Crypto, "account/transfer") => return self.transfer(fields),
            _ => return self.change(name, fields),
        };
        // FX answers before a resting order has begun to work.
        let acknowledged = |leg: &Placed| {
            let mut row = self.order_row(leg);
            if leg.is_working() {
                row["status"] = json!("WAITING");
            }
            row
        };
        Ok(match self.product {
            Crypto => json!(legs.first().map(|order| order.id.to_string())),
            Fx => legs.iter().map(acknowledged).collect(),
        })
    }

    fn open(&mut self, fields: &Fields) -> Result<Vec<Placed>, Error> {
        let mut ticket = self.ticket(fields, "side", self.size(fields, "size")?)?;
        if self.product.is_spot(&ticket.symbol) && ticket.side == Side::Sell {
            if ticket.quantity > self.venue.position(&ticket.symbol) {
                return Err(Error::new(208, "Exceeds the available balance."));
            }
            ticket.booking = Booking::Close(Vec::new());
        } else if self.product.is_spot(&ticket.symbol) {
            ticket.booking = Booking::Net;
        }
        self.priced(ticket, fields)
    }

    fn close(&mut self, name: &str, fields: &Fields) -> Result<Vec<Placed>, Error> {
        let by_position = name == "closeOrder" && (self.product == Crypto || !fields.has("size"));
        let (mut size, mut ids) = (Decimal::ZERO, Vec::new());
        if by_position {
            for position in fields.list("settlePosition")?.into_iter().map(Fields) {
                size = size.saturating_add(self.size(&position, "size")?);
                ids.push(position.id("positionId")?);
            }
        } else if fields.has("settlePosition") {
            return Err(Error::new(5214, "Specify either size or settlePosition."));
        } else {
            size = self.size(fields, "size")?;
        }
        let mut ticket = self.ticket(fields, "side", size)?;
        let closable = self.closable(&ticket);
        let position = match (closable.first(), ids.first()) {
            (None, None) if self.product == Crypto => {
                return Err(Error::new(422, "There is nothing to close."));
            }
            (Some(oldest), None) => oldest.0,
            (_, Some(&named)) if ids.iter().all(|id| closable.iter().any(|lot| lot.0 == *id)) => {
                named
            }
            _ => return Err(Error::NO_POSITION),
        };
        ticket.details["position"] = json!(position);
        self.priced(Ticket { booking: Booking::Close(ids), ..ticket }, fields)
    }

    /// A market order that, unless it may hedge, first closes the positions on the other side.
    fn speed(&mut self, fields: &Fields) -> Result<Vec<Placed>, Error> {
        let ticket = self.ticket(fields, "side", self.size(fields, "size")?)?;
        let held = sum(self.closable(&ticket).into_iter().map(|lot| lot.1));
        let closed =
            if fields.0["isHedgeable"] == true { Decimal::ZERO } else { held.min(ticket.quantity) };
        let entry = Ticket { quantity: ticket.quantity.saturating_sub(closed), ..ticket.clone() };
        let exit = Ticket { quantity: closed, booking: Booking::Close(Vec::new()), ..ticket };
        self.admit(&entry)?;
        if !closed.is_zero() {
            self.cancel_closes(&exit)?;
        }
        let parts = [exit, entry].into_iter().filter(|part| !part.quantity.is_zero());
        parts.map(|part| self.single(part, fields)).collect()
    }

    /// An entry, and the one or two closes that its fill sets working.
    fn bracket(&mut self, name: &str, fields: &Fields) -> Result<Vec<Placed>, Error> {
        let entry = self.ticket(fields, "firstSide", self.size(fields, "firstSize")?)?;
        let exit = Ticket {
            side: entry.side.opposite(),
            quantity: self.size(fields, "secondSize")?,
            booking: Booking::Close(Vec::new()),
            after: Some(self.venue.placed() + 1),
            ..entry.clone()
        };
        if exit.quantity > entry.quantity {
            return Err(Error::new(148, "The second size exceeds the first."));
        }
        let entry =
            self.resting(entry, fields.text("firstExecutionType")?, fields, "firstPrice")?;
        if name == "ifdOrder" {
            let exit =
                self.resting(exit, fields.text("secondExecutionType")?, fields, "secondPrice")?;
            return self.tied("IFD", vec![entry, exit]);
        }
        let limit = self.resting(exit.clone(), "LIMIT", fields, "secondLimitPrice")?;
        let stop = Ticket { rival: Some(self.venue.placed() + 2), ..exit };
        let stop = self.resting(stop, "STOP", fields, "secondStopPrice")?;
        self.tied("IFDOCO", vec![entry, limit, stop])
    }

    /// Places an order by its `executionType` and prices.
    fn priced(&mut self, ticket: Ticket, fields: &Fields) -> Result<Vec<Placed>, Error> {
        let ticket = match (self.product, fields.text("executionType")?) {
            (_, "MARKET") => ticket,
            (Crypto, kind) => self.resting(ticket, kind, fields, "price")?,
            (Fx, "OCO") => {
                let stop = Ticket { rival: Some(self.venue.placed() + 1), ..ticket.clone() };
                let stop = self.resting(stop, "STOP", fields, "stopPrice")?;
                let limit = self.resting(ticket, "LIMIT", fields, "limitPrice")?;
                return self.tied("OCO", vec![limit, stop]);
            }
            (Fx, "LIMIT") => self.resting(ticket, "LIMIT", fields, "limitPrice")?,
            (Fx, kind) => self.resting(ticket, kind, fields, "stopPrice")?,
        };
        self.admit(&ticket)?;
        if fields.0["cancelBefore"] == true {
            self.cancel_closes(&ticket)?;
        }
        Ok(vec![self.single(ticket, fields)?])
    }

    /// The market entry that the fields begin to describe.
    fn ticket(&self, fields: &Fields, side: &str, size: Decimal) -> Result<Ticket, Error> {
        let client_id = fields.optional("clientOrderId", Fields::client_id)?;
        // FX forgets an id as soon as its order has finished.
        let holds_it =
            |order: &Placed| client_id.is_some() && order.ticket.client_id.as_deref() == client_id;
        match self.product {
            Crypto if self.venue.orders().any(holds_it) => {
                Err(Error::new(915, "The clientOrderId is already used."))
            }
            Fx if self.venue.working().any(holds_it) => {
                Err(Error::new(786, "The clientOrderId is held by an active order."))
            }
            _ => Ok(Ticket {
                booking: Booking::Open,
                client_id: client_id.map(str::to_owned),
                details: json!({
                    "timeInForce": fields.optional("timeInForce", Fields::time_in_force)?,
                    "losscutPrice": fields.optional("losscutPrice", Fields::number)?,
                }),
                ..Ticket::market(self.symbol(fields)?, fields.side(side)?, size)
            }),
        }
    }

    /// Makes a ticket a limit or a stop order, at the price in the field `name`.
    fn resting(
        &self,
        ticket: Ticket,
        kind: &str,
        fields: &Fields,
        name: &str,
    ) -> Result<Ticket, Error> {
        let price = self.price(&ticket.symbol, fields, name)?;
        match kind {
            "LIMIT" => Ok(Ticket { limit_price: Some(price), ..ticket }),
            "STOP" if ticket.after.is_none() && !self.is_beyond(&ticket, price) => {
                let on_fx = if ticket.side == Side::Buy { 5226 } else { 5227 };
                Err(Error::new(
                    if self.product == Fx { on_fx } else { 5129 },
                    "The stop would trigger at once.",
                ))
            }
            "STOP" => Ok(Ticket { stop_price: Some(price), ..ticket }),
            _ => Err(Error::parameter("executionType")),
        }
    }

    fn admit(&self, ticket: &Ticket) -> Result<(), Error> {
        if self.venue.closed && ticket.limit_price.or(ticket.stop_price).is_none() {
            return Err(Error::new(5218, "Outside trading hours."));
        }
        match self.cost(ticket) {
            cost if cost.is_zero() => Ok(()),
            _ if self.margin_call => Err(Error::new(682, "A margin call is outstanding.")),
            cost if cost > self.available() => Err(Error::NO_MARGIN),
            _ => Ok(()),
        }
    }

    /// Places one order, which expires at once if its conditions cannot be met.
    fn single(&mut self, mut ticket: Ticket, fields: &Fields) -> Result<Placed, Error> {
        let bound = if ticket.side == Side::Buy { "upperBound" } else { "lowerBound" };
        let going = self.venue.price(self.now, &ticket.symbol, ticket.side).unwrap_or_default();
        let allows = |worst: Decimal| ticket.side.signed(going) <= ticket.side.signed(worst);
        let expired = match (ticket.details["timeInForce"].as_str(), ticket.limit_price.map(allows))
        {
            (Some("FAK"), Some(false)) => "EXPIRED_FAK",
            (Some("FOK"), Some(false)) => "EXPIRED_FOK",
            (Some("SOK"), Some(true)) => "EXPIRED_SOK",
            _ if !fields.optional(bound, Fields::number)?.is_none_or(allows) => "PRICE_BOUND",
            _ => return Ok(self.venue.place(self.now, ticket)?),
        };
        ticket.details["expired"] = json!(expired);
        self.without_fills(|handler| {
            let order = handler.venue.place(handler.now, ticket)?;
            Ok(handler.venue.cancel(handler.now, order.id)?)
        })
    }

    /// Places the legs of one order, none of which may fill before the others exist.
    fn tied(&mut self, order_type: &str, legs: Vec<Ticket>) -> Result<Vec<Placed>, Error> {
        for leg in &legs {
            self.admit(leg)?;
            // Its position may be yet to open, so only its numbers can be judged.
            self.venue.check(&Ticket { booking: Booking::Open, ..leg.clone() })?;
        }
        self.without_fills(|handler| {
            let place = |mut leg: Ticket| {
                leg.details["orderType"] = json!(order_type);
                Ok(handler.venue.place(handler.now, leg)?)
            };
            legs.into_iter().map(place).collect()
        })
    }

    fn without_fills<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        let closed = std::mem::replace(&mut self.venue.closed, true);
        let result = act(self);
        self.venue.closed = closed;
        result
    }

    /// Cancels the working closes that compete with `ticket`.
    fn cancel_closes(&mut self, ticket: &Ticket) -> Result<(), Error> {
        let competes = |other: &Ticket| {
            matches!(other.booking, Booking::Close(_))
                && (&other.symbol, other.side) == (&ticket.symbol, ticket.side)
        };
        loop {
            let Some(id) =
                self.venue.working().find(|order| competes(&order.ticket)).map(|order| order.id)
            else {
                return Ok(());
            };
            self.venue.cancel(self.now, id)?;
        }
    }

    /// The ids and sizes of the positions that an order on this side would close, oldest first.
    fn closable(&self, ticket: &Ticket) -> Vec<(u64, Decimal)> {
        let lots = self.venue.holdings().iter().filter(|lot| !self.product.is_spot(&lot.symbol));
        let opposite =
            lots.filter(|lot| lot.symbol == ticket.symbol && side_of(lot) != ticket.side);
        opposite.map(|lot| (lot.id, lot.quantity.abs())).collect()
    }

    /// Whether the market has yet to reach a stop.
    fn is_beyond(&self, ticket: &Ticket, stop: Decimal) -> bool {
        let going = self.venue.price(self.now, &ticket.symbol, ticket.side);
        going.is_some_and(|going| ticket.side.signed(stop) > ticket.side.signed(going))
    }

    pub fn price(&self, symbol: &str, fields: &Fields, name: &str) -> Result<Decimal, Error> {
        let price = stepped(fields.number(name)?, tick(self.product, symbol))?;
        if price > Decimal::ZERO { Ok(price) } else { Err(Error::parameter(name)) }
    }

    fn size(&self, fields: &Fields, name: &str) -> Result<Decimal, Error> {
        let size = stepped(fields.number(name)?, size_step(self.product))?;
        if size > Decimal::ZERO {
            Ok(size)
        } else {
            Err(Error::new(5126, "The size is out of range."))
        }
    }
}

fn stepped(number: Decimal, step: Decimal) -> Result<Decimal, Error> {
    let fits = number.normalize().scale() <= step.scale();
    if fits { Ok(number) } else { Err(Error::new(5114, "There are too many decimal places.")) }
}
