//! A store that takes time, fails, loses its answers, and loses what a kill catches on the way.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori::async_trait;
use mamori::store::{
    Changes, Claim, Claimed, Feed, MemoryStore, Query, Row, Store, StoreError, Swap,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::PlantedBug;
use crate::disk::StoreFault;
use crate::history::{Fault, Span};
use crate::world::World;

/// Counts down, and gives what was waiting when the count runs out.
fn count_down<T>(countdown: &Mutex<Option<(u64, T)>>) -> Option<T> {
    let due = |(left, _): &mut (u64, T)| left.checked_sub(1).map(|less| *left = less).is_none();
    countdown.lock().take_if(due).map(|(_, what)| what)
}

/// One daemon's connection to the store.
pub struct Connection {
    world: Arc<World>,
    rows: Arc<MemoryStore>,
    life: CancellationToken,
    queue: Arc<tokio::sync::Mutex<()>>,
}

impl Connection {
    pub fn new(world: Arc<World>, life: CancellationToken) -> Self {
        let rows = match world.has_bug(PlantedBug::RestartForgets) {
            true => Arc::default(),
            false => world.disk.rows.clone(),
        };
        Self { world, rows, life, queue: Arc::default() }
    }

    /// As [`Store`] requires, calls take effect in order, even if their callers have gone.
    async fn call<T, F>(&self, work: impl FnOnce(Arc<MemoryStore>) -> F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let Self { world, life, queue, .. } = self;
        let (world, life, queue) = (world.clone(), life.clone(), queue.clone());
        if life.is_cancelled() {
            return pending().await;
        }
        let fault = world.disk.lasting.lock().or_else(|| count_down(&world.disk.once));
        let fault = fault.filter(|_| !world.has_bug(PlantedBug::StoreFailureGoesUnseen));
        let slow = matches!(fault, Some(StoreFault::Slow | StoreFault::Locked));
        let takes = world.dice.time(if slow { &[0.5, 4.0] } else { &[0.001, 0.001, 0.01] });
        let done = Instant::now() + takes;
        if fault.is_some() {
            let span = Span::moment(world.now()).extended(takes + Duration::from_millis(1));
            world.history.lock().faults.push((span, Fault::StoreCall));
        }
        let work = work(self.rows.clone());
        let task = tokio::spawn(async move {
            let _first_in_line = queue.lock().await;
            sleep_until(done).await;
            let survives = || {
                if !life.is_cancelled() && count_down(&world.disk.kill_after).is_some() {
                    life.cancel();
                }
                (!life.is_cancelled()).then_some(())
            };
            let failure = || Err(StoreError("the disk failed".to_owned()));
            survives()?;
            let result = match fault {
                Some(StoreFault::Failing | StoreFault::Locked) => failure(),
                Some(StoreFault::Unanswered) => work.await.and_then(|_| failure()),
                Some(StoreFault::Slow) | None => work.await,
            };
            survives().map(|()| result)
        });
        match task.await {
            Ok(Some(result)) => result,
            _ => pending().await,
        }
    }
}

#[async_trait]
impl Store for Connection {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        self.call(async move |rows| rows.claim(claim).await).await
    }

    async fn put(&self, new: Vec<Row>) -> Result<(), StoreError> {
        self.call(async move |rows| rows.put(new).await).await
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>, StoreError> {
        self.call(async move |rows| rows.swap(swaps).await).await
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError> {
        let kind = kind.to_owned();
        self.call(async move |rows| rows.list(&kind, query).await).await
    }

    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError> {
        self.call(async move |rows| rows.prune(before).await).await
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        self.call(async move |rows| rows.kinds().await).await
    }

    async fn changes(&self, feed: Feed) -> Result<Changes, StoreError> {
        if !self.is_shared() {
            return Ok(Changes::default());
        }
        self.call(async move |rows| rows.changes(feed).await).await
    }

    async fn cursor(&self) -> Result<i64, StoreError> {
        if !self.is_shared() {
            return Ok(0);
        }
        self.call(async move |rows| rows.cursor().await).await
    }

    async fn now(&self) -> Result<Option<Timestamp>, StoreError> {
        if !self.is_shared() {
            return Ok(None);
        }
        let clock = self.world.time.clock.clone();
        self.call(async move |_| Ok(Some(clock.now()))).await
    }

    fn is_shared(&self) -> bool {
        self.rows.is_shared()
    }
}
