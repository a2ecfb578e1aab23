//! One broker's outage: when it is told, and what is said of it.

use jiff::SignedDuration;
use mamori_core::event::{Event, Harm, Observer, Trouble};
use mamori_core::notice::Trades;
use mamori_core::{Cause, Fault};

use crate::rig::*;

fn maintenance() -> Trouble {
    Trouble { expected: true, ..trouble(Cause::Maintenance, "api.broker.test") }
}

#[tokio::test(start_paused = true)]
async fn eight_services_share_one_alert_and_one_recovery() {
    let rig = Rig::new(r#"wait = "5s""#).await;
    let services = ["trade", "a", "b", "c", "d", "e", "f", ""];
    for _ in 0..20 {
        for service in services {
            rig.call(service);
            rig.fail("us", transient());
            rig.harm("us", service, Harm::Call);
        }
        pass(1).await;
    }
    rig.harm("us", "a", Harm::EntryRefused);
    rig.harm("us", "b", Harm::ExitFailed);
    rig.alerts.observe(Event::Healthy { broker: "us", untested: true });
    pass(HOUR).await;

    assert_eq!(rig.chat.timeline(), ["detected@5", "recovered@50"]);
    let [detected, recovered] = &rig.chat.incidents()[..] else { panic!() };
    assert_eq!((detected.services.affected(), detected.services.known), (8, 8));
    assert_eq!((&recovered.id, recovered.down_seconds), (&detected.id, 20));
    assert_eq!(recovered.trades, Trades { entries_refused: 1, exits_failed: 1, orders_unknown: 0 });
    assert!(recovered.untested);
    assert_eq!(rig.incidents().await, std::slice::from_ref(recovered));
}

#[tokio::test(start_paused = true)]
async fn a_blip_is_only_recorded() {
    let rig = Rig::new("").await;
    rig.outage(29, HOUR).await;
    rig.outage(2, 1).await;

    assert!(rig.chat.notices().is_empty());
    let incidents = rig.incidents().await;
    assert_eq!(incidents.iter().map(|one| one.down_seconds).collect::<Vec<_>>(), [2, 29]);
    assert!(incidents.iter().all(|one| one.announced_at.is_none() && one.ended_at.is_some()));
    assert_eq!(rig.alerts.incidents(incidents[0].started_at, 9).await, incidents[..1]);
    assert_eq!(rig.alerts.incidents(None, 1).await, incidents[..1]);
}

#[tokio::test(start_paused = true)]
async fn a_later_blip_does_not_rename_a_finished_outage() {
    let rig = Rig::new("").await;
    rig.fail("us", trouble(Cause::LoggedOut, "api.broker.test"));
    pass(10 * MINUTE).await;
    rig.heal("us");
    pass(MINUTE).await;
    rig.outage(1, HOUR).await;

    let [incident] = &rig.incidents().await[..] else { panic!() };
    assert_eq!((incident.failure.cause, incident.relapses), (Cause::LoggedOut, 1));
}

#[tokio::test(start_paused = true)]
async fn a_lasting_outage_is_repeated_unless_reminders_are_off() {
    let (rig, quiet) = (Rig::new("").await, Rig::new(r#"remind = "off""#).await);
    tokio::join!(rig.outage(9 * HOUR, MINUTE), quiet.outage(9 * HOUR, MINUTE));

    let expected = ["detected@30", "reminder@14430", "reminder@28830", "recovered@32430"];
    assert_eq!(rig.chat.timeline(), expected);
    assert_eq!(quiet.chat.topics(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn maintenance_is_silent() {
    let rig = Rig::new("").await;
    rig.fail("us", maintenance());
    pass(6 * HOUR).await;
    rig.heal("us");
    pass(HOUR).await;

    assert!(rig.chat.notices().is_empty());
    assert!(rig.incidents().await[0].failure.expected);
}

#[tokio::test(start_paused = true)]
async fn maintenance_that_overruns_is_announced() {
    let rig = Rig::new("").await;
    rig.fail("us", maintenance());
    pass(HOUR).await;
    rig.fail("us", Trouble { expected: false, ..maintenance() });
    pass(MINUTE).await;

    assert_eq!(rig.chat.timeline(), ["detected@3630"]);
    assert!(rig.chat.incidents()[0].overran);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_failure_waits_neither_for_maintenance_nor_for_the_window() {
    let rig = Rig::new("").await;
    rig.outage(40, 40).await;
    rig.fail("us", permanent());
    rig.fail("fx", Trouble { expected: true, ..permanent() });
    pass(1).await;

    assert_eq!(rig.chat.timeline(), ["detected@30", "recovered@70", "detected@80", "detected@80"]);
}

#[tokio::test(start_paused = true)]
async fn an_announced_outage_that_turns_permanent_is_told_once_more() {
    let rig = Rig::new("").await;
    for _ in 0..3 {
        rig.fail("us", transient());
        pass(MINUTE).await;
        rig.fail("us", permanent());
        pass(MINUTE).await;
    }

    assert_eq!(rig.chat.timeline(), ["detected@30", "escalated@60"]);
    assert_eq!(rig.chat.incidents()[1].failure.cause, Cause::BadCredentials);
}

#[tokio::test(start_paused = true)]
async fn the_services_are_the_jobs_and_the_callers_of_the_last_day() {
    let rig = Rig::new("").await;
    rig.call("retired");
    pass(25 * HOUR).await;
    ["trade", "trend", ""].into_iter().for_each(|name| rig.call(name));
    rig.outage(MINUTE, HOUR).await;
    (0..10_000).for_each(|n| rig.call(&format!("bot-{n}")));
    rig.outage(MINUTE, HOUR).await;

    let known: Vec<_> = rig.chat.incidents().iter().map(|one| one.services.known).collect();
    assert_eq!(known, [3, 3, 258, 258]);
}

#[tokio::test(start_paused = true)]
async fn setting_the_clock_neither_raises_nor_delays_an_alert() {
    for hours in [-5, 5] {
        let rig = Rig::new("").await;
        rig.fail("us", transient());
        rig.context.clock.step(SignedDuration::from_hours(hours));
        rig.fail("us", transient());
        pass(29).await;
        assert!(rig.chat.notices().is_empty());
        pass(2).await;
        assert_eq!(rig.chat.topics(), ["detected"]);
    }
}

#[tokio::test(start_paused = true)]
async fn words_that_could_quote_a_price_are_left_out() {
    let rig = Rig::new("").await;
    let fault = Fault::refused(Cause::Unrecognised, "limit 187.25 is too high").with_code("E9");
    rig.fail("us", Trouble { fault, ..transient() });
    pass(MINUTE).await;

    assert_eq!(rig.chat.incidents()[0].failure.error, "unrecognised (E9)");
}
