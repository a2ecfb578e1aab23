//! The events of the trade stream, as they come and as they are rebuilt from REST.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::adapter::decimal;
use mamori_core::clock::after;
use mamori_core::kit::{self, Bytes, Page, escaped, next_slot};
use mamori_core::stream::{Item, ItemKind, OrderEvent, OrderTerms, Topic};
use mamori_core::transport::Verbatim;
use mamori_core::{Decimal, Fault};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::Alpaca;
use crate::wire::{Order, text};

pub const TRADE_UPDATES: &str = "trade_updates";
const FILLS_PER_PAGE: usize = 100;
const MOST_PAGES: usize = 20;
/// A list of orders reaches this far ahead, in case this machine's clock is behind.
const AHEAD: Duration = Duration::from_secs(3600);

/// One of the account's activities.
#[derive(Deserialize)]
struct Fill {
    /// A time, `::`, and the execution's id.
    id: String,
    order_id: String,
    #[serde(rename = "type")]
    kind: String,
    transaction_time: Timestamp,
    price: Value,
    qty: Value,
    cum_qty: Value,
}

/// The item of an event whose `data` is this. One that cannot be read still reaches the bots.
pub fn item(data: &Value, body: Bytes) -> Item {
    let kind = event(data).map_or(ItemKind::Lasting, |event| ItemKind::Order(Arc::new(event)));
    Item::new(Topic::new(TRADE_UPDATES, ""), kind, body)
}

fn event(data: &Value) -> Option<OrderEvent> {
    let order = Order::deserialize(&data["order"]).ok()?;
    let (name, listed) = (text(data, "event"), order.listed());
    let is_fill = matches!(name, "fill" | "partial_fill");
    let key = match text(data, "execution_id") {
        execution if is_fill && !execution.is_empty() && !is_spread(&data["order"]) => {
            execution.to_owned()
        }
        _ => format!("{} {name}", order.id),
    };
    let terms = listed.side.zip(listed.quantity).zip(listed.created);
    Some(OrderEvent {
        key,
        at: time(data, "timestamp").or(order.updated_at)?,
        order_id: listed.id,
        client_id: listed.client_id,
        symbol: listed.symbol.unwrap_or_default(),
        is_last: !listed.state.is_working(),
        is_fill,
        traded: decimal(&data["qty"]).filter(|_| is_fill && !is_spread(&data["order"])),
        receipt: Some(order.receipt(Verbatim::json(StatusCode::OK, &data["order"]))),
        position: decimal(&data["position_qty"]).filter(|_| is_fill),
        terms: terms.map(|((side, quantity), created)| OrderTerms { side, quantity, created }),
    })
}

fn time(object: &Value, key: &str) -> Option<Timestamp> {
    text(object, key).parse().ok()
}

fn is_spread(order: &Value) -> bool {
    order["order_class"] == "mleg"
}

/// The mark tells a bot that the event has no `position_qty`, and that its order may be newer.
fn rebuilt(mut data: Value) -> Item {
    data["mamori"] = "recovered".into();
    item(&data, json!({ "stream": TRADE_UPDATES, "data": data }).to_string().into())
}

/// The event that put an order in its present state. Where the stream need not have sent one, it
/// is dated at the start of time, and only tells how the order stands.
fn state_event(order: &Value, since: Timestamp) -> Item {
    let changed = |key| time(order, key).or(time(order, "updated_at"));
    let (name, at) = match text(order, "status") {
        "filled" if is_spread(order) => ("fill", changed("filled_at")),
        "new" if order["replaces"].is_null() => ("new", changed("submitted_at")),
        "canceled" => ("canceled", changed("canceled_at")),
        "expired" => ("expired", changed("expired_at")),
        "replaced" => ("replaced", changed("replaced_at")),
        "rejected" => ("rejected", changed("failed_at")),
        other => (other, None),
    };
    let at = at.filter(|at| *at >= since).unwrap_or(Timestamp::UNIX_EPOCH);
    rebuilt(json!({ "event": name, "timestamp": at, "order": order }))
}

