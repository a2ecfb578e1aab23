//! What is held: for the typed API, and as the replies to a bot's own reads show it.

use mamori_core::adapter::Coverage;
use mamori_core::kit::parameter;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Fault, Position};

use crate::client::Gmo;
use crate::endpoints::ASSETS;
use crate::lists::PAGE;
use crate::wire::{Asset, List, OpenPosition, Summary};
use crate::{Product, endpoints, envelope};

pub(crate) const YEN: &str = "JPY";

impl Gmo {
    /// Everything held.
    pub async fn held(&self) -> Result<Vec<Position>, Fault> {
        let held = self.read_held().await?;
        for position in &held {
            self.streams.activity.note_symbol(&position.symbol, self.clock.now());
        }
        Ok(held)
    }

    async fn read_held(&self) -> Result<Vec<Position>, Fault> {
        if self.product == Product::Fx {
            let rows = self.pages("/private/v1/openPositions", &[], |_| false).await?;
            return Ok(rows.into_iter().map(OpenPosition::typed).collect());
        }
        let spot = coins(self.data(ASSETS, &[]).await?);
        let leveraged = self.list("/private/v1/positionSummary", &[]).await?;
        let all = spot.chain(leveraged.into_iter().map(Summary::typed));
        Ok(all.filter(|held| !held.quantity.is_zero()).collect())
    }
}

/// Which positions a read asks for.
pub(crate) fn coverage(product: Product, request: &Request) -> Option<Coverage> {
    let is_later_page = parameter(request, "prevId").is_some()
        || parameter(request, "page").is_some_and(|page| page != "1");
    match (endpoints::name_in(request).as_str(), product, parameter(request, "symbol")) {
        ("account/assets", Product::Crypto, _) => Some(Coverage::Listed),
        ("openPositions" | "positionSummary", _, symbol) if !is_later_page => match symbol {
            // These lists hold no coins, so they say nothing of one.
            Some(symbol) if product.is_spot(&symbol) => None,
            Some(symbol) => Some(Coverage::Symbol(symbol.into_owned())),
            None if product == Product::Fx => Some(Coverage::All),
            None => Some(Coverage::Listed),
        },
        _ => None,
    }
}

/// The positions in the reply to such a read.
pub(crate) fn shown(request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
    match endpoints::name_in(request).as_str() {
        "account/assets" => Some(coins(envelope::data(reply).ok()?).collect()),
        "positionSummary" => {
            let rows = envelope::data::<List<Summary>>(reply).ok()?.rows();
            Some(rows.into_iter().map(Summary::typed).collect())
        }
        _ => {
            let rows = envelope::data::<List<OpenPosition>>(reply).ok()?.rows();
            let count = parameter(request, "count").and_then(|count| count.parse().ok());
            // A full page may not be the last.
            let is_whole = rows.len() < count.unwrap_or(PAGE).min(PAGE);
            is_whole.then(|| rows.into_iter().map(OpenPosition::typed).collect())
        }
    }
}

/// Every listed coin, even one of which none is held.
fn coins(assets: Vec<Asset>) -> impl Iterator<Item = Position> {
    assets.into_iter().filter(|asset| asset.symbol != YEN).map(|asset| Position {
        symbol: asset.symbol,
        quantity: asset.amount,
        ..Position::default()
    })
}
