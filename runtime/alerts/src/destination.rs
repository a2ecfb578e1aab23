//! A place that notices go to, and how it is doing.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use mamori_core::config::{ConfigError, Section, suggest};
use mamori_core::notice::{Kind, Topic, Undelivered};
use mamori_core::{Context, Notice, Notifier, NotifierPlugin};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

/// The longest that a notifier may take over one notice.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// The words of the `notices` key.
const CHOICES: [(&str, Kind); 5] = [
    ("outages", Kind::Outages),
    ("urgent", Kind::Urgent),
    ("jobs", Kind::Jobs),
    ("daemon", Kind::Daemon),
    ("orders", Kind::Orders),
];

/// A notifier with its name, and the kinds of notice that it gets.
#[derive(Clone)]
pub struct Destination {
    name: String,
    notifier: Arc<dyn Notifier>,
    kinds: BTreeSet<Kind>,
}

/// A notifier panicked.
pub(crate) struct Panicked;

impl Destination {
    /// A destination for every kind of notice but orders placed.
    pub fn new(name: impl Into<String>, notifier: Arc<dyn Notifier>) -> Self {
        let kinds = [Kind::Outages, Kind::Urgent, Kind::Jobs, Kind::Daemon].into();
        Self { name: name.into(), notifier, kinds }
    }

    /// Builds a `[notifiers.NAME]` section: its `kind`, its `notices` and its plugin's own keys.
    pub fn build(
        name: impl Into<String>,
        mut section: Section,
        context: &Context,
    ) -> Result<Self, ConfigError> {
        let plugin = NotifierPlugin::named_in(&mut section)?;
        let words = section.take::<Vec<String>>("notices")?;
        let destination = Self::new(name, (plugin.build)(&section, context)?);
        match words.as_deref().map(kinds_named) {
            None => Ok(destination),
            Some(Ok(kinds)) => Ok(destination.only(kinds)),
            Some(Err(problem)) => Err(section.error("notices", problem)),
        }
    }

    /// The same destination for these kinds alone.
    pub fn only(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self { kinds: kinds.into_iter().collect(), ..self }
    }

    /// Its name in the config.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sends a test notice, once and at once.
    pub async fn test(&self, context: &Context) -> Result<(), Undelivered> {
        let sent = self.send(&Notice::new(Topic::Test, context)).await;
        sent.unwrap_or_else(|Panicked| Err(Undelivered::Rejected(Panicked::REASON.into())))
            .map(drop)
    }

    pub(crate) fn has_notifier_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.notifier, &other.notifier)
    }

    pub(crate) fn wants(&self, kind: Kind) -> bool {
        kind == Kind::Delivery || self.kinds.contains(&kind)
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.kinds.iter().copied()
    }

    pub(crate) async fn send(&self, notice: &Notice) -> Attempt {
        let sending = AssertUnwindSafe(async { self.notifier.send(notice).await }).catch_unwind();
        match timeout(SEND_TIMEOUT, sending).await {
            Ok(sent) => sent.map_err(|_| Panicked),
            Err(_) => Ok(Err(Undelivered::retry("the notifier did not finish within 30 seconds"))),
        }
    }
}

/// How one try to send a notice ended.
pub(crate) type Attempt = Result<Result<Duration, Undelivered>, Panicked>;

impl Panicked {
    pub const REASON: &str = "the notifier panicked";
}

fn kinds_named(words: &[String]) -> Result<Vec<Kind>, String> {
    let known = CHOICES.map(|(word, _)| word);
    if words.is_empty() {
        return Err(format!("it is empty; remove it, or choose from `{}`", known.join("`, `")));
    }
    let kind_named = |word: &String| {
        let choice = CHOICES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
        let unknown = || format!("unknown value \"{word}\"; {}", suggest(word, &known));
        choice.map(|&(_, kind)| kind).ok_or_else(unknown)
    };
    words.iter().map(kind_named).collect()
}

/// How a destination is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DestinationStatus {
    /// Its name in the config.
    pub name: String,
    /// Whether notices reach it.
    pub state: DestinationState,
    /// How many notices wait in its outbox.
    pub waiting: usize,
    /// Why the last try failed, if it did.
    pub error: Option<String>,
    /// When it last took a notice, since the daemon started.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub delivered_at: Option<Timestamp>,
}

/// Whether notices reach a destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum DestinationState {
    /// No try has failed since its last success.
    #[default]
    Working,
    /// The last try failed.
    Failing,
    /// It is gone, or has taken nothing for a long time. It needs a person.
    Dead,
}

impl std::fmt::Display for DestinationState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
