//! What Telegram receives, and what its answers mean.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::time::Duration;

use mamori_core::config::{ConfigError, Section};
use mamori_core::notice::{Topic, Undelivered};
use mamori_core::transport::Verbatim;
use mamori_core::{Context, Notice, Notifier, NotifierPlugin};
use mamori_notifier_telegram as _;
use mamori_testkit::Canned;
use mamori_testkit::notices::{failed_exits, long_symbols};
use serde_json::json;

const TOKEN: &str = "123456:AAH-key_of_the_test";
const PAGE: &str = "https://pc.tailnet.test";

fn build(telegram: &Arc<Canned>, keys: &str) -> Result<Arc<dyn Notifier>, ConfigError> {
    let section = Section::from_toml(&format!("url = 'https://telegram.test'\n{keys}"))?;
    let context = Context { public_url: Some(PAGE.into()), ..telegram.context() };
    (NotifierPlugin::find("telegram").unwrap().build)(&section, &context)
}

async fn send(telegram: &Arc<Canned>, notice: &Notice) -> Result<Duration, Undelivered> {
    let keys = format!("token = '{TOKEN}'\nchat = -1001234567890\nmention = '@me'");
    build(telegram, &keys).unwrap().send(notice).await
}

fn sent() -> Verbatim {
    Canned::reply(200, &[], r#"{"ok": true, "result": {"message_id": 1}}"#)
}

#[tokio::test]
async fn an_urgent_notice_pings_one_person_links_to_the_page_and_keeps_outside_text_inert() {
    let telegram = Canned::new([sent()]);
    let outside = "📈 @boss /start <a href='https://x.test'>*y*</a>";
    let notice = failed_exits(&long_symbols(), outside, &telegram.context());
    assert_eq!(send(&telegram, &notice).await, Ok(Duration::from_secs(1)));

    let uri = telegram.requests()[0].uri().to_string();
    assert_eq!(uri, format!("https://telegram.test/bot{TOKEN}/sendMessage"));
    let body = &telegram.bodies()[0];
    let text = body["text"].as_str().unwrap();
    let inert = text.strip_suffix(&format!("\n@me\n{PAGE}/")).unwrap();
    let expected = json!({
        "chat_id": -1_001_234_567_890_i64,
        "text": text,
        "entities": [{ "type": "pre", "offset": 0, "length": inert.encode_utf16().count() }],
        "link_preview_options": { "is_disabled": true },
    });
    assert_eq!(body, &expected);
    assert!(inert.contains(outside) && long_symbols().iter().all(|it| inert.contains(it)));
}

#[tokio::test]
async fn a_routine_notice_pings_nobody() {
    let telegram = Canned::new([sent()]);
    send(&telegram, &Notice::new(Topic::JournalBack, &telegram.context())).await.unwrap();
    assert!(!telegram.bodies()[0].to_string().contains('@'));
}

#[tokio::test]
async fn a_long_list_is_cut_and_what_to_do_is_not() {
    let telegram = Canned::new([sent()]);
    let symbols: Vec<_> = (0..900).map(|number| format!("📈{number:04}")).collect();
    send(&telegram, &failed_exits(&symbols, "no", &telegram.context())).await.unwrap();

    let text = telegram.bodies()[0]["text"].as_str().unwrap().to_owned();
    assert!((4090..=4096).contains(&text.encode_utf16().count()));
    assert!(text.contains("closes it again.") && text.ends_with(&format!("@me\n{PAGE}/")));
}

#[tokio::test]
async fn answers_give_the_wait_or_the_fate_and_never_the_token() {
    let dead = |reason: &str| Undelivered::Dead(reason.into());
    let refusal = |description: &str| json!({ "ok": false, "description": description });
    let cases = [
        (401, refusal(&format!("bad {TOKEN}")), dead("HTTP 401 (bad [secret])")),
        (404, refusal("no AAH-key_of_the_test"), dead("HTTP 404 (no [secret])")),
        (
            400,
            refusal("Bad Request: chat not found"),
            dead(
                "HTTP 400 (Bad Request: chat not found): check `chat`, and that the bot may post there",
            ),
        ),
        (
            400,
            json!({ "ok": false, "parameters": { "migrate_to_chat_id": -100 } }),
            dead("the group has a new id; set `chat = -100`"),
        ),
        (
            429,
            json!({ "ok": false, "parameters": { "retry_after": 7 } }),
            Undelivered::Retry { reason: "HTTP 429".into(), wait: Some(Duration::from_secs(7)) },
        ),
        (200, json!({}), dead("the answer is not Telegram's; check `url`")),
    ];
    for (status, body, expected) in cases {
        let telegram = Canned::new([Canned::reply(status, &[], &body.to_string())]);
        let notice = Notice::new(Topic::Test, &telegram.context());
        assert_eq!(send(&telegram, &notice).await, Err(expected));
    }
}

#[test]
fn a_bad_section_is_refused_with_the_fix() {
    let cases = [
        ("token = '1:a/../b?c'\nchat = 1", "copy it again"),
        ("token = '1:abcdef'\nchat = 'my group'", "write the chat's id"),
        ("token = '1:abcdef'\nchat = '42'\nmention = '@me @boss'", "write one username"),
        ("token = '1:abcdef'", "`chat`: missing"),
    ];
    for (keys, fix) in cases {
        let error = build(&Canned::new([]), keys).err().unwrap().to_string();
        assert!(error.contains(fix) && !error.contains("1:a"), "{error}");
    }
}
