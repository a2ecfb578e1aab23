//! The halt of one service.

use std::sync::Arc;

use mamori::Caller;
use mamori::store::MemoryStore;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn it_stops_that_services_entries_alone_and_outlives_a_restart() {
    let rig = Rig::new("alpaca", "").holding("AAPL", None, 10).start().await;
    rig.broker().halt_service(" Trend ", "it loops").await.unwrap();
    let rig = rig.restart(5).await;
    rig.broker().resume().await.unwrap();
    assert!(rig.enter("trend").await.unwrap_err().to_string().contains("it loops"));
    assert_eq!((rig.writes(), &*rig.service("trend").halted["sim"]), (0, "it loops"));

    rig.broker().place(&Caller::named("trend"), rig.exit()).await.unwrap();
    rig.enter("other").await.unwrap();
    rig.broker().resume_service("TREND").await.unwrap();
    let rig = rig.restart(5).await;
    rig.enter("trend").await.unwrap();
    assert_eq!(rig.writes(), 3);
}

#[tokio::test(start_paused = true)]
async fn it_stops_the_next_entry_at_every_daemon() {
    let mut rig = Rig::new("alpaca", "");
    rig.store = Arc::new(MemoryStore::shared());
    let second = rig.start_on("second").await;
    let rig = rig.start().await;
    second.brokers[0].halt_service("trend", "it loops").await.unwrap();
    rig.enter("trend").await.unwrap_err();
    assert_eq!((rig.writes(), rig.broker().status().halted), (0, false));

    second.brokers[0].resume_service("trend").await.unwrap();
    rig.enter("trend").await.unwrap();
    assert_eq!(rig.writes(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_that_the_store_missed_holds_and_is_saved_later() {
    let rig = Rig::new("alpaca", "").start().await;
    rig.store.set_broken(true);
    rig.broker().halt_service("trend", "it loops").await.unwrap_err();
    rig.store.set_broken(false);
    wait(5).await;
    let rig = rig.restart(0).await;
    rig.enter("trend").await.unwrap_err();
    rig.enter("other").await.unwrap();
    assert_eq!(rig.writes(), 1);
}
