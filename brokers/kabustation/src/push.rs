//! PUSH, the app's one WebSocket. It takes no token and no commands, and sends the board of every
//! symbol on the app's list.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use http::header::HOST;
use jiff::civil::time;
use mamori_core::kit::{self, HttpAdapter};
use mamori_core::stream::{
    Carries, Dial, Feed, FeedRules, Incoming, Item, ItemKind, Opening, Topic, Topics,
};
use mamori_core::{Fault, async_trait};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::Kabustation;
use crate::capabilities::BOARD;
use crate::symbols::{Listening, Slot, is_derivative};

pub const NAME: &str = "push";
const CHANNEL: &str = "board";
/// How many symbols are read to judge a silence.
const SAMPLED: usize = 3;
/// What only a trade changes. Bids and offers also move while nothing is pushed, as at lunch.
const LAST_TRADE: [&str; 2] = ["CurrentPrice", "TradingVolume"];

pub struct Push {
    app: Arc<Kabustation>,
    /// The symbols that were pushed last, which are the likeliest to trade again. Newest first.
    busiest: Mutex<VecDeque<Slot>>,
    _listening: Listening,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Head {
    symbol: String,
    exchange: i64,
}

/// Every bot gets every board, as it would from the app.
pub fn opening() -> Opening {
    let topics = Topics::from([Topic::new(CHANNEL, Topic::EVERY)]);
    Opening { feed: NAME.to_owned(), topics, ..Opening::default() }
}

impl Push {
    pub fn new(app: Arc<Kabustation>) -> Self {
        Self { _listening: app.symbols.listen(), busiest: Mutex::default(), app }
    }

    /// Whether stocks are trading, and whether futures and options are in their night session.
    fn hours(&self) -> (bool, bool) {
        let (calendar, now) = (&self.app.calendar, self.app.clock.now());
        let tokyo = calendar.timezone().to_datetime(now);
        let evening = match tokyo.time() {
            late if late >= time(17, 0, 0, 0) => Some(tokyo.date()),
            early if early < time(5, 55, 0, 0) => tokyo.date().yesterday().ok(),
            _ => None,
        };
        (calendar.is_open(now), evening.is_some_and(|day| calendar.is_trading_day(day)))
    }
}

#[async_trait]
impl Feed for Push {
    fn rules(&self) -> FeedRules {
        FeedRules::new(Carries::Prices, self.app.config.url.address(), BOARD)
    }

    async fn dial(&self, _: Option<&Fault>) -> Result<Dial, Fault> {
        let uri = self.app.config.url.0.join("/kabusapi/websocket")?;
        let mut request = kit::get(&uri.to_string())?;
        // The app answers to no other name.
        request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
        Ok(Dial { request, login: None })
    }

    fn read(&self, message: &Bytes, incoming: &mut Vec<Incoming>) {
        let head = str::from_utf8(message).ok().and_then(|text| serde_json::from_str(text).ok());
        let Some(Head { symbol, exchange }) = head else { return };
        let slot = Slot { symbol, exchange };
        let topic = Topic::new(CHANNEL, slot.to_string());
        incoming.push(Incoming::Item(Item::new(topic, ItemKind::Latest, message.clone())));
        let mut busiest = self.busiest.lock();
        busiest.retain(|other| *other != slot);
        busiest.truncate(SAMPLED - 1);
        busiest.push_front(slot);
    }

    /// It first puts the bots' symbols back, since a list that was emptied is silent too.
    async fn sample(&self, _: &Topics) -> Result<Option<String>, Fault> {
        let (is_day, is_night) = self.hours();
        if !(is_day || is_night && self.app.symbols.may_have(is_derivative).await) {
            return Ok(None);
        }
        let mut slots = self.app.symbols.pushed().await?;
        slots.retain(|slot| is_day || is_derivative(&slot.symbol));
        slots.sort_by_cached_key(|slot| (!self.busiest.lock().contains(slot), slot.clone()));
        let mut trades = Vec::new();
        for slot in slots.into_iter().take(SAMPLED) {
            kit::next_slot().await;
            let board: Value = self.app.get(&format!("/kabusapi/board/{slot}")).await?;
            trades.push(LAST_TRADE.map(|field| board[field].clone()));
        }
        Ok((!trades.is_empty()).then(|| Value::from_iter(trades).to_string()))
    }
}
