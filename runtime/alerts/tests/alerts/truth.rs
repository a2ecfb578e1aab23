//! A notice names every position that it is about, and is still true when it is sent.

use mamori_core::event::{Event, Harm, Observer, Trouble};
use mamori_core::notice::{Doing, Language, OrderNote, Reason, Resolution, Topic};
use mamori_core::status::{Holding, Holdings, StopCover};
use mamori_core::{Cause, Fault, Intent};

use crate::orders::{failed, symbols, texts};
use crate::rig::*;

fn hold(rig: &Rig, symbols: &[impl ToString]) {
    let holding = |symbol: String| Holding {
        symbol,
        account: None,
        quantity: 10.into(),
        stop: StopCover::None,
        covered: 0.into(),
        stop_prices: Vec::new(),
    };
    let positions = symbols.iter().map(|it| holding(it.to_string())).collect();
    let holdings = Holdings { at: rig.context.clock.now(), orders_since: false, positions };
    rig.alerts.observe(Event::Positions { broker: "us", holdings: &holdings });
}

fn close_all(id: &str) -> OrderNote {
    let intent = Intent { whole_position: true, ..Intent::default() };
    let left_open = OrderNote::of(&intent).left_open;
    OrderNote { symbol: None, side: None, quantity: None, left_open, ..order(id) }
}

#[tokio::test(start_paused = true)]
async fn a_close_of_everything_names_each_position_however_it_fails() {
    let all = symbols(100);
    let partly = |symbols: &[String]| Reason { left_open: symbols.into(), .."rejected".into() };
    let (order, error) = (|| close_all("1"), || Reason::from("refused"));
    for is_folded in [false, true] {
        for (topics, open) in [
            (vec![Topic::ExitFailed { order: order(), error: partly(&all[..70]) }], 70),
            (vec![Topic::ExitFailed { order: order(), error: error() }], 100),
            (vec![Topic::OrderUnknown { order: order(), error: error(), holds_exits: false }], 100),
            (
                vec![
                    Topic::ExitFailed { order: order(), error: partly(&all[..5]) },
                    Topic::ExitFailed { order: close_all("2"), error: partly(&all[5..9]) },
                ],
                9,
            ),
        ] {
            let rig = Rig::new("").await;
            hold(&rig, &all);
            if is_folded {
                rig.harm("us", "trend", Harm::ExitFailed);
                ["A", "B"].iter().for_each(|symbol| rig.tell(failed(symbol)));
            }
            topics.into_iter().for_each(|topic| rig.tell(topic));
            pass(MINUTE).await;
            for language in [Language::En, Language::Ja] {
                let text = texts(&rig, language).concat();
                let named = Vec::from_iter(all.iter().filter(|it| text.contains(*it)).cloned());
                assert_eq!(named, all[..open], "{text}");
            }
        }
    }
}

#[test]
fn an_error_that_is_cut_shows_it() {
    assert!(Fault::refused(Cause::Rejected, "x".repeat(999)).message.ends_with('…'));
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_is_not_found_is_one_alarm_and_none_once_its_position_is_closed() {
    for (is_closed, words) in [(false, "counts as never placed"), (true, "has since been closed")] {
        let rig = Rig::new("").await;
        hold(&rig, &["AAPL"]);
        rig.harm("us", "trend", Harm::OrderUnknown);
        rig.tell(Topic::ExitNotFound { order: order("AAPL") });
        pass(MINUTE).await;
        hold(&rig, &["AAPL"][usize::from(is_closed)..]);
        pass(MINUTE).await;
        rig.tell(Topic::OrderResolved { order: order("AAPL"), resolution: Resolution::Lapsed });
        pass(HOUR).await;

        let [first, second] = &texts(&rig, Language::En)[..] else { panic!() };
        assert!(first.starts_with("🚨 Exit not found"), "{first}");
        assert!(second.starts_with("ℹ️") && second.contains(words), "{second}");
        assert!(!rig.chat.notices()[1].topic.is_urgent());
    }
}

#[tokio::test(start_paused = true)]
async fn news_that_waits_follows_its_position() {
    let entry = || Topic::OrderPlaced { order: OrderNote { exit: false, ..order("AAPL") } };
    for (topic, reopens, words) in [
        (failed("AAPL"), false, "has since been closed"),
        (failed("AAPL"), true, "the position is still open"),
        (failed("NEVER-LISTED"), false, "the position is still open"),
        (unknown("AAPL"), false, "may be live at us, though its position has been closed"),
    ] {
        let rig = Rig::new("").await;
        hold(&rig, &["AAPL"]);
        rig.harm("us", "trend", Harm::ExitFailed);
        rig.tell(failed("FIRST"));
        rig.tell(topic);
        pass(5).await;
        hold(&rig, &["FIRST"]);
        if reopens {
            rig.tell(entry());
        }
        pass(HOUR).await;
        let text = texts(&rig, Language::En).pop().unwrap();
        assert!(text.contains(words), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_recovery_is_not_called_untried_once_an_order_has_gone_through() {
    let rig = Rig::new("").await;
    rig.fail("us", transient());
    pass(MINUTE).await;
    rig.alerts.observe(Event::Healthy { broker: "us", untested: true });
    rig.tell(Topic::OrderPlaced { order: order("AAPL") });
    pass(MINUTE).await;
    assert!(!rig.chat.incidents()[1].untested);
}

#[tokio::test(start_paused = true)]
async fn errors_are_in_plain_words_and_agree_with_what_to_do() {
    for (cause, error, line) in [
        (Cause::Timeout, "no answer in 8.0 s", "Error: no answer in time (waited 8.0 s)\n"),
        (Cause::Unreachable, "Refused (os error 111)", "Error: cannot connect: Refused\n"),
    ] {
        let rig = Rig::new("").await;
        let fault = Fault::not_sent(cause, error);
        rig.fail("us", Trouble { fault, doing: Doing::Watching, ..transient() });
        pass(MINUTE).await;
        let text = texts(&rig, Language::En).concat();
        assert!(text.contains(line), "{text}");
    }
    let rig = Rig::new("").await;
    let error = "the database x was deleted or moved while in use; move it back".into();
    rig.tell(Topic::JournalDown { error });
    pass(1).await;
    assert!(!texts(&rig, Language::Ja).concat().contains("自動で再開"));
}

#[tokio::test(start_paused = true)]
async fn the_alert_of_a_broker_that_hangs_counts_the_exits_that_wait_for_it() {
    let rig = Rig::new("").await;
    let mut orders = Vec::from_iter((0..4).map(|_| std::sync::Arc::new(())));
    let service = Some(&"trend".into());
    for unanswered in &orders {
        rig.alerts.observe(Event::Sending { broker: "us", service, exit: true, unanswered });
    }
    orders.pop();
    rig.fail("us", transient());
    pass(MINUTE).await;
    let text = texts(&rig, Language::En).concat();
    assert!(text.contains("(trend)") && text.contains("Exits with no answer yet: 3."), "{text}");
}
