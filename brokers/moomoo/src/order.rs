//! Typed orders, to and from the wire.

use mamori_core::adapter::{Stage, Stop};
use mamori_core::kit::{Listed, State};
use mamori_core::{Cause, Decimal, Effect, Fault, Order, OrderRequest, OrderType, Side};
use serde::Deserialize;

use crate::config::Id;
use crate::sub_account::{self, SubAccount};
use crate::wire::account::{Header, US};
use crate::wire::order::{self as native, Place, kind, side, status};
use crate::wire::{self, unreadable};
use crate::write::{limit_of, side_of};

/// The `options` of a typed order.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    sub_account: Option<SubAccount>,
    time_in_force: Option<TimeInForce>,
    session: Option<Session>,
    position_id: Option<Id>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum TimeInForce {
    Day = 0,
    Gtc = 1,
    Ioc = 2,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Session {
    Regular = 1,
    Extended = 2,
    All = 3,
    Overnight = 4,
}

/// A US symbol as OpenD spells it. The `US.` in front is the SDK's own.
pub fn code(symbol: &str) -> String {
    let symbol = symbol.trim().to_ascii_uppercase();
    symbol.strip_prefix("US.").map(str::to_owned).unwrap_or(symbol)
}

pub fn rejected(problem: impl std::fmt::Display) -> Fault {
    Fault::not_sent(Cause::Rejected, problem)
}

/// `order` on the wire, but for the account in its header.
pub fn to_wire(order: &OrderRequest, sub_account: Option<SubAccount>) -> Result<Place, Fault> {
    if let Some(flaw) = order.flaw() {
        return Err(rejected(flaw));
    }
    if order.stop_loss.is_some() || order.take_profit.is_some() {
        let fix = "moomoo holds no `stop_loss` or `take_profit`; place a stop order after the fill";
        return Err(Fault::not_sent(Cause::Unsupported, fix));
    }
    if !order.quantity.is_integer() {
        return Err(rejected("moomoo would drop the fraction; order whole shares"));
    }
    let options = Options::deserialize(&order.options)
        .map_err(|error| rejected(format_args!("`options`: {error}")))?;
    let position = options
        .position_id
        .map(|id| id.number().ok_or_else(|| rejected("`position_id` is a position's `id`")));
    let (side, sub_account) = side_and_sub_account(order, options.sub_account.or(sub_account))?;
    Ok(Place {
        header: Header { market: US, sub_account, ..Header::default() },
        side,
        kind: match (order.order_type, order.limit_price) {
            (OrderType::Market, _) => kind::MARKET,
            (OrderType::Limit, _) => kind::LIMIT,
            (OrderType::Stop, None) => kind::STOP,
            (OrderType::Stop, Some(_)) => kind::STOP_LIMIT,
        },
        code: code(&order.symbol),
        quantity: double(order.quantity)?,
        price: order.limit_price.map(double).transpose()?,
        trigger: order.stop_price.map(double).transpose()?,
        market: Some(US),
        time_in_force: options.time_in_force.map(|choice| choice as i32),
        session: options.session.map(|choice| choice as i32),
        position: position.transpose()?,
        ..Place::default()
    })
}

/// Elsewhere a short is a plain sale. In Japan it has its own sides and its own sub-accounts.
fn side_and_sub_account(
    order: &OrderRequest,
    sub_account: Option<SubAccount>,
) -> Result<(i32, Option<i32>), Fault> {
    let short = |side, sub_account: SubAccount| match sub_account.short() {
        Some(short) => Ok((side, Some(short))),
        None => Err(rejected("NISA holds no shorts; name another `sub_account`")),
    };
    match (order.side, order.effect, sub_account) {
        (Side::Sell, Effect::Open, Some(sub_account)) => short(side::SELL_SHORT, sub_account),
        (Side::Buy, Effect::Close, Some(sub_account)) => short(side::BUY_BACK, sub_account),
        (Side::Buy, ..) => Ok((side::BUY, sub_account.map(|long| long as i32))),
        (Side::Sell, ..) => Ok((side::SELL, sub_account.map(|long| long as i32))),
    }
}

/// The nearest double, provided that it reads back as the same number.
fn double(number: Decimal) -> Result<f64, Fault> {
    let exact = |&double: &f64| wire::decimal(double) == Ok(number);
    let double = number.to_string().parse().ok().filter(exact);
    double.ok_or_else(|| rejected("a price or quantity has more digits than moomoo takes"))
}

pub fn from_wire(order: native::Order) -> Result<Order, Fault> {
    Ok(Order {
        status: standing(&order).status(),
        side: side_of(order.side).ok_or_else(|| unreadable("lists an order without a side"))?,
        quantity: Some(wire::decimal(order.quantity)?),
        filled: wire::decimal(order.filled())?,
        limit_price: limit_of(order.kind, order.price),
        stop_price: wire::price(order.trigger),
        account: sub_account::name(order.sub_account),
        client_id: order.remark.filter(|remark| !remark.is_empty()),
        symbol: order.code,
        id: order.id,
    })
}

/// An order's state and how much of it has filled, with nothing else set.
pub fn standing(order: &native::Order) -> Listed {
    let state = match order.status {
        status::FILLED => State::Filled,
        status::CANCELLING | status::CANCELLING_REST => State::Cancelling,
        status::CANCELLED | status::REST_CANCELLED | status::DISABLED | status::DELETED => {
            State::Cancelled
        }
        status::SUBMIT_FAILED | status::REFUSED | status::FILL_UNDONE => State::Rejected,
        status::TIMED_OUT | status::UNKNOWN => State::InDoubt,
        _ => State::Working,
    };
    let filled = match order.filled {
        _ if order.status == status::FILL_UNDONE => Some(0.0),
        None if !state.is_working() && state != State::Filled => Some(0.0),
        filled => filled,
    };
    let filled = filled.and_then(|filled| wire::decimal(filled).ok());
    Listed { state, filled, stage: stage_of(order), ..Listed::default() }
}

/// Whether more of it could still trade.
pub fn is_working(order: &native::Order) -> bool {
    standing(order).state.is_working()
}

/// An if-touched order has a trigger too, but it takes a profit.
pub fn is_stop(order: &native::Order) -> bool {
    matches!(
        order.kind,
        kind::STOP | kind::STOP_LIMIT | kind::TRAILING_STOP | kind::TRAILING_STOP_LIMIT
    )
}

pub fn stop_from_wire(order: native::Order) -> Result<Stop, Fault> {
    let Listed { state, stage, .. } = standing(&order);
    let certain = state == State::Working && stage == Stage::Live;
    Ok(Stop { certain, ..Stop::of(from_wire(order)?) })
}

fn stage_of(order: &native::Order) -> Stage {
    let has_trigger = (kind::STOP..=kind::TRAILING_STOP_LIMIT).contains(&order.kind);
    match order.status {
        // An order with a trigger may be kept at moomoo, and so stay queued until then.
        status::QUEUED if has_trigger => Stage::Live,
        status::UNSUBMITTED | status::QUEUED | status::SUBMITTING => Stage::Submitting,
        _ => Stage::Live,
    }
}
