//! The control API, by which a test in another process breaks and inspects a simulation.

use std::collections::BTreeMap;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use mamori_core::Decimal;
use serde::Deserialize;
use serde_json::Value;

use crate::{Script, Simulation, StreamScript};

/// Parts of a body are remembered, so it is kept small.
const BODY_LIMIT: usize = 16 << 10;

type Shared = State<Simulation>;
type Done = Result<StatusCode, (StatusCode, String)>;

pub(super) fn router(simulation: Simulation) -> Router {
    let orders = async |State(s): Shared| Json(s.venue(|v| Vec::from_iter(v.orders().cloned())));
    let positions = async |State(s): Shared| Json(s.venue(|venue| venue.holdings().to_vec()));
    Router::new()
        .route("/", get(include_str!("control.md")))
        .route("/faults", post(inject).delete(clear))
        .route("/positions", get(positions).post(seed))
        .route("/orders", get(orders))
        .route("/counts", get(async |State(s): Shared| Json(s.counts())))
        .route("/calls", get(async |State(s): Shared| Json(s.received())))
        .route("/streams", get(async |State(s): Shared| Json(s.streams())).post(set_ticks))
        .route("/streams/faults", post(inject_stream))
        .route("/market", post(market))
        .route("/controls/{name}", post(control))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .with_state(simulation)
}

async fn inject(State(simulation): Shared, Json(script): Json<Script>) -> StatusCode {
    simulation.inject(script);
    StatusCode::NO_CONTENT
}

async fn inject_stream(State(simulation): Shared, Json(script): Json<StreamScript>) -> StatusCode {
    simulation.inject_stream(script);
    StatusCode::NO_CONTENT
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ticks {
    ticks_per_second: u32,
}

async fn set_ticks(State(simulation): Shared, Json(ticks): Json<Ticks>) -> StatusCode {
    simulation.set_tick_rate(ticks.ticks_per_second);
    StatusCode::NO_CONTENT
}

async fn clear(State(simulation): Shared) -> StatusCode {
    simulation.clear();
    StatusCode::NO_CONTENT
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seed {
    symbol: String,
    account: Option<String>,
    quantity: Decimal,
}

async fn seed(State(simulation): Shared, Json(seed): Json<Seed>) -> Done {
    let (now, account) = (simulation.now(), seed.account.as_deref());
    done(simulation.venue(|venue| venue.seed(now, &seed.symbol, account, seed.quantity)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Market {
    closed: Option<bool>,
    frozen: Option<bool>,
    #[serde(default)]
    prices: BTreeMap<String, Decimal>,
    #[serde(default)]
    quiet: BTreeMap<String, bool>,
}

async fn market(State(simulation): Shared, Json(market): Json<Market>) -> Done {
    let now = simulation.now();
    done(simulation.venue(|venue| {
        venue.closed = market.closed.unwrap_or(venue.closed);
        venue.frozen_at = market.frozen.map_or(venue.frozen_at, |frozen| frozen.then_some(now));
        market.quiet.iter().for_each(|(symbol, quiet)| venue.quiet(symbol, quiet.then_some(now)));
        market.prices.iter().try_for_each(|(symbol, &price)| venue.set_price(symbol, price))
    }))
}

async fn control(State(simulation): Shared, Path(name): Path<String>, value: Json<Value>) -> Done {
    done(simulation.control(&name, &value))
}

fn done(result: Result<(), impl ToString>) -> Done {
    let refusal = |problem: String| (StatusCode::UNPROCESSABLE_ENTITY, problem);
    result.map(|()| StatusCode::NO_CONTENT).map_err(|problem| refusal(problem.to_string()))
}
