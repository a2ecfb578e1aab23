//! What protects money outlasts a change to its broker.

use std::time::Duration;

use mamori::adapter::Environment::{Live, Paper};
use mamori::status::Entries;
use mamori::trading::{Hazard, Outcome, Refusal};
use mamori::{CallError, Caller, Lane};
use mamori_testkit::{Mishap, Script, SimulatorPlugin, Target};
use tokio::runtime::Handle;

use crate::rig::{BROKER, Rig, plan, wait};

/// It changes every part of a broker's setup, and has its adapter built again.
const EVERYTHING: &str = "concurrency = 7\nrate_limit = '900/1m'\npolicies = ['transient']\n\
    [retry]\nattempts = 2\n[breaker]\nfailures = 9\n[orders]\nlisting_lag = '20s'\n\
    [closures]\nnyse = ['2031-03-04']";

#[tokio::test(start_paused = true)]
async fn an_order_in_flight_ends_as_it_would_have() {
    for plugin in SimulatorPlugin::all() {
        let mut rig = Rig::start(plugin.kind, "").await;
        let (mut bot, entry) = (rig.bot(), rig.entry());
        bot.order(&entry).await.unwrap();
        wait(5).await;
        let (writes, slow) = (rig.writes(), Mishap::SlowAccept(Duration::from_millis(1500)));
        rig.simulation.inject(Script::new(slow).on(Target::Writes).times(1));

        let (placed, ()) = tokio::join!(bot.order(&entry), async {
            wait(1).await;
            rig.append(EVERYTHING).await;
        });
        placed.unwrap();
        wait(5).await;
        bot.order(&entry).await.unwrap();
        assert_eq!(rig.writes(), writes + 2, "{}", plugin.kind);
        assert_eq!(rig.broker().settings().concurrency, 7);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_order_is_still_owed_and_found() {
    for plugin in SimulatorPlugin::all() {
        let mut rig = Rig::start(plugin.kind, "").await;
        rig.enter().await.unwrap();
        wait(5).await;
        rig.simulation.inject(Script::new(Mishap::Reset).after_accepting().on(Target::Writes));
        rig.simulation.inject(Script::new(Mishap::Reset).on(Target::Lane(Lane::Account)));
        let lost = rig.enter().await;
        assert!(matches!(lost, Err(CallError::Unknown { .. })), "{}: {lost:?}", plugin.kind);

        rig.append(EVERYTHING).await;
        assert_eq!(rig.broker().status().unknown_orders, 1);
        rig.simulation.clear();
        wait(45).await;
        assert_eq!(rig.enter().await.unwrap().outcome, Outcome::Replayed, "{}", plugin.kind);
        assert_eq!(rig.simulation.venue(|venue| venue.placed()), 2, "{}", plugin.kind);
    }
}

#[tokio::test(start_paused = true)]
async fn keys_and_halts_hold_even_where_the_store_never_had_them() {
    let mut rig = Rig::start("alpaca", "").await;
    let keyed = Caller::named("bot").with_key("once");
    rig.broker().place(&keyed, rig.entry()).await.unwrap();
    rig.store.set_broken(true);
    rig.broker().halt("testing").await.unwrap_err();

    rig.append(EVERYTHING).await;
    rig.store.set_broken(false);
    wait(5).await;
    assert_eq!(rig.broker().place(&keyed, rig.entry()).await.unwrap().outcome, Outcome::Replayed);
    let refused = rig.enter().await;
    assert!(matches!(refused, Err(CallError::Refused(Refusal::SafeState(Hazard::Halted(_))))));
    assert_eq!(rig.writes(), 1);
}

#[tokio::test(start_paused = true)]
async fn calls_under_the_old_limit_count_against_the_new_one() {
    for (new, reads_left) in [("8/1m", 2), ("7/5m", 1), ("3/1m", 0)] {
        let limited = "rate_limit = '6/1m'\n[breaker]\nprobe_every = 'off'";
        let mut rig = Rig::start("alpaca", limited).await;
        while rig.read().await.is_ok() {}
        assert_eq!(rig.simulation.counts().calls, 6);

        rig.edit("6/1m", new).await;
        while rig.read().await.is_ok() {}
        assert_eq!(rig.simulation.counts().calls, 6 + reads_left, "{new}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_services_entries_count_against_its_new_limit() {
    let mut rig = Rig::start("alpaca", "[services.bot]\nmax_entries = '2/1h'").await;
    for (from, to, writes) in [("2/1h", "2/1h", 2), ("2/1h", "3/1h", 3), ("3/1h", "1/1h", 3)] {
        rig.edit(from, to).await;
        while rig.enter().await.is_ok() {}
        assert_eq!(rig.writes(), writes, "{to}");
    }
    rig.edit("max_entries = '1/1h'", "silent_after = '1m'").await;
    rig.enter().await.unwrap();
    wait(70).await;
    assert!(rig.chat.posts().last().unwrap().body.contains("\"silent\""));
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_only_observed_begins_to_guard() {
    let mut rig = Rig::start("alpaca", "mode = 'observe'").await;
    let lose_a_reply = Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(1);
    rig.edit("mode = 'observe'", "").await;
    rig.simulation.inject(lose_a_reply);
    assert_eq!(rig.enter().await.unwrap().outcome, Outcome::Recovered);
    assert_eq!(rig.simulation.venue(|venue| venue.placed()), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_policy_judges_the_next_fault() {
    let mut rig = Rig::start("alpaca", "").await;
    let blip = Script::new(Mishap::ServerError(503)).times(1);
    rig.simulation.inject(blip.clone());
    rig.read().await.unwrap();
    rig.append("policies = []").await;
    rig.simulation.inject(blip);
    rig.read().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn turning_probes_off_in_an_outage_leaves_a_way_back() {
    let mut rig = Rig::start("alpaca", "").await;
    rig.simulation.inject(Script::new(Mishap::ServerError(503)));
    wait(300).await;
    rig.append("[breaker]\nprobe_every = 'off'").await;
    assert_eq!(rig.broker().status().entries, Entries::Blocked);
    rig.simulation.clear();
    wait(600).await;
    rig.enter().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_removed_brokers_order_ends_before_it_goes_and_its_key_comes_back_with_it() {
    let mut rig = Rig::start("alpaca", "").await;
    let (broker, entry, whole) = (rig.broker(), rig.entry(), rig.config.clone());
    let keyed = Caller::named("bot").with_key("once");
    let slow = Mishap::SlowAccept(Duration::from_millis(1500));
    rig.simulation.inject(Script::new(slow).on(Target::Writes).times(1));
    let (placed, removed) = tokio::join!(broker.place(&keyed, entry.clone()), async {
        wait(1).await;
        rig.try_reload(rig.without_broker()).await
    });
    placed.unwrap();
    removed.unwrap();
    let calls = rig.simulation.counts().calls;
    wait(600).await;
    assert_eq!(rig.simulation.counts().calls, calls);

    rig.try_reload(whole).await.unwrap();
    assert_eq!(rig.broker().place(&keyed, entry).await.unwrap().outcome, Outcome::Replayed);
    assert_eq!(rig.writes(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reload_that_changes_nothing_calls_nobody() {
    let mut rig = Rig::start("alpaca", "").await;
    let calls = rig.simulation.counts().calls;
    rig.append("# a comment").await;
    wait(5).await;
    assert_eq!(rig.simulation.counts().calls, calls);
}

#[tokio::test(start_paused = true)]
async fn tasks_do_not_grow_with_the_count_of_reloads() {
    for plugin in SimulatorPlugin::all() {
        let mut rig = Rig::start(plugin.kind, "").await;
        let plain = rig.config.clone();
        let more = format!(
            "{plain}{EVERYTHING}\n[services.bot]\nsilent_after = '9h'\n\
             [notifiers.second]\nkind = 'webhook'\nurl = 'http://127.0.0.1:2/second'\n\
             [jobs.report]\ncommand = ['report']\ncron = '0 0 1 1 *'\n\
             [brokers.data]\nkind = 'http'\nurl = 'http://{BROKER}'\n"
        );
        let mut tasks = Vec::new();
        for _ in 0..2 {
            for _ in 0..5 {
                rig.try_reload(more.clone()).await.unwrap();
                rig.try_reload(plain.clone()).await.unwrap();
            }
            wait(30).await;
            tasks.push(Handle::current().metrics().num_alive_tasks());
        }
        assert!(tasks[1] <= tasks[0], "{}: {tasks:?}", plugin.kind);
        rig.daemon.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn paper_or_live_is_said_only_where_it_is_certain() {
    let rig = Rig::start("moomoo", "").await;
    assert_eq!(rig.broker().status().environment, Some(Live));

    let keys = "key = 'some-key'\nsecret = 'some-secret'";
    let password = "password = 'some-password'";
    for (kind, credentials, url, expected) in [
        ("alpaca", keys, "", Some(Paper)),
        ("alpaca", keys, "url = 'https://API.alpaca.markets/v2'", Some(Live)),
        ("alpaca", keys, "url = 'http://127.0.0.1:1'", None),
        ("gmo-fx", keys, "", Some(Live)),
        ("gmo-fx", keys, "url = 'http://127.0.0.1:1'", None),
        ("kabustation", password, "", Some(Live)),
        ("kabustation", password, "url = 'http://localhost:18081'", Some(Paper)),
        ("kabustation", password, "url = 'http://localhost:1'", None),
        ("moomoo", "account = '1'", "", None),
    ] {
        // These are built and never started, and their transport has no socket.
        let config = format!("[brokers.it]\nkind = '{kind}'\n{credentials}\n{url}");
        let plan = plan(&config, rig.daemon.context.clone()).unwrap();
        assert_eq!(plan.brokers[0].adapter.api.environment(), expected, "{config}");
    }
}
