//! What Discord receives, and what its answers mean.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::time::Duration;

use mamori_core::config::Section;
use mamori_core::notice::{JobNews, Topic, Undelivered};
use mamori_core::transport::Verbatim;
use mamori_core::{Context, Notice, NotifierPlugin};
use mamori_notifier_discord as _;
use mamori_testkit::Canned;
use mamori_testkit::notices::{failed_exits, long_symbols};
use serde_json::{Value, json};

const PATH: &str = "/api/webhooks/1/token";

async fn send(discord: &Arc<Canned>, path: &str, names: &[&str]) -> Result<Duration, Undelivered> {
    let section = Section::from_toml(&format!("url = 'https://discord.test{path}'")).unwrap();
    let context = discord.context();
    let notifier = (NotifierPlugin::find("discord").unwrap().build)(&section, &context).unwrap();
    let news = JobNews::NeedsUnmet(names.iter().map(|&name| name.to_owned()).collect());
    let topic = Topic::Job { job: "trade".into(), due: context.clock.now(), news };
    notifier.send(&Notice::new(topic, &context)).await
}

fn saved() -> Verbatim {
    Canned::reply(200, &[], r#"{"id": "1"}"#)
}

#[tokio::test]
async fn a_copied_url_is_versioned_and_waits_for_the_message() {
    let cases = [
        (PATH, "/api/v10/webhooks/1/token?wait=true"),
        ("/api/v6/webhooks/1/token/?wait=false", "/api/v10/webhooks/1/token?wait=true"),
        ("/api/webhooks/1/token?thread_id=7", "/api/v10/webhooks/1/token?thread_id=7&wait=true"),
        ("/relay", "/relay?wait=true"),
    ];
    for (copied, used) in cases {
        let discord = Canned::new([saved()]);
        send(&discord, copied, &[]).await.unwrap();
        let request = &discord.requests()[0];
        assert_eq!(request.uri().to_string(), format!("https://discord.test{used}"));
        assert!(request.headers()["user-agent"].to_str().unwrap().starts_with("DiscordBot ("));
    }
}

#[tokio::test]
async fn outside_text_stays_inside_the_fence_and_the_limit() {
    let discord = Canned::new([saved()]);
    let outside = format!("``` @everyone [a](https://x.test) {}", "株📈".repeat(100));
    send(&discord, PATH, &[outside.as_str(); 20]).await.unwrap();

    let body = &discord.bodies()[0];
    let text = body["embeds"][0]["description"].as_str().unwrap();
    assert!(text.starts_with("```\nℹ️ Job skipped: trade\n") && text.contains("…\nWhat to do"));
    assert_eq!((text.matches('`').count(), text.chars().count()), (6, 4096));
    let expected = json!({
        "content": "```\nℹ️ Job skipped: trade\n```",
        "embeds": [{ "description": text }],
        "allowed_mentions": { "parse": [] },
    });
    assert_eq!(body, &expected);
}

/// What Discord gets for `notice` from a section with this `mention`.
async fn posted(mention: &str, notice: impl Fn(&Context) -> Notice) -> Value {
    let discord = Canned::new([saved()]);
    let context = Context { public_url: Some("https://pc.test".into()), ..discord.context() };
    let keys = format!("url = 'https://discord.test{PATH}'\nmention = '{mention}'");
    let section = Section::from_toml(&keys).unwrap();
    let notifier = (NotifierPlugin::find("discord").unwrap().build)(&section, &context).unwrap();
    notifier.send(&notice(&context)).await.unwrap();
    discord.bodies().remove(0)
}

#[tokio::test]
async fn only_an_urgent_notice_pings_and_only_the_one_who_is_named() {
    let urgent = |context: &Context| failed_exits(&["A".into()], "``` @everyone <@9>", context);
    let cases = [
        ("42", "<@42>", json!({ "parse": [], "users": ["42"] })),
        ("<@&7>", "<@&7>", json!({ "parse": [], "roles": ["7"] })),
        ("@here", "@here", json!({ "parse": ["everyone"] })),
    ];
    for (mention, markup, allowed) in cases {
        let body = posted(mention, urgent).await;
        let content = body["content"].as_str().unwrap();
        assert!(content.ends_with(&format!("\n```\n{markup}\n<https://pc.test/>")), "{content}");
        assert_eq!((content.matches('@').count(), content.matches('`').count()), (1, 6));
        assert_eq!(body, json!({ "content": content, "allowed_mentions": allowed, "flags": 4 }));
    }
    let routine = posted("42", |context| Notice::new(Topic::JournalBack, context)).await;
    assert_eq!(routine["allowed_mentions"], json!({ "parse": [] }));
    assert!(!routine.to_string().contains('@'));
}

#[tokio::test]
async fn a_hundred_open_positions_are_all_named() {
    let body = posted("42", |it| failed_exits(&long_symbols(), &"e".repeat(300), it)).await;
    let text = body["embeds"][0]["description"].as_str().unwrap();
    assert!(long_symbols().iter().all(|it| text.contains(it)) && text.contains("What to do"));
    assert!(body["content"].as_str().unwrap().contains("<@42>"));
}

#[tokio::test]
async fn a_message_that_a_filter_blocks_is_tried_once_more_without_its_details() {
    let discord = Canned::new([Canned::reply(400, &[], r#"{"code": 240000}"#), saved()]);
    send(&discord, PATH, &["offending"]).await.unwrap();

    let second = discord.bodies()[1].to_string();
    assert!(second.contains("Job skipped") && !second.contains("offending"));
}

#[tokio::test]
async fn answers_give_the_wait_or_the_fate() {
    let after = |reason: &str, millis: Option<u64>| {
        Err(Undelivered::Retry { reason: reason.into(), wait: millis.map(Duration::from_millis) })
    };
    let dead = |reason: &str| Err(Undelivered::Dead(reason.into()));
    let left = |left| [("x-ratelimit-remaining", left), ("x-ratelimit-reset-after", "1.5")];
    let header = [("retry-after", "3")];
    let cases = [
        (Canned::reply(200, &left("4"), "{}"), Ok(Duration::ZERO)),
        (Canned::reply(200, &left("0"), "{}"), Ok(Duration::from_millis(1500))),
        (Canned::reply(429, &header, r#"{"retry_after": 2.25}"#), after("HTTP 429", Some(2250))),
        (Canned::reply(429, &header, r#"{"retry_after": -1}"#), after("HTTP 429", Some(3000))),
        (Canned::reply(502, &[], "<html>"), after("HTTP 502", None)),
        (Canned::reply(404, &[], r#"{"code": 10015}"#), dead("HTTP 404 (code 10015)")),
        (Canned::reply(403, &[], "error code: 1010"), dead("HTTP 403")),
        (
            Canned::reply(400, &[], r#"{"code": 220001}"#),
            dead("HTTP 400 (code 220001): check the channel, and the URL's thread_id"),
        ),
    ];
    for (reply, expected) in cases {
        let discord = Canned::new([reply]);
        assert_eq!(send(&discord, PATH, &[]).await, expected);
        assert_eq!(discord.requests().len(), 1);
    }
}
