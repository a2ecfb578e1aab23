//! What shares a summary, and how long it waits for one.

use std::time::Duration;

use mamori_alerts::Destination;
use mamori_core::notice::{JobNews, Kind, Language, OrderNote, ServiceNews, Topic};
use mamori_core::status::ExitState;

use crate::orders::{failed, symbols, texts};
use crate::rig::*;

fn job(name: &str, news: JobNews) -> Topic {
    Topic::Job { job: name.into(), due: start_time(), news }
}

fn news(chat: &Chat) -> Vec<Topic> {
    let notices = chat.notices();
    let all = notices.iter().flat_map(|it| it.topic.unfolded());
    all.filter(|it| it.incident().is_none()).cloned().collect()
}

#[tokio::test(start_paused = true)]
async fn every_lost_stop_is_named_though_it_has_no_id() {
    let rig = Rig::new("").await;
    for symbol in symbols(100) {
        let order = OrderNote { id: String::new(), service: None, ..order(&symbol) };
        rig.tell(Topic::ExitFollowed { order, stop: true, state: ExitState::Unfilled });
    }
    pass(MINUTE).await;
    let text = texts(&rig, Language::En).concat();
    assert!(symbols(100).iter().all(|symbol| text.contains(symbol)), "{text}");
    assert!(!text.contains("Sent by"), "{text}");
}

/// An exit, six jobs and eight bots fail with the broker, and the jobs recover with it.
async fn outage_with_bystanders(rig: &Rig) {
    let jobs = || (0..6).map(|number| format!("job{number}"));
    rig.fail("us", transient());
    rig.tell(failed("AAPL"));
    pass(35).await;
    jobs().for_each(|name| rig.tell(job(&name, JobNews::Failed("exit status: 22".into()))));
    rig.tell(failed("MSFT"));
    pass(85).await;
    for number in 0..8 {
        let (since, held) = (start_time(), Default::default());
        let news = ServiceNews::Silent { since, has_called: true, held };
        rig.tell(Topic::Service { service: Some(format!("bot{number}")), news });
    }
    rig.tell(job("job0", JobNews::Missed(1)));
    rig.heal("us");
    pass(10).await;
    jobs().for_each(|name| rig.tell(job(&name, JobNews::Recovered)));
    pass(HOUR).await;
}

#[tokio::test(start_paused = true)]
async fn jobs_and_bots_that_fail_with_the_broker_are_within_the_six() {
    for shared in [false, true] {
        let rig = if shared { Rig::shared("home", "").await } else { Rig::new("").await };
        outage_with_bystanders(&rig).await;

        assert!(rig.chat.notices().len() <= 6, "{:?}", rig.chat.timeline());
        assert_eq!(news(&rig.chat).len(), 2 + 6 + 8 + 1 + 6);
        let text = texts(&rig, Language::En).join("\n");
        for words in [
            "• Jobs that failed (6): job0, job1, job2, job3, job4, job5",
            "• Bots that have gone silent (8): bot0, bot1",
            "• Jobs that did not run (1): job0",
            "• Jobs that work again (6)",
            "What to do: restart the bot",
        ] {
            assert!(text.contains(words), "{words}: {text}");
        }
        rig.tell(job("later", JobNews::Missed(1)));
        pass(1).await;
        assert_eq!(rig.chat.topics().last().unwrap(), "job");
    }
}

#[tokio::test(start_paused = true)]
async fn a_destination_gets_only_its_own_kinds_out_of_a_summary() {
    for (kind, count) in [(Kind::Jobs, 13), (Kind::Urgent, 10)] {
        let mut chat = None;
        let rig = Rig::with("", |clock| {
            vec![Destination::new("some", chat.insert(Chat::new(clock)).clone()).only([kind])]
        })
        .await;
        outage_with_bystanders(&rig).await;

        let (news, notices) = chat.map(|chat| (news(&chat), chat.notices())).unwrap();
        assert_eq!(Vec::from_iter(news.iter().map(Topic::kind)), vec![kind; count]);
        assert!(notices.iter().all(|notice| notice.topic.kind() == kind));
    }
}

#[tokio::test(start_paused = true)]
async fn no_failed_exit_waits_much_over_three_minutes_however_often_the_daemon_restarts() {
    for (restarts, hands_over) in [(false, false), (true, false), (true, true)] {
        let (mut rig, symbols) = (Rig::new("").await, symbols(110));
        for (number, symbol) in symbols.iter().enumerate() {
            rig.fail("us", transient());
            rig.tell(failed(symbol));
            pass(5).await;
            if restarts && number % 4 == 3 {
                match hands_over {
                    true => rig.alerts.hand_over(Duration::from_secs(1)).await,
                    false => rig.alerts.shut_down().await,
                }
                rig.restart().await;
            }
        }
        pass(HOUR).await;

        assert_eq!(news(&rig.chat).len(), symbols.len());
        for (at, notice) in rig.chat.taken.lock().iter() {
            let Some(first) = notice.topic.unfolded()[0].order() else { continue };
            let number = symbols.iter().position(|it| first.symbol.as_ref() == Some(it)).unwrap();
            assert!(at - 5 * number as u64 <= 215, "{restarts} {hands_over}: {number} at {at}");
            assert!(*at < 10 * MINUTE || (restarts && !hands_over), "{number} at {at}");
        }
    }
}
