//! Several daemons on one store, and a store that is slow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use jiff::Timestamp;
use mamori_core::store::{
    Changes, Claim, Claimed, Feed, MemoryStore, Query, Row, Store, StoreError, Swap,
};
use tokio::time::{Instant, sleep};

use crate::rig::*;

/// A store across a network: a call takes effect at once, and its answer takes a while.
struct Remote {
    rows: Arc<MemoryStore>,
    shared: bool,
    millis: AtomicU64,
    /// Held for each answer, if it has one connection.
    connection: Option<tokio::sync::Mutex<()>>,
}

impl Remote {
    fn new(rig: &Rig, shared: bool) -> Arc<Self> {
        rig.stop();
        let rows = if shared { Arc::new(MemoryStore::shared()) } else { rig.memory.clone() };
        Arc::new(Self { rows, shared, millis: 2.into(), connection: None })
    }

    async fn late<T>(&self, answer: T) -> T {
        let _busy = OptionFuture::from(self.connection.as_ref().map(|one| one.lock())).await;
        sleep(Duration::from_millis(self.millis.load(Relaxed))).await;
        answer
    }
}

#[async_trait]
impl Store for Remote {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        self.late(self.rows.claim(claim).await).await
    }

    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError> {
        self.late(self.rows.put(rows).await).await
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>, StoreError> {
        self.late(self.rows.swap(swaps).await).await
    }

    async fn changes(&self, feed: Feed) -> Result<Changes, StoreError> {
        self.late(self.rows.changes(feed).await).await
    }

    async fn cursor(&self) -> Result<i64, StoreError> {
        self.late(self.rows.cursor().await).await
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError> {
        self.late(self.rows.list(kind, query).await).await
    }

    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError> {
        self.rows.prune(before).await
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        self.rows.kinds().await
    }

    fn is_shared(&self) -> bool {
        self.shared
    }
}

async fn pair(rig: &Rig) -> (Broker, Broker) {
    let store = Remote::new(rig, true);
    let pair = (rig.daemon("a", store.clone()).await, rig.daemon("b", store).await);
    wait(15).await;
    pair
}

#[tokio::test(start_paused = true)]
async fn an_exit_waits_a_moment_for_a_slow_journal_and_an_entry_is_refused() {
    for sort in Sort::ALL {
        let rig = Rig::holding_ten(sort, "").await;
        let store = Remote::new(&rig, false);
        let broker = rig.daemon("local", store.clone()).await;
        wait(1).await;
        store.millis.store(60_000, Relaxed);
        let began = Instant::now();
        assert_eq!(told(broker.place(&keyed("exit"), sell(4)).await), "Answered 1");
        assert_eq!(began.elapsed().as_millis(), 250);
        assert_eq!(told(broker.place(ANYONE, buy(1)).await), "SafeState");
        wait(120).await;
        assert_eq!((rig.booked(), rig.notices()), (1, vec!["JournalDown".to_owned()]));
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_whose_caller_hung_up_before_the_send_never_lands() {
    let rig = Rig::new(Sort::Explicit, "").await;
    let store = Remote::new(&rig, false);
    let broker = rig.daemon("local", store.clone()).await;
    store.millis.store(2000, Relaxed);
    hang_up_after(1, broker.place(ANYONE, buy(1))).await;
    wait(60).await;
    assert_eq!(rig.received("place"), 0);
    assert_eq!(told(broker.place(ANYONE, buy(1)).await), "Answered 1");
}

#[tokio::test(start_paused = true)]
async fn one_key_is_one_order_everywhere() {
    for sort in Sort::ALL {
        let rig = Rig::new(sort, "").await;
        let (a, b) = pair(&rig).await;
        for batch in 0..10 {
            let race = async |number| {
                let caller = keyed(&format!("{batch}/{number}"));
                let (a, b) = tokio::join!(a.place(&caller, buy(1)), b.place(&caller, buy(1)));
                assert_eq!(a.unwrap().receipt.order_id, b.unwrap().receipt.order_id);
            };
            join_all((0..10).map(race)).await;
        }
        assert_eq!(rig.booked(), 100);
        wait(1).await;
        for daemon in [a, b] {
            let history = daemon.history(HistoryQuery::default()).await.unwrap();
            assert_eq!(history.len(), 100, "the loser of a race leaves no record");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_entries_neither_crowds_an_exit_out_of_the_journal_nor_stops_it() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.stop();
    let rows = Arc::new(MemoryStore::shared());
    let connect = || {
        let (rows, connection) = (rows.clone(), Some(Default::default()));
        Arc::new(Remote { rows, shared: true, millis: 10.into(), connection })
    };
    let (a, b) = (rig.daemon("a", connect()).await, rig.daemon("b", connect()).await);
    let entry = async |number| told(a.place(&keyed(&format!("{number}")), buy(1)).await);
    let exit = async {
        wait(1).await;
        let caller = keyed("exit");
        let (on_a, on_b) = tokio::join!(a.place(&caller, sell(4)), b.place(&caller, sell(4)));
        assert_eq!(on_a.unwrap().receipt.order_id, on_b.unwrap().receipt.order_id);
    };
    let (entries, ()) = tokio::join!(join_all((0..200).map(entry)), exit);

    let sent = entries.iter().filter(|told| told.starts_with("Answered")).count();
    let late = entries.iter().filter(|told| *told == "TooLate").count();
    assert!(sent > 0 && sent + late == 200, "{entries:?}");
    // The burst itself is news, but the journal never seems to be down.
    assert_eq!((rig.booked(), rig.notices()), (sent + 1, vec!["Service".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_halt_an_unknown_order_and_the_days_entry_hold_everywhere() {
    let rig = Rig::new(Sort::Explicit, "orders.once_per_day = true").await;
    // To the last half hour of the trading day.
    rig.context.clock.step(jiff::SignedDuration::from_mins(8 * 60 + 30));
    let (a, b) = pair(&rig).await;
    a.halt("test").await.unwrap();
    assert_eq!(told(b.place(ANYONE, buy(1)).await), "SafeState");
    b.resume().await.unwrap();

    rig.next_write(Fate::Lost(20));
    assert_eq!(told(a.place(ANYONE, buy(1)).await), "Unknown");
    assert_eq!(told(b.place(ANYONE, buy(2)).await), "Unsettled");
    wait(20).await;
    assert_eq!(told(b.place(ANYONE, buy(1)).await), "Replayed 1");
    wait(1).await;
    assert_eq!(told(a.place(ANYONE, buy(2)).await), "OncePerDay");

    wait(1800).await;
    let (on_a, on_b) = tokio::join!(a.place(ANYONE, buy(1)), b.place(ANYONE, buy(2)));
    let mut outcomes = [told(on_a), told(on_b)];
    outcomes.sort();
    assert_eq!(outcomes, ["Answered 2", "OncePerDay"]);
}

#[tokio::test(start_paused = true)]
async fn a_survivor_searches_for_a_dead_daemons_order_and_never_doubles_it() {
    for (order, fate, ending) in
        [(buy(1), Fate::Slow(50, true), "Found"), (sell(4), Fate::Slow(500, true), "Lapsed")]
    {
        let rig = Rig::holding_ten(Sort::Careful, "").await;
        let (a, b) = pair(&rig).await;
        rig.next_write(fate);
        let kill = async {
            wait(1).await;
            a.stop();
        };
        assert_eq!(told(tokio::join!(a.place(ANYONE, order.clone()), kill).0), "Unknown");
        assert_eq!(told(b.place(ANYONE, buy(2)).await) == "Unsettled", order.side == Side::Buy);
        wait(15).await;
        assert_eq!(told(b.place(ANYONE, order.clone()).await), "Unknown");
        wait(130).await;
        assert_eq!(rig.notices(), ["OrderUnknown", ending]);
        assert_eq!(
            rig.at_broker().orders.iter().filter(|booked| booked.request == order).count(),
            1
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_does_not_wait_for_one_that_another_daemon_has_in_flight() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    let (a, b) = pair(&rig).await;
    rig.next_write(Fate::Slow(20, false));
    let second = async {
        wait(1).await;
        told(b.place(ANYONE, sell(5)).await)
    };
    assert_eq!(tokio::join!(a.place(ANYONE, sell(4)), second).1, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_too_slow_for_one_hasty_entry_is_not_called_down() {
    let rig = Rig::new(Sort::Explicit, "orders.send_within = '100ms'").await;
    let store = Remote::new(&rig, false);
    let broker = rig.daemon("local", store.clone()).await;
    store.millis.store(500, Relaxed);
    assert_eq!(told(broker.place(ANYONE, buy(1)).await), "TooLate");
    assert_eq!((rig.booked(), rig.notices()), (0, vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_takeover_does_not_use_up_the_time_to_ask_again() {
    let rig = Rig::new(Sort::Lax, "orders.replay_for = '5s'").await;
    let (a, b) = pair(&rig).await;
    rig.next_write(Fate::Lost(0));
    // It dies with the outcome saved, and before it is saved that the caller has it.
    let id = a.place(ANYONE, buy(1)).await.unwrap().id;
    a.stop();
    b.place(ANYONE, OrderRequest { symbol: "OTHER".into(), ..buy(1) }).await.unwrap();
    let query = HistoryQuery { id: Some(id), ..HistoryQuery::default() };
    while b.history(query.clone()).await.unwrap()[0].daemon != "b" {
        wait(1).await;
    }
    wait(1).await;
    assert_eq!(told(b.place(ANYONE, buy(1)).await), "Replayed 1");
}

#[tokio::test(start_paused = true)]
async fn positions_that_arrive_while_a_key_is_looked_up_do_not_send_its_exit_again() {
    let rig = Rig::holding_ten(Sort::Explicit, NO_PROBES).await;
    assert_eq!(rig.send_as(keyed("exit"), sell(4)).await, "Answered 1");
    wait(60).await;
    let store = Remote::new(&rig, false);
    let broker = rig.daemon("local", store.clone()).await;
    store.millis.store(100, Relaxed);
    let overtaking = async {
        sleep(Duration::from_millis(10)).await;
        broker.positions(ANYONE).await.unwrap();
    };
    let caller = keyed("exit");
    let (again, ()) = tokio::join!(broker.place(&caller, sell(4)), overtaking);
    assert_eq!((told(again).as_str(), rig.held()), ("Replayed 1", 6));
}

#[tokio::test(start_paused = true)]
async fn a_new_exit_is_no_retry_of_one_that_another_daemon_has_just_replayed() {
    let (rig, bot) = (Rig::holding_ten(Sort::Lax, "").await, Caller::named("bot"));
    let (a, b) = pair(&rig).await;
    rig.next_write(Fate::Slow(2, true));
    hang_up_after(1, a.place(&bot, sell(4))).await;
    wait(5).await;
    assert_eq!(told(b.place(&bot, sell(4)).await), "Replayed 1");
    sleep(Duration::from_millis(50)).await;
    assert_eq!((told(a.place(&bot, sell(4)).await).as_str(), rig.held()), ("Answered 2", 2));
}

#[tokio::test(start_paused = true)]
async fn a_new_exit_that_a_slow_store_made_a_retry_is_not_answered_with_the_old_one() {
    let (rig, bot) = (Rig::holding_ten(Sort::Explicit, "").await, Caller::named("bot"));
    let slow = Remote::new(&rig, true);
    let fast = Remote { rows: slow.rows.clone(), shared: true, millis: 2.into(), connection: None };
    let (a, b) = (rig.daemon("a", slow.clone()).await, rig.daemon("b", Arc::new(fast)).await);
    wait(15).await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(told(a.place(&bot, sell(2)).await), "Unknown");
    wait(60).await;
    slow.millis.store(1500, Relaxed);
    assert_eq!(told(b.place(&bot, sell(2)).await), "Answered 1");
    rig.next_write(Fate::Hangs);
    hang_up_after(3, a.place(&bot, sell(2))).await;
    wait(5).await;
    assert_eq!((told(b.place(&bot, sell(2)).await).as_str(), rig.held()), ("Answered 2", 6));
}

#[tokio::test(start_paused = true)]
async fn the_orders_of_a_daemon_whose_clock_is_ahead_keep_their_order() {
    let mut rig = Rig::holding_ten(Sort::Lax, "").await;
    let store = Remote::new(&rig, true);
    let b = rig.daemon("b", store.clone()).await;
    rig.context.clock = Clock::starting_at(rig.context.clock.now() + Duration::from_secs(600));
    let a = rig.daemon("a", store).await;
    wait(15).await;
    // The buy stays in the store's open records, since it may end this debt.
    rig.next_write(Fate::NeverArrives);
    assert_eq!(told(a.place(ANYONE, sell(7)).await), "Unknown");
    {
        let mut broker = rig.at_broker();
        (broker.market, broker.replies_omit_fills) = (Some(100), true);
    }
    assert_eq!(told(a.place(ANYONE, buy(2).limit(110)).await), "Answered 1");
    rig.next_write(Fate::Lost(10));
    hang_up_after(3, a.place(ANYONE, sell(2))).await;
    wait(1).await;
    assert_eq!((told(b.place(ANYONE, sell(2)).await).as_str(), rig.held()), ("Replayed 2", 10));
}

#[tokio::test(start_paused = true)]
async fn a_failed_exit_of_another_daemons_entry_needs_a_person() {
    let rig = Rig::new(Sort::Explicit, "").await;
    let (a, b) = pair(&rig).await;
    a.place(ANYONE, buy(10)).await.unwrap();
    wait(1).await;
    rig.next_write(Fate::Rejected);
    assert_eq!(told(b.place(ANYONE, sell(10)).await), "Rejected");
    assert_eq!(b.open_exits().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_halt_that_only_the_claim_reads_stops_a_buy_that_might_have_covered_a_short() {
    let rig = Rig::new(Sort::Careful, "").await;
    let (a, b) = pair(&rig).await;
    b.place(ANYONE, sell(5).limit(200)).await.unwrap();
    a.halt("test").await.unwrap();
    assert_eq!((told(b.place(ANYONE, buy(5)).await).as_str(), rig.held()), ("Rejected", 0));
}

#[tokio::test(start_paused = true)]
async fn daemons_that_slept_together_leave_each_others_orders_alone() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    let (a, b) = pair(&rig).await;
    rig.next_write(Fate::Slow(7, true));
    let sleeps = async {
        for _ in 0..5 {
            wait(1).await;
            rig.context.clock.step(jiff::SignedDuration::from_secs(20));
        }
        b.unresolved().iter().filter(|order| order.is_unknown()).count()
    };
    let (sold, unknown) = tokio::join!(a.place(ANYONE, sell(4)), sleeps);
    assert_eq!((told(sold).as_str(), unknown), ("Answered 1", 0));
}
