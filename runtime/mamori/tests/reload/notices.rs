//! What people are told is not disturbed by a reload.

use mamori_testkit::{Mishap, Script};

use crate::rig::{Rig, wait};

#[tokio::test(start_paused = true)]
async fn an_outage_is_one_alert_and_one_recovery_however_often_its_broker_changes() {
    let mut rig = Rig::start("alpaca", "concurrency = 1\n[alerts]\nsettle = '1s'").await;
    rig.simulation.inject(Script::new(Mishap::ServerError(503)));
    for round in 1..40 {
        rig.edit("secret = \"", "secret = \" ").await;
        rig.edit(&format!("concurrency = {round}"), &format!("concurrency = {}", round + 1)).await;
        wait(20).await;
    }
    assert_eq!(rig.told(), ["detected"]);
    rig.simulation.clear();
    wait(600).await;
    assert_eq!(rig.told(), ["detected", "recovered"]);
    assert_eq!(rig.daemon.alerts.incidents(None, 10).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn removing_a_failing_broker_is_no_recovery_and_ends_its_reminders() {
    let mut rig = Rig::start("alpaca", "").await;
    rig.edit("[brokers.sim]", "[alerts]\nremind = '10m'\n[brokers.sim]").await;
    rig.simulation.inject(Script::new(Mishap::ServerError(503)));
    wait(300).await;
    rig.try_reload(rig.without_broker()).await.unwrap();
    wait(1200).await;
    assert_eq!(rig.told(), ["detected"]);
    let incidents = rig.daemon.alerts.incidents(None, 10).await;
    assert!(matches!(&incidents[..], [one] if one.ended_at.is_some()), "{incidents:?}");
}

#[tokio::test(start_paused = true)]
async fn waiting_notices_go_to_a_corrected_address_at_once() {
    let mut rig = Rig::start("alpaca", "").await;
    rig.chat.simulation.inject(Script::new(Mishap::ServerError(404)));
    rig.simulation.inject(Script::new(Mishap::ServerError(503)));
    wait(300).await;
    rig.chat.simulation.clear();
    rig.append("concurrency = 5").await;
    wait(1).await;
    assert!(rig.told().is_empty());

    rig.edit("/first", "/second").await;
    wait(1).await;
    assert_eq!(rig.told(), ["detected"]);
}

#[tokio::test(start_paused = true)]
async fn a_running_outage_goes_by_new_settings_to_a_new_notifier_in_a_new_language() {
    let mut rig = Rig::start("alpaca", "[alerts]\nwait = '9h'").await;
    rig.simulation.inject(Script::new(Mishap::ServerError(503)));
    wait(300).await;
    let config = rig.config.replace("9h", "1m").replace("notifiers.chat", "notifiers.other");
    rig.try_reload(format!("language = 'ja'\n{config}")).await.unwrap();
    wait(5).await;
    assert_eq!(rig.told(), ["detected"]);
    assert!(rig.chat.posts()[0].body.contains("ます"));
}
