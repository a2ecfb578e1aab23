//! The guard and the adapter on a paused clock, counted at the API.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use mamori::{Config, Plan};
use mamori_core::config::Section;
use mamori_core::trading::Journal;
use mamori_core::transport::Verbatim;
use mamori_core::{Broker, Clock, Context};
use mamori_testkit::{Mishap, Script, Simulation};
use tokio::time::{Instant, sleep, timeout};

use crate::stand_in::Api;

const PROBE: &str = "probe = '/health'";

struct Rig {
    api: Api,
    simulation: Simulation,
    broker: Broker,
}

impl Rig {
    async fn start(settings: &str) -> Self {
        let clock = Clock::starting_at(Timestamp::UNIX_EPOCH);
        let (api, simulation) = Api::start(clock.clone());
        let context = Context::simulated(Arc::new(simulation.clone()), clock, 1);
        let text = format!("[brokers.data]\nkind = 'http'\nurl = 'http://127.0.0.1:1'\n{settings}");
        let config = Config::new(Section::from_toml(&text).unwrap()).unwrap();
        let planned = Plan::new(&config, context.clone()).unwrap().brokers.remove(0);
        let builder = Broker::builder("data", planned.adapter, &context)
            .settings(planned.settings)
            .policies(planned.policies)
            .journal(Journal::in_memory());
        let broker = builder.start().await;
        sleep(Duration::from_secs(1)).await;
        Self { api, simulation, broker }
    }

    async fn call(&self, method: &str, path: &str, key: &str) -> Verbatim {
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("authorization", key).body("".into()).unwrap();
        self.broker.answer(request).await.reply.whole().await.unwrap()
    }

    async fn status(&self, method: &str, path: &str) -> u16 {
        self.call(method, path, "key").await.status.as_u16()
    }

    async fn open_the_breaker(&self) {
        self.simulation.inject(Script::new(Mishap::ServerError(500)));
        for _ in 0..3 {
            self.status("GET", "/prices").await;
        }
        assert!(!self.broker.is_healthy());
    }
}

