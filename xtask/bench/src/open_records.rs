//! What an order and a restart cost while few records are open, and while very many are.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use mamori::config::Section;
use mamori::store::{Changes, Claim, Claimed, Feed, Query, Row, Store, StoreError, Swap};
use mamori::{
    Caller, Clock, Config, Context, Effect, Mamori, OrderRequest, Plan, Side, async_trait,
};
use mamori_store::Location;
use mamori_testkit::Simulation;
use tokio::time::sleep;

use crate::postgres::Server;
use crate::report::Target::AtMost;
use crate::report::{heading, judge, row};
use crate::timing::{Samples, latencies};
use crate::upstream::alpaca;

const SIZES: [usize; 2] = [10, 10_000];
/// The orders whose rows and bytes are counted.
const COUNTED: usize = 100;
/// Long enough for what is written behind an order to be written.
const SETTLE: Duration = Duration::from_millis(20);

pub async fn run() -> Result<()> {
    let folder = crate::scratch()?;
    measure("SQLite", |name| Ok(Location::Sqlite(folder.path().join(name)))).await?;
    let server = Server::start()?;
    measure("PostgreSQL", |name| server.database(name)).await
}

async fn measure(title: &str, locate: impl Fn(&str) -> Result<Location>) -> Result<()> {
    let few = Rig::new(mamori_store::open(&locate("few")?), SIZES[0]).await?;
    let many = Rig::new(mamori_store::open(&locate("many")?), SIZES[1]).await?;
    heading(&format!("{title}, with this many records open"), ["10", "10,000"]);
    row("a restart, ms", [few.restart_time().await?, many.restart_time().await?]);

    let (with_few, with_many) = (few.start(false).await?, many.start(false).await?);
    let (mut among_few, mut among_many) =
        (async || few.order(&with_few).await, async || many.order(&with_many).await);
    let times = latencies(10, 50, [&mut among_few, &mut among_many]).await?;
    let times = times.map(|samples| samples.median());
    row("an order with a key, µs", times);
    let costs = [few.cost(&with_few).await?, many.cost(&with_many).await?];
    row("its rows, read and written", costs.map(|cost| cost.rows as f64 / COUNTED as f64));
    row("its bytes, read and written", costs.map(|cost| cost.bytes as f64 / COUNTED as f64));
    judge("an order's time, many to few", times[1] / times[0], AtMost(2.0));
    judge("its bytes, many to few", costs[1].bytes as f64 / costs[0].bytes as f64, AtMost(1.1));
    with_few.shut_down().await;
    with_many.shut_down().await;
    Ok(())
}

/// A store with some records open, and a broker in this process.
struct Rig {
    store: Arc<Metered>,
    open: usize,
    clock: Clock,
    broker: Simulation,
    /// Makes each key and each run's ids new.
    serial: AtomicUsize,
}

impl Rig {
    /// The records are copies of one entry, each for a symbol of its own, which `once_per_day`
    /// keeps open.
    async fn new(store: Arc<dyn Store>, open: usize) -> Result<Self> {
        let clock = Clock::starting_at(alpaca()?.trading_time);
        let broker = alpaca()?.start(clock.clone());
        let store = Arc::new(Metered { store, traffic: Mutex::default() });
        let rig = Self { store, open, clock, broker, serial: AtomicUsize::new(0) };
        let mamori = rig.start(true).await?;
        let entry = OrderRequest::market(Effect::Open, Side::Buy, "MSFT", 1);
        mamori.brokers[0].place(&Caller::default(), entry).await?;
        mamori.shut_down().await;

        let original = rig.open_rows().await?.pop().context("the entry was not kept open")?;
        let copy = |number| {
            let mut copy = original.clone();
            copy.index.id = format!("m{number:019x}");
            copy.index.key = None;
            copy.index.reference = Some(format!("{number:036x}"));
            copy.body = copy.body.replace(&original.index.id, &copy.index.id);
            copy.body = copy.body.replace("MSFT", &format!("S{number}"));
            for (old, new) in original.index.reference.iter().zip(&copy.index.reference) {
                copy.body = copy.body.replace(old, new);
            }
            copy
        };
        for batch in (1..open).map(copy).collect::<Vec<_>>().chunks(250) {
            rig.store.put(batch.to_vec()).await?;
        }
        Ok(rig)
    }

    async fn open_rows(&self) -> Result<Vec<Row>> {
        Ok(self.store.list("order", Query { open: true, ..Query::default() }).await?)
    }

