//! The JSON of the unified API. Quotes, orders, incidents and jobs are the types of `mamori-core`
//! and `mamori-scheduler`.

mod keys;

use std::collections::BTreeMap;

use jiff::Timestamp;
use mamori_alerts::DestinationStatus;
use mamori_core::notice::Language;
use mamori_core::status::{BrokerStatus, ServiceStatus};
use mamori_core::trading::Outcome;
use mamori_core::{Action, Decimal, OrderStatus, OrderType, Quote, Side};
use mamori_scheduler::JobStatus;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use self::keys::{BrokerAccess, IssuedCredential, RevokedKeys};

/// An error, as RFC 9457 has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    /// Always `about:blank`: `status` and `outcome` say what kind it is.
    #[serde(rename = "type")]
    pub kind: String,
    /// The name of the status.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// What went wrong, and what to do.
    pub detail: String,
    /// For a call to a broker: `refused`, `rejected`, `failed` or `unknown`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// The order that is unknown, or that stands in this one's way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_id: Option<String>,
    /// The broker's own code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

/// The daemon's own health.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// `ok`, or `degraded` while the journal cannot be written.
    pub status: String,
}

/// Everything at a glance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// The daemon's version.
    pub version: String,
    /// When it started.
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// The time by its clock.
    #[schema(value_type = String, format = DateTime)]
    pub now: Timestamp,
    /// The configured zone, if it has an IANA name.
    pub timezone: Option<String>,
    /// The configured language: `en` or `ja`.
    #[schema(value_type = String)]
    pub language: Language,
    /// All that needs a person, the gravest first. The status page is green only if it is empty.
    pub attention: Vec<Attention>,
    /// Why the journal cannot be written, if it cannot.
    pub journal_error: Option<String>,
    /// The brokers, by name.
    pub brokers: BTreeMap<String, BrokerStatus>,
    /// Where notices go.
    pub notifiers: Vec<DestinationStatus>,
    /// The orders that are unknown, lapsed and still watched for, or owed to their bot for 30
    /// seconds or more, newest first.
    pub unresolved: Vec<JournalEntry>,
    /// The services that have called lately, or are configured or halted.
    pub services: Vec<ServiceStatus>,
    /// The jobs.
    pub jobs: Vec<JobStatus>,
}

/// One thing that needs a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attention {
    /// What sort of thing, such as `unknown-orders`.
    pub kind: String,
    /// The name of the broker, service, job or notifier. It is empty where there is none.
    pub subject: String,
    /// Whether money may be at risk, or trading has stopped without anybody's asking.
    pub urgent: bool,
    /// The part of the status page that has the details.
    pub section: String,
    /// What is wrong, in the `Accept-Language` or else in English.
    pub title: String,
    /// What that means, and what to do.
    pub advice: String,
}

/// A quote, and where it came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Quoted {
    /// The prices.
    #[serde(flatten)]
    pub quote: Quote,
    /// The configured name of the broker that gave them, or `last-known`.
    pub source: String,
    /// How old they are.
    pub age_seconds: f64,
    /// False for `last-known`: a price to look at, not to trade on.
    pub tradable: bool,
}

/// An order or a cancel that the broker accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Placed {
    /// The broker's id of the order.
    pub id: Option<String>,
    /// The id of this write in the journal.
    pub journal_id: String,
    /// Where the order stands.
    pub status: OrderStatus,
    /// How the caller came by this answer.
    pub outcome: Outcome,
}

