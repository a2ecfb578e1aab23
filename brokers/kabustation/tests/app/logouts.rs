use mamori_core::policy::Class;
use mamori_core::status::Entries;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_daily_logout_is_silent_and_no_bot_needs_a_restart() {
    let rig = Rig::at("01-13T05:50").await;
    let early = rig.bot("early").await;
    rig.until("01-13T06:05").await;
    rig.control("log-out");
    rig.until("01-13T07:00").await;

    assert_eq!(rig.broker.status().class, Some(Class::SemiPersistent));
    let late = rig.bot("late").await;
    assert_eq!(late.order(&rig, buy("7203")).await.error(), NOT_PLACED);
    assert_eq!(rig.app.counts().writes, 0);

    rig.until("01-13T08:20").await;
    rig.control("log-in");
    rig.until("01-13T08:21").await;
    assert_eq!(rig.broker.status().entries, Entries::Allowed);
    rig.until("01-13T09:00").await;
    early.order(&rig, buy("7203")).await.ok();
    late.order(&rig, buy("6758")).await.ok();
    assert_eq!(rig.placed(), 2);
    assert!(rig.told().is_empty(), "{:?}", rig.told());
}

#[tokio::test(start_paused = true)]
async fn a_logout_that_lasts_to_half_past_eight_is_one_alert_and_one_recovery() {
    let rig = Rig::at("01-13T06:05").await;
    rig.control("log-out");
    rig.until("01-13T08:29:55").await;
    assert!(rig.told().is_empty());
    rig.until("01-13T08:31").await;
    assert_eq!(rig.told(), ["detected"]);

    rig.control("log-in");
    rig.until("01-13T08:40").await;
    assert_eq!(rig.told(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_weekend_logged_out_is_silent_until_the_next_trading_day() {
    let rig = Rig::at("01-09T06:05").await;
    rig.control("log-out");
    rig.until("01-12T08:29").await;
    assert!(rig.told().is_empty());
    rig.until("01-12T08:31").await;
    assert_eq!(rig.told(), ["detected"]);
}

#[tokio::test(start_paused = true)]
async fn a_logout_at_another_hour_is_heard_of_with_no_bot_running() {
    for tokyo in ["01-13T12:00", "01-13T20:00", "01-14T02:00"] {
        let rig = Rig::at(tokyo).await;
        seconds(1).await;
        rig.control("log-out");
        seconds(120).await;
        assert_eq!(rig.told(), ["detected"], "{tokyo}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sale_while_logged_out_is_tried_and_its_failure_is_urgent_at_any_hour() {
    let rig = Rig::at("01-13T07:00").await;
    let bot = rig.bot("bot").await;
    rig.hold("7203", None, 100);
    seconds(1).await;
    rig.control("log-out");
    seconds(120).await;

    assert_eq!(bot.order(&rig, sell("7203")).await.error(), (401, 4001007));
    seconds(1).await;
    assert_eq!((rig.app.counts().writes, rig.told()), (1, vec!["exit-failed".to_owned()]));
}
