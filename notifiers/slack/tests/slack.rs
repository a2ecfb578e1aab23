//! What Slack receives, and what its answers mean.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::time::Duration;

use mamori_core::config::Section;
use mamori_core::notice::{JobNews, Topic, Undelivered};
use mamori_core::{Context, Notice, NotifierPlugin};
use mamori_notifier_slack as _;
use mamori_testkit::Canned;
use mamori_testkit::notices::{failed_exits, long_symbols};
use serde_json::{Value, json};

const URL: &str = "https://slack.test/services/T0/B0/0123456789abcdefghij";

async fn send(slack: &Arc<Canned>, names: &[&str]) -> Result<Duration, Undelivered> {
    let (context, section) = (slack.context(), Section::from_toml(&format!("url = '{URL}'")));
    let notifier = (NotifierPlugin::find("slack").unwrap().build)(&section.unwrap(), &context);
    let news = JobNews::NeedsUnmet(names.iter().map(|&name| name.to_owned()).collect());
    let topic = Topic::Job { job: "trade".into(), due: context.clock.now(), news };
    notifier.unwrap().send(&Notice::new(topic, &context)).await
}

#[tokio::test]
async fn outside_text_arrives_as_plain_text_that_pings_nobody() {
    let slack = Canned::new([Canned::reply(200, &[], "ok")]);
    let sent = send(&slack, &["<!channel> & <https://x.test|y> :x: :white_check_mark:"]).await;

    assert_eq!(sent, Ok(Duration::from_secs(1)));
    let request = &slack.requests()[0];
    assert_eq!(format!("{} {}", request.method(), request.uri()), format!("POST {URL}"));
    assert_eq!(request.headers()["content-type"], "application/json");
    let body = &slack.bodies()[0];
    let text = body["text"].as_str().unwrap();
    assert!(text.starts_with("ℹ️ Job skipped: trade\n"), "{text}");
    assert!(text.contains("&lt;!channel&gt; &amp; &lt;https://x.test|y&gt; (x) (check)"), "{text}");
    let block = json!({ "type": "plain_text", "text": text, "emoji": false });
    let expected = json!({
        "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
        "blocks": [{ "type": "section", "text": block }],
    });
    assert_eq!(body, &expected);
}

#[tokio::test]
async fn long_text_is_cut_to_the_limit_between_entities() {
    for filler in ["&", "<", "📈", "株"] {
        let slack = Canned::new([Canned::reply(200, &[], "ok")]);
        send(&slack, &[filler.repeat(250).as_str(); 20]).await.unwrap();

        let text = slack.bodies()[0]["text"].as_str().unwrap().to_owned();
        assert!((2990..=3000).contains(&text.encode_utf16().count()));
        assert!(!text.replace("&amp;", "").replace("&lt;", "").contains('&'));
    }
}

#[tokio::test]
async fn a_refused_message_is_tried_once_more_as_short_bare_text() {
    let refusal = || Canned::reply(400, &[], "invalid_blocks");
    let slack = Canned::new([refusal(), Canned::reply(200, &[], "ok"), refusal(), refusal()]);

    assert!(send(&slack, &["offending"]).await.is_ok());
    let second = slack.bodies()[1].to_string();
    assert!(second.contains("Job skipped") && !second.contains("offending"));
    assert!(!second.contains("blocks"));
    let rejected = Undelivered::Rejected("HTTP 400 (invalid_blocks)".into());
    assert_eq!(send(&slack, &[]).await, Err(rejected));
}

#[tokio::test(start_paused = true)]
async fn failures_are_told_apart_and_quote_no_page() {
    let dead = |reason: &str| Undelivered::Dead(reason.into());
    let wait = Some(Duration::from_secs(30));
    let cases = [
        (403, "action_prohibited", dead("HTTP 403 (action_prohibited)")),
        (404, "no_service", dead("HTTP 404 (no_service)")),
        (410, "channel_is_archived", dead("HTTP 410 (channel_is_archived)")),
        (302, "", dead("HTTP 302: redirects are not followed")),
        (429, "", Undelivered::Retry { reason: "HTTP 429".into(), wait }),
        (502, "<html>Bad gateway</html>", Undelivered::Retry { reason: "HTTP 502".into(), wait }),
    ];
    for (status, body, expected) in cases {
        let slack = Canned::new([Canned::reply(status, &[("retry-after", "30")], body)]);
        assert_eq!(send(&slack, &[]).await, Err(expected));
        assert_eq!(slack.requests().len(), 1);
    }
    let hung = Undelivered::retry("no answer within 10 seconds");
    assert_eq!(send(&Canned::new([]), &[]).await, Err(hung));
}

/// What Slack gets for `notice` from a section with this `mention`.
async fn posted(mention: &str, notice: impl Fn(&Context) -> Notice) -> Value {
    let slack = Canned::new([Canned::reply(200, &[], "ok")]);
    let context = Context { public_url: Some("https://pc.test".into()), ..slack.context() };
    let section = Section::from_toml(&format!("url = '{URL}'\nmention = '{mention}'")).unwrap();
    let notifier = (NotifierPlugin::find("slack").unwrap().build)(&section, &context).unwrap();
    notifier.send(&notice(&context)).await.unwrap();
    slack.bodies().remove(0)
}

#[tokio::test]
async fn only_an_urgent_notice_pings_and_only_the_one_who_is_named() {
    let urgent = |context: &Context| failed_exits(&["A".into()], "<!here> <@U9>", context);
    let mentions =
        [("U01", "<@U01>"), ("<@U01>", "<@U01>"), ("S02", "<!subteam^S02>"), ("@here", "<!here>")];
    for (mention, markup) in mentions {
        let body = posted(mention, urgent).await;
        let ours = format!("{markup} <https://pc.test/|Status page>");
        assert_eq!(body["blocks"][1]["text"]["text"], ours);
        // The preview has the mention too, and nothing else has a bracket.
        assert_eq!(body.to_string().matches('<').count(), 3, "{body}");
    }
    let routine = posted("U01", |context| Notice::new(Topic::JournalBack, context)).await;
    assert_eq!(routine["blocks"][1]["text"]["text"], "<https://pc.test/|Status page>");
    assert!(!routine.to_string().contains("U01"));
}

#[tokio::test]
async fn a_hundred_open_positions_are_all_named() {
    let body = posted("U01", |it| failed_exits(&long_symbols(), &"&".repeat(300), it)).await;
    let blocks = body["blocks"].as_array().unwrap();
    let sections = Vec::from_iter(blocks.iter().map(|it| it["text"]["text"].as_str().unwrap()));
    assert!(sections.iter().all(|text| text.encode_utf16().count() <= 3000));
    let text = sections.concat();
    assert!(long_symbols().iter().all(|it| text.contains(it)) && text.contains("What to do"));
}
