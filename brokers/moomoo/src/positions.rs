//! What the account holds, from our own reads and from bots'.

use bytes::Bytes;
use mamori_core::adapter::Coverage;
use mamori_core::{Fault, Position};
use prost::Message;

use crate::client::{Client, Trading};
use crate::errors::Success;
use crate::sub_account;
use crate::wire::account::{self, GetPositions, Header, Positions};
use crate::wire::{self, id};

/// Never from the cache: a position that it has missed would make an exit look like an entry.
pub async fn read(trading: &Trading) -> Result<Vec<Position>, Fault> {
    let (header, assets) = (trading.header(), trading.assets());
    let request = GetPositions { header, assets, refresh: Some(true), ..GetPositions::default() };
    from_wire(trading.connection.ask(id::POSITIONS, &request).await?)
}

/// The positions that an order with this header could close, in an account other than ours.
pub async fn of_other_account(client: &Client, order: Header) -> Option<Vec<Position>> {
    let connection = client.connection().await.ok()?;
    let account = connection.fetch_account(order.account).await.ok()?;
    let trading = Trading { connection, account };
    // The list of one market says nothing of an order in another.
    if trading.header().market != order.market {
        return None;
    }
    read(&trading).await.ok()
}

/// Positions that a bot has read, and what they speak for.
pub type Reading = (Vec<Position>, Coverage);

/// What the reply to a bot's request says of the positions.
pub fn readings(client: &Client, request: Bytes, reply: &Success) -> Option<Vec<Reading>> {
    let request = GetPositions::decode(request).ok()?;
    let filter = request.filter.clone().unwrap_or_default();
    // These can show a part of what is held in a symbol, or show it under another name.
    let by_profit = request.least_profit.or(request.most_profit).is_some();
    if by_profit || request.by_strategy() || !filter.numbers.is_empty() {
        return None;
    }
    let held = reply.parse().and_then(from_wire).ok()?;
    let is_partial = filter.market() != 0
        || Some((request.header.market, request.assets())) != client.whole_list();
    if is_partial {
        return Some(vec![(held, Coverage::Listed)]);
    }
    if filter.codes.is_empty() {
        return Some(vec![(held, Coverage::All)]);
    }
    let of_code = |code: String| {
        let held = held.iter().filter(|held| held.symbol.eq_ignore_ascii_case(&code));
        let held: Vec<_> = held.cloned().collect();
        (held.first().map_or(code, |first| first.symbol.clone()), held)
    };
    let each = filter.codes.into_iter().map(of_code);
    Some(each.map(|(symbol, held)| (held, Coverage::Symbol(symbol))).collect())
}

pub fn from_wire(Positions { positions, .. }: Positions) -> Result<Vec<Position>, Fault> {
    // A closed position can stay in the list.
    positions.into_iter().filter(|held| held.quantity != 0.0).map(position).collect()
}

fn position(held: account::Position) -> Result<Position, Fault> {
    let quantity = wire::decimal(held.quantity)?;
    Ok(Position {
        symbol: held.code,
        quantity: if held.side == account::SHORT { -quantity.abs() } else { quantity },
        average_price: wire::price(held.average_price),
        account: sub_account::name(held.sub_account),
        id: Some(held.id.to_string()),
    })
}
