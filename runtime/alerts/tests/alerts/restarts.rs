//! Crashes, clean stops and a store that does not work.

use std::sync::atomic::Ordering;
use std::time::Duration;

use mamori_core::clock::between;
use mamori_core::event::Harm;
use mamori_core::notice::Topic;
use mamori_core::store::{Query, Store};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_outage_across_a_crash_is_one_alert_and_one_recovery() {
    for still_down in [true, false] {
        let mut rig = Rig::new("").await;
        rig.fail("us", transient());
        pass(60).await;
        rig.harm("us", "trend", Harm::EntryRefused);
        pass(40).await;
        rig.restart().await;
        if still_down {
            rig.outage(100, 0).await;
        }
        rig.heal("us");
        pass(MINUTE).await;
        rig.alerts.shut_down().await;
        rig.restart().await;
        rig.heal("us");
        pass(HOUR).await;

        assert_eq!(rig.chat.topics(), ["detected", "restarted", "recovered"]);
        let [detected, recovered] = &rig.chat.incidents()[..] else { panic!() };
        assert_eq!((&recovered.id, recovered.started_at), (&detected.id, start_time()));
        assert_eq!(recovered.trades.entries_refused, 1);
        assert_eq!(recovered.down_seconds, if still_down { 200 } else { 100 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_repeats_no_alarm_and_keeps_the_time_of_the_reminder() {
    let mut rig = Rig::new("").await;
    rig.fail("us", permanent());
    pass(HOUR).await;
    rig.alerts.shut_down().await;
    rig.restart().await;
    rig.fail("us", permanent());
    pass(4 * HOUR).await;

    assert_eq!(rig.chat.timeline(), ["detected@0", "reminder@14400"]);
}

#[tokio::test(start_paused = true)]
async fn the_incident_of_a_broker_that_left_the_config_ends_without_a_word() {
    let mut rig = Rig::new("").await;
    rig.fail("old", permanent());
    rig.alerts.shut_down().await;
    rig.restart().await;
    pass(48 * HOUR).await;

    assert_eq!(rig.chat.topics(), ["detected"]);
    assert!(rig.incidents().await[0].ended_at.is_some());
}

#[tokio::test(start_paused = true)]
async fn an_alert_raised_while_the_chat_is_down_arrives_once_after_a_kill() {
    let mut rig = Rig::new("").await;
    rig.chat.set_down(true);
    rig.tell(unknown("AAPL"));
    rig.outage(40, 40).await;
    rig.alerts.stop();
    rig.chat.set_down(false);
    rig.restart().await;
    pass(1).await;
    rig.restart().await;
    pass(HOUR).await;

    let expected = ["detected", "recovered", "order-unknown", "restarted", "restarted"];
    assert_eq!(rig.chat.topics(), expected);
    let waiting = rig.store.list("notice", Query { open: true, ..Query::default() }).await;
    assert_eq!(waiting.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_crash_is_told_with_its_downtime() {
    let mut rig = Rig::new("").await;
    for _ in 0..=60 {
        rig.alerts.progress();
        pass(10).await;
    }
    rig.alerts.stop();
    pass(HOUR).await;
    rig.restart().await;
    pass(1).await;

    let [notice] = &rig.chat.notices()[..] else { panic!() };
    let Topic::Restarted { down_since } = notice.topic else { panic!() };
    assert_eq!(between(down_since, notice.at).as_secs(), HOUR + 10);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_is_killed_every_twenty_seconds_still_announces_an_outage_once() {
    let mut rig = Rig::new("").await;
    for _ in 0..30 {
        rig.fail("us", transient());
        pass(20).await;
        rig.restart().await;
    }
    rig.heal("us");
    pass(HOUR).await;

    let mut timeline = rig.chat.timeline();
    timeline.retain(|it| !it.starts_with("restarted"));
    assert_eq!(timeline, ["detected@30", "recovered@630"]);
    assert_eq!(rig.incidents().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_blip_before_a_kill_raises_no_alert_after_it() {
    for (off, fails_again) in [(MINUTE, false), (HOUR, true)] {
        let mut rig = Rig::new("").await;
        rig.fail("us", transient());
        pass(10).await;
        rig.alerts.stop();
        pass(off).await;
        rig.restart().await;
        if fails_again {
            rig.outage(25, 0).await;
        }
        rig.heal("us");
        pass(HOUR).await;

        assert_eq!(rig.chat.topics(), ["restarted"]);
        let open = rig.store.list("incident", Query { open: true, ..Query::default() }).await;
        assert_eq!(open.unwrap(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_is_no_flood() {
    let mut rig = Rig::new("").await;
    for _ in 0..25 {
        rig.restart().await;
        pass(10).await;
    }
    assert_eq!(rig.chat.topics(), ["restarted"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_clean_stop_sends_what_waits_and_the_next_start_sends_nothing() {
    let mut rig = Rig::new("").await;
    rig.outage(5, 0).await;
    rig.tell(unknown("AAPL"));
    rig.alerts.shut_down().await;
    assert_eq!(rig.chat.topics(), ["order-unknown"]);

    rig.alerts.progress();
    rig.restart().await;
    rig.heal("us");
    pass(HOUR).await;
    assert_eq!(rig.chat.topics(), ["order-unknown"]);
    assert_eq!(rig.incidents().await[0].down_seconds, 5);
}

#[tokio::test(start_paused = true)]
async fn notices_go_from_memory_while_the_store_fails_or_hangs() {
    for (hangs, from_the_start) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut rig = Rig::new("").await;
        let store = rig.store.clone();
        let set_broken = |broken| match hangs {
            true => store.hung.store(broken, Ordering::Relaxed),
            false => store.rows.set_broken(broken),
        };
        if from_the_start {
            rig.alerts.shut_down().await;
            set_broken(true);
            rig.restart().await;
        }
        set_broken(true);
        rig.outage(40, 10 * MINUTE).await;
        assert_eq!(rig.chat.topics(), ["detected", "recovered"]);
        assert_eq!(rig.incidents().await.len(), 1);

        set_broken(false);
        pass(MINUTE).await;
        rig.restart().await;
        pass(MINUTE).await;
        assert_eq!(rig.chat.topics(), ["detected", "recovered", "restarted"]);
        assert_eq!(rig.incidents().await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_opens_late_still_yields_the_recovery() {
    let mut rig = Rig::new("").await;
    rig.fail("us", permanent());
    rig.alerts.shut_down().await;
    rig.store.rows.set_broken(true);
    rig.restart().await;
    rig.heal("us");
    pass(MINUTE).await;
    rig.store.rows.set_broken(false);
    pass(MINUTE).await;

    assert_eq!(rig.chat.topics(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_recovery_waits_a_window_for_a_store_that_has_its_alert() {
    for (broken_for, is_killed, at) in [(100, false, 140), (100, true, 170), (HOUR, false, 340)] {
        let mut rig = Rig::new("").await;
        rig.outage(40, 0).await;
        rig.store.rows.set_broken(true);
        pass(broken_for).await;
        if is_killed {
            rig.alerts.stop();
        }
        rig.store.rows.set_broken(false);
        if is_killed {
            rig.restart().await;
            rig.heal("us");
        }
        pass(HOUR).await;

        let mut told = rig.chat.taken.lock().clone();
        told.retain(|(_, notice)| matches!(notice.topic, Topic::Recovered { .. }));
        assert!(matches!(told[..], [(then, _)] if then.abs_diff(at) <= 1), "{told:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_recovery_whose_alert_was_never_stored_does_not_wait() {
    let rig = Rig::new("").await;
    rig.store.rows.set_broken(true);
    rig.outage(40, MINUTE).await;
    assert_eq!(rig.chat.timeline(), ["detected@30", "recovered@70"]);
}

#[tokio::test(start_paused = true)]
async fn a_clean_stop_lets_a_send_end_so_that_the_next_run_does_not_repeat_it() {
    let mut rig = Rig::new("").await;
    *rig.chat.always.lock() = Act::Linger(Duration::from_millis(800));
    ["A", "B", "C", "D", "E"].iter().for_each(|symbol| rig.tell(unknown(symbol)));
    rig.alerts.shut_down().await;
    assert_eq!(rig.chat.topics().len(), 4);

    rig.restart().await;
    pass(MINUTE).await;
    assert_eq!(rig.chat.topics().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_row_costs_only_itself() {
    let mut rig = Rig::new("").await;
    rig.chat.set_down(true);
    rig.tell(unknown("AAPL"));
    rig.tell(unknown("MSFT"));
    rig.alerts.shut_down().await;
    let mut rows = rig.store.list("notice", Query::default()).await.unwrap();
    rows[0].body.truncate(9);
    rig.store.put(rows).await.unwrap();
    rig.chat.set_down(false);
    rig.restart().await;
    pass(1).await;

    assert_eq!(rig.chat.topics(), ["order-unknown"]);
}

#[tokio::test(start_paused = true)]
async fn daemons_that_share_a_store_take_up_only_their_own() {
    let mut home = Rig::shared("home", "").await;
    home.chat.set_down(true);
    home.tell(unknown("AAPL"));
    pass(1).await;
    home.alerts.stop();
    home.chat.set_down(false);

    let _cloud = home.peer("cloud").await;
    pass(5).await;
    assert!(home.chat.notices().is_empty());

    home.restart().await;
    pass(1).await;
    assert_eq!(home.chat.topics(), ["order-unknown", "restarted"]);
}

#[tokio::test(start_paused = true)]
async fn a_history_that_moves_to_a_shared_store_keeps_its_unsent_notices() {
    let alone = Rig::new("").await;
    alone.chat.set_down(true);
    alone.tell(unknown("AAPL"));
    alone.alerts.shut_down().await;
    alone.chat.set_down(false);

    let _home = alone.peer("home").await;
    pass(MINUTE).await;
    assert_eq!(alone.chat.topics(), ["order-unknown"]);
}