#[tokio::test(start_paused = true)]
async fn get_and_head_are_retried_and_nothing_else_is() {
    for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] {
        for mishap in [Mishap::Reset, Mishap::ServerError(503), Mishap::RateLimit] {
            let rig = Rig::start("").await;
            rig.simulation.inject(Script::new(mishap).times(1));
            let succeeded = rig.status(method, "/prices").await == 200;
            sleep(Duration::from_mins(10)).await;
            let is_read = matches!(method, "GET" | "HEAD");
            let found = (succeeded, rig.api.requests(method).len());
            assert_eq!(found, (is_read, 1 + usize::from(is_read)), "{method} {mishap:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_post_is_never_refused_folded_or_timed_out() {
    let rig = Rig::start(&format!("{PROBE}\nconcurrency = 1\nrate_limit = '10/1h'")).await;
    rig.open_the_breaker().await;
    rig.simulation.clear();
    rig.simulation.inject(Script::new(Mishap::RateLimit).times(1));
    assert_eq!(rig.status("POST", "/reports").await, 429);

    rig.simulation.inject(Script::new(Mishap::Slow(Duration::from_mins(10))));
    let statuses = join_all((0..20).map(|_| rig.status("POST", "/reports"))).await;
    assert_eq!((statuses, rig.api.requests("POST").len()), (vec![200; 20], 21));
    assert_eq!(rig.broker.status().unknown_orders, 0);
}

#[tokio::test(start_paused = true)]
async fn a_post_that_may_have_arrived_gets_no_status_that_clients_resend_on() {
    let rig = Rig::start("").await;
    rig.simulation.inject(Script::new(Mishap::Reset).times(1));
    assert_eq!(rig.status("POST", "/reports").await, 500);
    rig.simulation.inject(Script::new(Mishap::Refuse).times(1));
    assert_eq!(rig.status("POST", "/reports").await, 502);
}

#[tokio::test(start_paused = true)]
async fn posts_that_hang_are_an_outage() {
    let rig = Rig::start("").await;
    rig.simulation.inject(Script::new(Mishap::Hang));
    for _ in 0..5 {
        timeout(Duration::from_secs(31), rig.status("POST", "/reports")).await.unwrap_err();
    }
    assert!(!rig.broker.is_healthy());
}

#[tokio::test(start_paused = true)]
async fn each_caller_has_its_own_credentials_and_its_own_answer() {
    let rig = Rig::start(PROBE).await;
    for _ in 0..20 {
        let replies = join_all(["a", "wrong", "b"].map(|key| rig.call("GET", "/me", key))).await;
        let found = Vec::from_iter(replies.iter().map(|it| (it.status.as_u16(), &it.body[..])));
        assert_eq!(found, [(200, &b"a"[..]), (401, b"wrong"), (200, b"b")]);
    }
    sleep(Duration::from_mins(5)).await;
    let requests = rig.api.requests("GET");
    let (probes, calls): (Vec<_>, Vec<_>) = requests.iter().partition(|it| it.uri() == "/health");
    assert_eq!(calls.len(), 60);
    assert!(
        probes.len() > 1 && probes.iter().all(|it| !it.headers().contains_key("authorization"))
    );
    assert_eq!(rig.broker.status().class, None);
}

#[tokio::test(start_paused = true)]
async fn a_path_arrives_as_it_was_written() {
    let rig = Rig::start("").await;
    for path in ["/v1/items/?a=%2F", "/~job/v1/items/", "/~job/a//b", "/~job"] {
        rig.status("GET", path).await;
    }
    let arrived = Vec::from_iter(rig.api.requests("GET").iter().map(|it| it.uri().to_string()));
    assert_eq!(arrived, ["/v1/items/?a=%2F", "/v1/items/", "/a//b", "/"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_at_a_broken_path_does_not_shut_out_the_others() {
    for settings in [PROBE, ""] {
        let rig = Rig::start(settings).await;
        for _ in 0..10 {
            for _ in 0..10 {
                assert_ne!(rig.status("GET", "/broken/Key-123?token=hush").await, 200);
                sleep(Duration::from_millis(100)).await;
            }
            assert_eq!(rig.status("GET", "/prices").await, 200, "{settings}");
        }
        let status = format!("{:?}", rig.broker.status());
        assert!(!status.contains("Key-123") && !status.contains("hush"), "{status}");
        assert!(settings.is_empty() || status.contains("GET /broken/*"), "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_finds_the_recovery_with_no_caller() {
    let rig = Rig::start(PROBE).await;
    rig.open_the_breaker().await;
    sleep(Duration::from_mins(20)).await;
    assert!(!rig.broker.is_healthy());
    rig.simulation.clear();
    sleep(Duration::from_secs(31)).await;
    assert!(rig.broker.is_healthy());
}

#[tokio::test(start_paused = true)]
async fn with_no_probe_nothing_is_sent_unasked_and_a_caller_finds_the_recovery() {
    let rig = Rig::start("").await;
    assert!(rig.broker.is_healthy());
    assert_eq!(rig.simulation.counts().calls, 0);
    rig.open_the_breaker().await;
    let before = rig.simulation.counts().calls;
    sleep(Duration::from_mins(1)).await;
    assert_eq!(rig.simulation.counts().calls, before);
    for _ in 0..20 {
        rig.status("GET", "/prices").await;
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(rig.simulation.counts().calls, before + 4);

    rig.simulation.clear();
    assert_eq!(rig.status("GET", "/prices").await, 200);
    assert!(rig.broker.is_healthy());
}

#[tokio::test(start_paused = true)]
async fn callers_share_the_rate_limit() {
    let rig = Rig::start("rate_limit = '5/1s'").await;
    let began = Instant::now();
    let statuses = join_all((0..15).map(|_| rig.status("GET", "/prices"))).await;
    assert_eq!(statuses, [200; 15]);
    assert!(began.elapsed() >= Duration::from_secs(2));
    let times = Vec::from_iter(rig.simulation.received().iter().map(|request| request.at));
    assert!(times.windows(6).all(|six| six[5].duration_since(six[0]).as_secs() >= 1));
}

#[tokio::test(start_paused = true)]
async fn a_long_rate_limit_goes_back_to_its_caller_and_delays_nobody() {
    for method in ["GET", "POST"] {
        let rig = Rig::start("").await;
        let began = Instant::now();
        assert_eq!(rig.call(method, "/prices", "spent").await.status, 429);
        assert_eq!((rig.status("GET", "/prices").await, began.elapsed()), (200, Duration::ZERO));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_get_is_waited_for_unless_the_config_sets_a_shorter_limit() {
    for (settings, status) in
        [("", 200), ("retry.attempts = 2", 200), ("retry.deadline = '8s'", 504)]
    {
        let rig = Rig::start(settings).await;
        rig.simulation.inject(Script::new(Mishap::Slow(Duration::from_secs(20))));
        assert_eq!(rig.status("GET", "/prices").await, status, "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_may_ask_for_a_compressed_reply() {
    let rig = Rig::start("").await;
    let request = http::Request::get("/prices").header("accept-encoding", "gzip");
    rig.broker.answer(request.body("".into()).unwrap()).await;
    assert_eq!(rig.api.requests("GET")[0].headers()["accept-encoding"], "gzip");
}
