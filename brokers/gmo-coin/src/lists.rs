//! Lists, read to their end.

use std::collections::HashSet;

use mamori_core::{Cause, Fault};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Product;
use crate::client::{Gmo, Query};
use crate::endpoints::{SECOND, SYMBOLS_A_SECOND};
use crate::wire::{List, OrderRow, Row};

/// The rows of a full page, which is also GMO's default.
pub(crate) const PAGE: usize = 100;
const MOST_PAGES: u64 = 20;
/// How many ids one lookup takes.
pub(crate) const MOST_IDS: usize = 10;

impl Gmo {
    /// One page of a list.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &Query<'_>,
    ) -> Result<Vec<T>, Fault> {
        self.get(path, query).await.map(List::rows)
    }

    /// Pages of a list, up to its last or to the first that holds a row that is `far_enough`.
    pub async fn pages<T: Row>(
        &self,
        path: &str,
        query: &Query<'_>,
        far_enough: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, Fault> {
        let mut rows: Vec<T> = Vec::new();
        let mut seen = HashSet::new();
        for number in 1..=MOST_PAGES {
            let cursor = rows.last().map(|last| match self.product {
                Product::Crypto => ("page", number.to_string()),
                Product::Fx => ("prevId", last.key().to_string()),
            });
            let cursor = cursor.as_ref().map(|(name, value)| (*name, value.as_str()));
            let page: Vec<T> = self.list(path, &[query, cursor.as_slice()].concat()).await?;
            let last = page.len() < PAGE || page.iter().any(&far_enough);
            // Numbered pages shift as rows arrive, so one can come twice.
            rows.extend(page.into_iter().filter(|row| seen.insert(row.key())));
            if last {
                return Ok(rows);
            }
        }
        Err(Fault::refused(Cause::StaleData, format!("{path} is over {MOST_PAGES} pages long")))
    }

    /// The working orders that fit `query`.
    pub async fn active_orders(&self, query: &Query<'_>) -> Result<Vec<OrderRow>, Fault> {
        self.pages("/private/v1/activeOrders", query, |_| false).await
    }

    /// Every working order. Crypto lists them only by symbol, and has more symbols than calls in
    /// a second, so this one read has to pace itself.
    pub async fn all_active_orders(&self) -> Result<Vec<OrderRow>, Fault> {
        #[derive(Deserialize)]
        struct Listed {
            symbol: String,
        }
        if self.product == Product::Fx {
            return self.active_orders(&[]).await;
        }
        let symbols: Vec<Listed> = self.get("/public/v1/symbols", &[]).await?;
        let mut orders = Vec::new();
        for (index, batch) in symbols.chunks(SYMBOLS_A_SECOND as usize).enumerate() {
            if index > 0 {
                tokio::time::sleep(SECOND).await;
            }
            for Listed { symbol } in batch {
                orders.extend(self.active_orders(&[("symbol", symbol)]).await?);
            }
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
