//! What notices say, in both languages.

use jiff::tz::TimeZone;
use mamori_core::config::Secret;
use mamori_core::event::{Event, Harm, Observer, Trouble};
use mamori_core::notice::{Doing, Language, OrderNote, Resolution, Text, Topic, Wording, clip};
use mamori_core::{Action, Context, Notice};

use crate::catalogue::every_topic;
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
async fn our_own_errors_are_in_japanese_and_what_they_quote_is_kept() {
    use mamori_core::notice::JobNews;
    let rig = Rig::new("").await;
    let journal = |error: &str| Topic::JournalDown { error: error.into() };
    let job = |news| Topic::Job { job: "trade".into(), due: start_time(), news };
    let dead =
        |error: &str| Topic::DestinationDead { destination: "ops".into(), error: error.into() };
    for (topic, words) in [
        (
            journal("PostgreSQL refused (out of memory); see the server's log"),
            "PostgreSQL が拒否しました「out of memory」。サーバーのログを確認してください",
        ),
        (job(JobNews::Failed("exit status: 3".into())), "エラー: 終了コード 3"),
        (job(JobNews::Failed("no signal today".into())), "エラー: 「no signal today」"),
        (
            job(JobNews::Unclaimed("the store did not answer".into())),
            "データベースから応答がありません",
        ),
        (dead("HTTP 302: redirects are not followed"), "HTTP 302（リダイレクトには従いません）"),
        (dead("unreachable: connection refused"), "エラー: 接続できません"),
    ] {
        let text = render(&rig, Language::Ja, &Notice::new(topic, &rig.context)).to_string();
        assert!(text.contains(words), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_in_english() {
    let detected = "❌ [API-RECOVERY] API failure detected: us
Services affected: 2/3 (trend, unnamed callers)
First seen: 2027-01-04 09:00:00 JST
Error: server error: it broke
Host: api.broker.test
Outlook: usually passes soon
Now: retrying 3/5
Fallback: quotes come from moomoo
Positions: not known
What to do: check in the broker's own app that every position has a stop there: one kept only in a \
bot may not work now. Trading resumes by itself.";
    let recovered = "✅ API recovered: us
From 2027-01-04 09:00:00 JST to 2027-01-04 10:02:05 JST (1h 2m)
Services affected: 2/3 (trend, unnamed callers)
Trades affected: entries refused 1, failed tries to exit 0, orders unknown 0
The broker answers mamori's own checks again, but what failed has not been tried since.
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
        assert_eq!(topic.leaves_position_open(), open);
        let text = in_english(topic).await;
        let says_open = ["position may still be open", "position is still open"];
        assert_eq!(says_open.iter().any(|words| text.contains(words)), open, "{text}");
        assert!(text.contains("sell 10 SPY, sent by trend"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_owed_order_says_whom_it_blocks_until_when_and_how_to_lift_that() {
    let owed = |order| in_english(Topic::OrderOwed { order, until: start_time() });
    let entry = owed(OrderNote { exit: false, ..order("SPY") }).await;
    assert!(entry.contains(
        "Until 2027-01-04 09:00:00 JST, other entries on this symbol and side from trend"
    ));
    assert!(entry.contains("are refused") && entry.contains("`mamori orders release order-SPY`"));
    let exit = owed(OrderNote { service: None, ..order("SPY") }).await;
    assert!(exit.contains("the same exit from any bot") && !exit.contains("refused"), "{exit}");
}

#[tokio::test(start_paused = true)]
async fn an_order_is_named_by_all_that_is_needed_to_find_it() {
    let close = OrderNote { side: None, quantity: None, ..order("SPY") };
    let cancel = OrderNote { action: Action::Cancel, symbol: None, ..close.clone() };
    let change = OrderNote { action: Action::Amend, targets: vec!["b7".into()], ..order("SPY") };
    let notional = OrderNote { quantity: None, other_size: Some("$100".into()), ..order("SPY") };
    for (order, words) in [
        (OrderNote { symbol: None, ..close.clone() }, "Order: close all positions, sent"),
        (close, "Order: close SPY, sent"),
        (cancel, "Order: cancel, sent"),
        (change, "Order: change order b7: sell 10 SPY, sent"),
        (notional, "Order: sell $100 of SPY, sent"),
    ] {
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
    assert!(in_english(notice.topic).await.contains("Order: buy SPY, sent by a bot with no name"));
}

#[tokio::test(start_paused = true)]
async fn a_stored_notice_whose_error_is_only_text_still_reads() {
    let stored = r#"{"id":"n1","at":"2027-01-04T00:00:00Z","repeats":0,"topic":"exit-failed",
        "order":{"id":"m1","broker":"us","service":null,"action":"place","symbol":"SPY","side":"buy"},
        "error":"rejected (HTTP 422)"}"#;
    let notice: Notice = serde_json::from_str(stored).unwrap();
    assert!(in_english(notice.topic).await.contains("Error: rejected (HTTP 422)"));
}

#[test]
fn clipping_counts_the_ellipsis_and_splits_no_character() {
    assert_eq!(clip("株価", 2, |_| 1), "株価");
    assert_eq!(clip("株価指数", 3, |_| 1), "株価…");
    assert_eq!(clip("📈📈📈", 4, char::len_utf16), "📈…");
}
