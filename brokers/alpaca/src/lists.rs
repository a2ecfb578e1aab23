//! Reads of orders: one by its id, or many page by page.

use std::ops::Range;

use jiff::Timestamp;
use mamori_core::kit::{self, Page, escaped};
use mamori_core::transport::Verbatim;
use mamori_core::{Cause, Fault, Lost, Receipt};
use serde_json::value::RawValue;

use crate::client::Alpaca;
use crate::symbol;
use crate::wire::Order;

pub const PAGE: usize = 500;
const MOST_PAGES: usize = 10;

/// A row of the order list, read and as it came.
pub struct Row {
    pub order: Order,
    pub json: Box<RawValue>,
}

impl Alpaca {
    /// The order with this id of Alpaca's, and its legs.
    pub async fn order_by_id(&self, id: &str) -> Result<Option<(Order, Verbatim)>, Fault> {
        if !symbol::is_uuid(id) {
            return Ok(None);
        }
        self.look_up(&format!("/v2/orders/{id}?nested=true")).await
    }

    /// Reads one order. Only "order not found" is `None`: a wrong path has its status and code too.
    pub async fn look_up(&self, target: &str) -> Result<Option<(Order, Verbatim)>, Fault> {
        match self.read(target).await {
            Ok(reply) => Ok(Some((reply.parse::<Order>()?, reply))),
            Err(fault)
                if fault.status == Some(404) && fault.message.starts_with("order not found") =>
            {
                Ok(None)
            }
            Err(fault) => Err(fault),
        }
    }

    /// Several accepted orders are looked for among the latest, in one call.
    pub async fn read_accepted(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        let Some((first, others)) = accepted.split_first() else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        if !others.is_empty() {
            let limit = (accepted.len() * 4).clamp(50, PAGE);
            let reply = self.read(&format!("/v2/orders?status=all&limit={limit}")).await?;
            let latest: Vec<Order> = reply.parse()?;
            found.extend(latest.iter().map(|order| order.receipt(Verbatim::default())));
        }
        if found.iter().all(|receipt| receipt.order_id != first.order_id) {
            found.extend(self.search(first).await?);
        }
        Ok(found)
    }

    /// Every order that fits `filter` and was submitted within `window`, newest first.
    pub async fn list_orders(
        &self,
        filter: &str,
        window: Option<Range<Timestamp>>,
    ) -> Result<Vec<Row>, Fault> {
        let window = window.as_ref();
        kit::pages(MOST_PAGES, |last_id: Option<String>| async move {
            let from = match (last_id, window) {
                (Some(id), _) => format!("&before_order_id={}", escaped(&id)),
                (None, Some(Range { start, end })) => format!("&after={start}&until={end}"),
                (None, None) => String::new(),
            };
            let reply = self.read(&format!("/v2/orders?{filter}&limit={PAGE}{from}")).await?;
            let mut rows = rows_in(&reply)?;
            // Paging by id cannot be combined with times, so the window's start is applied here.
            rows.retain(|row| row.order.submitted() >= window.map(|window| window.start));
            let next = rows.last().filter(|_| rows.len() >= PAGE).map(|row| row.order.id.clone());
            Ok(Page { rows, next })
        })
        .await
    }
}

pub fn rows_in(reply: &Verbatim) -> Result<Vec<Row>, Fault> {
    let orders: Vec<Order> = reply.parse()?;
    let texts: Vec<Box<RawValue>> = serde_json::from_slice(&reply.body)
        .map_err(|_| Fault::maybe_accepted(Cause::Unreadable, "the reply is no list"))?;
    Ok(orders.into_iter().zip(texts).map(|(order, json)| Row { order, json }).collect())
}
