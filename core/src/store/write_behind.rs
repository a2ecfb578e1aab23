//! Writing in the background, so that a store that fails or hangs stops nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Row, Store, StoreError, Swap};

/// The most rows in one call to the store, so that a backlog never keeps an order waiting long.
const BATCH: usize = 256;
/// The longest wait for one call to the store.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How many unanswered forms of one row are remembered.
const UNANSWERED_LIMIT: usize = 64;

/// Rows that wait to be written: the latest form of each, in the order of their first change.
///
/// Queueing never waits. Its owner calls [`Self::flush`], typically after [`Self::wait_for_work`].
pub struct WriteBehind {
    store: Arc<dyn Store>,
    limit: usize,
    queue: Mutex<Queue>,
    /// Held during a flush, so that an older form of a row never lands after a newer one.
    flushing: tokio::sync::Mutex<()>,
    failing: AtomicBool,
    queued: Notify,
}

/// A swap that was not made, because another writer changed the row first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The latest form that was queued. It is queued no longer.
    pub ours: Row,
    /// What the store has.
    pub theirs: Row,
}

/// A row's kind and id.
type Name = (String, String);

fn name(row: &Row) -> Name {
    (row.kind.clone(), row.index.id.clone())
}

fn fingerprint(row: &Row) -> u64 {
    let mut hasher = DefaultHasher::new();
    (row.revision, &row.body).hash(&mut hasher);
    hasher.finish()
}

struct Entry {
    row: Row,
    /// The revision that the stored row must have, unless a put is among the waiting changes.
    expected: Option<i64>,
    /// Whether the latest change was a swap.
    is_swap: bool,
    /// Its place in the order of writing.
    serial: i64,
    /// Fingerprints of the forms that were sent with no answer. The store may hold one of them.
    unanswered: VecDeque<u64>,
}

impl Entry {
    /// Its priority when the queue is full. The lowest is dropped first.
    fn priority(&self) -> (u8, i64) {
        match (self.row.index.open, &self.row.index.key) {
            // The oldest of these stay, since they may close rows that the store has as open.
            (false, None) => (0, -self.serial),
            (false, Some(_)) => (1, self.serial),
            (true, _) => (2, self.serial),
        }
    }
}

#[derive(Default)]
struct Queue {
    entries: BTreeMap<Name, Entry>,
    by_worth: BTreeSet<((u8, i64), Name)>,
    /// They wait here until a flush ends well, so that one that fails or is dropped loses none.
    conflicts: BTreeMap<Name, Conflict>,
    serial: i64,
    /// How many rows have been dropped since the last flush that ended well.
    dropped: u64,
}

impl Queue {
    fn add(&mut self, row: Row, expected: Option<i64>) {
        let is_swap = expected.is_some();
        self.serial += 1;
        let entry = match self.remove(&name(&row)) {
            Some(old) => Entry { row, expected: old.expected.filter(|_| is_swap), is_swap, ..old },
            None => {
                Entry { row, expected, is_swap, serial: self.serial, unanswered: VecDeque::new() }
            }
        };
        self.by_worth.insert((entry.priority(), name(&entry.row)));
        self.entries.insert(name(&entry.row), entry);
    }

    fn remove(&mut self, name: &Name) -> Option<Entry> {
        let entry = self.entries.remove(name)?;
        self.by_worth.remove(&(entry.priority(), name.clone()));
        Some(entry)
    }

    fn shrink_to(&mut self, limit: usize) {
        while self.entries.len() > limit
            && let Some((_, name)) = self.by_worth.pop_first()
        {
            self.entries.remove(&name);
            self.dropped += 1;
            // A long outage must not fill the log too.
            if self.dropped.is_power_of_two() {
                let ((kind, id), dropped) = (name, self.dropped);
                tracing::error!(kind, id, dropped, "too many rows wait for the store; one is lost");
            }
        }
    }

    fn in_order(&self) -> Vec<&Entry> {
        let mut entries: Vec<_> = self.entries.values().collect();
        entries.sort_by_key(|entry| entry.serial);
        entries
    }

    /// The puts and the swaps to send for these rows.
    fn begin(&mut self, names: impl Iterator<Item = Name>) -> (Vec<Row>, Vec<Swap>) {
        let (mut puts, mut swaps) = (Vec::new(), Vec::new());
        for name in names {
            let Some(Entry { row, expected, unanswered, .. }) = self.entries.get_mut(&name) else {
                continue;
            };
            let Some(expected) = *expected else {
                puts.push(row.clone());
                continue;
            };
            let form = fingerprint(row);
            if !unanswered.contains(&form) {
                unanswered.push_front(form);
                unanswered.truncate(UNANSWERED_LIMIT);
            }
            swaps.push(Swap { row: row.clone(), expected });
        }
        (puts, swaps)
    }

    /// Notes that the store holds `stored`, which we wrote. A later change goes on from there.
    fn written(&mut self, stored: &Row) {
        let name = name(stored);
        let Some(entry) = self.entries.get_mut(&name) else { return };
        if entry.row == *stored {
            self.remove(&name);
        } else {
            entry.expected = entry.is_swap.then_some(stored.revision);
            entry.unanswered.clear();
        }
    }

