//! The stops in the list of open orders, and those that the list hides.

use mamori_core::Fault;
use mamori_core::adapter::Stop;

use crate::client::Alpaca;
use crate::wire::Order;

impl Alpaca {
    pub async fn read_stops(&self) -> Result<Vec<Stop>, Fault> {
        let open = self.list_orders("status=open&nested=true", None).await?;
        Ok(open.iter().filter_map(|row| stop_in(&row.order)).collect())
    }
}

fn stop_in(order: &Order) -> Option<Stop> {
    let legs = order.legs.as_deref().unwrap_or_default();
    match order.order_class.as_deref() {
        _ if is_stop(order) => as_stop(order),
        // The take-profit is the parent, and its stop is live beside it.
        Some("oco") if !legs.is_empty() => as_stop(legs.iter().find(|leg| is_stop(leg))?),
        // Once a bracket's entry has filled, only its take-profit is listed as open. Before that
        // its legs are folded under it, and protect nothing.
        Some("bracket" | "oco") if legs.is_empty() => order.listed().working().map(Stop::suspected),
        _ => None,
    }
}

fn is_stop(order: &Order) -> bool {
    matches!(order.order_type.as_deref(), Some("stop" | "stop_limit" | "trailing_stop"))
}

fn as_stop(order: &Order) -> Option<Stop> {
    let listed = order.listed();
    // A suspended order cannot trade until Alpaca lets it.
    let certain = !listed.state.is_cancelled() && order.status != "suspended";
    Some(Stop { certain, ..Stop::of(listed.working()?) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stop_that_may_not_fire_is_not_certain() {
        for (status, certain) in [("new", true), ("pending_cancel", false), ("suspended", false)] {
            let order = json!({
                "id": "1", "client_order_id": "a", "symbol": "AAPL", "side": "sell", "qty": "10",
                "filled_qty": "0", "type": "stop", "stop_price": "90", "status": status,
            });
            let stop = stop_in(&serde_json::from_value(order).unwrap());
            assert_eq!(stop.map(|stop| stop.certain), Some(certain), "{status}");
        }
    }
}