    async fn start(&self, once_per_day: bool) -> Result<Mamori> {
        let config = format!(
            "orders.once_per_day = {once_per_day}\n[brokers.us]\nrate_limit = 'off'\n{}",
            alpaca()?.section("127.0.0.1:1")
        );
        let seed = self.serial.fetch_add(1, Relaxed) as u64;
        let context = Context::simulated(Arc::new(self.broker.clone()), self.clock.clone(), seed);
        let plan = Plan::new(&Config::new(Section::from_toml(&config)?)?, context)?;
        Ok(Mamori::start(plan, self.store.clone(), None).await)
    }

    async fn order(&self, mamori: &Mamori) -> Result<()> {
        let caller =
            Caller::default().with_key(format!("{:09}", self.serial.fetch_add(1, Relaxed)));
        let entry = OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 1);
        Ok(mamori.brokers[0].place(&caller, entry).await.map(drop)?)
    }

    /// The median milliseconds from a start to the answer of the first order.
    async fn restart_time(&self) -> Result<f64> {
        let mut times = Samples::default();
        for _ in 0..5 {
            let began = Instant::now();
            let mamori = self.start(false).await?;
            self.order(&mamori).await?;
            times.0.push(began.elapsed().as_secs_f64() * 1e3);
            mamori.shut_down().await;
        }
        Ok(times.median())
    }

    /// What passes to and from the store during [`COUNTED`] orders, background calls included.
    async fn cost(&self, mamori: &Mamori) -> Result<Traffic> {
        let placed = self.broker.counts().writes;
        sleep(SETTLE).await;
        self.store.take();
        for _ in 0..COUNTED {
            self.order(mamori).await?;
            sleep(SETTLE).await;
        }
        let traffic = self.store.take();
        ensure!(self.broker.counts().writes == placed + COUNTED as u64, "an order was not sent");
        ensure!(self.open_rows().await?.len() == self.open, "the records did not stay open");
        Ok(traffic)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Traffic {
    rows: usize,
    /// Of their bodies.
    bytes: usize,
}

/// Counts the rows that pass to and from a store.
struct Metered {
    store: Arc<dyn Store>,
    traffic: Mutex<Traffic>,
}

impl Metered {
    fn count<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) {
        let Ok(mut traffic) = self.traffic.lock() else { return };
        for row in rows {
            traffic.rows += 1;
            traffic.bytes += row.body.len();
        }
    }

    fn take(&self) -> Traffic {
        self.traffic.lock().map(|mut traffic| std::mem::take(&mut *traffic)).unwrap_or_default()
    }
}

#[async_trait]
impl Store for Metered {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        self.count([&claim.row]);
        let claimed = self.store.claim(claim).await?;
        self.count(claimed.holder.iter().chain(&claimed.changes.rows));
        Ok(claimed)
    }

    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError> {
        self.count(&rows);
        self.store.put(rows).await
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>, StoreError> {
        self.count(swaps.iter().map(|swap| &swap.row));
        self.store.swap(swaps).await.inspect(|rows| self.count(rows))
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError> {
        self.store.list(kind, query).await.inspect(|rows| self.count(rows))
    }

    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError> {
        self.store.prune(before).await
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        self.store.kinds().await
    }

    async fn changes(&self, feed: Feed) -> Result<Changes, StoreError> {
        self.store.changes(feed).await.inspect(|changes| self.count(&changes.rows))
    }

    async fn cursor(&self) -> Result<i64, StoreError> {
        self.store.cursor().await
    }

    async fn now(&self) -> Result<Option<Timestamp>, StoreError> {
        self.store.now().await
    }

    fn is_shared(&self) -> bool {
        self.store.is_shared()
    }
}

#[cfg(test)]
mod tests {
    use mamori::store::MemoryStore;

    use super::*;

    async fn assert_flat(new_store: fn() -> MemoryStore) {
        let mut costs = Vec::new();
        for open in SIZES {
            let rig = Rig::new(Arc::new(new_store()), open).await.unwrap();
            rig.store.take();
            let mamori = rig.start(false).await.unwrap();
            rig.order(&mamori).await.unwrap();
            let start = rig.store.take();
            // A start also reads the last 200 orders, for the status page.
            let recent = open.min(200);
            assert!(start.rows <= open + recent + 20, "a start with {open} open: {start:?}");
            costs.push(rig.cost(&mamori).await.unwrap());
        }
        let [few, many] = [costs[0], costs[1]];
        assert!((COUNTED..=6 * COUNTED).contains(&few.rows), "{few:?}");
        assert_eq!(many.rows, few.rows);
        // Numbers in a body can differ in length.
        assert!(many.bytes.abs_diff(few.bytes) < few.bytes / 100, "{few:?} and {many:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn open_records_add_nothing_to_an_orders_rows_and_bytes() {
        assert_flat(MemoryStore::default).await;
    }

    #[tokio::test(start_paused = true)]
    async fn nor_do_they_on_a_shared_store() {
        assert_flat(MemoryStore::shared).await;
    }
}
