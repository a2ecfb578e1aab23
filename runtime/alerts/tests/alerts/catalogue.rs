//! Every notice that mamori can send. To read them, run the test `catalogue` with `--nocapture`.

use std::time::Duration;

use jiff::tz::TimeZone;
use mamori_core::notice::*;
use mamori_core::policy::Class;
use mamori_core::status::ExitState;
use mamori_core::stream::Carries;
use mamori_core::trading::Refusal;
use mamori_core::{Action, Capabilities, Cause, Context, Fault, OrderType};

use crate::at_risk::{MIXED, holdings};
use crate::rig::*;

/// Every topic, with `outside` wherever it can hold text.
pub async fn every_topic(outside: &str) -> (Rig, Vec<Topic>) {
    let rig = Rig::new("").await;
    rig.outage(100, MINUTE).await;
    let incident = rig.chat.incidents().remove(0);
    let order = OrderNote {
        broker: outside.into(),
        service: Some(outside.into()),
        order_type: Some(OrderType::Market),
        ..order(outside)
    };
    let topics = [
        outages(incident, outside),
        orders(&order, outside),
        services(&order, outside),
        routine(outside),
    ];
    (rig, topics.concat())
}

fn positions(symbol: &str) -> PositionsNote {
    let mut note = PositionsNote::of(&holdings(&MIXED));
    note.held.as_mut().unwrap()[0].symbol = symbol.into();
    note
}

fn outages(mut incident: Incident, outside: &str) -> Vec<Topic> {
    use Cause::*;
    let text = || outside.to_owned();
    incident.brokers = [text()].into();
    incident.services.named = [text()].into();
    incident.failure.error = format!("server-error (HTTP 503): {outside}");
    incident.failure.host = Some(text());
    incident.positions = [(text(), positions(outside))].into();
    let with = |change: &dyn Fn(&mut Incident)| {
        let mut incident = incident.clone();
        change(&mut incident);
        Box::new(incident)
    };
    let flat = |it: &mut Incident| {
        it.positions = [(text(), PositionsNote::of(&holdings(&[])))].into();
    };
    let of_cause = |cause: Cause, class| {
        with(&|it| {
            flat(it);
            it.failure = Failure { cause, class, error: cause.to_string(), ..it.failure.clone() };
        })
    };
    let plain_api = |it: &mut Incident| it.failure.plain_api = true;
    let one_endpoint = |it: &mut Incident| {
        it.endpoint = Some(text());
        it.failure.doing = Doing::EndpointPaused(text());
    };
    let mut alerts = vec![
        with(&|_| ()),
        with(&|it| it.offline = true),
        with(&|it| it.positions.clear()),
        with(&|it| it.positions.values_mut().for_each(|note| note.held = None)),
        with(&|it| it.failure.doing = Doing::Observing),
        with(&|it| it.failure.doing = Doing::Watching),
        with(&|it| {
            one_endpoint(it);
            it.machines = [text()].into();
            it.failure.fallback = Some(text());
            it.overran = true;
        }),
        with(&|it| {
            let sorts = [Carries::Prices, Carries::Orders, Carries::News];
            let feeds = sorts.map(|sort| (format!("{sort:?}{}", text()), sort)).into();
            it.endpoint = Some(text());
            it.failure.cause = Cause::RateLimited;
            it.failure.doing = Doing::FeedsDown { feeds, observing: false };
        }),
        with(&|it| {
            let feeds = [(text(), Carries::Prices)].into();
            it.failure.cause = Cause::Rejected;
            it.failure.doing = Doing::FeedsDown { feeds, observing: false };
        }),
        with(&plain_api),
        with(&|it| {
            plain_api(it);
            one_endpoint(it);
        }),
    ];
    let passing =
        [Offline, Unreachable, Disconnected, Timeout, Unreadable, WrongClock, RateLimited];
    let lasting = [Maintenance, LoggedOut, Restricted, StaleData, Unrecognised, Panicked];
    let permanent = [BadCredentials, Forbidden, Suspended, Retired, Misconfigured];
    alerts.extend(passing.map(|cause| of_cause(cause, Class::Transient)));
    alerts.extend(lasting.map(|cause| of_cause(cause, Class::SemiPersistent)));
    alerts.extend(permanent.map(|cause| of_cause(cause, Class::Permanent)));
    let harmed = |it: &mut Incident| {
        it.trades = Trades { entries_refused: 4, exits_failed: 2, orders_unknown: 1 };
        it.untested = true;
        it.relapses = 1;
    };
    let later = [
        Topic::Escalated { incident: of_cause(BadCredentials, Class::Permanent) },
        Topic::Reminder { incident: with(&harmed) },
        Topic::Recovered { incident: with(&|_| ()) },
        Topic::Recovered { incident: with(&harmed) },
    ];
    alerts.into_iter().map(|incident| Topic::Detected { incident }).chain(later).collect()
}

