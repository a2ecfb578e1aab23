//! A broker that is never the bottleneck: nginx, with replies taken from Alpaca's simulator.

use std::fmt::Display;
use std::fs;
use std::net::SocketAddr;

use anyhow::Result;
use http::header::CONTENT_TYPE;
use mamori::Clock;
use mamori::transport::Request;
use mamori_broker_alpaca::simulator::{KEY, SECRET};
use mamori_testkit::{Simulation, SimulatorPlugin};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers::nginx;
use crate::process::{OTHER_CORE, Process, fetch, free_address};

pub const QUOTE: &str = "/v2/stocks/quotes/latest?symbols=AAPL";
pub const POSITIONS: &str = "/v2/positions";
pub const BARS: &str = "/v2/stocks/bars";
/// It always fails.
pub const BROKEN: &str = "/v2/stocks/trades/latest";
pub const CREDENTIALS: [(&str, &str); 2] =
    [("APCA-API-KEY-ID", KEY), ("APCA-API-SECRET-KEY", SECRET)];
const ORDER: &str =
    r#"{"symbol":"AAPL","qty":"1","side":"buy","type":"market","time_in_force":"day"}"#;
const POSITIONS_HELD: usize = 20;

pub struct Upstream {
    pub address: SocketAddr,
    _nginx: Process,
    _folder: TempDir,
}

impl Upstream {
    /// Starts one whose [`BARS`] come to about `bars_size` bytes.
    pub async fn start(bars_size: usize) -> Result<Self> {
        let (folder, address, plugin) = (crate::scratch()?, free_address()?, alpaca()?);
        let simulation = plugin.start(Clock::starting_at(plugin.trading_time));
        let reply =
            async |request| anyhow::Ok(fetch(&simulation, request).await?.parse::<Value>()?);
        let mut placed = reply(order(address)?).await?;
        placed["id"] = "$request_id".into();
        let (quote, account) =
            (reply(read(address, QUOTE)?).await?, reply(read(address, "/v2/account")?).await?);

        let held = reply(read(address, POSITIONS)?).await?;
        let position = |number| {
            let mut position = held[0].clone();
            position["symbol"] = format!("S{number}").into();
            position["asset_id"] = format!("00000003-0000-4000-8000-{number:012}").into();
            position
        };
        let positions = Value::from_iter((0..POSITIONS_HELD).map(position));
        let bar = json!({
            "t": plugin.trading_time, "o": 190.12, "h": 190.44, "l": 189.98, "c": 190.31,
            "v": 48211, "n": 612, "vw": 190.2041,
        });
        let bars = format!("{bar},").repeat(bars_size / (bar.to_string().len() + 1));
        fs::write(folder.path().join("positions"), positions.to_string())?;
        fs::write(folder.path().join("bars"), format!(r#"{{"bars":{{"AAPL":[{bars}{bar}]}}}}"#))?;

        let site = format!(
            "default_type application/json;
            sendfile on;
            open_file_cache max=8;
            server {{
                listen {address};
                location / {{ return 200 '{quote}'; }}
                location = /v2/account {{ return 200 '{account}'; }}
                location = {POSITIONS} {{ alias positions; }}
                location = {BARS} {{ alias bars; }}
                location = {BROKEN} {{ return 500; }}
                location = /v2/orders {{
                    if ($request_method = POST) {{ return 200 '{placed}'; }}
                    return 200 '[]';
                }}
            }}"
        );
        let _nginx = nginx(OTHER_CORE, folder.path(), &site)?.serving(address).await?;
        Ok(Self { address, _nginx, _folder: folder })
    }

    /// The body of its section in a config.
    pub fn section(&self) -> Result<String> {
        Ok(alpaca()?.section(&self.address.to_string()))
    }
}

/// A simulator on the real clock, with its rate limits lifted if it has any.
pub fn simulate(plugin: &SimulatorPlugin) -> Simulation {
    let simulation = plugin.start(Clock::system());
    let _ = simulation.control("rate-limits", &false.into());
    simulation
}

pub fn alpaca() -> Result<&'static SimulatorPlugin> {
    Ok(SimulatorPlugin::find("alpaca")?)
}

/// A bot's read.
pub fn read(address: SocketAddr, target: impl Display) -> Result<Request> {
    Ok(signed(address, target).body("".into())?)
}

/// A bot's order.
pub fn order(address: SocketAddr) -> Result<Request> {
    let request = signed(address, "/v2/orders").method("POST");
    Ok(request.header(CONTENT_TYPE, "application/json").body(ORDER.into())?)
}

fn signed(address: SocketAddr, target: impl Display) -> http::request::Builder {
    let request = http::Request::get(format!("http://{address}{target}"));
    CREDENTIALS.into_iter().fold(request, |request, (name, value)| request.header(name, value))
}
