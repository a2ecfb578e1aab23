//! The calls to the store that a request waits for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mamori_machine::orders::{Claimed, Event, OrderState, RequestId, StoredOrder};
use mamori_model::{Hazard, Refusal};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::rows::{by_key, by_order_id, key_column};
use super::send::Outgoing;
use crate::guarded::Inner;
use crate::store::{Claim, Document, Query, Row, StoreError, bounded, readable};

/// A store is given this long before it is called down, however little time an entry has left.
const SHORTEST_STORE_TIMEOUT: Duration = Duration::from_secs(1);

impl Inner {
    pub(super) async fn claim(
        self: &Arc<Self>,
        request: RequestId,
        order: &StoredOrder,
        yielding: Option<String>,
        write: Option<Arc<Outgoing>>,
    ) {
        let entry = write.clone().filter(|_| !order.is_exit());
        let claimed = match self.store_permit(entry.as_deref()).await {
            Err(refusal) => Claimed::Failed(refusal),
            Ok(_permit) => {
                let holder = self.use_store(entry.as_deref(), self.insert(order, yielding)).await;
                match holder.or_else(|| self.unsaved_holder(order.columns().key).map(Some)) {
                    None => Claimed::Failed(Refusal::SafeState(Hazard::Journal)),
                    Some(Some(holder)) if holder.index.id != order.columns().id => {
                        let id = holder.index.id.clone();
                        self.take_in_holder(holder).await;
                        Claimed::HeldBy(id)
                    }
                    Some(_) => Claimed::Won,
                }
            }
        };
        // The claim has read the other daemons' halts too. An entry meets them when it is sent.
        let exit = write.filter(|_| order.is_exit() && self.orders.rules.shared);
        let hazard = exit.and_then(|exit| self.hazard_for_write(&exit.watch));
        let news = hazard.map(|hazard| Event::Loaded(request, Some(hazard)));
        self.feed(news.into_iter().chain([Event::Claimed(request, claimed)]));
    }

    /// Inserts a record, and gives the row that stood in its way.
    async fn insert(
        self: &Arc<Self>,
        order: &StoredOrder,
        yielding: Option<String>,
    ) -> Result<Option<Row>, StoreError> {
        let claim = Claim { row: order.to_row()?, yielding, feed: self.feed_of_changes() };
        let claimed = self.journal.store.claim(claim).await?;
        self.take_in_changes(claimed.changes);
        Ok(claimed.holder)
    }

    /// `entry` is the write, if it is an entry and so takes its turn at the store.
    pub(super) async fn load(
        self: &Arc<Self>,
        request: RequestId,
        key: Option<String>,
        order_id: Option<String>,
        entry: Option<Arc<Outgoing>>,
    ) {
        let list = async |query: Option<Query>| match query {
            Some(query) => self.journal.store.list(StoredOrder::KIND, query).await,
            None => Ok(Vec::new()),
        };
        let holder = list(key.as_deref().map(|key| by_key(&self.name, key)));
        let creator = list(order_id.map(|id| by_order_id(&self.name, &id)));
        // They are asked together, so that they cost one round trip.
        let all = async { tokio::try_join!(self.read_changes(), holder, creator) };
        if let Ok(_permit) = self.store_permit(entry.as_deref()).await {
            let ((), mut holder, creator) =
                self.use_store(entry.as_deref(), all).await.unwrap_or_default();
            self.take_in(creator);
            if let Some(holder) = holder.pop().or_else(|| self.unsaved_holder(key.as_deref())) {
                self.take_in_holder(holder).await;
            }
        }
        let write = self.orders.state.lock().waiters.get(&request).map(|it| it.write.clone());
        let hazard = write.map_or_else(|| self.hazard(), |it| self.hazard_for_write(&it.watch));
        self.feed([Event::Loaded(request, hazard)]);
    }

    /// The order may be that of the record which the holder repeated. Or it may have turned up under
    /// the wish's first record, after that gave up the key.
    async fn take_in_holder(self: &Arc<Self>, holder: Row) {
        let unplaced =
            readable::<StoredOrder>([&holder]).pop().filter(|it| it.state().receipt().is_none());
        let mut others = BTreeSet::from_iter(unplaced.as_ref().map(|it| it.columns().wish));
        if let Some(OrderState::Repeated { of }) = unplaced.as_ref().map(StoredOrder::state) {
            others.insert(of);
        }
        others.remove(&*holder.index.id);
        let mut rows = Vec::new();
        for id in others {
            let list = self.journal.store.list(StoredOrder::KIND, Query::id(id));
            rows.extend(self.use_store(None, list).await.unwrap_or_default());
        }
        rows.push(holder);
        self.take_in(rows);
    }

    /// While the store is down, a record that memory has let go may still wait to be saved.
    fn unsaved_holder(&self, key: Option<&str>) -> Option<Row> {
        let key = Some(key_column(key.filter(|_| self.journal.has_failed_for(&self.name))?));
        let forgotten = |row: &Row| self.orders.ask(|orders| !orders.knows(&row.index.id));
        let unsaved = self.orders.unsaved.pending(StoredOrder::KIND);
        unsaved.into_iter().rfind(|row| row.index.key == key && forgotten(row))
    }

    /// Entries take turns at a shared store, so that a burst of them neither keeps an exit from the
    /// journal nor makes a busy database look dead.
    async fn store_permit(
        &self,
        entry: Option<&Outgoing>,
    ) -> Result<Option<SemaphorePermit<'_>>, Refusal> {
        let Some(entry) = entry.filter(|_| self.orders.rules.shared) else { return Ok(None) };
        let send_by = entry.waited.started() + self.settings().orders.send_within;
        let permit = timeout_at(send_by, self.journal.store_permits.acquire()).await;
        permit.map(Result::ok).map_err(|_| Refusal::TooLate)
    }

    /// Makes a call, unless the store is known to be down. `None` if it is, or turns out to be.
    pub(super) async fn use_store<T>(
        &self,
        entry: Option<&Outgoing>,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Option<T> {
        if self.journal.has_failed_for(&self.name) || !self.orders.is_restored() {
            return None;
        }
        let (now, limit) = (Instant::now(), self.settings().orders.send_within);
        let until = entry.map_or(now, |entry| entry.waited.started()) + limit;
        let silent = |_| Err(StoreError("the store did not answer in time".to_owned()));
        let result = timeout_at(until.max(now + SHORTEST_STORE_TIMEOUT), bounded(call)).await;
        result.unwrap_or_else(silent).inspect_err(|error| self.store_failed(error)).ok()
    }
}
