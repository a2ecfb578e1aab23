//! The private stream's messages since a time, rebuilt from REST.
//!
//! Every fill is rebuilt. Of an order or a position only the last state survives.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::adapter::decimal;
use mamori_core::clock::before;
use mamori_core::kit::{Bytes, next_slot};
use mamori_core::stream::{Item, ItemKind, OrderEvent, Topic};
use mamori_core::{Cause, Decimal, Fault};
use serde_json::{Value, json};

use super::events::{Whole, position_message};
use crate::Product;
use crate::channels::{EXECUTIONS, ORDERS, POSITIONS};
use crate::client::Gmo;
use crate::lists::{FILLS, MOST_IDS, PAGE};
use crate::stream_state::fill_key;
use crate::wire::{self, Execution, OpenPosition, OrderRow};

/// No bot can subscribe to this. Its items tell the engine how much each order has traded.
const STANDINGS: &str = "standings";
/// An order that was placed this long before a gap is looked up, if no list has shown its end.
const LATELY: Duration = Duration::from_mins(5);

type Fill = Whole<Execution>;
type Orders = BTreeMap<u64, OrderRow>;

pub(super) struct ReadBack<'a> {
    pub gmo: &'a Gmo,
    pub since: Timestamp,
    /// The orders that the engine takes to be working.
    pub working: &'a [String],
}

