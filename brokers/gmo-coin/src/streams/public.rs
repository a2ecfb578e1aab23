//! The public stream: prices, books and trades.

use std::borrow::Cow;
use std::sync::Arc;

use mamori_core::kit::{self, Bytes};
use mamori_core::stream::{
    Ask, Carries, Change, Codec, Dial, Feed, FeedRules, Incoming, Item, ItemKind, Message, Tell,
    Topic, Topics,
};
use mamori_core::{Fault, async_trait};
use serde::Deserialize;

use super::TAKER_TRADES;
use super::commands::{self, Command, Invalid, change};
use crate::Product;
use crate::client::Gmo;
use crate::endpoints::{COMMAND_SPACING, PUBLIC_READS};
use crate::wire::Ticker;

const TICKER: &str = "ticker";
const BOOKS: &str = "orderbooks";
const TRADES: &str = "trades";
const TAKER_ONLY: &str = "TAKER_ONLY";
const LONGEST_SYMBOL: usize = 32;

pub(super) struct Public {
    pub gmo: Arc<Gmo>,
    pub takers_only: bool,
}

/// What tells one message from another.
#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    channel: Option<Cow<'a, str>>,
    symbol: Option<String>,
    error: Option<String>,
}

impl Public {
    fn meaning(&self, command: Command) -> Result<Vec<Ask>, Invalid> {
        let channel = command.channel(match self.gmo.product {
            Product::Crypto => &[TICKER, BOOKS, TRADES],
            Product::Fx => &[TICKER],
        })?;
        let is_plausible = |symbol: &&str| {
            (1..=LONGEST_SYMBOL).contains(&symbol.len())
                && symbol.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let symbol = command.symbol.as_deref().filter(is_plausible).ok_or("symbol")?;
        let (topic, adds) = (Topic::new(channel, symbol), command.subscribes());
        if channel != TRADES {
            return Ok(vec![Ask::Change(change(adds, topic))]);
        }
        // A symbol's latest request replaces the one before.
        let takers_only = command.has(TAKER_ONLY)?;
        Ok(vec![
            Ask::Change(change(adds && !takers_only, topic.clone())),
            Ask::ChangeOn(TAKER_TRADES.to_owned(), change(adds && takers_only, topic)),
        ])
    }
}

#[async_trait]
impl Feed for Public {
    fn rules(&self) -> FeedRules {
        let identity = self.gmo.streams.url.url().to_string();
        FeedRules {
            spacing: COMMAND_SPACING,
            answers_pings: true,
            ..FeedRules::new(Carries::Prices, identity, PUBLIC_READS.get(TICKER))
        }
    }

    async fn dial(&self, _: Option<&Fault>) -> Result<Dial, Fault> {
        let uri = self.gmo.streams.url.join("/ws/public/v1")?;
        Ok(Dial { request: kit::get(&uri.to_string())?, login: None })
    }

    fn command(&self, change: &Change) -> Option<Message> {
        let (topic, adds) = commands::topic_of(change)?;
        Some(commands::command(adds, topic, self.takers_only.then_some(TAKER_ONLY)))
    }

    fn read(&self, message: &Bytes, incoming: &mut Vec<Incoming>) {
        let head = str::from_utf8(message).ok().and_then(|text| serde_json::from_str(text).ok());
        let Some(Head { channel, symbol, error }) = head else { return };
        if let Some(words) = error {
            return incoming.push(commands::refusal(&words, message));
        }
        let (channel, kind) = match channel.as_deref() {
            // FX has this channel alone, and does not name it.
            Some(TICKER) | None => (TICKER, ItemKind::Latest),
            Some(BOOKS) => (BOOKS, ItemKind::Latest),
            Some(TRADES) => (TRADES, ItemKind::Tick),
            Some(_) => return,
        };
        let item = |symbol| Item::new(Topic::new(channel, symbol), kind, message.clone());
        incoming.extend(symbol.map(item).map(Incoming::Item));
    }

    fn hear(&self, message: &Bytes, _: Codec) -> Vec<Ask> {
        Command::hear(message, |command| self.meaning(command))
    }

    fn say(&self, tell: Tell<'_>, _: Codec) -> Option<Message> {
        commands::say(tell)
    }

    async fn sample(&self, topics: &Topics) -> Result<Option<String>, Fault> {
        let tickers: Vec<Ticker> = self.gmo.data("/public/v1/ticker", &[]).await?;
        let prices = topics.iter().filter_map(|topic| {
            let ticker = tickers.iter().find(|ticker| ticker.symbol == topic.symbol)?;
            let is_open = ticker.status.as_deref().is_none_or(|status| status == "OPEN");
            // Only a trade is sure to bring a crypto ticker.
            let is_quoted = self.gmo.product == Product::Fx || topic.channel == BOOKS;
            is_open.then_some(if is_quoted { [ticker.bid, ticker.ask] } else { [ticker.last; 2] })
        });
        let prices: Vec<_> = prices.collect();
        Ok((!prices.is_empty()).then(|| format!("{prices:?}")))
    }
}
