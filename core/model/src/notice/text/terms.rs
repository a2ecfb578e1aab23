//! An order in a few words: what a person needs to find it at the broker.

use super::{Wording, brief};
use crate::notice::{Language, OrderNote};
use crate::{Action, OrderType, Side};

impl Wording {
    /// Such as `Order: sell 10 AAPL (stop), sent by trend (m0123)`.
    pub(super) fn order(&self, order: &OrderNote) -> String {
        let terms = self.order_terms(order);
        if order.id.is_empty() && order.service.is_none() {
            return say!(self, "Order: {terms}", "注文: {terms}");
        }
        let (id, service) = (&order.id, self.sender(order.service.as_deref()));
        say!(
            self,
            "Order: {terms}, sent by {service} ({id})",
            "注文: {terms}、送信元 {service}（{id}）"
        )
    }

    /// The positions that a close of everything may have left open, with none left out.
    pub(super) fn left_open(&self, order: &OrderNote) -> Option<String> {
        let symbols = order.symbols_left_open();
        let (count, names) = (symbols.len(), self.list(symbols));
        (count > 0 && !order.position_closed).then(|| {
            say!(
                self,
                "May still be open ({count}): {names}",
                "残っているおそれのあるポジション {count}件: {names}"
            )
        })
    }

    /// Such as `sell 10 AAPL (stop)`, or `cancel order 42: buy $100 of SPY (limit)`.
    pub fn order_terms(&self, order: &OrderNote) -> String {
        let targets = self.list(&order.targets);
        let targets = brief(&targets);
        let action = match (order.action, targets.is_empty()) {
            (Action::Place, _) => return self.trade(order),
            (Action::Amend, true) => say!(self, "change", "訂正"),
            (Action::Amend, false) => say!(self, "change order {targets}", "注文 {targets} の訂正"),
            (Action::Cancel, true) => say!(self, "cancel", "取消"),
            (Action::Cancel, false) => {
                say!(self, "cancel order {targets}", "注文 {targets} の取消")
            }
            (Action::Other, _) => say!(self, "a request that is no order", "注文以外の操作"),
        };
        match self.trade(order) {
            trade if trade.is_empty() => action,
            trade => format!("{action}: {trade}"),
        }
    }

    /// The side, size, symbol and type, as far as they are known.
    fn trade(&self, order: &OrderNote) -> String {
        let side = match order.side {
            Some(Side::Buy) => Some(say!(self, "buy", "買い")),
            Some(Side::Sell) => Some(say!(self, "sell", "売り")),
            None => order.closes().then(|| say!(self, "close", "決済")),
        };
        let everything = order.closes() && order.side.is_none();
        let everything = everything.then(|| say!(self, "all positions", "全ポジション"));
        let symbol = order.symbol.as_deref().map(|it| brief(it).into_owned()).or(everything);
        let size = match (order.quantity.map(|it| it.normalize()), order.other_size.as_deref()) {
            (Some(quantity), _) => Some(say!(self, "{quantity}", "数量 {quantity}")),
            (None, size) => size.map(brief).map(|size| say!(self, "{size} of", "{size} 分")),
        };
        let order_type = order.order_type.map(|order_type| match order_type {
            OrderType::Market => say!(self, "(market)", "(成行)"),
            OrderType::Limit => say!(self, "(limit)", "(指値)"),
            OrderType::Stop => say!(self, "(stop)", "(逆指値)"),
        });
        let words = match self.language {
            Language::En => [side, size, symbol, order_type],
            Language::Ja => [symbol, side, size, order_type],
        };
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub(super) fn sender(&self, name: Option<&str>) -> String {
        name.map_or_else(
            || say!(self, "a bot with no name", "名前のないボット"),
            |it| brief(it).into_owned(),
        )
    }
}
