//! A rejected exit wakes a person only if its position stays open.

use mamori_core::Cause;
use mamori_core::event::{Event, Observer};
use mamori_core::notice::{OrderNote, Reason, Topic};
use mamori_core::status::{Holdings, StopCover};

use crate::at_risk::holdings;
use crate::rig::*;

/// The broker holds AAPL, and has just rejected a sale of `symbol`.
async fn rejected(symbol: &str) -> Rig {
    let rig = Rig::new("").await;
    list(&rig, &["AAPL"]);
    let error = Reason { cause: Some(Cause::Rejected), .."insufficient qty".into() };
    rig.tell(Topic::ExitFailed { order: order(symbol), error });
    pass(2).await;
    rig
}

fn list(rig: &Rig, symbols: &[&str]) {
    let held = Vec::from_iter(symbols.iter().map(|&symbol| (symbol, 10, StopCover::None)));
    let holdings = Holdings { at: rig.context.clock.now(), ..holdings(&held) };
    rig.alerts.observe(Event::Positions { broker: "us", holdings: &holdings });
}

async fn told(rig: &Rig) -> Vec<String> {
    pass(HOUR).await;
    rig.chat.timeline().into_iter().filter(|it| !it.starts_with("restarted")).collect()
}

#[tokio::test(start_paused = true)]
async fn only_the_same_exit_being_accepted_makes_up_for_it() {
    let retry = || OrderNote { id: "next".into(), ..order("AAPL") };
    for (accepted, expected) in [
        (retry(), &[][..]),
        (OrderNote { quantity: Some(4.into()), ..retry() }, &["exit-failed@15"]),
        (OrderNote { broker: "jp".into(), ..retry() }, &["exit-failed@15"]),
        (order("MSFT"), &["exit-failed@15"]),
    ] {
        let rig = rejected("AAPL").await;
        rig.tell(Topic::OrderPlaced { order: accepted });
        assert_eq!(told(&rig).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sale_of_what_a_stop_has_closed_is_no_alarm() {
    let rig = rejected("AAPL").await;
    list(&rig, &[]);
    assert_eq!(told(&rig).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_lags_or_spells_it_otherwise_hides_nothing() {
    let rig = rejected("AAPL").await;
    list(&rig, &[]);
    pass(58).await;
    list(&rig, &["AAPL"]);
    assert_eq!(told(&rig).await, ["exit-failed@60"]);

    let rig = rejected("AAPL:NASDAQ").await;
    list(&rig, &["AAPL"]);
    assert_eq!(told(&rig).await, ["exit-failed@15"]);
}

#[tokio::test(start_paused = true)]
async fn it_is_told_once_across_a_kill_or_a_stop() {
    for killed in [true, false] {
        let mut rig = rejected("AAPL").await;
        if !killed {
            rig.alerts.shut_down().await;
        }
        rig.restart().await;
        pass(MINUTE).await;
        rig.restart().await;
        assert_eq!(told(&rig).await, ["exit-failed@2"], "killed: {killed}");
    }
}
