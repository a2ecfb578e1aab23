//! Combo orders. Each leg fills at the market, and the first stands for the whole in the lists.

use bytes::Bytes;
use jiff::Timestamp;
use mamori_testkit::{Placed, Venue};
use prost::Message;

use super::listings::server_id;
use super::refusals::{self, Words};
use super::ticket::ticket;
use crate::wire::order::{ComboLeg, ComboTaken, Place, PlaceCombo, kind};
use crate::wire::success;

pub fn place(now: Timestamp, venue: &mut Venue, request: PlaceCombo) -> Result<Bytes, Words> {
    let leg_ticket = |leg: &ComboLeg| -> Result<_, Words> {
        let order = Place {
            header: request.header.clone(),
            side: leg.side(),
            kind: kind::MARKET,
            code: leg.security.code.clone(),
            quantity: leg.ratio() * request.quantity,
            remark: request.remark.clone(),
            ..Place::default()
        };
        let ticket = ticket(now, venue, &order)?;
        venue.check(&ticket)?;
        Ok(ticket)
    };
    let tickets = request.legs.iter().map(leg_ticket).collect::<Result<Vec<_>, _>>()?;
    if !(2..=4).contains(&tickets.len()) {
        return Err(refusals::INVALID);
    }
    let mut id = None;
    for mut ticket in tickets {
        ticket.details["type"] = request.kind.into();
        match id {
            None => ticket.details["combo"] = hex::encode(request.encode_to_vec()).into(),
            Some(_) => ticket.details["later_leg"] = true.into(),
        }
        let placed = venue.place(now, ticket)?;
        id.get_or_insert_with(|| server_id(&placed));
    }
    Ok(success(&ComboTaken { header: request.header, id }))
}

pub fn is_later_leg(order: &Placed) -> bool {
    order.ticket.details["later_leg"] == true
}