    /// Notes that `theirs` stood in the way of a swap, and says whether to send the row again.
    fn refused(&mut self, theirs: Row) -> bool {
        let name = name(&theirs);
        let Some(entry) = self.entries.get(&name) else { return false };
        if entry.expected.is_none() {
            return true;
        }
        if entry.unanswered.contains(&fingerprint(&theirs)) {
            self.written(&theirs);
            return true;
        }
        if let Some(Entry { row: ours, .. }) = self.remove(&name) {
            self.conflicts.insert(name, Conflict { ours, theirs });
        }
        false
    }
}

impl WriteBehind {
    /// A buffer of at most `limit` rows. Beyond that it drops, and logs, closed rows without a key
    /// first, then other closed rows, then open ones.
    pub fn new(store: Arc<dyn Store>, limit: usize) -> Self {
        Self {
            store,
            limit,
            queue: Default::default(),
            flushing: Default::default(),
            failing: Default::default(),
            queued: Default::default(),
        }
    }

    /// Queues a row to replace whatever is stored.
    pub fn put(&self, row: Row) {
        self.put_all([row]);
    }

    /// Queues rows in one step. They are written together, unless hundreds are waiting.
    pub fn put_all(&self, rows: impl IntoIterator<Item = Row>) {
        self.change(|queue| rows.into_iter().for_each(|row| queue.add(row, None)));
    }

    /// Queues a swap. If the row is waiting already, the older `expected` stands.
    pub fn swap(&self, Swap { row, expected }: Swap) {
        self.change(|queue| queue.add(row, Some(expected)));
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue.lock();
        change(&mut queue);
        queue.shrink_to(self.limit);
        drop(queue);
        self.queued.notify_waiters();
    }

    /// Takes a row out of the queue. A flush that is under way may still write it.
    pub fn discard(&self, kind: &str, id: &str) {
        self.queue.lock().remove(&(kind.to_owned(), id.to_owned()));
    }

    /// The rows of this kind that the store is not known to have yet, in the order of writing.
    pub fn pending(&self, kind: &str) -> Vec<Row> {
        let queue = self.queue.lock();
        let rows = queue.in_order().into_iter().map(|entry| &entry.row);
        rows.filter(|row| row.kind == kind).cloned().collect()
    }

    /// One of [`Self::pending`].
    pub fn get(&self, kind: &str, id: &str) -> Option<Row> {
        let name = (kind.to_owned(), id.to_owned());
        self.queue.lock().entries.get(&name).map(|entry| entry.row.clone())
    }

    /// Whether a flush would have nothing to write and nothing to report.
    pub fn is_empty(&self) -> bool {
        let queue = self.queue.lock();
        queue.entries.is_empty() && queue.conflicts.is_empty()
    }

    /// Whether the last flush that ran to its end failed.
    pub fn is_failing(&self) -> bool {
        self.failing.load(Ordering::Relaxed)
    }

    /// Waits until it is not empty. After a failed flush that is at once, so pause before a retry.
    pub async fn wait_for_work(&self) {
        loop {
            let queued = self.queued.notified();
            if !self.is_empty() {
                return;
            }
            queued.await;
        }
    }

    /// Writes what was queued before the call, and gives the swaps that were not made.
    ///
    /// If it fails or is dropped, what is left stays queued, and the next flush reports the
    /// conflicts. A swap that was made though its answer was lost is no conflict.
    pub async fn flush(&self) -> Result<Vec<Conflict>, StoreError> {
        let _alone = self.flushing.lock().await;
        let result = self.write_all().await;
        self.failing.store(result.is_err(), Ordering::Relaxed);
        result?;
        let mut queue = self.queue.lock();
        queue.dropped = 0;
        Ok(std::mem::take(&mut queue.conflicts).into_values().collect())
    }

    async fn write_all(&self) -> Result<(), StoreError> {
        let mut left: VecDeque<_> =
            self.queue.lock().in_order().into_iter().map(|entry| name(&entry.row)).collect();
        while !left.is_empty() {
            let (puts, swaps) = self.queue.lock().begin(left.drain(..left.len().min(BATCH)));
            if !puts.is_empty() {
                bounded(self.store.put(puts.clone())).await?;
                let mut queue = self.queue.lock();
                puts.iter().for_each(|row| queue.written(row));
            }
            if !swaps.is_empty() {
                let in_the_way = bounded(self.store.swap(swaps.clone())).await?;
                let mut in_the_way: BTreeMap<_, _> =
                    in_the_way.into_iter().map(|row| (name(&row), row)).collect();
                let mut queue = self.queue.lock();
                for Swap { row, .. } in &swaps {
                    match in_the_way.remove(&name(row)) {
                        None => queue.written(row),
                        Some(theirs) => left.extend(queue.refused(theirs).then(|| name(row))),
                    }
                }
            }
        }
        Ok(())
    }
}

/// Turns a call to a store that hangs or panics into an error.
pub async fn bounded<T>(
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    match tokio::time::timeout(CALL_TIMEOUT, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(Ok(result)) => result,
        _ => Err(StoreError("the store did not answer".to_owned())),
    }
}
