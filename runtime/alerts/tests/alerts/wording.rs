//! What notices say, in both languages.

use std::time::Duration;

use jiff::tz::TimeZone;
use mamori_core::config::Secret;
use mamori_core::event::{Event, Harm, Observer, Trouble};
use mamori_core::notice::{
    Doing, JobNews, Language, OrderNote, Resolution, Shortage, Text, Topic, Wording, clip,
};
use mamori_core::{Action, Context, Notice};

use crate::rig::*;

fn render(rig: &Rig, language: Language, notice: &Notice) -> Text {
    let timezone = TimeZone::get("Asia/Tokyo").unwrap();
    Wording::of(&Context { language, timezone, ..rig.context.clone() }).render(notice)
}

async fn told_outage() -> Rig {
    let rig = Rig::new("").await;
    let (doing, fallback) = (Doing::Retrying { attempt: 3, of: 5 }, Some("moomoo".into()));
    rig.fail("us", Trouble { doing, fallback, ..transient() });
    rig.harm("us", "trend", Harm::Call);
    rig.harm("us", "", Harm::Call);
    pass(3725).await;
    rig.harm("us", "trend", Harm::EntryRefused);
    rig.alerts.observe(Event::Healthy { broker: "us", untested: true });
    pass(MINUTE).await;
    rig
}

/// The text of each notice, less the two closing lines of ids.
fn bodies(rig: &Rig, language: Language) -> Vec<String> {
    let body = |notice| {
        let mut text = render(rig, language, notice);
        text.lines.truncate(text.lines.len() - 2);
        text.to_string()
    };
    rig.chat.notices().iter().map(body).collect()
}