fn orders(exit: &OrderNote, outside: &str) -> Vec<Topic> {
    use Resolution::*;
    let close = || exit.clone();
    let entry = || OrderNote { exit: false, order_type: Some(OrderType::Limit), ..close() };
    let stop = || OrderNote { order_type: Some(OrderType::Stop), ..close() };
    let change = |action| OrderNote { action, targets: vec![outside.into()], ..stop() };
    let exits = [close(), stop(), change(Action::Amend), change(Action::Cancel)];
    let reason =
        |cause| Reason::of_fault(&Fault::refused(cause, outside), &Capabilities::default());
    let resolved = |order, resolution| Topic::OrderResolved { order, resolution };

    let mut topics = Vec::new();
    for order in exits.iter().cloned().chain([entry()]) {
        let holds_exits = order == close();
        topics.push(Topic::OrderUnknown { order, error: reason(Cause::Timeout), holds_exits });
    }
    topics.extend(exits.map(|order| Topic::ExitFailed { order, error: reason(Cause::Rejected) }));
    let refusals = [Refusal::CouldOverclose(outside.into()), Refusal::RateLimit, Refusal::TooLate];
    let refused =
        |refusal| Topic::ExitFailed { order: close(), error: Reason::of_refusal(&refusal) };
    topics.extend(refusals.map(refused));
    let of_any = [Found, FoundAfterLapse, SentAgain, FoundAfterRejection, Doubled, PlacedByHand];
    topics.extend(of_any.map(|resolution| resolved(entry(), resolution)));
    for resolution in [NotAccepted, Lapsed, NotPlacedByHand] {
        topics.extend([resolved(entry(), resolution), resolved(close(), resolution)]);
    }
    topics.extend([
        resolved(OrderNote { answered: true, ..entry() }, Found),
        Topic::OrderOwed { order: entry(), until: start_time() },
        Topic::OrderOwed { order: close(), until: start_time() },
        Topic::ExitNotFound { order: close() },
        Topic::ExitNotFound { order: stop() },
        Topic::ExitReplayed { order: close(), daily: false },
        Topic::ExitReplayed { order: close(), daily: true },
        Topic::StillResting { order: stop(), resting: outside.into() },
        Topic::PassedInDoubt { order: entry() },
        Topic::OrderPlaced { order: entry() },
        Topic::ExitFollowed { order: stop(), stop: true, state: ExitState::Rejected },
        Topic::ExitFollowed {
            order: change(Action::Amend),
            stop: true,
            state: ExitState::NotMoved,
        },
    ]);
    let states = {
        use ExitState::*;
        [Rejected, Unfilled, Stuck, Queued, Unlisted, NotMoved, Gone, Filled]
    };
    topics.extend(states.map(|state| Topic::ExitFollowed { order: close(), stop: false, state }));

    let failed = |symbol: String| Topic::ExitFailed {
        order: OrderNote { symbol: Some(symbol), ..close() },
        error: reason(Cause::ServerError),
    };
    let closed = || OrderNote { position_closed: true, ..close() };
    let everything = OrderNote {
        symbol: None,
        side: None,
        quantity: None,
        left_open: Some([outside.into(), "7203".into()].into()),
        ..close()
    };
    topics.extend([
        Topic::ExitNotFound { order: closed() },
        Topic::ExitFollowed { order: closed(), stop: false, state: ExitState::Stuck },
        resolved(OrderNote { told_missing: true, ..close() }, Lapsed),
        Topic::ExitFailed { order: everything, error: reason(Cause::ServerError) },
    ]);
    let job = |news| Topic::Job { job: outside.into(), due: start_time(), news };
    let many = (0..12).map(|number| failed(format!("{}", 7200 + number)));
    let summaries = [
        many.chain([resolved(entry(), Doubled), resolved(close(), SentAgain)]).collect(),
        vec![failed(outside.into()), Topic::ExitNotFound { order: stop() }],
        vec![resolved(entry(), Doubled), resolved(entry(), Lapsed)],
        vec![job(JobNews::Failed(outside.into())), job(JobNews::Recovered)],
        services(&close(), outside).into_iter().take(4).collect(),
        vec![resolved(entry(), PlacedByHand), resolved(close(), SentAgain)],
    ];
    let summary = |news| Topic::OrderSummary { broker: outside.into(), news, omitted: 0 };
    topics.extend(summaries.map(summary));
    topics
}

