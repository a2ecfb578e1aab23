//! A record as the store has it. This is a file format: what a release wrote must stay readable.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::Date;
use mamori_model::{Decimal, Intent};
use serde::de::Error;
use serde::{Deserialize, Serialize};

use super::record::{Debt, Marks, Record, Reply, created_by};
use super::{Moment, OrderState};

const VERSION: u32 = 2;

/// One write, in the journal's present format.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct StoredOrder {
    version: u32,
    id: String,
    broker: String,
    wish: String,
    service: Option<String>,
    key: Option<String>,
    intent: Intent,
    exit: bool,
    client_id: Option<String>,
    alias: Option<String>,
    at: Timestamp,
    day: Date,
    sent: RangeInclusive<Timestamp>,
    before: Option<Decimal>,
    capped: bool,
    daily: bool,
    state: OrderState,
    since: Timestamp,
    reply: StoredReply,
    daemon: String,
    handovers: u32,
    marks: Marks,
    opposes_until: Option<Timestamp>,
    open: bool,
    /// The store keeps it in a column of its own.
    #[serde(skip)]
    revision: i64,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StoredReply {
    Awaited,
    Owed { since: Timestamp, refused: Option<Timestamp>, seen: Option<Timestamp>, maybe_seen: bool },
    Given,
    Dropped,
}

/// The first format, which has no `version`.
#[derive(Deserialize)]
struct Version1 {
    id: String,
    broker: String,
    service: Option<String>,
    key: Option<String>,
    intent: Intent,
    exit: bool,
    client_id: Option<String>,
    at: Timestamp,
    day: Date,
    state: OrderState,
    since: Timestamp,
    open: bool,
    daemon: String,
    sent: RangeInclusive<Timestamp>,
    succeeds: Option<String>,
    caller: Caller1,
    daily: bool,
    cancelled: bool,
    superseded: bool,
    alerted: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Caller1 {
    Waiting,
    Gone,
    Told,
}

impl From<Version1> for StoredOrder {
    fn from(old: Version1) -> Self {
        let Version1 { cancelled, superseded: reversed, alerted, since, .. } = old;
        Self {
            version: VERSION,
            wish: old.succeeds.unwrap_or_else(|| old.id.clone()),
            id: old.id,
            broker: old.broker,
            service: old.service,
            key: old.key,
            intent: old.intent,
            exit: old.exit,
            client_id: old.client_id,
            alias: None,
            at: old.at,
            day: old.day,
            sent: old.sent,
            before: None,
            capped: false,
            daily: old.daily,
            state: old.state,
            since,
            reply: match old.caller {
                Caller1::Waiting => StoredReply::Awaited,
                // What its service has read was not recorded.
                Caller1::Gone => {
                    StoredReply::Owed { since, refused: None, seen: None, maybe_seen: true }
                }
                Caller1::Told => StoredReply::Given,
            },
            daemon: old.daemon,
            handovers: 0,
            marks: Marks { cancelled, reversed, alerted, ..Marks::default() },
            opposes_until: None,
            open: old.open,
            revision: 0,
        }
    }
}

/// What the store finds a record by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns<'a> {
    /// Its id in the journal.
    pub id: &'a str,
    /// The id of the first record of its wish.
    pub wish: &'a str,
    /// The broker's name.
    pub broker: &'a str,
    /// The key that it holds. A refusal or a rejection frees it.
    pub key: Option<&'a str>,
    /// The broker's id of the order that it created.
    pub order_id: Option<&'a str>,
    /// Its [`OrderState::name`].
    pub state: &'static str,
    /// When it was admitted.
    pub at: Timestamp,
    /// Whether it still matters.
    pub open: bool,
    /// The token for compare-and-swap.
    pub revision: i64,
}

