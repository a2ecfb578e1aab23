//! The outbox, against chat services that are slow, broken or gone; and the heartbeat.

use std::sync::Arc;
use std::time::Duration;

use mamori_alerts::{Destination, DestinationState};
use mamori_core::notice::{Kind, Resolution, Topic, Undelivered};

use crate::rig::*;

const HEARTBEAT: &str = r#"heartbeat = "https://ping.test/check""#;

fn gone() -> Act {
    Act::Fail(Undelivered::Dead("HTTP 404".into()))
}

/// A rig with a second destination, `spare`, for these kinds.
async fn two(settings: &str, kinds: &[Kind]) -> (Rig, Arc<Chat>) {
    let mut spare = None;
    let rig = Rig::with(settings, |clock| {
        let chat = spare.insert(Chat::new(clock)).clone();
        vec![Destination::new("spare", chat).only(kinds.iter().copied())]
    });
    (rig.await, spare.unwrap())
}

#[tokio::test(start_paused = true)]
async fn waits_are_honoured_and_the_order_is_kept() {
    let rig = Rig::new("").await;
    let wait = Some(Duration::from_secs(90));
    let limited = Act::Fail(Undelivered::Retry { reason: "HTTP 429".into(), wait });
    rig.chat.script.lock().extend([limited, Act::Take { pause: 7 }]);
    rig.tell(unknown("AAPL"));
    pass(1).await;
    rig.tell(Topic::JournalBack);
    let status = &rig.alerts.destinations()[0];
    assert_eq!((status.state, status.waiting), (DestinationState::Failing, 2));
    pass(HOUR).await;

    assert_eq!(rig.chat.timeline(), ["order-unknown@90", "journal-back@97"]);
    assert_eq!(*rig.chat.tries.lock(), [0, 90, 97]);
}

