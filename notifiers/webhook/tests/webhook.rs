//! What a webhook receives, from its section of the config onwards.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use mamori_alerts::{AlertSettings, Alerts, Destination};
use mamori_core::config::{ConfigError, Section};
use mamori_core::event::{Event, Observer};
use mamori_core::notice::{JobNews, Topic, Undelivered};
use mamori_core::store::MemoryStore;
use mamori_notifier_webhook as _;
use mamori_testkit::Canned;
use serde_json::json;

const URL: &str = "url = 'https://hook.test/in'";

fn build(receiver: &Arc<Canned>, keys: &str) -> Result<Destination, ConfigError> {
    let section = Section::from_toml(&format!("kind = 'Webhook'\n{keys}"))?;
    Destination::build("ops", section, &receiver.context())
}

fn answering(status: u16) -> Arc<Canned> {
    Canned::new([Canned::reply(status, &[], "")])
}

#[tokio::test(start_paused = true)]
async fn a_chosen_notice_arrives_as_data_and_in_words() {
    let receiver = answering(204);
    let keys = format!("{URL}\ntoken = 'webhook-token'\nnotices = [' Jobs']");
    let (to, context) = (vec![build(&receiver, &keys).unwrap()], receiver.context());
    let store = Arc::new(MemoryStore::default());
    let alerts = Alerts::start(AlertSettings::default(), to, Vec::new(), store, &context).await;
    let (due, news) = (context.clock.now(), JobNews::Failed("bad key webhook-token".into()));
    alerts.observe(Event::Tell(Topic::JournalBack));
    alerts.observe(Event::Tell(Topic::Job { job: "trade".into(), due, news }));
    alerts.shut_down().await;

    let bodies = receiver.bodies();
    let id = bodies[0]["id"].as_str().unwrap();
    let expected = json!({
        "id": id, "at": "1970-01-01T00:00:00Z", "repeats": 0, "kind": "jobs", "topic": "job",
        "job": "trade", "due": "1970-01-01T00:00:00Z", "news": { "failed": "bad key [secret]" },
        "title": "ℹ️ Job failed: trade",
        "lines": [
            "Due: 1970-01-01 00:00:00 UTC",
            "Error: bad key [secret]",
            "What to do: read its output on the status page (or `mamori jobs logs trade`). \
             If it trades, check that it left no position without a stop.",
            format!("Notice {id}, raised 1970-01-01 00:00:00 UTC"),
        ],
    });
    assert_eq!(bodies, [expected]);
    assert_eq!(receiver.requests()[0].headers()["authorization"], "Bearer webhook-token");
}

#[tokio::test]
async fn a_login_in_the_url_becomes_basic_authorization() {
    let receiver = answering(200);
    let destination = build(&receiver, "url = 'https://me:p%40ss@hook.test/in?a=1'").unwrap();
    destination.test(&receiver.context()).await.unwrap();

    let request = &receiver.requests()[0];
    assert_eq!(request.uri(), "https://hook.test/in?a=1");
    assert_eq!(request.headers()["authorization"], "Basic bWU6cEBzcw==");
    assert_eq!(receiver.bodies()[0]["topic"], "test");
}

#[tokio::test]
async fn the_status_says_whether_to_try_again() {
    let cases = [
        (408, Undelivered::retry("HTTP 408")),
        (503, Undelivered::retry("HTTP 503")),
        (422, Undelivered::Rejected("HTTP 422".into())),
        (401, Undelivered::Dead("HTTP 401".into())),
    ];
    for (status, expected) in cases {
        let receiver = answering(status);
        assert_eq!(build(&receiver, URL).unwrap().test(&receiver.context()).await, Err(expected));
    }
}

#[tokio::test]
async fn a_200_is_no_delivery_if_it_says_no_or_is_a_web_page() {
    let page = Undelivered::Dead("HTTP 200, but the answer is a web page; check the URL".into());
    let no = Undelivered::Rejected(r#"HTTP 200, but the answer has "ok": false"#.into());
    let cases = [
        (r#"{"ok": false, "error": "invalid_token"}"#, Err(no)),
        ("\n<!DOCTYPE html><title>Sign in</title>", Err(page.clone())),
        ("<HTML>", Err(page)),
        (r#"{"ok": true}"#, Ok(())),
        ("[false]", Ok(())),
        ("OK", Ok(())),
        ("", Ok(())),
    ];
    for (body, expected) in cases {
        let receiver = Canned::new([Canned::reply(200, &[("content-type", "text/html")], body)]);
        assert_eq!(build(&receiver, URL).unwrap().test(&receiver.context()).await, expected);
    }
}

#[test]
fn a_bad_section_is_refused_with_the_fix() {
    let cases = [
        (String::new(), "`url`: missing"),
        ("url = 'http://hook.test/in'".to_owned(), "use https"),
        (format!("{URL}\nnotices = ['outage']"), "did you mean `outages`?"),
        (format!("{URL}\nnotices = []"), "choose from `outages`"),
        (format!("{URL}\nnotices = 'jobs'"), "square brackets"),
        (format!("{URL}\nnotice = ['jobs']"), "did you mean `notices`?"),
    ];
    for (keys, fix) in cases {
        let error = build(&answering(200), &keys).err().unwrap().to_string();
        assert!(error.contains(fix), "{error}");
    }
}
