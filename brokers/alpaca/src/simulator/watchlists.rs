//! Watchlists.

use std::collections::VecDeque;

use jiff::Timestamp;
use mamori_core::kit::parameter;
use mamori_core::transport::Request;
use mamori_testkit::Venue;
use serde_json::{Value, json};

use super::render::Id;
use super::{Answer, ApiError, assets, body, no_content, ok};
use crate::wire::text;

/// The most watchlists that are remembered, and the most assets in one.
const LIMIT: usize = 200;

#[derive(Default)]
pub struct Watchlists {
    lists: VecDeque<Value>,
    made: u64,
}

impl Watchlists {
    /// `path` is what follows `/v2/`.
    pub fn answer(
        &mut self,
        now: Timestamp,
        venue: &Venue,
        request: &Request,
        path: &[&str],
    ) -> Answer {
        let method = request.method().as_str();
        let (key, wanted, symbol) = match (method, path) {
            ("GET", ["watchlists"]) => return ok(self.lists.iter().cloned().collect()),
            ("POST", ["watchlists"]) => return self.create(now, venue, &body(request)?),
            (_, ["watchlists", id, symbol @ ..]) => ("id", id.to_string(), symbol.concat()),
            _ => ("name", parameter(request, "name").unwrap_or_default().into(), String::new()),
        };
        let missing = || ApiError::not_found("watchlist not found");
        let mut lists = self.lists.iter_mut().enumerate();
        let (place, list) = lists.find(|(_, list)| list[key] == wanted).ok_or_else(missing)?;
        match (method, symbol.as_str()) {
            ("GET", "") => return ok(list.clone()),
            ("DELETE", "") => {
                self.lists.remove(place);
                return no_content();
            }
            ("PUT", "") => update(list, venue, &body(request)?)?,
            ("POST", "") => add(list, assets::find(venue, text(&body(request)?, "symbol"))?)?,
            ("DELETE", symbol) => remove(list, &assets::find(venue, symbol)?),
            _ => return Err(ApiError::not_found("endpoint not found")),
        }
        list["updated_at"] = json!(now);
        ok(list.clone())
    }

    fn create(&mut self, now: Timestamp, venue: &Venue, body: &Value) -> Answer {
        if text(body, "name").is_empty() {
            return Err(ApiError::invalid("name is required"));
        }
        self.made += 1;
        let mut list = json!({
            "id": Id::Record.of(self.made),
            "account_id": Id::Record.of(0),
            "created_at": now,
            "updated_at": now,
            "assets": [],
        });
        update(&mut list, venue, body)?;
        self.lists.push_front(list.clone());
        self.lists.truncate(LIMIT);
        ok(list)
    }
}

fn update(list: &mut Value, venue: &Venue, body: &Value) -> Result<(), ApiError> {
    if let Some(symbols) = body["symbols"].as_array() {
        let asset = |symbol: &Value| assets::find(venue, symbol.as_str().unwrap_or_default());
        list["assets"] = symbols.iter().take(LIMIT).map(asset).collect::<Result<_, _>>()?;
    }
    if let Some(name) = body["name"].as_str() {
        list["name"] = name.into();
    }
    Ok(())
}

fn add(list: &mut Value, asset: Value) -> Result<(), ApiError> {
    remove(list, &asset);
    let assets = list["assets"].as_array_mut().filter(|assets| assets.len() < LIMIT);
    assets.ok_or_else(|| ApiError::invalid("the watchlist has too many symbols"))?.push(asset);
    Ok(())
}

fn remove(list: &mut Value, asset: &Value) {
    if let Some(assets) = list["assets"].as_array_mut() {
        assets.retain(|other| other != asset);
    }
}
