//! The stops of what is held.

use std::collections::BTreeSet;

use mamori_core::adapter::Stop;
use mamori_core::{Fault, Position, kit};

use crate::Product;
use crate::client::Gmo;
use crate::wire::{OpenPosition, OrderRow, priced};

impl Gmo {
    pub async fn read_stops(&self, held: &[Position]) -> Result<Vec<Stop>, Fault> {
        if self.product == Product::Fx {
            return Ok(stops_among(self.product, &self.active_orders(&[]).await?));
        }
        // Crypto lists orders only by symbol.
        let symbols: BTreeSet<_> = held.iter().map(|position| position.symbol.as_str()).collect();
        let mut stops = Vec::new();
        for (index, symbol) in symbols.into_iter().enumerate() {
            if index > 0 {
                kit::next_slot().await;
            }
            let query = [("symbol", symbol)];
            stops.extend(stops_among(self.product, &self.active_orders(&query).await?));
            if !self.product.is_spot(symbol) {
                kit::next_slot().await;
                let lots = self.pages("/private/v1/openPositions", &query, |_| false).await?;
                stops.extend(lots.into_iter().filter_map(loss_cut));
            }
        }
        Ok(stops)
    }
}

fn stops_among(product: Product, working: &[OrderRow]) -> Vec<Stop> {
    // The close of an IFD order is listed while its entry still waits, and protects nothing yet.
    let awaits_entry = |close: &OrderRow| {
        let is_entry = |leg: &OrderRow| leg.settle_type == "OPEN" && leg.side != close.side;
        working.iter().any(|leg| leg.root_order_id == close.root_order_id && is_entry(leg))
    };
    let closes = |row: &OrderRow| row.settle_type == "CLOSE" || product.is_spot(&row.symbol);
    let is_stop =
        |row: &&OrderRow| row.execution_type == "STOP" && closes(row) && !awaits_entry(row);
    let stop = |row: &OrderRow| Stop {
        order_id: Some(row.cancel_id(product).to_string()),
        symbol: row.symbol.clone(),
        account: None,
        side: row.side,
        quantity: Some(row.size.saturating_sub(row.executed_size.unwrap_or_default())),
        trigger: priced(row.price),
        certain: !row.state().is_cancelled(),
    };
    working.iter().filter(is_stop).map(stop).collect()
}

/// A loss-cut rate is a stop if the trader set it, and GMO does not say who did.
fn loss_cut(lot: OpenPosition) -> Option<Stop> {
    Some(Stop {
        trigger: Some(priced(lot.losscut_price)?),
        order_id: None,
        symbol: lot.symbol,
        account: None,
        side: lot.side.opposite(),
        quantity: Some(lot.size),
        certain: false,
    })
}
