//! Lists, read to their end.

use std::collections::HashSet;

use mamori_core::Fault;
use mamori_core::kit::{self, Page};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};

use crate::Product;
use crate::client::{Gmo, Query};
use crate::endpoints::{SECOND, SYMBOLS_A_SECOND};
use crate::wire::{List, OrderRow, Row};

pub(crate) const FILLS: &str = "/private/v1/latestExecutions";
/// The rows of a full page, which is also GMO's default.
pub(crate) const PAGE: usize = 100;
const MOST_PAGES: usize = 20;
/// How many ids one lookup takes.
pub(crate) const MOST_IDS: usize = 10;

impl Gmo {
    /// One page of a list.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &Query<'_>,
    ) -> Result<Vec<T>, Fault> {
        self.data(path, query).await.map(List::rows)
    }

    /// Pages of a list, up to its last or to the first that holds a row that is `far_enough`.
    pub async fn pages<T: Row>(
        &self,
        path: &str,
        query: &Query<'_>,
        far_enough: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, Fault> {
        let far_enough = &far_enough;
        let read = |cursor: Option<u64>| async move {
            let name = if self.product == Product::Fx { "prevId" } else { "page" };
            let value = cursor.map(|cursor| cursor.to_string());
            let field = value.as_deref().map(|value| (name, value));
            let rows: Vec<T> = self.list(path, &[query, field.as_slice()].concat()).await?;
            let next = match self.product {
                _ if rows.len() < PAGE || rows.iter().any(far_enough) => None,
                Product::Crypto => Some(cursor.unwrap_or(1) + 1),
                Product::Fx => rows.last().map(Row::key),
            };
            Ok(Page { rows, next })
        };
        let mut rows = kit::pages(MOST_PAGES, read).await?;
        // Numbered pages shift as rows arrive, so one can come twice.
        let mut seen = HashSet::new();
        rows.retain(|row| seen.insert(row.key()));
        Ok(rows)
    }

    /// The working orders that fit `query`.
    pub async fn active_orders(&self, query: &Query<'_>) -> Result<Vec<OrderRow>, Fault> {
        self.pages("/private/v1/activeOrders", query, |_| false).await
    }

    /// Every working order. Crypto lists them only by symbol, and has more symbols than calls in
    /// a second, so this one read has to pace itself. No symbol can be left out, since an order
    /// may have been placed elsewhere.
    pub async fn all_active_orders(&self) -> Result<Vec<OrderRow>, Fault> {
        #[derive(Deserialize)]
        struct Listed {
            symbol: String,
        }
        if self.product == Product::Fx {
            return self.active_orders(&[]).await;
        }
        let symbols: Vec<Listed> = self.data("/public/v1/symbols", &[]).await?;
        let (mut orders, mut asked_at) = (Vec::new(), Vec::new());
        for Listed { symbol } in &symbols {
            if let Some(&earlier) = asked_at.iter().nth_back(SYMBOLS_A_SECOND - 1) {
                sleep_until(earlier + SECOND).await;
            }
            if !asked_at.is_empty() {
                kit::next_slot().await;
            }
            asked_at.push(Instant::now());
            orders.extend(self.active_orders(&[("symbol", symbol)]).await?);
        }
        Ok(orders)
    }

    /// Orders in any state, by the ids in `field`.
    pub async fn orders_by(&self, field: &str, ids: &[String]) -> Result<Vec<OrderRow>, Fault> {
        let mut orders = Vec::new();
        for ids in ids.chunks(MOST_IDS) {
            orders.extend(self.list("/private/v1/orders", &[(field, &ids.join(","))]).await?);
        }
        Ok(orders)
    }
}
