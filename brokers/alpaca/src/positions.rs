//! What the account holds, from our own reads and from bots'.

use http::{Method, StatusCode};
use mamori_core::adapter::Coverage;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Fault, Position};
use serde_json::Value;

use crate::client::Alpaca;
use crate::intent::text;
use crate::{symbol, wire};

const PATH: &str = "/v2/positions";

impl Alpaca {
    /// Reads the whole list, and remembers its asset ids.
    pub fn read_positions(&self, reply: &Verbatim) -> Result<Vec<Position>, Fault> {
        let positions: Vec<wire::Position> = reply.parse()?;
        let named = |held: &wire::Position| (held.asset_id.clone(), symbol::held_as(&held.symbol));
        *self.held_assets.lock() = positions.iter().map(named).collect();
        Ok(positions.into_iter().map(Position::from).collect())
    }

    /// Which positions a bot's request reads, if it reads any.
    pub fn coverage(&self, request: &Request) -> Option<Coverage> {
        if request.method() != Method::GET {
            return None;
        }
        let Some(name) = one_asked_for(request) else {
            return (request.uri().path().trim_end_matches('/') == PATH).then_some(Coverage::All);
        };
        // Under another spelling, such as `BTC/USD`, Alpaca may miss a position that is held.
        let symbol = self.held_as(&name).filter(|held| *held == name || symbol::is_uuid(&name));
        Some(symbol.map_or(Coverage::Listed, Coverage::Symbol))
    }

    /// The positions in the reply to such a request.
    pub fn shown_positions(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        match (one_asked_for(request), reply.status) {
            (None, StatusCode::OK) => self.read_positions(reply).ok(),
            (Some(_), StatusCode::OK) => Some(vec![reply.parse::<wire::Position>().ok()?.into()]),
            (Some(_), StatusCode::NOT_FOUND) => {
                let error: Value = reply.parse().ok()?;
                text(&error, "message").starts_with("position does not exist").then(Vec::new)
            }
            _ => None,
        }
    }
}

/// The symbol or asset id in a request for one position.
fn one_asked_for(request: &Request) -> Option<String> {
    let path = request.uri().path().trim_end_matches('/');
    path.strip_prefix(PATH)?.strip_prefix('/').map(wire::unescaped)
}
