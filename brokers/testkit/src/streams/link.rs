//! One WebSocket connection, as the broker sees it.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{after, between};
use tokio_tungstenite::tungstenite::Message;

use super::frames::encode;

/// The most messages that may wait for a slow link, which is then broken off.
const OUTBOX_LIMIT: usize = 100_000;

/// What a broker does about pings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pings {
    /// It answers them.
    Answers,
    /// It does not.
    Ignores,
    /// It answers them, and sends its own.
    Sends {
        /// The time between two.
        every: Duration,
        /// How many may go unanswered before it closes the link.
        misses: u32,
    },
}

/// One WebSocket connection.
#[derive(Debug)]
pub struct Link {
    /// Its number, from 1.
    pub id: u64,
    /// The feed that it leads to.
    pub feed: &'static str,
    /// When it opened.
    pub opened_at: Timestamp,
    /// Whether the client has proved who it is.
    pub authenticated: bool,
    /// Each channel and symbol that it wants. The symbol is empty where a channel takes none.
    pub subscriptions: BTreeSet<(String, String)>,
    /// Whatever else the simulator wants back. Keep it small.
    pub details: serde_json::Value,
    pub(super) broken: bool,
    pub(super) dead_until: Option<Timestamp>,
    pub(super) silent_until: Timestamp,
    /// Whether data is being lost, for whatever reason.
    pub(super) loses_data: bool,
    /// When a message that is sent now will reach the client.
    pub(super) arrival: Timestamp,
    pub(super) last_tick: u64,
    pub(super) last_event: u64,
    closing: bool,
    outbox: VecDeque<(Timestamp, Message)>,
    pinged_at: Timestamp,
    unanswered_pings: u32,
}

impl Link {
    pub(super) fn new(id: u64, feed: &'static str, now: Timestamp) -> Self {
        Self {
            id,
            feed,
            opened_at: now,
            authenticated: false,
            subscriptions: BTreeSet::new(),
            details: serde_json::Value::Null,
            broken: false,
            dead_until: None,
            silent_until: now,
            loses_data: false,
            arrival: now,
            last_tick: 0,
            last_event: 0,
            closing: false,
            outbox: VecDeque::new(),
            pinged_at: now,
            unanswered_pings: 0,
        }
    }

    /// Sends a greeting, an answer or an error: a `String` as text, and a `Vec<u8>` as bytes.
    pub fn reply(&mut self, message: impl Into<Message>) {
        if self.outbox.len() == OUTBOX_LIMIT {
            self.broken = true;
        } else if !self.closing {
            self.outbox.push_back((self.arrival, message.into()));
        }
    }

    /// Sends prices or an order event, which a silent link loses.
    pub fn publish(&mut self, message: impl Into<Message>) {
        if !self.loses_data {
            self.reply(message);
        }
    }

    /// Closes the link, after what has already been sent.
    pub fn close(&mut self) {
        self.reply(Message::Close(None));
        self.closing = true;
    }

    /// The symbols that it wants on a channel.
    pub fn symbols<'a>(&'a self, channel: &'a str) -> impl Iterator<Item = &'a str> {
        let wanted = self.subscriptions.iter().filter(move |(name, _)| name == channel);
        wanted.map(|(_, symbol)| symbol.as_str())
    }

    /// Whether it wants anything on a channel.
    pub fn wants(&self, channel: &str) -> bool {
        self.symbols(channel).next().is_some()
    }

    pub(super) fn is_ending(&self) -> bool {
        self.closing || self.broken
    }

    /// Acts on a ping, a pong or a close.
    pub(super) fn receive_control(&mut self, message: Message, pings: Pings) {
        match message {
            Message::Ping(payload) if pings != Pings::Ignores => self.reply(Message::Pong(payload)),
            Message::Pong(_) => self.unanswered_pings = 0,
            Message::Close(_) => self.close(),
            _ => {}
        }
    }

    pub(super) fn ping_if_due(&mut self, now: Timestamp, pings: Pings) {
        let Pings::Sends { every, misses } = pings else { return };
        if between(self.pinged_at, now) < every {
            return;
        }
        if self.unanswered_pings == misses {
            return self.close();
        }
        self.pinged_at = after(self.pinged_at, every);
        self.unanswered_pings += 1;
        self.reply(Message::Ping(Default::default()));
    }

    /// The frames that are due, and whether they are the last.
    pub(super) fn take_due(&mut self, now: Timestamp) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        while let Some((_, message)) = self.outbox.pop_front_if(|(due, _)| *due <= now) {
            encode(message, &mut bytes);
        }
        (bytes, self.closing && self.outbox.is_empty())
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.outbox.front().map(|(due, _)| *due)
    }
}
