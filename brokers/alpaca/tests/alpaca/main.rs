//! The adapter against set replies and against its simulator.
#![expect(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod answers;
mod classify;
mod conformance;
mod followed;
mod lost;
mod many_lost;
mod port;
mod retries;
mod simulator;
mod streams;
mod typed;

use std::sync::Arc;

use mamori_broker_alpaca::simulator::{KEY, SECRET};
use mamori_core::config::Section;
use mamori_core::transport::{Request, Transport, Verbatim};
use mamori_core::{Adapter, BrokerApi, BrokerPlugin, Decimal, DropIn, HttpDropIn};
use mamori_testkit::conformance::{Desk, Door};
use mamori_testkit::{Canned, DropInPort, Mishap, Script, Target};
use serde_json::{Value, json};

const CALL: &str = "AAPL300118C00200000";
const HIGHER_CALL: &str = "AAPL300118C00210000";

/// The adapter, with a transport that gives set replies.
struct Rig {
    api: Arc<dyn BrokerApi>,
    port: Arc<dyn HttpDropIn>,
    wire: Arc<Canned>,
}

impl Rig {
    fn new(replies: impl Into<Vec<Verbatim>>) -> Self {
        let wire = Canned::new(replies);
        let hosts = "url = 'http://127.0.0.1:1'\ndata_url = 'http://127.0.0.1:2'";
        let Adapter { api, drop_in } = build(hosts, &wire).unwrap();
        let Some(DropIn::Http(port)) = drop_in else { panic!("no HTTP port") };
        Self { api, port, wire }
    }

    fn urls(&self) -> Vec<String> {
        self.wire.requests().iter().map(|request| request.uri().to_string()).collect()
    }
}

fn build(settings: &str, wire: &Arc<Canned>) -> Result<Adapter, String> {
    let section = Section::from_toml(&format!("key = '{KEY}'\nsecret = '{SECRET}'\n{settings}"));
    let build = BrokerPlugin::find("alpaca").unwrap().build;
    build(&section.unwrap(), &wire.context()).map_err(|error| error.to_string())
}

fn reply(status: u16, body: impl ToString) -> Verbatim {
    Canned::reply(status, &[("content-type", "application/json")], &body.to_string())
}

/// A request such as `GET /v2/account`, with the configured credentials.
fn native(line: &str, body: impl ToString) -> Request {
    let (method, target) = line.split_once(' ').unwrap();
    let request = http::Request::builder().method(method).uri(target);
    let request = request.header("APCA-API-KEY-ID", KEY).header("APCA-API-SECRET-KEY", SECRET);
    request.body(body.to_string().into()).unwrap()
}

fn market(side: &str, qty: u32, symbol: &str) -> Value {
    json!({ "symbol": symbol, "side": side, "qty": qty, "type": "market", "time_in_force": "gtc" })
}

/// `object` with these fields added.
fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

fn named(order: Value, client_id: &str) -> Value {
    with(order, json!({ "client_order_id": client_id }))
}

fn resting_buy() -> Value {
    with(market("buy", 1, "AAPL"), json!({ "type": "limit", "limit_price": "100" }))
}

fn spread(first: &str, second: &str) -> Value {
    json!({ "order_class": "mleg", "qty": "1", "type": "market", "time_in_force": "day", "legs": [
        { "symbol": CALL, "ratio_qty": "1", "side": first },
        { "symbol": HIGHER_CALL, "ratio_qty": "1", "side": second },
    ]})
}

/// Lets Alpaca take the next write, and breaks the connection in place of its reply.
fn lose_reply(desk: &Desk) {
    let script = Script::new(Mishap::Reset).after_accepting();
    desk.simulation.inject(script.on(Target::Writes).times(1));
}

async fn desk_holding(positions: &[(&str, i32)]) -> Desk {
    let desk = Desk::open("alpaca", Door::DropIn).await;
    let now = desk.simulation.now();
    for &(symbol, quantity) in positions {
        desk.simulation.venue(|venue| venue.seed(now, symbol, None, quantity.into())).unwrap();
    }
    desk
}

fn held(desk: &Desk, symbol: &str) -> Decimal {
    desk.simulation.venue(|venue| venue.position(symbol))
}

/// Calls the drop-in port.
async fn through(desk: &Desk, line: &str, body: impl ToString) -> Verbatim {
    DropInPort(desk.broker.clone()).send(native(line, body)).await.unwrap().start
}

/// Calls the simulator, behind the guard's back.
async fn directly(desk: &Desk, line: &str, body: impl ToString) -> Verbatim {
    desk.simulation.send(native(line, body)).await.unwrap().start
}

fn json_of(reply: &Verbatim) -> Value {
    reply.parse().unwrap()
}

fn path_of(order: &Verbatim) -> String {
    format!("/v2/orders/{}", json_of(order)["id"].as_str().unwrap())
}
