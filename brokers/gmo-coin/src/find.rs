//! The search for a write whose reply was lost.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::adapter::decimal;
use mamori_core::clock::between;
use mamori_core::{Action, Cause, ClientId, Effect, Fault, Lost, OrderStatus, Receipt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::Gmo;
use crate::lists::{MOST_IDS, PAGE};
use crate::wire::{self, Execution, OrderRow};
use crate::write::Clues;
use crate::{Product, envelope};

const FILLS: &str = "/private/v1/latestExecutions";
/// How far back the list of fills goes.
const FILLS_KEPT: Duration = Duration::from_hours(24);

impl Gmo {
    pub async fn search(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        let clues = Clues::deserialize(&lost.intent.clues).unwrap_or_default();
        let targets = &lost.intent.targets;
        let found = match lost.intent.action {
            Action::Place => return self.placements(Wanted::new(lost, self.product)).await,
            Action::Amend if !targets.is_empty() => self.amendment(targets, &clues).await?,
            // A cancelled FX order can be read by its own id alone.
            Action::Cancel if !targets.is_empty() && !clues.by_client_id => {
                self.cancellation(targets, &clues).await?
            }
            _ => {
                let why = "this write leaves nothing to search for";
                return Err(Fault::refused(Cause::Unsupported, why));
            }
        };
        Ok(found.into_iter().collect())
    }

    /// As many of these orders as one lookup takes.
    pub async fn read_accepted(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        let ids = accepted.iter().filter_map(|order| order.order_id.clone());
        let mut orders = BTreeMap::<_, Vec<_>>::new();
        for leg in self.targeted(&Vec::from_iter(ids.take(MOST_IDS))).await? {
            orders.entry(leg.handle(self.product)).or_default().push(leg);
        }
        Ok(orders.into_values().map(|legs| self.placement(legs)).collect())
    }

    async fn placements(&self, wanted: Wanted<'_>) -> Result<Vec<Receipt>, Fault> {
        // Once cancelled, an FX order is in neither of the lists.
        if let Some(id) = &wanted.lost.order_id {
            let legs = self.targeted(std::slice::from_ref(id)).await?;
            return Ok(Vec::from_iter((!legs.is_empty()).then(|| self.placement(legs))));
        }
        let unique_id = wanted.lost.client_id.as_ref().filter(|_| self.product == Product::Crypto);
        let rows = match unique_id {
            Some(id) => self.orders_by("clientOrderId", std::slice::from_ref(id)).await?,
            None => self.scan(&wanted).await?,
        };
        let id_is_taken = unique_id.is_some() && !rows.is_empty();
        let mut orders = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            // Whatever carries our id came of this one write, as a close and an entry can.
            let order = (!wanted.has_our_id()).then(|| row.handle(self.product));
            orders.entry(order).or_default().push(row);
        }
        let found = orders.into_values().filter(|legs| legs.iter().any(|leg| wanted.is(leg)));
        let found: Vec<_> = found.map(|legs| self.placement(legs)).collect();
        if found.is_empty() && id_is_taken {
            return Err(Fault::refused(Cause::DuplicateId, "another order has this client id"));
        }
        Ok(found)
    }

    /// Every leg of the orders that might be the wanted one. Working orders are read before
    /// fills, so that one which fills in between is in the second list.
    async fn scan(&self, wanted: &Wanted<'_>) -> Result<Vec<OrderRow>, Fault> {
        let Some(symbol) = &wanted.lost.intent.symbol else { return Ok(Vec::new()) };
        let query = [("symbol", symbol.as_str())];
        let mut rows = self.active_orders(&query).await?;
        rows.retain(|row| wanted.may_be(&row.client_order_id, placed_at(row)));

        let is_older = |fill: &Execution| fill.timestamp < wanted.since;
        let fills = match self.product {
            Product::Crypto => self.pages(FILLS, &query, is_older).await?,
            Product::Fx => self.list(FILLS, &query).await?,
        };
        let filled =
            fills.iter().filter(|fill| wanted.may_be(&fill.client_order_id, fill.timestamp));
        let unlisted = filled.filter(|fill| rows.iter().all(|row| row.order_id != fill.order_id));
        let unlisted = distinct(unlisted.map(|fill| fill.order_id));
        rows.extend(self.orders_by("orderId", &unlisted).await?);

        if rows.is_empty() {
            // Each list is a snapshot of its own.
            if !unlisted.is_empty() {
                return Err(Fault::refused(Cause::StaleData, "a fill is listed before its order"));
            }
            let crowded_out =
                self.product == Product::Fx && fills.len() >= PAGE && !fills.iter().any(is_older);
            if crowded_out || between(wanted.since, self.clock.now()) > FILLS_KEPT {
                let why = "the list of fills no longer reaches back to this order";
                return Err(Fault::refused(Cause::StaleData, why));
            }
        }
        if self.product == Product::Fx && rows.iter().any(|row| row.order_type != "NORMAL") {
            return self.targeted(&distinct(rows.iter().map(|row| row.root_order_id))).await;
        }
        Ok(rows)
    }

    fn placement(&self, mut legs: Vec<OrderRow>) -> Receipt {
        legs.sort_by_key(|leg| leg.order_id);
        let order_id = legs.first().map(|leg| leg.handle(self.product).to_string());
        let standing = wire::receipt_of(&legs);
        let data = match self.product {
            Product::Crypto => json!(order_id),
            Product::Fx => legs.into_iter().map(as_acknowledged).collect(),
        };
        Receipt { order_id, reply: envelope::success(data, self.clock.now()), ..standing }
    }

    /// An amendment took effect if the order has every price that it set.
    async fn amendment(&self, targets: &[String], clues: &Clues) -> Result<Option<Receipt>, Fault> {
        let mut legs = if clues.by_client_id {
            let mut active = self.all_active_orders().await?;
            active
                .retain(|row| row.client_order_id.as_ref().is_some_and(|id| targets.contains(id)));
            active
        } else {
            self.targeted(targets).await?
        };
        legs.sort_by_key(|leg| leg.order_id);
        let prices = |leg: &OrderRow| [leg.price, leg.rest.get("losscutPrice").and_then(decimal)];
        let has = |&price| legs.iter().flat_map(prices).any(|set| set == Some(price));
        let data = match self.product {
            Product::Crypto => Value::Null,
            Product::Fx => json!(legs),
        };
        let amended = !clues.prices.is_empty() && clues.prices.iter().all(has);
        Ok(amended.then(|| self.receipt(OrderStatus::Open, data)))
    }

    /// A cancel took effect if none of its orders still works, and one at least was cancelled.
    async fn cancellation(
        &self,
        targets: &[String],
        clues: &Clues,
    ) -> Result<Option<Receipt>, Fault> {
        let legs = self.targeted(targets).await?;
        let cancelled = legs.iter().filter(|leg| leg.is_cancelled());
        let cancelled: BTreeMap<_, _> =
            cancelled.map(|leg| (leg.handle(self.product), leg)).collect();
        if cancelled.is_empty() || legs.iter().any(|leg| leg.is_working() && !leg.is_cancelled()) {
            return Ok(None);
        }
        let data = match self.product {
            Product::Fx => {
                json!({ "success": Vec::from_iter(cancelled.into_values().map(OrderRow::ids)) })
            }
            Product::Crypto if clues.endpoint == "cancelOrders" => {
                let finished = legs.iter().filter(|leg| !leg.is_cancelled()).map(|leg| {
                    let mut message =
                        envelope::message(5122, &format!("The order is {}.", leg.status));
                    message["orderId"] = json!(leg.order_id);
                    message
                });
                let failed = Vec::from_iter(finished);
                json!({ "success": Vec::from_iter(cancelled.keys()), "failed": failed })
            }
            Product::Crypto => Value::Null,
        };
        Ok(Some(self.receipt(OrderStatus::Cancelled, data)))
    }

    /// Every leg of the orders that these ids would cancel.
    async fn targeted(&self, handles: &[String]) -> Result<Vec<OrderRow>, Fault> {
        let field = if self.product == Product::Fx { "rootOrderId" } else { "orderId" };
        self.orders_by(field, handles).await
    }

    fn receipt(&self, status: OrderStatus, data: Value) -> Receipt {
        Receipt {
            order_id: None,
            status,
            reply: envelope::success(data, self.clock.now()),
            ..Receipt::default()
        }
    }
}

