use mamori_core::{Class, Entries};

use crate::desk::*;

#[tokio::test(start_paused = true)]
async fn the_daily_logout_is_silent_and_no_bot_needs_a_restart() {
    let desk = Desk::at("01-13T05:50").await;
    let early = desk.bot("early").await;
    desk.until("01-13T06:05").await;
    desk.control("log-out");
    desk.until("01-13T07:00").await;

    assert_eq!(desk.broker.status().class, Some(Class::SemiPersistent));
    let late = desk.bot("late").await;
    assert_eq!(late.order(&desk, buy("7203")).await.error(), NOT_PLACED);
    assert_eq!(desk.app.counts().writes, 0);

    desk.until("01-13T08:20").await;
    desk.control("log-in");
    desk.until("01-13T08:21").await;
    assert_eq!(desk.broker.status().entries, Entries::Allowed);
    desk.until("01-13T09:00").await;
    early.order(&desk, buy("7203")).await.ok();
    late.order(&desk, buy("6758")).await.ok();
    assert_eq!(desk.placed(), 2);
    assert!(desk.told().is_empty(), "{:?}", desk.told());
}

#[tokio::test(start_paused = true)]
async fn a_logout_that_lasts_to_half_past_eight_is_one_alert_and_one_recovery() {
    let desk = Desk::at("01-13T06:05").await;
    desk.control("log-out");
    desk.until("01-13T08:29:55").await;
    assert!(desk.told().is_empty());
    desk.until("01-13T08:31").await;
    assert_eq!(desk.told(), ["detected"]);

    desk.control("log-in");
    desk.until("01-13T08:40").await;
    assert_eq!(desk.told(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_weekend_logged_out_is_silent_until_the_next_trading_day() {
    let desk = Desk::at("01-09T06:05").await;
    desk.control("log-out");
    desk.until("01-12T08:29").await;
    assert!(desk.told().is_empty());
    desk.until("01-12T08:31").await;
    assert_eq!(desk.told(), ["detected"]);
}

#[tokio::test(start_paused = true)]
async fn a_logout_at_another_hour_is_heard_of_with_no_bot_running() {
    for tokyo in ["01-13T12:00", "01-13T20:00", "01-14T02:00"] {
        let desk = Desk::at(tokyo).await;
        seconds(1).await;
        desk.control("log-out");
        seconds(120).await;
        assert_eq!(desk.told(), ["detected"], "{tokyo}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sale_while_logged_out_is_tried_and_its_failure_is_urgent_at_any_hour() {
    let desk = Desk::at("01-13T07:00").await;
    let bot = desk.bot("bot").await;
    desk.hold("7203", None, 100);
    seconds(1).await;
    desk.control("log-out");
    seconds(120).await;

    assert_eq!(bot.order(&desk, sell("7203")).await.error(), (401, 4001007));
    seconds(1).await;
    assert_eq!((desk.app.counts().writes, desk.told()), (1, vec!["exit-failed".to_owned()]));
}