/// A write, as the journal has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JournalEntry {
    /// Its id in the journal.
    pub id: String,
    /// The broker's name.
    pub broker: String,
    /// The service that sent it.
    pub service: Option<String>,
    /// Its `Idempotency-Key`.
    pub key: Option<String>,
    /// The kind of write.
    pub action: Action,
    /// Whether it was taken for an exit, and not an entry.
    pub exit: bool,
    /// What it asks for.
    #[serde(flatten)]
    pub terms: Terms,
    /// The broker's ids of the orders that it amends or cancels.
    pub targets: Vec<String>,
    /// The one order that it amends or cancels, if the journal has it. Listings leave it out.
    pub target: Option<Terms>,
    /// The symbols that a cancel of many orders is confined to.
    pub symbols: Vec<String>,
    /// The broker's ids of the positions that it closes.
    pub positions: Vec<String>,
    /// The client id that it went out with.
    pub client_id: Option<String>,
    /// The broker's id of the order that it created.
    pub order_id: Option<String>,
    /// When it arrived.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// `sending`, `refused`, `rejected`, `failed`, `accepted`, `unknown`, `lapsed`, `not-placed`
    /// or `repeated`.
    pub state: String,
    /// If it is `accepted`, how the broker last showed the order.
    pub order_status: Option<OrderStatus>,
    /// How much had traded by then, if the broker said.
    pub filled: Option<Decimal>,
    /// If it is an exit, what became of it after the broker's answer.
    pub followed: Option<mamori_core::status::ExitState>,
    /// Since when it has been in that state.
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    /// Why it was refused, why it failed, or how its reply was lost.
    pub reason: Option<String>,
    /// How an acceptance is known: by `reply`, by `search` or by `hand`.
    #[schema(value_type = Option<String>)]
    pub known_by: Option<mamori_core::status::KnownBy>,
    /// Whether it may be live while its caller lacks the outcome, which holds up other entries.
    pub unsettled: bool,
    /// What it holds up, while its caller lacks the outcome.
    pub owed: Option<Owed>,
    /// If it is `repeated`, the journal id of the order that it was taken for a retry of.
    pub repeat_of: Option<String>,
    /// Whether it still bears on other orders, or is still searched for.
    pub open: bool,
}

/// One broker's positions, as last known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Positions {
    /// What is held and whether it has a stop. It is null until the positions have been read.
    pub holdings: Option<mamori_core::status::Holdings>,
    /// The exits that failed, or were accepted and have left their position open.
    pub open_exits: Vec<mamori_core::status::OpenExit>,
}

/// What an order asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Terms {
    /// What it trades.
    pub symbol: Option<String>,
    /// The sub-account.
    pub account: Option<String>,
    /// Buying or selling.
    pub side: Option<Side>,
    /// How much.
    pub quantity: Option<Decimal>,
    /// Its size where that is no quantity, such as `$100` or `50%`.
    pub other_size: Option<String>,
    /// Whether it closes all of the position or, with no symbol, all positions.
    pub whole_position: bool,
    /// Its type. A cancel has none, and nor has an amendment unless it moves a stop.
    #[serde(rename = "type")]
    pub order_type: Option<OrderType>,
    /// Its limit, or else its trigger.
    pub price: Option<Decimal>,
    /// The trigger of a stop.
    pub trigger: Option<Decimal>,
}

/// An outcome that the order's caller has not been given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Owed {
    /// When the caller hung up, or was told `unknown`.
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    /// When this ends by itself; nothing while the outcome is unknown.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
    /// Whether other entries on its symbol and side are refused. If not, it only waits to be
    /// given to a caller that sends the same order.
    pub blocks: bool,
    /// Whose orders it bears on, in words: its service and unnamed callers, or else every caller.
    pub whom: String,
}

/// Which of the journal's entries to list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JournalQuery {
    /// This broker's alone.
    pub broker: Option<String>,
    /// Those in these states alone, with commas between them. `rejected` also finds the exits that
    /// were rejected after they were accepted.
    pub state: Option<String>,
    /// Only those that still bear on other orders, or are still searched for.
    pub open: bool,
    /// Those that arrived at or after this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// Those that arrived before this time. For the next page, give the last row's `at`.
    #[param(value_type = Option<String>, format = DateTime)]
    pub before: Option<Timestamp>,
    /// For the next page, the last row's `id`, which tells apart rows of the same time.
    pub before_id: Option<String>,
    /// At most this many: 50 unless given, and up to 1000.
    pub limit: Option<usize>,
}