/// What a lost order looks like in a list.
struct Wanted<'a> {
    lost: &'a Lost,
    product: Product,
    since: Timestamp,
}

impl<'a> Wanted<'a> {
    fn new(lost: &'a Lost, product: Product) -> Self {
        Self { lost, product, since: lost.earliest() }
    }

    /// Our ids are never used twice. A bot's may be, so the time must fit too.
    fn has_our_id(&self) -> bool {
        self.lost.client_id.is_some() && self.lost.intent.client_id == ClientId::Wanted
    }

    fn may_be(&self, client_id: &Option<String>, time: Timestamp) -> bool {
        let client_id = client_id.as_ref().filter(|id| !id.is_empty());
        client_id == self.lost.client_id.as_ref() && (self.has_our_id() || time >= self.since)
    }

    fn is(&self, row: &OrderRow) -> bool {
        // A copy that went under the same client id may have been priced afresh.
        let is_alike =
            || self.is_same_trade(row) && (self.lost.client_id.is_some() || self.has_price_of(row));
        self.may_be(&row.client_order_id, placed_at(row)) && (self.has_our_id() || is_alike())
    }

    fn is_same_trade(&self, row: &OrderRow) -> bool {
        let intent = &self.lost.intent;
        // A spot order has no position to open or close, and a netting one can be split in two.
        let settles = self.product.is_spot(&row.symbol)
            || intent
                .effect
                .is_none_or(|effect| (effect == Effect::Close) == (row.settle_type == "CLOSE"));
        let sized = match self.lost.client_id {
            Some(_) => intent.effect.is_none() || intent.has_about(row.size),
            None => intent.quantity == Some(row.size),
        };
        intent.symbol.as_ref() == Some(&row.symbol)
            && intent.side == Some(row.side)
            && settles
            && sized
    }

    fn has_price_of(&self, row: &OrderRow) -> bool {
        let intent = &self.lost.intent;
        intent.rests == (row.execution_type != "MARKET")
            && (!intent.rests || intent.price == row.price)
    }
}

/// A time that cannot be read rules nothing out.
fn placed_at(row: &OrderRow) -> Timestamp {
    row.timestamp.parse().unwrap_or(Timestamp::MAX)
}

/// An FX leg as the reply to its order showed it. Typed clients take no later status there.
fn as_acknowledged(mut leg: OrderRow) -> Value {
    if leg.execution_type != "MARKET" && leg.status != "EXECUTED" {
        leg.status = "WAITING".to_owned();
        leg.rest.remove("cancelType");
    }
    json!(leg)
}

fn distinct(ids: impl Iterator<Item = u64>) -> Vec<String> {
    ids.collect::<BTreeSet<_>>().iter().map(u64::to_string).collect()
}