impl StoredOrder {
    /// Reads a row's body, in any format that has been released.
    pub fn parse(body: &str, revision: i64) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        let order = match serde_json::from_str::<Versioned>(body)?.version {
            None => serde_json::from_str::<Version1>(body)?.into(),
            Some(VERSION) => serde_json::from_str(body)?,
            Some(other) => return Err(Error::custom(format!("format {other} is a newer one"))),
        };
        Ok(Self { revision, ..order })
    }

    /// What the store finds it by.
    pub fn columns(&self) -> Columns<'_> {
        Columns {
            id: &self.id,
            wish: &self.wish,
            broker: &self.broker,
            key: self.key.as_deref().filter(|_| holds_key(&self.state)),
            order_id: self.state.receipt().and_then(|receipt| created_by(&self.intent, receipt)),
            state: self.state.name(),
            at: self.at,
            open: self.open,
            revision: self.revision,
        }
    }

    /// What it does.
    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    /// Where it stands.
    pub fn state(&self) -> &OrderState {
        &self.state
    }

    /// The service that sent it.
    pub fn service(&self) -> Option<&str> {
        self.service.as_deref()
    }

    /// Whether it was taken for an exit.
    pub fn is_exit(&self) -> bool {
        self.exit
    }

    /// It as a notice names it.
    pub fn note(&self, now: Moment) -> mamori_model::notice::OrderNote {
        self.clone().into_record(now).note(&self.broker)
    }

    /// Whether both would be written alike. A row keeps less of a reply than memory does.
    pub(super) fn is_stored_as(&self, other: &Self) -> bool {
        serde_json::to_vec(self).ok() == serde_json::to_vec(other).ok()
    }

    pub(super) fn of(record: &Record, broker: &str) -> Self {
        let wall = |moment: Moment| moment.wall;
        Self {
            version: VERSION,
            id: record.id.clone(),
            broker: broker.to_owned(),
            wish: record.wish.clone(),
            service: record.service.as_deref().map(str::to_owned),
            key: record.key.clone(),
            intent: record.intent.clone(),
            exit: record.exit,
            client_id: record.client_id.clone(),
            alias: record.alias.clone(),
            at: record.at.wall,
            day: record.day,
            sent: record.sent.clone(),
            before: record.before,
            capped: record.capped,
            daily: record.daily,
            state: record.state.clone(),
            since: record.since.wall,
            reply: match record.reply {
                Reply::Awaited => StoredReply::Awaited,
                Reply::Owed(Debt { since, refused, seen, maybe_seen }) => StoredReply::Owed {
                    since: since.wall,
                    refused: refused.map(wall),
                    seen: seen.map(wall),
                    maybe_seen,
                },
                Reply::Given => StoredReply::Given,
                Reply::Dropped => StoredReply::Dropped,
            },
            daemon: record.daemon.clone(),
            handovers: record.handovers,
            marks: record.marks,
            opposes_until: record.opposes_until,
            open: record.open,
            revision: record.revision,
        }
    }

    pub(super) fn into_record(self, now: Moment) -> Record {
        let recall = |wall| now.recall(wall);
        Record {
            id: self.id,
            wish: self.wish,
            service: self.service.map(Into::into),
            key: self.key,
            intent: self.intent,
            exit: self.exit,
            client_id: self.client_id,
            alias: self.alias,
            at: recall(self.at),
            day: self.day,
            sent: self.sent,
            before: self.before,
            capped: self.capped,
            daily: self.daily,
            state: self.state,
            since: recall(self.since),
            reply: match self.reply {
                StoredReply::Awaited => Reply::Awaited,
                StoredReply::Owed { since, refused, seen, maybe_seen } => Reply::Owed(Debt {
                    since: recall(since),
                    refused: refused.map(recall),
                    seen: seen.map(recall),
                    maybe_seen,
                }),
                StoredReply::Given => Reply::Given,
                StoredReply::Dropped => Reply::Dropped,
            },
            daemon: self.daemon,
            handovers: self.handovers,
            marks: self.marks,
            opposes_until: self.opposes_until,
            open: self.open,
            revision: self.revision,
            flights: Default::default(),
            search: Default::default(),
            shown: Default::default(),
            news_since: None,
        }
    }
}

/// Whether a record in this state keeps others from using its key.
pub fn holds_key(state: &OrderState) -> bool {
    !matches!(state, OrderState::Refused(_) | OrderState::Failed(_) | OrderState::NotPlaced)
}
