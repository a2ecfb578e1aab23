//! The search for a write whose reply was lost.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori_core::adapter::decimal;
use mamori_core::clock::between;
use mamori_core::kit::{Listed, Matcher, no_trace};
use mamori_core::{Action, Cause, Fault, Lost, OrderStatus, Receipt};
use serde_json::{Value, json};

use crate::client::Gmo;
use crate::lists::{FILLS, MOST_IDS, PAGE};
use crate::wire::{self, Execution, OrderRow};
use crate::write::Clues;
use crate::{Product, envelope};

/// How far back the list of fills goes.
const FILLS_KEPT: Duration = Duration::from_hours(24);

impl Gmo {
    pub async fn search(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        let clues = Clues::of(&lost.intent);
        let targets = &lost.intent.targets;
        let found = match lost.intent.action {
            Action::Place => return self.placements(lost).await,
            Action::Amend if !targets.is_empty() => self.amendment(targets, &clues).await?,
            // A cancelled FX order can be read by its own id alone.
            Action::Cancel if !targets.is_empty() && !clues.by_client_id => {
                self.cancellation(lost, &clues).await?
            }
            _ => return Err(no_trace()),
        };
        Ok(found.into_iter().collect())
    }

    /// As many of these orders as one lookup takes.
    pub async fn read_accepted(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        let ids = accepted.iter().filter_map(|order| order.order_id.clone());
        let mut orders = BTreeMap::<_, Vec<_>>::new();
        for leg in self.targeted(&Vec::from_iter(ids.take(MOST_IDS))).await? {
            orders.entry(leg.cancel_id(self.product)).or_default().push(leg);
        }
        Ok(orders.into_values().map(|legs| self.placement(legs)).collect())
    }

    async fn placements(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        let mut matcher = Matcher::new(lost, self.clock.now());
        let rows = match (&lost.order_id, &lost.client_id, self.product) {
            // Once cancelled, an FX order is in neither of the lists.
            (Some(id), ..) => self.targeted(std::slice::from_ref(id)).await?,
            (_, Some(id), Product::Crypto) => {
                matcher = matcher.with_unique_ids();
                self.orders_by("clientOrderId", std::slice::from_ref(id)).await?
            }
            _ => self.scan(lost, &matcher).await?,
        };
        // A netting order can be split into a close and an entry, and neither has its size.
        let may_be_split = lost.intent.effect.is_none() && lost.client_id.is_some();
        let listed = |row: &OrderRow| {
            let leg = row.listed(self.product);
            Listed { quantity: leg.quantity.filter(|_| !may_be_split), ..leg }
        };
        // Whatever carries our id came of this one write, as a close and an entry can.
        let order_of =
            |row: &OrderRow| (!matcher.has_our_id()).then(|| row.cancel_id(self.product));
        let chosen = matcher.choose(&Vec::from_iter(rows.iter().map(listed)))?;
        let orders: BTreeSet<_> = chosen.into_iter().map(|index| order_of(&rows[index])).collect();
        let legs = |order| rows.iter().filter(|row| order_of(row) == order).cloned().collect();
        Ok(orders.into_iter().map(|order| self.placement(legs(order))).collect())
    }

    /// Every leg of the orders that might be the lost one. Working orders are read before
    /// fills, so that one which fills in between is in the second list.
    async fn scan(&self, lost: &Lost, matcher: &Matcher<'_>) -> Result<Vec<OrderRow>, Fault> {
        let Some(symbol) = &lost.intent.symbol else { return Ok(Vec::new()) };
        let query = [("symbol", symbol.as_str())];
        let mut rows = self.active_orders(&query).await?;
        rows.retain(|row| {
            matcher.may_be(row.client_order_id.as_deref(), row.timestamp.parse().ok())
        });

        let is_older = |fill: &Execution| fill.timestamp < lost.earliest();
        let fills = match self.product {
            Product::Crypto => self.pages(FILLS, &query, is_older).await?,
            Product::Fx => self.list(FILLS, &query).await?,
        };
        let filled = fills
            .iter()
            .filter(|fill| matcher.may_be(fill.client_order_id.as_deref(), Some(fill.timestamp)));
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
            if crowded_out || between(lost.earliest(), self.clock.now()) > FILLS_KEPT {
                let why = "the list of fills no longer reaches back to this order";
                return Err(Fault::refused(Cause::StaleData, why));
            }
        }
        if self.product == Product::Fx && rows.iter().any(|row| row.order_type != "NORMAL") {
            return self.targeted(&distinct(rows.iter().map(|row| row.root_order_id))).await;
        }
        Ok(rows)
    }

    /// An order with these legs, and the reply that its placing would have had.
    pub fn placement(&self, mut legs: Vec<OrderRow>) -> Receipt {
        legs.sort_by_key(|leg| leg.order_id);
        let order_id = legs.first().map(|leg| leg.cancel_id(self.product).to_string());
        let standing = wire::receipt_of(self.product, &legs);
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
        Ok(amended.then(|| self.acceptance(OrderStatus::Open, data)))
    }

    async fn cancellation(&self, lost: &Lost, clues: &Clues) -> Result<Option<Receipt>, Fault> {
        let legs = self.targeted(&lost.intent.targets).await?;
        let listed: Vec<_> = legs.iter().map(|leg| leg.listed(self.product)).collect();
        if Matcher::new(lost, self.clock.now()).choose(&listed)?.is_empty() {
            return Ok(None);
        }
        let cancelled = legs.iter().filter(|leg| leg.state().is_cancelled());
        let cancelled: BTreeMap<_, _> =
            cancelled.map(|leg| (leg.cancel_id(self.product), leg)).collect();
        let data = match self.product {
            Product::Fx => {
                json!({ "success": Vec::from_iter(cancelled.into_values().map(OrderRow::ids)) })
            }
            Product::Crypto if clues.endpoint == "cancelOrders" => {
                let finished = legs.iter().filter(|leg| !leg.state().is_cancelled()).map(|leg| {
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
        Ok(Some(self.acceptance(OrderStatus::Cancelled, data)))
    }

    /// Every leg of the orders that these ids would cancel.
    async fn targeted(&self, ids: &[String]) -> Result<Vec<OrderRow>, Fault> {
        let field = if self.product == Product::Fx { "rootOrderId" } else { "orderId" };
        self.orders_by(field, ids).await
    }

    fn acceptance(&self, status: OrderStatus, data: Value) -> Receipt {
        Receipt { status, reply: envelope::success(data, self.clock.now()), ..Receipt::default() }
    }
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
