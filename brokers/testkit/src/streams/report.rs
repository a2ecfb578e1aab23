//! What the broker has seen of its streams.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use super::link::Link;

const COMMAND_LIMIT: usize = 1_000;
/// How many bytes of each command are kept.
const COMMAND_LENGTH: usize = 1_024;

/// The links of a simulation, now and so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Streams {
    /// The links that the broker takes to be open, oldest first.
    pub links: Vec<LinkState>,
    /// How many links each feed has ever had.
    pub opened: BTreeMap<&'static str, u64>,
    /// How many upgrades were refused.
    pub refused: u64,
    /// The last 1,000 messages from clients, oldest first.
    pub commands: VecDeque<Command>,
}

/// One open link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LinkState {
    /// Its number, from 1.
    pub id: u64,
    /// The feed that it leads to.
    pub feed: &'static str,
    /// What it wants, in order: `CHANNEL:SYMBOL`, or `CHANNEL` where that takes no symbol.
    pub subscriptions: Vec<String>,
}

/// One message from a client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Command {
    /// When it arrived.
    pub at: Timestamp,
    /// The feed that it was sent to.
    pub feed: &'static str,
    /// Its first kibibyte, read as text.
    pub text: String,
}

impl Streams {
    /// How many links a feed has now.
    pub fn open(&self, feed: &str) -> usize {
        self.links.iter().filter(|link| link.feed == feed).count()
    }

    /// How many links a feed has ever had.
    pub fn opened(&self, feed: &str) -> u64 {
        self.opened.get(feed).copied().unwrap_or_default()
    }

    /// What the open links of a feed want.
    pub fn subscriptions(&self, feed: &str) -> Vec<&str> {
        let links = self.links.iter().filter(|link| link.feed == feed);
        links.flat_map(|link| &link.subscriptions).map(String::as_str).collect()
    }

    pub(super) fn record(&mut self, at: Timestamp, feed: &'static str, message: &[u8]) {
        if self.commands.len() == COMMAND_LIMIT {
            self.commands.pop_front();
        }
        let text = String::from_utf8_lossy(&message[..message.len().min(COMMAND_LENGTH)]);
        self.commands.push_back(Command { at, feed, text: text.into_owned() });
    }
}

impl LinkState {
    pub(super) fn of(link: &Link) -> Self {
        let name = |(channel, symbol): &(String, String)| {
            if symbol.is_empty() { channel.clone() } else { format!("{channel}:{symbol}") }
        };
        let subscriptions = link.subscriptions.iter().map(name).collect();
        Self { id: link.id, feed: link.feed, subscriptions }
    }
}
