//! The list of orders that a search goes by, and what it may have left out.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::before;
use mamori_core::{Cause, Fault, Lost};

use crate::client::{Client, Trading};
use crate::wire::account::{Filter, Header};
use crate::wire::order::{GetOrders, Order, Orders};
use crate::wire::{self, id};

/// A finished order stays in the ordinary list for a day.
const LISTED_FOR: Duration = Duration::from_secs(23 * 3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct OrderList {
    pub orders: Vec<Order>,
    /// Why orders from before this time may be missing.
    gap: Option<(Fault, Timestamp)>,
}

impl OrderList {
    /// Reads far enough back to show every one of `sought`.
    pub async fn read(
        client: &Client,
        trading: &Trading,
        header: &Header,
        sought: &[&Lost],
    ) -> Result<Self, Fault> {
        let ask = async |call, filter, refresh| {
            let request = GetOrders { header: header.clone(), filter, refresh };
            trading.connection.ask::<Orders>(call, &request).await.map(|reply| reply.orders)
        };
        let mut orders = match ask(id::ORDERS, None, Some(true)).await {
            // Another program has spent the allowance, and the cache may have missed an order.
            Err(fault) if fault.cause == Cause::RateLimited => {
                let orders = ask(id::ORDERS, None, Some(false)).await?;
                return Ok(Self { orders, gap: Some((fault, Timestamp::MAX)) });
            }
            orders => orders?,
        };
        let listed_since = before(client.clock.now(), LISTED_FOR);
        let old = || sought.iter().filter(|lost| lost.earliest() < listed_since);
        let from = old().map(|lost| lost.earliest()).min();
        let Some((from, until)) = from.zip(old().map(|lost| lost.latest(DAY)).max()) else {
            return Ok(Self { orders, gap: None });
        };
        // A day either way covers the zone of any market.
        let text = |time| Some(wire::time_text(time, &client.calendar.timezone()));
        let filter =
            Filter { from: text(before(from, DAY)), until: text(until), ..Filter::default() };
        match ask(id::HISTORY, Some(filter), None).await {
            Ok(mut older) => {
                older.retain(|old| orders.iter().all(|order| order.id != old.id));
                orders.append(&mut older);
                Ok(Self { orders, gap: None })
            }
            Err(fault) => Ok(Self { orders, gap: Some((fault, listed_since)) }),
        }
    }

    /// Why the order of `lost` may be missing, if it may.
    pub fn gap_for(&self, lost: &Lost) -> Option<&Fault> {
        self.gap.as_ref().filter(|(_, until)| lost.earliest() < *until).map(|(fault, _)| fault)
    }
}
