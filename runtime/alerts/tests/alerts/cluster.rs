//! Several daemons on one store, and one chat channel between them.

use std::sync::atomic::Ordering;

use jiff::SignedDuration;
use mamori_core::Cause;
use mamori_core::event::Harm;
use mamori_core::notice::{Incident, Topic, Wording};

use crate::rig::*;

/// `home` and `cloud`, which have both seen `us` work.
async fn pair() -> (Rig, Rig) {
    pair_with("").await
}

async fn pair_with(settings: &str) -> (Rig, Rig) {
    let home = Rig::shared("home", settings).await;
    let cloud = home.peer("cloud").await;
    home.heal("us");
    cloud.heal("us");
    (home, cloud)
}

fn seen_from(rig: &Rig) -> Vec<String> {
    let names = |incident: Incident| Vec::from_iter(incident.machines).join("+");
    rig.chat.incidents().into_iter().map(names).collect()
}

#[tokio::test(start_paused = true)]
async fn one_outage_is_one_alert_one_reminder_and_one_recovery() {
    for lag in [0, 1, 55] {
        let (home, cloud) = pair_with("remind = '10m'").await;
        home.fail("us", transient());
        home.harm("us", "trend", Harm::EntryRefused);
        pass(lag).await;
        cloud.fail("us", transient());
        cloud.harm("us", "scalp", Harm::EntryRefused);
        pass(15 * MINUTE - lag).await;
        home.heal("us");
        pass(100).await;
        cloud.heal("us");
        pass(10 * MINUTE).await;

        assert_eq!(home.chat.topics(), ["detected", "reminder", "recovered"]);
        assert_eq!(home.chat.timeline()[2], "recovered@1030");
        assert_eq!(seen_from(&home)[1..], ["cloud+home", "cloud+home"]);
        let [detected, _, recovered] = &home.chat.incidents()[..] else { panic!() };
        assert_eq!((&recovered.id, recovered.started_at), (&detected.id, start_time()));
        assert_eq!((recovered.services.affected(), recovered.trades.entries_refused), (2, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_turns_permanent_is_escalated_once() {
    let (home, cloud) = pair().await;
    for trouble in [transient(), permanent()] {
        home.fail("us", trouble.clone());
        cloud.fail("us", trouble);
        pass(MINUTE).await;
    }
    assert_eq!(home.chat.timeline(), ["detected@30", "escalated@60"]);
}

#[tokio::test(start_paused = true)]
async fn a_survivor_tells_of_the_recovery_and_the_announcer_does_not_repeat_it() {
    for survivor_saw_it in [true, false] {
        let (mut home, cloud) = pair().await;
        home.fail("us", transient());
        pass(40).await;
        home.alerts.stop();
        if survivor_saw_it {
            cloud.outage(10 * MINUTE, 0).await;
        }
        pass(10 * MINUTE).await;
        assert_eq!(home.chat.topics(), ["detected", "daemon-silent", "recovered"]);
        assert!(cloud.incidents().await.iter().all(|incident| incident.ended_at.is_some()));
        assert_eq!(seen_from(&home), ["home", "cloud"]);

        home.restart().await;
        home.heal("us");
        pass(10 * MINUTE).await;
        assert_eq!(home.chat.topics()[3..], ["restarted", "daemon-back"]);
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_calls_recovered_a_broker_that_only_the_dead_daemon_has() {
    let (mut home, _cloud) = pair().await;
    home.fail("jp", transient());
    pass(40).await;
    home.alerts.shut_down().await;
    pass(10 * MINUTE).await;
    home.restart().await;
    home.fail("jp", transient());
    pass(MINUTE).await;
    assert_eq!(home.chat.topics(), ["detected"]);

    home.heal("jp");
    pass(MINUTE).await;
    assert_eq!(home.chat.topics(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn one_machines_own_trouble_is_heard_and_hides_no_later_outage() {
    let (home, cloud) = pair().await;
    home.fail("us", trouble(Cause::Unreachable, "us.test"));
    pass(10 * MINUTE).await;
    cloud.outage(100, 10 * MINUTE).await;

    assert_eq!(home.chat.timeline(), ["detected@30", "detected@630", "recovered@730"]);
    assert_eq!(seen_from(&home), ["home", "cloud", "cloud"]);
    let text = Wording::of(&home.context).render(&home.chat.notices()[0]).to_string();
    assert!(text.contains("Seen from: home"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn a_sleep_of_every_machine_makes_no_second_outage_and_no_silence() {
    let (home, cloud) = pair().await;
    home.fail("us", transient());
    pass(41).await;
    let database = home.store.shared_clock.as_ref().unwrap();
    for clock in [database, &home.context.clock, &cloud.context.clock] {
        clock.step(SignedDuration::from_mins(10));
    }
    cloud.outage(100, 0).await;
    home.heal("us");
    pass(10 * MINUTE).await;
    assert_eq!(home.chat.topics(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_starts_in_an_outage_joins_it() {
    let home = Rig::shared("home", "").await;
    home.fail("us", transient());
    pass(10 * MINUTE).await;
    let cloud = home.peer("cloud").await;
    cloud.outage(100, 0).await;
    home.heal("us");
    pass(10 * MINUTE).await;
    assert_eq!(home.chat.topics(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn daemons_that_fail_by_turns_send_one_pair_a_window() {
    let (home, cloud) = pair().await;
    home.outage(40, 40).await;
    cloud.outage(10 * MINUTE, MINUTE).await;

    assert_eq!(
        home.chat.timeline(),
        ["detected@30", "recovered@70", "detected@370", "recovered@710"]
    );
}

#[tokio::test(start_paused = true)]
async fn another_daemon_sends_what_the_announcer_cannot() {
    for restarts in [true, false] {
        let mut home = Rig::shared("home", "").await;
        let cloud = home.peer_with_own_chat("cloud").await;
        home.chat.set_down(true);
        home.outage(40, 0).await;
        if restarts {
            home.restart().await;
            home.heal("us");
        }
        pass(MINUTE).await;
        assert_eq!(cloud.chat.topics(), ["detected", "recovered"]);

        home.chat.set_down(false);
        pass(10 * MINUTE).await;
        assert_eq!(home.chat.incidents(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_daemon_is_reported_once_by_name_and_so_is_its_return() {
    let (mut home, cloud) = pair().await;
    let _spare = home.peer("spare").await;
    // Only the database's clock counts.
    cloud.context.clock.step(SignedDuration::from_hours(3));
    pass(101).await;
    home.alerts.stop();
    pass(10 * MINUTE).await;
    home.restart().await;
    pass(10 * MINUTE).await;

    assert_eq!(home.chat.topics(), ["daemon-silent", "restarted", "daemon-back"]);
    let [silent, restarted, back] = &home.chat.notices()[..] else { panic!() };
    let since = start_time() + SignedDuration::from_secs(100);
    assert_eq!(silent.topic, Topic::DaemonSilent { daemon: "home".into(), since });
    assert_eq!(back.topic, Topic::DaemonBack { daemon: "home".into(), since });
    assert_eq!(restarted.machine.as_deref(), Some("home"));
    assert_eq!(home.chat.timeline()[0], "daemon-silent@132");
}

#[tokio::test(start_paused = true)]
async fn a_clean_stop_and_a_quick_restart_are_no_silence() {
    let (mut home, _cloud) = pair().await;
    pass(MINUTE).await;
    home.alerts.stop();
    pass(15).await;
    home.restart().await;
    pass(MINUTE).await;
    home.alerts.shut_down().await;
    pass(10 * MINUTE).await;
    home.restart().await;
    pass(10 * MINUTE).await;
    assert_eq!(home.chat.topics(), ["restarted"]);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_keeps_dropping_out_is_one_pair_a_window() {
    let (home, _cloud) = pair().await;
    for _ in 0..6 {
        pass(10).await;
        home.store.hung.store(true, Ordering::Relaxed);
        pass(40).await;
        home.store.hung.store(false, Ordering::Relaxed);
    }
    pass(10 * MINUTE).await;
    assert_eq!(home.chat.topics(), ["daemon-silent", "daemon-back"]);
}

#[tokio::test(start_paused = true)]
async fn without_the_database_each_daemon_speaks_and_nothing_is_repeated_afterwards() {
    for ends_meanwhile in [false, true] {
        let (home, cloud) = pair().await;
        let heal = async || {
            [&home, &cloud].iter().for_each(|rig| rig.heal("us"));
            pass(10 * MINUTE).await;
        };
        pass(MINUTE).await;
        home.store.rows.set_broken(true);
        [&home, &cloud].iter().for_each(|rig| rig.fail("us", transient()));
        pass(10 * MINUTE).await;
        assert_eq!(home.chat.timeline(), ["detected@90", "detected@90"]);
        if ends_meanwhile {
            heal().await;
        }
        home.store.rows.set_broken(false);
        pass(10 * MINUTE).await;
        heal().await;

        let recoveries = if ends_meanwhile { 2 } else { 1 };
        assert_eq!(home.chat.topics()[2..], vec!["recovered"; recoveries]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_is_held_back_goes_out_on_time_if_the_database_fails() {
    let (home, cloud) = pair().await;
    home.outage(40, 40).await;
    cloud.fail("us", transient());
    pass(MINUTE).await;
    cloud.store.hung.store(true, Ordering::Relaxed);
    pass(220).await;
    assert_eq!(home.chat.topics(), ["detected", "recovered", "daemon-silent"]);
    pass(25).await;
    assert_eq!(home.chat.topics()[3..], ["detected"]);
}

#[tokio::test(start_paused = true)]
async fn a_short_loss_of_the_database_repeats_neither_the_alert_nor_the_recovery() {
    let (home, cloud) = pair().await;
    home.fail("us", transient());
    pass(40).await;
    home.store.rows.set_broken(true);
    cloud.outage(40, 0).await;
    home.heal("us");
    pass(2 * MINUTE).await;
    home.store.rows.set_broken(false);
    pass(10 * MINUTE).await;
    assert_eq!(home.chat.topics(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_answer_is_lost_sends_its_notice_once() {
    let (home, _cloud) = pair().await;
    home.fail("us", transient());
    pass(5).await;
    *home.store.unanswered_claims.lock() = 1;
    home.tell(unknown("AAPL"));
    pass(5).await;
    *home.store.unanswered_claims.lock() = 1;
    pass(10 * MINUTE).await;
    assert_eq!(home.chat.timeline(), ["order-unknown@5", "detected@30"]);
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_tells_both_machines_that_it_is_down_is_one_outage_however_far_apart() {
    let (home, cloud) = pair().await;
    home.fail("us", trouble(Cause::Timeout, "us.test"));
    pass(MINUTE).await;
    home.fail("us", transient());
    pass(10 * MINUTE).await;
    cloud.outage(100, 0).await;
    home.heal("us");
    pass(10 * MINUTE).await;
    assert_eq!(home.chat.topics(), ["detected", "recovered"]);
}