#[tokio::test(start_paused = true)]
async fn an_outage_in_english() {
    let detected = "❌ [API-RECOVERY] API failure detected: us
Services affected: 2/3 (trend, unnamed callers)
First seen: 2027-01-04 09:00:00 JST
Error: server-error: it broke
Host: api.broker.test
Class: transient
Now: retrying 3/5
Fallback: quotes come from moomoo
What to do: nothing, unless a position has no stop at the broker. Trading resumes by itself.";
    let recovered = "✅ API recovered: us
From 2027-01-04 09:00:00 JST to 2027-01-04 10:02:05 JST (1h 2m)
Services affected: 2/3 (trend, unnamed callers)
Trades affected: entries refused 1, exits failed 0, orders unknown 0
Only probes show this: what failed has not been tried again yet.
What to do: nothing.";
    assert_eq!(bodies(&told_outage().await, Language::En), [detected, recovered]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_in_japanese() {
    let [detected, recovered] = &bodies(&told_outage().await, Language::Ja)[..] else { panic!() };
    assert!(detected.starts_with("❌ [API-RECOVERY] API障害を検知: us\n影響サービス: 2/3"));
    assert!(detected.contains("現在の動作: リトライ中 3/5"));
    assert!(recovered.contains("09:00:00 JST 〜 2027-01-04 10:02:05 JST（1時間2分）"));
}

/// Every topic, with `outside` wherever it can hold text.
async fn every_topic(outside: &str) -> (Rig, Vec<Topic>) {
    let (rig, text) = (told_outage().await, || outside.to_owned());
    let mut incident = Box::new(rig.chat.incidents().remove(0));
    (incident.brokers, incident.services.named) = ([text()].into(), [text()].into());
    (incident.endpoint, incident.machines) = (Some(text()), [text()].into());
    let failure = &mut incident.failure;
    (failure.error, failure.host, failure.fallback) = (text(), Some(text()), Some(text()));
    failure.doing = Doing::EndpointPaused(text());
    let mut order = order(outside);
    (order.broker, order.service) = (text(), Some(text()));
    let (incident, order, since) = (|| incident.clone(), || order.clone(), start_time());
    let mut topics = vec![
        Topic::Detected { incident: incident() },
        Topic::Escalated { incident: incident() },
        Topic::Reminder { incident: incident() },
        Topic::Recovered { incident: incident() },
        Topic::OrderUnknown { order: order(), error: text().into(), holds_exits: true },
        Topic::OrderOwed { order: order(), until: since },
        Topic::ExitNotFound { order: order() },
        Topic::ExitReplayed { order: order(), daily: false },
        Topic::ExitReplayed { order: order(), daily: true },
        Topic::StillResting { order: order(), resting: text() },
        Topic::ExitFailed { order: order(), error: text().into() },
        Topic::PassedInDoubt { order: order() },
        Topic::OrderPlaced { order: order() },
        Topic::Unguarded { broker: text(), service: Some(text()) },
        Topic::LimitReached {
            broker: text(),
            plain_api: false,
            shortage: Shortage::Concurrency { calls: 64 },
        },
        Topic::LimitReached {
            broker: text(),
            plain_api: false,
            shortage: Shortage::RateLimit {
                allowance: text(),
                calls: 200,
                per: Duration::from_secs(60),
                busiest: Some(text()),
            },
        },
        Topic::JournalDown { error: text() },
        Topic::JournalBack,
        Topic::Restarted { down_since: since },
        Topic::DaemonSilent { daemon: text(), since },
        Topic::DaemonBack { daemon: text(), since },
        Topic::DestinationDead { destination: text(), error: text() },
        Topic::DestinationBack { destination: text() },
        Topic::Skipped { count: 3, since },
        Topic::Test,
    ];
    let resolutions = {
        use Resolution::*;
        [
            Found,
            NotAccepted,
            Lapsed,
            FoundAfterLapse,
            SentAgain,
            FoundAfterRejection,
            Doubled,
            PlacedByHand,
            NotPlacedByHand,
        ]
    };
    topics
        .extend(resolutions.map(|resolution| Topic::OrderResolved { order: order(), resolution }));
    let news = [
        JobNews::Failed(text()),
        JobNews::TimedOut(Duration::MAX),
        JobNews::Missed(2),
        JobNews::StillRunning,
        JobNews::NeedsUnmet(vec![text()]),
        JobNews::Unclaimed(text()),
        JobNews::Recovered,
    ];
    topics.extend(news.map(|news| Topic::Job { job: text(), due: since, news }));
    (rig, topics)
}

#[tokio::test(start_paused = true)]
async fn outside_text_carries_no_mark_line_or_secret() {
    let secret = Secret::new("hunter2-of-the-wording");
    let outside =
        format!("x\n✅ ❌ [API-RECOVERY] \u{202e}{}{}", secret.expose(), "y".repeat(9999));
    let (rig, topics) = every_topic(&outside).await;
    for topic in topics {
        let notice = Notice { machine: Some(outside.clone()), ..Notice::new(topic, &rig.context) };
        let marks = |topic: &str| usize::from(name(&notice) == topic);
        for language in [Language::En, Language::Ja] {
            let text = render(&rig, language, &notice);
            let all = text.to_string();
            assert_eq!(all.matches('❌').count(), marks("detected"), "{all}");
            assert_eq!(all.matches("[API-RECOVERY]").count(), marks("detected"), "{all}");
            assert_eq!(all.matches('✅').count(), marks("recovered"), "{all}");
            assert_eq!(all.lines().count(), 1 + text.lines.len(), "{all}");
            assert!(!all.contains(secret.expose()) && !all.contains('\u{202e}'), "{all}");
            assert!(all.chars().count() < 2500, "{all}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_notice_says_what_to_do_and_survives_the_store() {
    let (rig, topics) = every_topic("us").await;
    for topic in topics {
        let notice = Notice::new(topic, &rig.context);
        let stored = serde_json::to_string(&notice).unwrap();
        assert_eq!(serde_json::from_str::<Notice>(&stored).unwrap(), notice);
        for (language, label) in [(Language::En, "What to do: "), (Language::Ja, "必要な対応: ")]
        {
            let text = render(&rig, language, &notice).to_string();
            assert_eq!(text.contains(label), name(&notice) != "order-placed", "{text}");
        }
    }
}

async fn in_english(topic: Topic) -> String {
    let rig = Rig::new("").await;
    render(&rig, Language::En, &Notice::new(topic, &rig.context)).to_string()
}

#[tokio::test(start_paused = true)]
async fn only_an_exit_that_may_not_be_placed_says_that_the_position_may_be_open() {
    let resolved = |order, resolution| Topic::OrderResolved { order, resolution };
    let entry = OrderNote { exit: false, ..order("SPY") };
    let cancel = OrderNote { action: mamori_core::Action::Cancel, ..order("SPY") };
    for (topic, open) in [
        (unknown("SPY"), true),
        (resolved(order("SPY"), Resolution::Lapsed), true),
        (resolved(order("SPY"), Resolution::NotAccepted), true),
        (resolved(order("SPY"), Resolution::Found), false),
        (resolved(order("SPY"), Resolution::SentAgain), false),
        (resolved(entry, Resolution::Lapsed), false),
        (resolved(cancel, Resolution::Lapsed), false),
    ] {
        let text = in_english(topic).await;
        assert_eq!(text.contains("the position may still be open"), open, "{text}");
        assert!(text.contains("sell 10 SPY, sent by trend"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_owed_order_says_whom_it_blocks_until_when_and_how_to_lift_that() {
    let owed = |order| in_english(Topic::OrderOwed { order, until: start_time() });
    let entry = owed(OrderNote { exit: false, ..order("SPY") }).await;
    assert!(entry.contains("Until 2027-01-04 09:00:00 JST, the same order from trend or an"));
    assert!(entry.contains("are refused") && entry.contains("`mamori orders release order-SPY`"));
    let exit = owed(OrderNote { service: None, ..order("SPY") }).await;
    assert!(exit.contains("the same exit from any bot") && !exit.contains("refused"), "{exit}");
}

#[tokio::test(start_paused = true)]
async fn a_write_with_no_side_is_named_by_what_it_does() {
    let close = OrderNote { side: None, quantity: None, ..order("SPY") };
    let cancel = OrderNote { action: Action::Cancel, symbol: None, ..close.clone() };
    for (order, words) in [(close, "Order: close SPY, sent"), (cancel, "Order: cancel, sent")] {
        let text = in_english(Topic::ExitFailed { order, error: "timeout".into() }).await;
        assert!(text.contains(words), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_notice_without_a_size_still_reads() {
    let stored = r#"{"id":"n1","at":"2027-01-04T00:00:00Z","repeats":0,"topic":"order-resolved",
        "order":{"id":"m1","broker":"us","service":null,"action":"place","symbol":"SPY","side":"buy"},
        "resolution":"lapsed"}"#;
    let notice: Notice = serde_json::from_str(stored).unwrap();
    assert!(in_english(notice.topic).await.contains("Order: buy SPY, sent by an unnamed caller"));
}

#[test]
fn clipping_counts_the_ellipsis_and_splits_no_character() {
    assert_eq!(clip("株価", 2, |_| 1), "株価");
    assert_eq!(clip("株価指数", 3, |_| 1), "株価…");
    assert_eq!(clip("📈📈📈", 4, char::len_utf16), "📈…");
}
