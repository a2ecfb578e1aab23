//! What the account holds, from our own reads and from bots'.

use http::StatusCode;
use mamori_core::adapter::Coverage;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Fault, Position, kit};
use serde_json::Value;

use crate::client::Alpaca;
use crate::symbol;
use crate::wire::{self, text};

impl Alpaca {
    pub async fn held(&self) -> Result<Vec<Position>, Fault> {
        self.read_positions(&self.read("/v2/positions").await?)
    }

    /// Reads the whole list, and remembers its asset ids.
    fn read_positions(&self, reply: &Verbatim) -> Result<Vec<Position>, Fault> {
        let positions: Vec<wire::Position> = reply.parse()?;
        let named = |held: &wire::Position| (held.asset_id.clone(), symbol::held_as(&held.symbol));
        *self.held_assets.lock() = positions.iter().map(named).collect();
        Ok(positions.into_iter().map(Position::from).collect())
    }

    /// Which positions a bot's request reads, if it reads any.
    pub fn coverage(&self, request: &Request) -> Option<Coverage> {
        let name = asked_for(request)?;
        if name.is_empty() {
            return Some(Coverage::All);
        }
        // Under another spelling, such as `BTC/USD`, Alpaca may miss a position that is held.
        let symbol = self.held_as(&name).filter(|held| *held == name || symbol::is_uuid(&name));
        Some(symbol.map_or(Coverage::Listed, Coverage::Symbol))
    }

    /// The positions in the reply to such a request.
    pub fn shown_positions(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        match (&*asked_for(request)?, reply.status) {
            ("", StatusCode::OK) => self.read_positions(reply).ok(),
            (_, StatusCode::OK) => Some(vec![reply.parse::<wire::Position>().ok()?.into()]),
            (_, StatusCode::NOT_FOUND) => {
                let error: Value = reply.parse().ok()?;
                text(&error, "message").starts_with("position does not exist").then(Vec::new)
            }
            _ => None,
        }
    }
}

/// The symbol or asset id that a read of positions names, which is empty if it reads them all.
fn asked_for(request: &Request) -> Option<String> {
    let path = kit::decoded_path(request);
    match (request.method().as_str(), &kit::segments(&path)[..]) {
        ("GET", ["v2", "positions", name @ ..]) => Some(name.join("/")),
        _ => None,
    }
}
