//! What the reply to a bot's `GET /positions` shows, whatever its filters.

use mamori_core::Position;
use mamori_core::adapter::Coverage;
use mamori_core::transport::{Request, Verbatim};

use crate::account;
use crate::rows::PositionRow;
use crate::symbols::{code, is_derivative};

/// The filters of a read of positions.
pub struct Filters {
    /// 1 cash, 2 margin, 3 futures or 4 options; `None` for all.
    product: Option<String>,
    symbol: Option<String>,
    one_side: bool,
}

impl Filters {
    pub fn of(request: &Request) -> Self {
        let pairs = request.uri().query().unwrap_or_default().split('&');
        let pairs = pairs.filter_map(|pair| pair.split_once('='));
        let value = |name: &str| {
            let mut named = pairs.clone().filter(|(key, _)| key.eq_ignore_ascii_case(name));
            named.find(|(_, value)| !value.is_empty()).map(|(_, value)| value.to_owned())
        };
        Self {
            product: value("product").filter(|product| product != "0"),
            symbol: value("symbol"),
            one_side: value("side").is_some(),
        }
    }

    pub fn coverage(&self) -> Coverage {
        match (&self.product, self.one_side, &self.symbol) {
            (None, false, None) => Coverage::All,
            (None, false, Some(symbol)) => code(symbol).map_or(Coverage::Listed, Coverage::Symbol),
            _ => Coverage::Listed,
        }
    }

    /// The positions in the reply. Where only what is listed counts, a zero stands for "not held".
    pub fn shown(&self, reply: &Verbatim) -> Option<Vec<Position>> {
        let rows = reply.parse::<Vec<PositionRow>>().ok()?.into_iter();
        if self.coverage() != Coverage::Listed {
            return Some(rows.filter_map(PositionRow::held).collect());
        }
        let mut shown: Vec<_> = rows.map(PositionRow::typed).collect();
        // A row that names no sub-account could be in any of them.
        if let Some(symbol) = self.symbol.as_deref().and_then(code)
            && shown.iter().all(|held| held.account.is_some())
        {
            let mut empty = self.whole_accounts(&symbol);
            empty.retain(|name| shown.iter().all(|held| held.account.as_ref() != Some(name)));
            let flat = |name| Position {
                symbol: symbol.clone(),
                account: Some(name),
                ..Default::default()
            };
            shown.extend(empty.into_iter().map(flat));
        }
        Some(shown)
    }

    /// The sub-accounts in which the filters hide nothing of this stock.
    fn whole_accounts(&self, symbol: &str) -> Vec<String> {
        match self.product.as_deref() {
            _ if self.one_side || is_derivative(symbol) => Vec::new(),
            Some("1") => account::names(symbol, true),
            Some("2") => account::names(symbol, false),
            _ => Vec::new(),
        }
    }
}
