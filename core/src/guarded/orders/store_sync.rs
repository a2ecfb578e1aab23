//! Keeping memory and the store in step: after a start, after an outage, and between daemons.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mamori_machine::orders::{ASLEEP, Event, LONGEST_LAG, OrderState, StoredOrder};
use tokio::time::{sleep, timeout};

use super::halt::{Halt, Halts, SERVICE_HALT};
use crate::clock::before;
use crate::guarded::Inner;
use crate::notice::{Reason, Topic};
use crate::store::{
    Changes, Conflict, Document, Feed, Query, Row, StoreError, Swap, bounded, readable,
};
use crate::{event, lease};

/// An outcome is saved as given only after its reply has had time to leave. A crash before that
/// costs a search; the other way round it could cost a second order.
const FLUSH_DELAY: Duration = Duration::from_millis(1);
const LOCAL_RENEWAL: Duration = Duration::from_secs(30);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// After an outage of a shared store, the others need time to renew before they are judged dead.
const GRACE_AFTER_OUTAGE: Duration = Duration::from_secs(10);
/// How many of the latest orders a start looks through for what the last run left unsaved or untold.
const LATEST_RESTORED: usize = 200;

impl Inner {
    pub(super) fn save(&self, order: &StoredOrder, expected: i64, moved: bool) {
        if moved && *order.state() != OrderState::Sending {
            let (columns, intent) = (order.columns(), order.intent());
            tracing::info!(
                broker = columns.broker,
                id = columns.id,
                service = order.service(),
                action = ?intent.action,
                symbol = intent.symbol,
                order_id = columns.order_id,
                reason = order.state().reason(),
                "order {}", columns.state,
            );
        }
        if moved && matches!(order.state(), OrderState::Accepted { .. } | OrderState::Unknown(_)) {
            self.note_write(order.intent(), order.columns().order_id);
        }
        let is_rejected =
            matches!(order.state(), OrderState::Failed(fault) if fault.is_rejection());
        if moved && is_rejected && order.is_exit() {
            self.note_rejected_exit();
        }
        if moved {
            self.note_failure(order);
        }
        match order.to_row() {
            Ok(row) => self.orders.unsaved.swap(Swap { row, expected }),
            Err(error) => tracing::error!(%error, "an order cannot be stored"),
        }
    }

    /// Queues something that no order waits for, to be saved with the orders.
    pub(in crate::guarded) fn save_later<D: Document>(&self, document: &D) {
        match document.to_row() {
            Ok(row) => self.orders.unsaved.put(row),
            Err(error) => tracing::error!(%error, kind = D::KIND, "a row cannot be stored"),
        }
    }

    pub(super) fn store_failed(&self, error: &StoreError) {
        self.journal.failed(&self.name, error);
        self.orders.store_failed.notify_waiters();
    }

    /// Saves what has changed. While the store is down, `sync_loop` does that as soon as it can.
    pub(in crate::guarded) async fn flush_unless_failing(self: &Arc<Self>) {
        if !self.journal.has_failed_for(&self.name) {
            let _ = self.flush().await;
        }
    }

    pub(in crate::guarded) async fn flush(self: &Arc<Self>) -> Result<(), StoreError> {
        let saved = async {
            self.orders.halt.save().await?;
            let conflicts = self.orders.unsaved.flush().await?;
            conflicts.into_iter().for_each(|conflict| self.take_in_conflict(conflict));
            Ok(())
        };
        saved.await.inspect_err(|error| self.store_failed(error))
    }

    fn take_in_conflict(self: &Arc<Self>, Conflict { ours, theirs }: Conflict) {
        match (StoredOrder::from_row(&ours), StoredOrder::from_row(&theirs)) {
            (Ok(ours), Ok(theirs)) => {
                self.feed([Event::Conflict { ours: Box::new(ours), theirs: Box::new(theirs) }]);
            }
            // A row that cannot be read has nothing to add.
            _ => self.orders.unsaved.swap(Swap { row: ours, expected: theirs.revision }),
        }
    }

    /// Gives the machine stored records. One that cannot be read is logged, and stops nothing else.
    pub(super) fn take_in(self: &Arc<Self>, rows: Vec<Row>) {
        // What waits to be saved is newer than the row that it is to replace.
        let newest = |row: Row| self.orders.unsaved.get(&row.kind, &row.index.id).unwrap_or(row);
        let rows: Vec<_> = rows.into_iter().map(newest).collect();
        if !rows.is_empty() {
            self.feed([Event::Stored(readable(&rows))]);
        }
    }

    pub(super) fn feed_of_changes(&self) -> Option<Feed> {
        (self.orders.rules.shared && self.orders.is_restored()).then(|| Feed {
            kinds: &[StoredOrder::KIND, Halt::KIND, SERVICE_HALT],
            owner: self.name.to_string(),
            after: self.orders.cursor.load(Ordering::Acquire),
        })
    }

    pub(in crate::guarded) async fn read_changes(self: &Arc<Self>) -> Result<(), StoreError> {
        if let Some(feed) = self.feed_of_changes() {
            self.take_in_changes(bounded(self.journal.store.changes(feed)).await?);
        }
        Ok(())
    }

