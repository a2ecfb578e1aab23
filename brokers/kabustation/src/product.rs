//! What can be ordered, and where.

use mamori_core::Endpoint;

use crate::capabilities::write;
use crate::fields::Fields;

/// `FrontOrderType` of a stop.
pub const STOP: i64 = 30;

/// The three order endpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Stock,
    Future,
    Option,
}

impl Product {
    pub fn path(self) -> &'static str {
        match self {
            Self::Stock => "/kabusapi/sendorder",
            Self::Future => "/kabusapi/sendorder/future",
            Self::Option => "/kabusapi/sendorder/option",
        }
    }

    /// Each has its own agreement with the broker, so one can be barred while the others trade.
    pub fn endpoint(self, order: Fields) -> Endpoint {
        write(match (self, order.integer("CashMargin")) {
            (Self::Stock, Some(2 | 3)) => "margin order",
            (Self::Stock, _) => "cash order",
            (Self::Future, _) => "future order",
            (Self::Option, _) => "option order",
        })
    }
}
