//! The market data that each tick brings. A trade's id is the number of its tick, so that a client
//! can tell if it has missed one.

use std::collections::BTreeSet;

use jiff::Timestamp;
use mamori_core::{Decimal, Quote};
use mamori_testkit::LinkContext;
use serde_json::{Map, Value, json};

use super::codec;
use super::feed::{Class, Feed};
use crate::symbol;

/// The most messages in one array.
const BATCH: usize = 1_000;

pub fn publish(context: &mut LinkContext, feed: Feed, tick: u64) {
    let mut messages = Vec::new();
    for (name, prices) in moving(context, feed, "trades") {
        messages.push(trade(feed.class, &name, &prices, tick));
    }
    for (name, prices) in moving(context, feed, "quotes") {
        messages.push(quote(feed.class, &name, &prices));
    }
    for (name, prices) in moving(context, feed, "orderbooks") {
        messages.push(book(&mut context.link.details["books"][&name], &name, &prices));
    }
    for (name, _) in moving(context, feed, "news") {
        messages.push(story(context.now, context.venue.symbols(), &name, tick));
    }
    if let Some(minute) = minute_just_ended(context) {
        for (channel, kind) in [("bars", "b"), ("dailyBars", "d")] {
            let symbols = moving(context, feed, channel).into_iter();
            messages.extend(symbols.map(|(name, prices)| bar(kind, &name, &prices, minute)));
        }
    }
    messages.chunks(BATCH).for_each(|batch| codec::publish(context.link, batch));
}

/// A book is sent whole as soon as it is subscribed to, and after that only its changes are.
pub fn publish_new_books(context: &mut LinkContext) {
    let Some(feed) = Feed::named(context.link.feed) else { return };
    let mut known = context.link.details["books"].take();
    let mut books = Map::new();
    for name in wanted(context, feed, "orderbooks") {
        let Some(prices) = context.venue.quote(context.now, &listed_as(&name)) else { continue };
        let mut sent = known[&name].take();
        if sent.is_null() {
            codec::publish(context.link, &[book(&mut sent, &name, &prices)]);
        }
        books.insert(name, sent);
    }
    context.link.details["books"] = books.into();
}

/// The symbols that a link wants on a channel and that its feed carries, as the feed spells them.
fn wanted(context: &LinkContext, feed: Feed, channel: &str) -> BTreeSet<String> {
    let spelled = |listed: &str| symbol::pair(listed).unwrap_or_else(|| listed.to_owned());
    let mut names = BTreeSet::from_iter(context.link.symbols(channel).map(str::to_owned));
    if names.remove("*") {
        names.extend(context.venue.symbols().map(spelled));
    }
    names.retain(|name| match feed.class {
        _ if feed.name == "test" => name == "FAKEPACA",
        Class::Crypto => name.contains('/'),
        Class::Options => symbol::is_option(name),
        Class::Shares | Class::News => symbol::pair(name).is_none() && !symbol::is_option(name),
    });
    names
}

/// Those of them that are trading, with their prices.
fn moving(context: &LinkContext, feed: Feed, channel: &str) -> Vec<(String, Quote)> {
    let priced = |name: String| {
        let prices = context.venue.live_quote(context.now, &listed_as(&name))?;
        Some((name, prices))
    };
    wanted(context, feed, channel).into_iter().filter_map(priced).collect()
}

fn listed_as(name: &str) -> String {
    if name == "FAKEPACA" { "AAPL".to_owned() } else { symbol::held_as(name) }
}

/// The start of the last minute, on the first tick after it.
fn minute_just_ended(context: &mut LinkContext) -> Option<Timestamp> {
    let minute = context.now.as_second().div_euclid(60);
    let previous = std::mem::replace(&mut context.link.details["minute"], minute.into());
    previous.as_i64().filter(|&previous| previous < minute)?;
    Timestamp::from_second((minute - 1) * 60).ok()
}

fn float(price: Option<Decimal>) -> Option<f64> {
    price?.try_into().ok()
}

fn trade(class: Class, name: &str, prices: &Quote, id: u64) -> Value {
    let (price, time) = (float(prices.last), prices.time);
    match class {
        Class::Crypto => {
            json!({ "T": "t", "S": name, "p": price, "s": 0.01, "t": time, "i": id, "tks": "B" })
        }
        Class::Options => {
            json!({ "T": "t", "S": name, "p": price, "s": 1, "t": time, "x": "N", "c": "S" })
        }
        Class::Shares | Class::News => json!({
            "T": "t", "S": name, "p": price, "s": 100, "t": time, "i": id,
            "x": "V", "c": ["@"], "z": "C",
        }),
    }
}

fn quote(class: Class, name: &str, prices: &Quote) -> Value {
    let (bid, ask, time) = (float(prices.bid), float(prices.ask), prices.time);
    match class {
        Class::Crypto => {
            json!({ "T": "q", "S": name, "bp": bid, "bs": 0.5, "ap": ask, "as": 0.5, "t": time })
        }
        Class::Options => json!({
            "T": "q", "S": name, "bp": bid, "bs": 10, "ap": ask, "as": 10, "t": time,
            "bx": "N", "ax": "N", "c": "A",
        }),
        Class::Shares | Class::News => json!({
            "T": "q", "S": name, "bp": bid, "bs": 1, "ap": ask, "as": 1, "t": time,
            "bx": "V", "ax": "V", "c": ["R"], "z": "C",
        }),
    }
}

fn bar(kind: &str, name: &str, prices: &Quote, start: Timestamp) -> Value {
    let (low, high) = (float(prices.bid), float(prices.ask));
    json!({
        "T": kind, "S": name, "o": low, "h": high, "l": low, "c": low,
        "v": 100, "n": 1, "vw": low, "t": start,
    })
}

/// A book of one level a side. `sent` holds the prices that the link was last told, if any.
fn book(sent: &mut Value, name: &str, prices: &Quote) -> Value {
    let mut book = json!({ "T": "o", "S": name, "t": prices.time });
    if sent.is_null() {
        book["r"] = true.into();
    }
    for (side, price) in [("b", prices.bid), ("a", prices.ask)] {
        let price = json!(float(price));
        let old = std::mem::replace(&mut sent[side], price.clone());
        let gone = (!old.is_null() && old != price).then(|| json!({ "p": old, "s": 0.0 }));
        book[side] = gone.into_iter().chain([json!({ "p": price, "s": 0.5 })]).collect();
    }
    book
}

fn story<'a>(
    now: Timestamp,
    listed: impl Iterator<Item = &'a str>,
    name: &str,
    tick: u64,
) -> Value {
    let rank = listed.take_while(|&symbol| symbol != name).count() as u64;
    json!({
        "T": "n",
        "id": tick.wrapping_mul(1_000).wrapping_add(rank),
        "headline": format!("{name} moves"),
        "summary": "",
        "content": "",
        "author": "Newsdesk",
        "source": "simulator",
        "url": "https://news.example/story",
        "symbols": [name],
        "created_at": now,
        "updated_at": now,
    })
}
