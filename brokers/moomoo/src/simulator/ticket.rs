//! A request to place an order, checked as OpenD checks it and put in the venue's terms.

use jiff::Timestamp;
use mamori_core::{Decimal, Side};
use mamori_testkit::{Booking, Ticket, Venue};
use serde_json::json;

use super::refusals::{self, Words};
use super::{JAPAN, PAPER};
use crate::sub_account::NAMES;
use crate::wire;
use crate::wire::order::{Place, kind, side};
use crate::write::{limit_of, side_of};

pub fn ticket(now: Timestamp, venue: &Venue, request: &Place) -> Result<Ticket, Words> {
    let Place { header, code, .. } = request;
    let side = side_of(request.side).ok_or(refusals::INVALID)?;
    let quantity = wire::price(Some(request.quantity.trunc())).ok_or(refusals::INVALID)?;
    let limit_price = limit_of(request.kind, request.price).map(kept);
    let stop_price = wire::price(request.trigger).map(kept);
    match (request.kind, limit_price, stop_price) {
        (kind::STOP | kind::STOP_LIMIT, ..) if header.account == PAPER => {
            return Err(refusals::NOT_ON_PAPER);
        }
        (_, Some(price), _) if price >= Decimal::ONE && price.round_dp(2) != price => {
            return Err(refusals::BAD_PRICE);
        }
        (kind::MARKET, None, None) | (kind::LIMIT, Some(_), None) => {}
        (kind::STOP, None, Some(_)) | (kind::STOP_LIMIT, Some(_), Some(_)) => {}
        _ => return Err(refusals::INVALID),
    }
    let price = venue.price(now, code, side).ok_or(refusals::UNKNOWN_SYMBOL)?;
    if side == Side::Buy && quantity.saturating_mul(price) > venue.cash {
        return Err(refusals::NO_MONEY);
    }
    let (account, booking) = match header.account {
        JAPAN => {
            let name = (1..).zip(NAMES).find(|&(number, _)| Some(number) == header.sub_account);
            let (_, name) = name.ok_or(refusals::INVALID)?;
            let booking = match (request.side, name.ends_with("short")) {
                (side::BUY, false) | (side::SELL_SHORT, true) => Booking::Net,
                (side::SELL, false) | (side::BUY_BACK, true) => Booking::Close(Vec::new()),
                _ => return Err(refusals::NOT_HELD),
            };
            (Some(name), booking)
        }
        account => ((account == PAPER).then_some("paper"), Booking::Net),
    };
    Ok(Ticket {
        account: account.map(str::to_owned),
        limit_price,
        stop_price,
        booking,
        client_id: request.remark.clone().filter(|remark| (1..=64).contains(&remark.len())),
        details: json!({
            "side": request.side,
            "type": request.kind,
            "time_in_force": request.time_in_force(),
            "session": request.session(),
        }),
        ..Ticket::market(code, side, quantity)
    })
}

/// The digits of a price that OpenD keeps.
pub fn kept(price: Decimal) -> Decimal {
    price.round_dp(4).normalize()
}