fn services(order: &OrderNote, outside: &str) -> Vec<Topic> {
    let (since, minute) = (start_time(), Duration::from_mins(1));
    let refused = |held_in| ServiceNews::Refused {
        order: Box::new(order.clone()),
        orders: 5,
        error: Box::new(outside.into()),
        held_in,
    };
    let held = [(outside.to_owned(), Some(positions(outside)))].into();
    let news = [
        ServiceNews::Silent { since, has_called: true, held },
        ServiceNews::Silent { since, has_called: false, held: [(outside.into(), None)].into() },
        ServiceNews::Back { since },
        ServiceNews::Limited { entries: 20, per: minute },
        ServiceNews::Burst { entries: 500, within: minute, habit: 4 },
        refused(None),
        refused(Some(outside.into())),
        ServiceNews::WentShort {
            broker: outside.into(),
            symbol: outside.into(),
            quantity: 10.into(),
            short: 10.into(),
        },
    ];
    news.map(|news| Topic::Service { service: Some(outside.into()), news }).into()
}

fn routine(outside: &str) -> Vec<Topic> {
    let (text, since) = (|| outside.to_owned(), start_time());
    let mut topics = vec![
        Topic::Unguarded { broker: text(), service: Some(text()) },
        Topic::JournalDown { error: text() },
        Topic::JournalBack,
        Topic::Restarted { down_since: since },
        Topic::ReloadRefused { error: text() },
        Topic::DaemonSilent { daemon: text(), since },
        Topic::DaemonBack { daemon: text(), since },
        Topic::DestinationDead { destination: text(), error: text() },
        Topic::DestinationBack { destination: text() },
        Topic::Skipped { count: 3, since },
        Topic::Test,
    ];
    let per = Duration::from_mins(1);
    let rate = Shortage::RateLimit { allowance: text(), calls: 200, per, busiest: Some(text()) };
    for shortage in [rate, Shortage::Concurrency { calls: 64 }] {
        let reached = |plain_api| Topic::LimitReached {
            broker: text(),
            plain_api,
            shortage: shortage.clone(),
        };
        topics.extend([false, true].map(reached));
    }
    let news = [
        JobNews::Failed(text()),
        JobNews::TimedOut(Duration::from_mins(10)),
        JobNews::Missed(2),
        JobNews::StillRunning,
        JobNews::NeedsUnmet(vec![text()]),
        JobNews::Unclaimed(text()),
        JobNews::Recovered,
    ];
    topics.extend(news.map(|news| Topic::Job { job: text(), due: since, news }));
    topics
}

/// What is left of `text` without its commands and settings.
fn prose(text: &str) -> String {
    text.split('`').step_by(2).collect()
}

#[tokio::test(start_paused = true)]
async fn every_notice_is_in_plain_words_of_its_own_language() {
    const OUR_TERMS: [&str; 14] = [
        "circuit",
        "breaker",
        "lane",
        "probe",
        "canary",
        "journal",
        " lapse",
        " owed",
        "adapter",
        "unguarded",
        "listing_lag",
        "grace",
        "サーキット",
        "ジャーナル",
    ];
    let (rig, topics) = every_topic("ACME").await;
    let (timezone, public_url) =
        (TimeZone::get("Asia/Tokyo").unwrap(), Some("https://pc.test".into()));
    let context = Context { timezone, public_url, ..rig.context.clone() };
    for language in [Language::En, Language::Ja] {
        let wording = Wording::of(&Context { language, ..context.clone() });
        let text =
            |topic: &Topic| wording.render(&Notice::new(topic.clone(), &context)).to_string();
        let texts: Vec<_> = topics.iter().map(text).collect();
        println!("{}\n", texts.join("\n\n"));

        for text in texts {
            let words = prose(&text);
            assert!(OUR_TERMS.iter().all(|term| !words.contains(term)), "{text}");
            assert!(text.lines().last().unwrap().contains("https://pc.test/"), "{text}");
            let is_english =
                |word: &&str| word.len() > 1 && word.bytes().all(|c| c.is_ascii_lowercase());
            let words: Vec<_> = words.split_whitespace().collect();
            let has_english = words.windows(2).any(|two| two.iter().all(is_english));
            assert!(language == Language::En || !has_english, "{text}");
        }
    }
}