fn fill_event(fill: Fill, order: &Value) -> Item {
    let mut order = order.clone();
    // A bot must not see the order as filled at an earlier part of it.
    if fill.kind == "partial_fill" {
        order["status"] = "partially_filled".into();
        order["filled_qty"] = fill.cum_qty;
    }
    rebuilt(json!({
        "event": fill.kind,
        "execution_id": fill.id.rsplit("::").next(),
        "timestamp": fill.transaction_time,
        "price": fill.price,
        "qty": fill.qty,
        "order": order,
    }))
}

/// Orders by their ids.
#[derive(Default)]
struct Orders(BTreeMap<String, Value>);

impl Orders {
    /// A bracket's legs have events of their own, and a spread's have none.
    fn add(&mut self, json: &[u8]) {
        let order: Value = serde_json::from_slice(json).unwrap_or_default();
        let legs = order["legs"].as_array().filter(|_| !is_spread(&order)).into_iter().flatten();
        self.0.extend(legs.chain([&order]).map(|it| (text(it, "id").to_owned(), it.clone())));
    }

    fn is_leg_of_spread(&self, id: &str) -> bool {
        let spreads = self.0.values().filter(|order| is_spread(order));
        spreads.filter_map(|order| order["legs"].as_array()).flatten().any(|leg| leg["id"] == id)
    }

    fn may_have_traded(&self, since: Timestamp) -> bool {
        self.0.values().any(|order| {
            decimal(&order["filled_qty"]) > Some(Decimal::ZERO)
                && time(order, "updated_at").is_none_or(|at| at >= since)
        })
    }
}

impl Alpaca {
    /// The events since a time, as far as REST keeps them: each fill, and each order's last state.
    pub(super) async fn events_since(
        &self,
        since: Timestamp,
        working: &[String],
    ) -> Result<Vec<Item>, Fault> {
        let mut orders = Orders::default();
        let open = self.list_orders("status=open&nested=true", None).await?;
        next_slot().await;
        // The filter is on the time of submission, so it misses changes to older orders.
        let window = since..after(self.context.clock.now(), AHEAD);
        let recent = self.list_orders("status=all&nested=true", Some(window)).await?;
        open.iter().chain(&recent).for_each(|row| orders.add(row.json.get().as_bytes()));
        for id in working {
            self.add_order(&mut orders, id).await?;
        }
        let mut events = Vec::new();
        if orders.may_have_traded(since) {
            for fill in self.fills_since(since).await? {
                self.add_order(&mut orders, &fill.order_id).await?;
                let order = orders.0.get(&fill.order_id).filter(|order| !is_spread(order));
                events.extend(order.map(|order| fill_event(fill, order)));
            }
        }
        events.extend(orders.0.values().map(|order| state_event(order, since)));
        Ok(events)
    }

    async fn add_order(&self, orders: &mut Orders, id: &str) -> Result<(), Fault> {
        if !orders.0.contains_key(id) && !orders.is_leg_of_spread(id) {
            next_slot().await;
            if let Some((_, reply)) = self.order_by_id(id).await? {
                orders.add(&reply.body);
            }
        }
        Ok(())
    }

    async fn fills_since(&self, since: Timestamp) -> Result<Vec<Fill>, Fault> {
        next_slot().await;
        kit::pages(MOST_PAGES, |last: Option<String>| async move {
            let page = last.map(|id| format!("&page_token={}", escaped(&id))).unwrap_or_default();
            let query = format!("after={since}&direction=asc&page_size={FILLS_PER_PAGE}{page}");
            let rows: Vec<Fill> =
                self.read(&format!("/v2/account/activities/FILL?{query}")).await?.parse()?;
            let next = rows.last().filter(|_| rows.len() >= FILLS_PER_PAGE).map(|it| it.id.clone());
            Ok(Page { rows, next })
        })
        .await
    }
}