#[tokio::test(start_paused = true)]
async fn tries_back_off_to_about_one_a_minute() {
    let rig = Rig::new("").await;
    rig.chat.set_down(true);
    rig.tell(unknown("AAPL"));
    pass(10 * MINUTE).await;

    let gaps: Vec<_> = rig.chat.tries.lock().windows(2).map(|two| two[1] - two[0]).collect();
    assert!(gaps[0] <= 2 && gaps[5..].iter().all(|gap| (29..=61).contains(gap)), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_notifier_that_hangs_or_panics_loses_nothing_and_holds_up_no_other() {
    let (rig, spare) = two("", &[Kind::Urgent]).await;
    rig.chat.script.lock().extend([Act::Hang, Act::Panic]);
    rig.tell(unknown("AAPL"));
    pass(MINUTE).await;

    assert_eq!(spare.timeline(), ["order-unknown@0"]);
    assert_eq!(rig.chat.notices(), spare.notices());
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_can_never_be_sent_does_not_block_the_next() {
    let rejected = vec![Act::Fail(Undelivered::Rejected("HTTP 400".into()))];
    for script in [rejected, vec![Act::Panic; 3]] {
        let rig = Rig::new("").await;
        rig.chat.script.lock().extend(script);
        rig.tell(unknown("AAPL"));
        rig.tell(Topic::JournalBack);
        pass(MINUTE).await;
        assert_eq!(rig.chat.topics(), ["journal-back"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_destination_is_shown_and_reported_through_the_others_until_it_is_back() {
    let (rig, spare) = two("", &[Kind::Jobs]).await;
    *rig.chat.always.lock() = gone();
    rig.tell(unknown("AAPL"));
    pass(3 * HOUR + 1).await;

    let status = &rig.alerts.destinations()[0];
    assert_eq!((status.state, status.waiting), (DestinationState::Dead, 1));
    assert_eq!(status.error.as_deref(), Some("HTTP 404"));
    assert_eq!(rig.chat.tries.lock().len(), 4);

    rig.chat.set_down(false);
    pass(HOUR).await;
    assert_eq!(rig.chat.topics(), ["order-unknown"]);
    assert_eq!(spare.topics(), ["destination-dead", "destination-back"]);
    assert_eq!(rig.alerts.destinations()[0].state, DestinationState::Working);
}

#[tokio::test(start_paused = true)]
async fn a_destination_that_takes_nothing_is_dead_whatever_it_says() {
    for why in [Undelivered::retry("HTTP 503"), Undelivered::Rejected("HTTP 400".into())] {
        let (rig, spare) = two("", &[Kind::Jobs]).await;
        *rig.chat.always.lock() = Act::Fail(why);
        ["A", "B", "C"].into_iter().for_each(|symbol| rig.tell(unknown(symbol)));
        pass(HOUR).await;
        assert_eq!(spare.topics(), ["destination-dead"]);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_long_gap_the_present_state_is_sent_and_no_flood() {
    let mut rig = Rig::new("").await;
    rig.chat.set_down(true);
    rig.tell(unknown("OPEN"));
    rig.tell(unknown("FOUND"));
    rig.tell(Topic::OrderResolved { order: order("FOUND"), resolution: Resolution::Found });
    for _ in 0..20 {
        rig.outage(MINUTE, HOUR).await;
    }
    rig.fail("us", permanent());
    rig.alerts.shut_down().await;
    rig.chat.set_down(false);
    rig.restart().await;
    pass(MINUTE).await;

    assert_eq!(rig.chat.topics(), ["skipped", "detected", "order-unknown", "order-resolved"]);
    assert_eq!(rig.chat.notices()[0].topic, Topic::Skipped { count: 41, since: start_time() });
}

#[tokio::test(start_paused = true)]
async fn a_backlog_keeps_the_last_word_on_each_order_and_every_double() {
    let resolved = |symbol, resolution| Topic::OrderResolved { order: order(symbol), resolution };
    let resting = |id: &str| Topic::StillResting { order: order("REST"), resting: id.into() };
    let outdated = [
        unknown("OWED"),
        resolved("OWED", Resolution::Found),
        unknown("OPEN"),
        Topic::ExitNotFound { order: order("LATE") },
    ];
    let current = [
        resolved("TWICE", Resolution::Doubled),
        resolved("TWICE", Resolution::PlacedByHand),
        Topic::OrderOwed { order: order("OWED"), until: start_time() },
        Topic::ExitNotFound { order: order("OPEN") },
        resolved("LATE", Resolution::Found),
        resting("b1"),
        resting("b2"),
    ];
    let mut rig = Rig::new("").await;
    rig.chat.set_down(true);
    for topic in outdated.iter().chain(&current) {
        rig.tell(topic.clone());
        pass(MINUTE).await;
    }
    pass(HOUR).await;
    rig.alerts.shut_down().await;
    rig.chat.set_down(false);
    rig.restart().await;
    pass(MINUTE).await;

    let told: Vec<_> = rig.chat.notices().into_iter().map(|notice| notice.topic).collect();
    assert_eq!(told[0], Topic::Skipped { count: 4, since: start_time() });
    assert_eq!(told[1..], current);
}

#[tokio::test(start_paused = true)]
async fn the_outbox_is_bounded_and_routine_news_cannot_crowd_out_the_urgent() {
    let (rig, spare) = two("", &[Kind::Urgent, Kind::Orders]).await;
    spare.set_down(true);
    rig.tell(unknown("AAPL"));
    for _ in 0..5_000 {
        rig.tell(Topic::OrderPlaced { order: order("SPY") });
        assert!(rig.alerts.destinations()[1].waiting <= 200);
    }
    spare.set_down(false);
    pass(MINUTE).await;

    let notices = spare.notices();
    let Topic::Skipped { count, .. } = notices[0].topic else { panic!() };
    assert_eq!(notices[1].topic, unknown("AAPL"));
    assert_eq!(count + notices[2..].len() as u64, 5_000);
    assert_eq!(rig.chat.topics(), ["order-unknown"], "orders placed are off by default");
}

#[tokio::test(start_paused = true)]
async fn the_heartbeat_follows_progress_and_is_never_retried() {
    let rig = Rig::new(HEARTBEAT).await;
    pass(HOUR).await;
    assert!(rig.network.0.lock().is_empty());
    for _ in 0..36 {
        rig.alerts.progress();
        pass(5).await;
    }
    pass(HOUR).await;

    let pings = rig.network.0.lock();
    let pings: Vec<_> = pings.iter().map(|it| format!("{} {}", it.method(), it.uri())).collect();
    assert_eq!(pings, ["POST https://ping.test/check"; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_heartbeat_is_withheld_once_every_destination_is_dead() {
    let (rig, spare) = two(HEARTBEAT, &[Kind::Urgent]).await;
    for chat in [&rig.chat, &spare] {
        *chat.always.lock() = gone();
        rig.tell(unknown("AAPL"));
        pass(MINUTE).await;
        rig.alerts.progress();
        pass(1).await;
    }
    assert_eq!(rig.network.0.lock().len(), 1);
}