/// Which incidents to list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct IncidentQuery {
    /// Whether to answer 503 while the store cannot be read, instead of listing what memory has.
    pub complete: bool,
    /// Those that began before this time. For the next page, give the last row's `started_at`.
    #[param(value_type = Option<String>, format = DateTime)]
    pub before: Option<Timestamp>,
    /// For the next page, the last row's `id`, which tells apart rows of the same time.
    pub before_id: Option<String>,
    /// Those that began at or after this time, and those that are not over.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// At most this many: 50 unless given, and up to 1000.
    pub limit: Option<usize>,
}

/// A person's word on an unknown or lapsed order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    /// Whether the broker has it.
    pub placed: bool,
    /// The broker's id for it, if it was placed and that is known.
    pub order_id: Option<String>,
}

/// A request to stop entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Halt {
    /// Whose; every broker's if left out.
    pub broker: Option<String>,
    /// The one service to halt there; all of them if left out.
    pub service: Option<String>,
    /// Why, in at most 200 characters. Refused callers are told.
    pub reason: Option<String>,
}

/// A request to lift a halt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    /// Whose; every broker's if left out.
    pub broker: Option<String>,
    /// The service whose own halt it is. If left out, such halts stay.
    pub service: Option<String>,
}

/// The result of a halt or a resume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Steered {
    /// How the brokers concerned are now.
    pub brokers: BTreeMap<String, BrokerStatus>,
    /// How the services are now.
    pub services: Vec<ServiceStatus>,
    /// The brokers concerned that are in observe mode, where a halt stops nothing.
    pub observing: Vec<String>,
    /// Why the change is not saved yet, if it is not. It holds all the same, until a restart.
    pub unsaved: Option<String>,
}

/// How to start a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// Whether to answer only when the run has ended.
    pub wait: bool,
}

/// Which of a job's runs to list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunsQuery {
    /// At most this many: 50 unless given, and up to 1000.
    pub limit: Option<usize>,
}

/// Which run's output to give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// The run's `due`. If it is left out, the latest run is meant.
    #[param(value_type = Option<String>, format = DateTime)]
    pub due: Option<Timestamp>,
}

/// How the config file differs from what the daemon runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ConfigStatus {
    /// The daemon's config file.
    pub file: String,
    /// The parts that differ. It is empty if the daemon is up to date, or if there is an `error`.
    pub changes: Vec<ConfigChange>,
    /// Why the file cannot be read.
    pub error: Option<String>,
}

/// A reload that was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    /// The daemon's config file.
    pub file: String,
    /// The parts that it changed.
    pub changes: Vec<ConfigChange>,
}

/// One part of the config that differs. It holds no value, since that may be a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ConfigChange {
    /// A key at the top, such as `retry`, or a named section, such as `brokers.us`.
    pub part: String,
    /// How it differs.
    pub change: Change,
}

/// How a part of the config differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// It is new.
    Added,
    /// A value in it is another, or a secret that it refers to.
    Changed,
    /// It is gone.
    Removed,
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The output of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobLog {
    /// The output so far; nothing if this machine has no log of that run.
    pub text: Option<String>,
}

/// A link that logs one browser in to the status page.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct LoginLink {
    /// The link. It works once.
    pub url: String,
    /// The same link at `public_url`, if that is set. Using either spends both.
    pub public_url: Option<String>,
    /// When it stops working.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// The status page's request for a session.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// What follows `#` in a login link.
    pub code: String,
}

/// The status page's credential.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Session {
    /// A bearer token that can see, halt, resume, resolve and release, but neither trade nor run
    /// a job.
    pub token: String,
}

/// A browser that is logged in to the status page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SessionInfo {
    /// What to revoke it by. It cannot be used to log in.
    pub id: String,
    /// What its browser said it runs on: `iPhone`, `iPad`, `Android`, `Windows`, `Mac`, `Linux` or
    /// `other`.
    pub device: String,
    /// When it logged in.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When it was last used, to the hour.
    #[schema(value_type = String, format = DateTime)]
    pub used_at: Timestamp,
    /// When it ends, unless it is used before then.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}
