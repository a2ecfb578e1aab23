//! Keeps back the notice of a rejected exit until it is known to matter.
//!
//! Bots meet two such rejections on any healthy day: a sale just after the cancel of the stop that
//! held its shares, which works a moment later, and a sale of what a stop has just closed. Neither
//! should wake anybody, least of all to close the position a second time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori_core::notice::{Notice, OrderNote, Topic};
use mamori_core::status::Holdings;
use mamori_core::store::{Document, Index};
use mamori_core::{Action, Cause};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::fold::retries;
use crate::moment::Moment;
use crate::store::Batch;

/// How long the bot has to try again, and mamori to read the positions.
const GRACE: Duration = Duration::from_secs(15);
/// How long a position that seems to be gone has to show up in a list that lags.
const WATCHED_FOR: Duration = Duration::from_mins(3);
/// Past this many waiting notices, new ones go at once.
const MOST_WAITING: usize = 1000;
/// The most symbols that are remembered of one broker.
const MOST_SYMBOLS: usize = 4096;

#[derive(Default)]
pub(crate) struct Rejections {
    waiting: Vec<Waiting>,
    /// By broker.
    accounts: BTreeMap<String, Account>,
}

struct Waiting {
    notice: Notice,
    since: Moment,
    /// Its grace is over, and it waits only because its position seems to be gone.
    watched: bool,
}

/// What a broker's lists of positions have shown.
struct Account {
    latest: Holdings,
    /// An order may spell its symbol as no list does, so only one that was listed can be gone.
    ever_held: BTreeSet<String>,
}

/// A notice that waits, as the store has it, so that a crash does not lose it.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRejection {
    pub notice: Notice,
    open: bool,
}

impl StoredRejection {
    pub fn ended(notice: &Notice) -> Self {
        Self { notice: notice.clone(), open: false }
    }
}

impl Document for StoredRejection {
    const KIND: &'static str = "rejected-exit";

    fn index(&self) -> Index {
        let Self { notice, open } = self;
        Index { id: notice.id.clone(), at: notice.at, open: *open, ..Index::default() }
    }
}

impl Rejections {
    /// Keeps the notice of a rejected close or stop, and gives any other back.
    pub fn add(&mut self, notice: Notice, now: Moment, batch: &mut Batch) -> Option<Notice> {
        let is_rejection = matches!(&notice.topic, Topic::ExitFailed { order, error }
            if order.action == Action::Place && error.cause == Some(Cause::Rejected));
        if !is_rejection || self.waiting.len() >= MOST_WAITING {
            return Some(notice);
        }
        let notice = notice.cleaned();
        batch.add(&StoredRejection { notice: notice.clone(), open: true });
        self.waiting.push(Waiting { notice, since: now, watched: false });
        None
    }

    /// Forgets the rejections that this accepted order makes up for.
    pub fn accepted(&mut self, order: &OrderNote, batch: &mut Batch) {
        let is_over = |waiting: &mut Waiting| {
            waiting.notice.topic.order().is_some_and(|first| {
                // A position that shows up after this entry is a new one.
                let reopens = waiting.watched && !order.exit && order.symbol == first.symbol;
                first.broker == order.broker && (retries(order, first) || reopens)
            })
        };
        for waiting in self.waiting.extract_if(.., is_over) {
            batch.add(&StoredRejection::ended(&waiting.notice));
        }
    }

    /// Takes in a broker's positions, and says whether a notice waits that they may decide.
    pub fn positions(&mut self, broker: &str, holdings: &Holdings) -> bool {
        let known = self.accounts.remove(broker).map(|account| account.ever_held);
        let mut ever_held = known.filter(|it| it.len() < MOST_SYMBOLS).unwrap_or_default();
        ever_held.extend(holdings.positions.iter().map(|held| held.symbol.clone()));
        self.accounts.insert(broker.to_owned(), Account { latest: holdings.clone(), ever_held });
        !self.waiting.is_empty()
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let due = |it: &Waiting| it.since.plus(if it.watched { WATCHED_FOR } else { GRACE });
        self.waiting.iter().map(due).min()
    }

    /// Takes the notices that are to be told `now`.
    pub fn take_due(&mut self, now: Moment, batch: &mut Batch) -> Vec<Notice> {
        self.take(now, false, batch)
    }

    /// Takes every notice that may matter, because the daemon is stopping.
    pub fn take_all(&mut self, now: Moment, batch: &mut Batch) -> Vec<Notice> {
        self.take(now, true, batch)
    }

    fn take(&mut self, now: Moment, stopping: bool, batch: &mut Batch) -> Vec<Notice> {
        let mut due = Vec::new();
        for mut waiting in std::mem::take(&mut self.waiting) {
            let age = now.since(waiting.since);
            let without = self.list_without_position(&waiting.notice);
            waiting.watched = age >= GRACE;
            let waits = !waiting.watched || (without.is_some() && age < WATCHED_FOR);
            if waits && !stopping {
                self.waiting.push(waiting);
                continue;
            }
            batch.add(&StoredRejection::ended(&waiting.notice));
            if without.is_none_or(|list| list.at < waiting.since.wall) {
                due.push(waiting.notice);
            }
        }
        due
    }

    /// The latest list of positions, if the one that this exit was for has left it.
    fn list_without_position(&self, notice: &Notice) -> Option<&Holdings> {
        let order = notice.topic.order()?;
        let (account, symbol) = (self.accounts.get(&order.broker)?, order.symbol.as_ref()?);
        let is_held = account.latest.positions.iter().any(|held| held.symbol == *symbol);
        (account.ever_held.contains(symbol) && !is_held).then_some(&account.latest)
    }
}