impl ReadBack<'_> {
    pub async fn run(self) -> Result<Vec<Item>, Fault> {
        let [of_fills, of_orders, of_positions] =
            [EXECUTIONS, ORDERS, POSITIONS].map(|channel| self.since_on(channel));
        if of_fills.or(of_orders).or(of_positions).is_none() {
            return Ok(Vec::new());
        }
        let asked = self.gmo.clock.now();
        // Working orders are read before fills, so that one which fills in between is not lost.
        let (symbols, mut orders) = self.working_orders().await?;
        let mut fills = Vec::new();
        for symbol in &symbols {
            fills.extend(self.latest_fills(symbol).await?);
        }
        fills.sort_by_key(|fill| (fill.row.timestamp, fill.row.execution_id));
        let from = |since| Vec::from_iter(fills.iter().filter(|fill| fill.row.timestamp >= since));
        self.add_ended_orders(&mut orders, &of_fills.map(from).unwrap_or_default()).await?;

        // The engine sorts them by time. At the same time an order begins, fills and then ends.
        let (mut items, last): (Vec<_>, Vec<_>) = of_orders
            .map(|since| self.order_items(&orders, since, asked))
            .unwrap_or_default()
            .into_iter()
            .partition(|item| matches!(&item.kind, ItemKind::Order(event) if event.at < asked));
        if let Some(since) = of_fills {
            items.extend(self.fill_items(&from(since), &fills, &orders).await?);
        }
        if let Some(since) = of_positions {
            items.extend(self.position_items(&from(since), asked).await?);
        }
        items.extend(last);

        let placed = self.gmo.streams.activity.placed_since(before(self.since, LATELY));
        let unlisted = placed.into_iter().filter(|id| self.working.contains(&id.to_string()));
        self.add_orders(&mut orders, unlisted.collect()).await?;
        items.extend(orders.values().map(|order| self.standing(order, asked)));
        Ok(items)
    }

    /// From when a channel's messages are looked for, if it is listened to.
    fn since_on(&self, channel: &str) -> Option<Timestamp> {
        self.gmo.streams.known.lock().listening_since(channel).map(|began| began.max(self.since))
    }

    /// The symbols that may have traded, and the orders that are working.
    async fn working_orders(&self) -> Result<(Vec<String>, Orders), Fault> {
        let (gmo, activity) = (self.gmo, &self.gmo.streams.activity);
        match gmo.held().await {
            // What is held only adds symbols to those that are known.
            Err(fault) if fault.cause != Cause::Forbidden => return Err(fault),
            _ => next_slot().await,
        }
        let mut rows = Vec::new();
        if gmo.product == Product::Fx {
            rows = gmo.active_orders(&[]).await?;
        } else {
            for symbol in activity.symbols(gmo.clock.now()) {
                next_slot().await;
                rows.extend(
                    self.of_symbol(&symbol, gmo.active_orders(&[("symbol", &symbol)]).await)?,
                );
            }
        }
        rows.iter().for_each(|row| activity.note_symbol(&row.symbol, gmo.clock.now()));
        let orders = rows.into_iter().map(|row| (row.order_id, row)).collect();
        Ok((activity.symbols(gmo.clock.now()), orders))
    }

    /// A symbol that GMO does not list has no rows, and is not asked about again.
    fn of_symbol<T>(&self, symbol: &str, rows: Result<Vec<T>, Fault>) -> Result<Vec<T>, Fault> {
        match rows {
            Err(fault) if fault.code.as_deref() == Some("ERR-5106") => {
                self.gmo.streams.activity.forget_symbol(symbol);
                Ok(Vec::new())
            }
            rows => rows,
        }
    }

    async fn latest_fills(&self, symbol: &str) -> Result<Vec<Fill>, Fault> {
        let (query, is_older) =
            ([("symbol", symbol)], |fill: &Fill| fill.row.timestamp < self.since);
        next_slot().await;
        if self.gmo.product == Product::Crypto {
            return self.of_symbol(symbol, self.gmo.pages(FILLS, &query, is_older).await);
        }
        let fills = self.of_symbol(symbol, self.gmo.list(FILLS, &query).await)?;
        if fills.len() >= PAGE && !fills.iter().any(is_older) {
            let why = "the list of fills no longer reaches back to the stream's gap";
            return Err(Fault::refused(Cause::StaleData, why));
        }
        Ok(fills)
    }

    /// Adds the orders that have traded, or were working or placed, and are not working now.
    async fn add_ended_orders(&self, orders: &mut Orders, recent: &[&Fill]) -> Result<(), Fault> {
        let mut ids: BTreeSet<_> = recent.iter().map(|fill| fill.row.order_id).collect();
        if let Some(since) = self.since_on(ORDERS) {
            ids.extend(self.gmo.streams.activity.placed_since(since));
            ids.extend(self.gmo.streams.known.lock().working(since));
        }
        self.add_orders(orders, ids).await
    }

    async fn add_orders(&self, orders: &mut Orders, ids: BTreeSet<u64>) -> Result<(), Fault> {
        let ids = ids.iter().filter(|id| !orders.contains_key(id)).map(u64::to_string);
        for ids in Vec::from_iter(ids).chunks(MOST_IDS) {
            next_slot().await;
            let rows = self.gmo.orders_by("orderId", ids).await?;
            orders.extend(rows.into_iter().map(|row| (row.order_id, row)));
        }
        Ok(())
    }

    async fn fill_items(
        &self,
        recent: &[&Fill],
        listed: &[Fill],
        orders: &Orders,
    ) -> Result<Vec<Item>, Fault> {
        let mut sizes = BTreeMap::new();
        let mut items = Vec::new();
        for fill in recent {
            let Execution { execution_id, order_id, .. } = fill.row;
            // Each list is a snapshot of its own.
            let late = || Fault::refused(Cause::StaleData, "a fill is listed before its order");
            let order = orders.get(&order_id).ok_or_else(late)?;
            let all = match sizes.entry(order_id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.sizes_of_fills(order, listed).await?),
            };
            let so_far = all.range(..=execution_id);
            let message = self.gmo.fill_message(fill, order, sum(so_far.map(|(_, size)| *size)));
            items.push(self.item(EXECUTIONS, fill_key(execution_id), &message, fill.row.timestamp));
        }
        Ok(items)
    }

    /// The size of each of an order's fills, by its id. Earlier ones may be off the list.
    async fn sizes_of_fills(
        &self,
        order: &OrderRow,
        listed: &[Fill],
    ) -> Result<BTreeMap<u64, Decimal>, Fault> {
        let entry = |fill: &Fill| (fill.row.execution_id, size(fill));
        let own = listed.iter().filter(|fill| fill.row.order_id == order.order_id);
        let mut sizes: BTreeMap<_, _> = own.map(entry).collect();
        if Some(sum(sizes.values().copied())) < order.listed(self.gmo.product).filled {
            next_slot().await;
            let query = [("orderId", &*order.order_id.to_string())];
            let all: Vec<Fill> = self.gmo.list("/private/v1/executions", &query).await?;
            sizes.extend(all.iter().map(entry));
        }
        Ok(sizes)
    }

    fn order_items(&self, orders: &Orders, since: Timestamp, asked: Timestamp) -> Vec<Item> {
        let now = self.gmo.clock.now();
        let item = |order: &OrderRow| {
            let (key, kind) = self.gmo.streams.known.lock().compare(order, since, asked)?;
            let created = order.timestamp.parse().ok().filter(|_| kind == "NOR");
            let message = self.gmo.order_message(order, kind);
            Some(self.item(ORDERS, key, &message, created.unwrap_or(now)))
        };
        orders.values().filter_map(item).collect()
    }

    fn standing(&self, order: &OrderRow, asked: Timestamp) -> Item {
        let message = self.gmo.order_message(order, "ROR");
        let mut event = self.gmo.order_event(STANDINGS.to_owned(), &message, asked);
        event.is_last = event.receipt.as_ref().is_some_and(|receipt| !receipt.is_working());
        Item::new(Topic::new(STANDINGS, ""), ItemKind::Order(Arc::new(event)), Bytes::new())
    }

    /// How each position stands that a recent fill opened, changed or closed.
    async fn position_items(&self, recent: &[&Fill], asked: Timestamp) -> Result<Vec<Item>, Fault> {
        let mut touched = BTreeMap::<_, Vec<&Fill>>::new();
        for &fill in recent {
            if let Some(id) = wire::id(&fill.fields["positionId"]) {
                touched.entry(id).or_default().push(fill);
            }
        }
        let symbols = touched.values().flatten().filter_map(|fill| fill.fields["symbol"].as_str());
        let mut open: Vec<Whole<OpenPosition>> = Vec::new();
        for symbol in BTreeSet::from_iter(symbols) {
            next_slot().await;
            let query = [("symbol", symbol)];
            open.extend(self.gmo.pages("/private/v1/openPositions", &query, |_| false).await?);
        }
        let item = |(id, fills): (u64, Vec<&Fill>)| {
            let row = open.iter().find(|position| position.row.position_id == id);
            let (key, message) = self.position_change(id, row, &fills, asked)?;
            Some(self.item(POSITIONS, key, &message, fills.last()?.row.timestamp))
        };
        Ok(touched.into_iter().filter_map(item).collect())
    }

    fn position_change(
        &self,
        id: u64,
        open: Option<&Whole<OpenPosition>>,
        fills: &[&Fill],
        asked: Timestamp,
    ) -> Option<(String, Value)> {
        let known = self.gmo.streams.known.lock();
        let size_now = open.map_or(Decimal::ZERO, |open| open.row.size);
        let is_current = !known.is_ahead_on_position(id, size_now, asked);
        let key = known.position_key(id, size_now).filter(|_| is_current)?;
        let traded = |kind| {
            sum(fills
                .iter()
                .filter(|fill| fill.fields["settleType"] == kind)
                .map(|fill| size(fill)))
        };
        let earlier = known.position(id);
        if let Some(Whole { fields, .. }) = open {
            let is_new = earlier.is_none() && !traded("OPEN").is_zero();
            let message = position_message(fields.clone(), if is_new { "OPR" } else { "UPR" });
            return Some((key, message));
        }
        // A new position can be listed later than its fill.
        if traded("OPEN") > traded("CLOSE") {
            return None;
        }
        let close = &fills.last()?.fields;
        let side = if close["side"] == "BUY" { "SELL" } else { "BUY" };
        let bare = || json!({ "positionId": id, "symbol": close["symbol"], "side": side });
        Some((key, position_message(earlier.cloned().unwrap_or_else(bare), "CPR")))
    }

    fn item(&self, channel: &'static str, key: String, message: &Value, at: Timestamp) -> Item {
        let event = OrderEvent { at, ..self.gmo.order_event(key, message, self.gmo.clock.now()) };
        let kind = ItemKind::Order(Arc::new(event));
        Item::new(Topic::new(channel, ""), kind, message.to_string().into())
    }
}

fn size(fill: &Fill) -> Decimal {
    decimal(&fill.fields["size"]).unwrap_or_default()
}

fn sum(sizes: impl Iterator<Item = Decimal>) -> Decimal {
    sizes.fold(Decimal::ZERO, Decimal::saturating_add)
}