    pub(super) fn take_in_changes(self: &Arc<Self>, Changes { rows, cursor }: Changes) {
        let (halts, orders): (Vec<_>, Vec<_>) = rows.iter().partition(|row| Halts::owns(row));
        halts.into_iter().for_each(|row| self.orders.halt.take_in(row));
        let theirs: Vec<StoredOrder> =
            readable(orders.into_iter().filter(|row| !self.orders.rules.wrote(row.revision)));
        if !theirs.is_empty() {
            theirs.iter().for_each(|order| self.note_failure(order));
            theirs.iter().for_each(|order| self.note_others_write(order));
            theirs.iter().for_each(|order| self.tell_feeds_of_others_write(order));
            self.feed([Event::Stored(theirs)]);
        }
        if self.orders.rules.shared {
            self.feed([Event::CaughtUp]);
        }
        self.orders.cursor.fetch_max(cursor, Ordering::AcqRel);
    }

    /// Reads the halts and the open records, once.
    async fn restore(self: &Arc<Self>) -> Result<(), StoreError> {
        let store = &self.journal.store;
        let cursor = store.cursor().await?;
        let halt = self.orders.halt.stored(&self.name).await?;
        let latest = Query { limit: Some(LATEST_RESTORED), ..Query::owner(&self.name) };
        let latest: Vec<StoredOrder> = store.load(latest).await?;
        let open =
            store.list(StoredOrder::KIND, Query { open: true, ..Query::owner(&self.name) }).await?;
        halt.iter().for_each(|row| self.orders.halt.take_in(row));
        self.take_in(open);
        // The positions may not show the last run's last orders yet, and a key may come again while
        // the store is down.
        let recently = before(self.clock.now(), LONGEST_LAG);
        let is_wanted = |order: &&StoredOrder| {
            let (columns, state) = (order.columns(), order.state());
            let is_answer =
                state.receipt().is_some() || matches!(state, OrderState::Repeated { .. });
            !columns.open && is_answer && (columns.at >= recently || columns.key.is_some())
        };
        self.take_in(latest.iter().filter(is_wanted).filter_map(|it| it.to_row().ok()).collect());
        self.restore_failures(&latest).await?;
        self.recall_failed_exits(latest.into_iter().rev());
        self.orders.cursor.store(cursor, Ordering::Release);
        self.orders.restored.store(true, Ordering::Release);
        Ok(())
    }

    /// Shows the observer this daemon's stored exits that failed and have not been made up for.
    fn recall_failed_exits(&self, stored: impl Iterator<Item = StoredOrder>) {
        let (open, now) = (self.failed_exits(), self.now());
        for stored in stored.filter(|it| open.iter().any(|exit| exit.id == it.columns().id)) {
            let error = match stored.state() {
                OrderState::Failed(fault) => Reason::of_fault(fault, &self.capabilities()),
                OrderState::Refused(refusal) => Reason::of_refusal(refusal),
                _ => continue,
            };
            let topic = Topic::ExitFailed { order: stored.note(now), error };
            let record = self.orders.ask(|orders| orders.view_stored(stored, now));
            if self.orders.rules.is_ours(&record.daemon) {
                self.observer.observe(event::Event::FailedEarlier { topic, at: record.since });
            }
        }
    }

    /// Proves that the store can be written, and brings memory and the store level.
    pub(in crate::guarded) async fn sync_once(self: &Arc<Self>) {
        let sync = async {
            // A file that is locked or full can still be read, and exits must meet its records.
            if !self.orders.is_restored() && !self.orders.rules.shared {
                bounded(self.restore()).await?;
            }
            bounded(self.journal.renew(self.clock.now())).await?;
            match self.orders.is_restored() {
                true => self.read_changes().await?,
                false => bounded(self.restore()).await?,
            }
            self.flush().await
        };
        match sync.await {
            Ok(()) => self.journal.works(&self.name),
            Err(error) => self.store_failed(&error),
        }
    }

    pub(in crate::guarded) async fn sync_loop(self: Arc<Self>) {
        let shared = self.orders.rules.shared;
        let mut working = self.clock.stopwatch();
        loop {
            let failed = self.orders.store_failed.notified();
            if !self.journal.has_failed_for(&self.name) {
                let _ = timeout(if shared { lease::RENEWAL } else { LOCAL_RENEWAL }, failed).await;
            }
            if self.journal.has_failed_for(&self.name) {
                sleep(RETRY_EVERY).await;
                working = self.clock.stopwatch();
            }
            self.sync_once().await;
            // The others may have slept too, as on one host.
            if working.suspended() > ASLEEP {
                working = self.clock.stopwatch();
            }
            if shared && working.elapsed() >= GRACE_AFTER_OUTAGE {
                let _ = bounded(self.take_over()).await;
            }
        }
    }

    pub(in crate::guarded) async fn save_loop(self: Arc<Self>) {
        loop {
            self.orders.unsaved.wait_for_work().await;
            let failing = self.journal.has_failed_for(&self.name);
            sleep(if failing { RETRY_EVERY } else { FLUSH_DELAY }).await;
            self.flush_unless_failing().await;
        }
    }

    /// Takes on the open records of daemons that have died.
    async fn take_over(self: &Arc<Self>) -> Result<(), StoreError> {
        for daemon in self.orders.ask(|orders| orders.other_daemons()) {
            if self.journal.is_dead(&daemon, self.clock.now()).await? {
                tracing::warn!(broker = %self.name, from = daemon, "taking over a daemon's orders");
                self.read_changes().await?;
                self.feed([Event::OwnerDied(daemon)]);
            }
        }
        Ok(())
    }
}
