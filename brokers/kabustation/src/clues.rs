//! The terms of an order that only the app has, by which a lost one is told from its neighbours.

use mamori_core::Decimal;
use mamori_core::kit::agree;
use serde::{Deserialize, Serialize};

use crate::account::Funding;
use crate::fields::Fields;
use crate::product::{Product, STOP};
use crate::rows::OrderRow;

/// What the order's row in `/orders` will say. `None` is what cannot be foretold.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clues {
    /// The `product` filter: 0 all, 1 cash, 2 margin, 3 futures, 4 options.
    pub product: u8,
    cash_margin: Option<i64>,
    margin_trade_type: Option<i64>,
    account_type: Option<i64>,
    ord_type: Option<i64>,
    pub price: Option<Decimal>,
}

impl Clues {
    pub fn of(product: Product, order: Fields) -> Self {
        let order_type = order.integer("FrontOrderType");
        let price = match order_type {
            // What `Price` a stop shows is not documented.
            Some(STOP) => None,
            // A market order shows zero, whatever it was sent with.
            Some(10..=18 | 120) => Some(Decimal::ZERO),
            _ => order.number("Price"),
        };
        let stock = Self {
            price,
            account_type: order.integer("AccountType"),
            ord_type: order_type.and_then(ord_type),
            ..Self::default()
        };
        let derivative = |product| Self {
            product,
            price,
            cash_margin: order.integer("TradeType").map(|kind| kind.saturating_add(1)),
            ..Self::default()
        };
        match (product, order.integer("CashMargin")) {
            (Product::Stock, Some(1)) => Self { product: 1, ..stock },
            (Product::Stock, cash_margin @ Some(2 | 3)) => {
                let margin_trade_type = order.integer("MarginTradeType");
                Self { product: 2, cash_margin, margin_trade_type, ..stock }
            }
            (Product::Stock, _) => stock,
            (Product::Future, _) => derivative(3),
            (Product::Option, _) => derivative(4),
        }
    }

    pub fn fit(&self, row: &OrderRow) -> bool {
        // One read may list every product, and a cash row may bear a `CashMargin` too.
        let on_margin = matches!(Funding::listed(row.margin_trade_type), Funding::Margin(_));
        let same_product = match self.product {
            1 => !on_margin,
            2 => on_margin || row.cash_margin.is_some(),
            _ => true,
        };
        same_product
            && agree(self.cash_margin, row.cash_margin)
            && agree(self.margin_trade_type, row.margin_trade_type)
            && agree(self.account_type, row.account_type)
            && agree(self.ord_type, row.ord_type)
            && agree(self.price, row.original_price())
    }
}

/// A stock's `FrontOrderType` as the coarser `OrdType` that is listed.
pub fn ord_type(front_order_type: i64) -> Option<i64> {
    match front_order_type {
        10 | 20 => Some(1),
        13 | 14 | 21 | 22 => Some(2),
        15 | 16 | 23 | 24 => Some(3),
        25 | 26 => Some(4),
        17 | 27 => Some(6),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_market_order_is_listed_at_zero_and_a_stop_at_any_price() {
        for (product, order_type, listed) in [
            (Product::Stock, 10, Some(0)),
            (Product::Stock, 20, Some(2500)),
            (Product::Stock, 30, None),
            (Product::Future, 18, Some(0)),
            (Product::Future, 28, Some(2500)),
            (Product::Future, 120, Some(0)),
        ] {
            let order = json!({ "FrontOrderType": order_type, "Price": 2500 });
            let price = Clues::of(product, Fields::of(&order)).price;
            assert_eq!(price, listed.map(Decimal::from), "{order}");
        }
    }
}
