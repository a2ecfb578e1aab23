//! The channels of the private stream.

use mamori_core::adapter::decimal;
use serde_json::Value;

pub(crate) const EXECUTIONS: &str = "executionEvents";
pub(crate) const ORDERS: &str = "orderEvents";
pub(crate) const POSITIONS: &str = "positionEvents";
pub(crate) const SUMMARIES: &str = "positionSummaryEvents";

/// Whether a fill or an order event says that nothing more will happen to its order.
pub(crate) fn has_ended(message: &Value) -> bool {
    match message["orderStatus"].as_str() {
        Some(status) => matches!(status, "CANCELED" | "EXPIRED" | "EXECUTED"),
        None => {
            let size = decimal(&message["orderSize"]);
            size.is_some() && size == decimal(&message["orderExecutedSize"])
        }
    }
}
