//! News that is no outage, and the folding of its repeats.

use mamori_core::config::Secret;
use mamori_core::notice::{JobNews, Topic};
use mamori_core::store::{Query, Store};

use crate::rig::*;

fn job(news: JobNews) -> Topic {
    Topic::Job { job: "trade".into(), due: start_time(), news }
}

fn exit_failed(symbol: &str) -> Topic {
    Topic::ExitFailed { order: order(symbol), error: "rejected".into() }
}

#[tokio::test(start_paused = true)]
async fn repeats_are_folded_and_counted() {
    let cases = [
        (exit_failed("AAPL"), 5 * MINUTE),
        (Topic::PassedInDoubt { order: order("AAPL") }, 5 * MINUTE),
        (Topic::ExitReplayed { order: order("AAPL"), daily: false }, 5 * MINUTE),
        (Topic::StillResting { order: order("AAPL"), resting: "b1".into() }, 5 * MINUTE),
        (Topic::Unguarded { broker: "us".into(), service: None }, 4 * HOUR),
        (job(JobNews::Failed("exit code 1".into())), 4 * HOUR),
    ];
    for (topic, quiet) in cases {
        let rig = Rig::new("").await;
        for _ in 0..15 {
            rig.tell(topic.clone());
            pass(quiet / 10).await;
        }
        let taken = rig.chat.taken.lock();
        let told: Vec<_> = taken.iter().map(|(at, notice)| (*at, notice.repeats)).collect();
        assert_eq!(told, [(0, 0), (quiet, 9)], "{topic:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_new_is_never_folded() {
    let failed = || job(JobNews::Failed("exit code 1".into()));
    let topics = [
        [exit_failed("AAPL"), exit_failed("MSFT"), exit_failed("SPY")],
        [unknown("AAPL"), unknown("AAPL"), unknown("AAPL")],
        [job(JobNews::Missed(1)), failed(), job(JobNews::Recovered)],
        [failed(), Topic::Test, Topic::Test],
    ]
    .concat();
    let rig = Rig::new("").await;
    for topic in &topics {
        rig.tell(topic.clone());
        pass(15).await;
    }

    assert_eq!(rig.chat.notices().into_iter().map(|it| it.topic).collect::<Vec<_>>(), topics);
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_fails_again_is_told_after_the_window_and_its_return_before_a_stop() {
    let rig = Rig::new("").await;
    let down = || Topic::JournalDown { error: "locked".into() };
    for topic in [down(), Topic::JournalBack, down(), Topic::JournalBack, down()] {
        rig.tell(topic);
        pass(40).await;
    }
    pass(200).await;
    rig.tell(Topic::JournalBack);
    rig.alerts.shut_down().await;

    let expected = ["journal-down@0", "journal-back@70", "journal-down@370", "journal-back@400"];
    assert_eq!(rig.chat.timeline(), expected);
    assert_eq!(rig.chat.notices()[2].repeats, 1);
}

#[tokio::test(start_paused = true)]
async fn a_secret_reaches_neither_a_notifier_nor_the_store() {
    let secret = Secret::new("hunter2-of-the-alerts");
    let rig = Rig::new("").await;
    rig.tell(job(JobNews::Failed(format!("bad key {}", secret.expose()))));
    rig.fail("us", permanent());
    rig.harm("us", secret.expose(), mamori_core::event::Harm::Call);
    rig.alerts.shut_down().await;

    let mut seen = format!("{:?}", rig.chat.notices());
    for kind in ["notice", "incident"] {
        seen += &format!("{:?}", rig.store.list(kind, Query::default()).await.unwrap());
    }
    assert!(seen.contains("bad key [secret]") && !seen.contains(secret.expose()), "{seen}");
}
