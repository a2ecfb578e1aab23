//! PUSH: one WebSocket, which a new one displaces, and no answer to a ping.

use http::HeaderValue;
use http::header::HOST;
use jiff::Timestamp;
use mamori_core::Fault;
use mamori_core::transport::{Request, Verbatim};
use mamori_testkit::{Heard, LinkContext, Listen, Pings, WebSocketFace};
use serde_json::Value;

use super::board::board;
use super::{App, path, refusal_of_host};

const PUSH: &str = "push";

impl WebSocketFace for App {
    fn feed(&self, request: &Request) -> Option<&'static str> {
        (path(request) == "websocket").then_some(PUSH)
    }

    fn admit(&mut self, _: Timestamp, request: &Request) -> Result<(), Box<Verbatim>> {
        refusal_of_host(request).map_or(Ok(()), |refusal| Err(Box::new(refusal)))
    }

    fn pings(&self) -> Pings {
        Pings::Ignores
    }

    fn opened(&mut self, context: &mut LinkContext, _: &Request) {
        self.link = Some(context.link.id);
    }

    fn receive(&mut self, _: &mut LinkContext, _: &[u8]) {}

    fn poll(&mut self, context: &mut LinkContext) {
        if self.link != Some(context.link.id) {
            return context.link.close();
        }
        // The symbol list says what is sent. This copy is for a test to read.
        let listed = self.list.iter().map(|slot| ("board".to_owned(), slot.symbol.clone()));
        context.link.subscriptions = listed.collect();
    }

    fn tick(&mut self, context: &mut LinkContext, _: u64) {
        let LinkContext { now, venue, link, .. } = context;
        let moving = self.list.iter().filter(|slot| venue.live_quote(*now, &slot.symbol).is_some());
        for board in moving.filter_map(|slot| board(*now, venue, slot).ok()) {
            link.publish(board.to_string());
        }
    }
}

/// How the sample bot listens, once it has registered its symbols.
pub fn listen(address: &str) -> Result<Listen, Fault> {
    let mut listen = Listen::new(PUSH, &format!("http://{address}/kabusapi/websocket"), read)?;
    listen.request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
    Ok(listen)
}

fn read(board: &Value) -> Vec<Heard> {
    let price = || {
        let symbol = board["Symbol"].as_str()?.to_owned();
        Some(Heard::Price { symbol, at: board["CurrentPriceTime"].as_str()?.parse().ok()? })
    };
    vec![price().unwrap_or_else(|| Heard::Error(board.to_string()))]
}
