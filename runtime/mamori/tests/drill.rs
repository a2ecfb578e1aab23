//! `mamori drill`, against every linked simulator.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Output};

use mamori::config::Section;
use mamori::drill::{self, BrokerReport, Report, Run, Verdict};
use mamori::{BrokerPlugin, Config, inventory};
use mamori_testkit::SimulatorPlugin;

inventory::submit! {
    BrokerPlugin {
        kind: "unsimulated",
        about: "A broker that has no simulator",
        example: "",
        build: |section, _| Err(section.error("", "a drill must not build this adapter")),
    }
}

/// One broker of each kind, with no address or credential.
fn brokers(each: &str) -> String {
    let section = |it: &SimulatorPlugin| format!("[brokers.{0}]\nkind = '{0}'\n{each}\n", it.kind);
    SimulatorPlugin::all().into_iter().map(section).collect()
}

fn config(text: &str) -> Config {
    Config::new(Section::from_toml(text).unwrap()).unwrap()
}

fn drill(top: &str, each: &str) -> Report {
    drill::run(&config(&format!("{top}\n{}", brokers(each))), "mamori.toml").unwrap()
}

#[track_caller]
fn passes(top: &str, each: &str) -> Report {
    let report = drill(top, each);
    assert!(report.passed, "{top} {each}\n{}", report.summary(Path::new("")));
    report
}

/// Each broker's first run of a scenario.
fn runs(report: &Report, number: usize) -> impl Iterator<Item = &Run> {
    report.brokers.iter().map(move |broker| &broker.scenarios[number - 1].runs[0])
}

#[track_caller]
fn assert_fails(report: &Report, numbers: &[u8], reason: &str) {
    assert!(!report.passed);
    for broker in &report.brokers {
        let failed = || broker.scenarios.iter().filter(|scenario| !scenario.passed);
        assert_eq!(Vec::from_iter(failed().map(|it| it.number)), numbers, "{}", broker.name);
        for failure in failed().flat_map(|it| &it.runs).filter_map(|run| run.failure.as_ref()) {
            assert!(failure.contains(reason), "{failure}");
        }
    }
}

fn command(folder: &Path, text: &str) -> Output {
    fs::write(folder.join("mamori.toml"), text).unwrap();
    let mut mamori = Command::new(env!("CARGO_BIN_EXE_mamori"));
    mamori.current_dir(folder).args(["--config", "mamori.toml", "drill", "--out", "proof"]);
    mamori.output().unwrap()
}

#[test]
fn the_defaults_pass_every_scenario_counted_at_the_simulator() {
    let report = passes("", "");
    assert!(report.brokers.iter().all(|it| it.scenarios[6].number == 7 && it.design.len() == 8));
    let stream_runs = |it: &BrokerReport| Some((it.kind, it.scenarios.get(7)?.runs.len()));
    let streams = Vec::from_iter(report.brokers.iter().filter_map(stream_runs));
    assert!(
        streams.contains(&("alpaca", 3)) && streams.contains(&("kabustation", 2)),
        "{streams:?}"
    );
    assert!(runs(&report, 1).all(|run| run.checks[0].found == "5"));
    assert!(runs(&report, 2).all(|run| run.totals.refused == 10));
    assert!(runs(&report, 5).all(|run| run.totals.orders_at_broker == 1));
    assert!(runs(&report, 6).all(|run| run.totals.orders_at_broker == 2));
    assert!(runs(&report, 7).all(|run| run.totals.position.is_zero()));
}

#[test]
fn a_replay_for_that_doubles_an_exit_fails_with_the_reason_on_the_first_page() {
    let report = drill("orders.replay_for = '2s'", "");
    assert_fails(&report, &[5], "`replay_for`");
    let page = report.html();
    let (first_page, _) = page.split_once("Design sheet").unwrap();
    assert!(first_page.contains("<code>replay_for</code>"), "{first_page}");
}

#[test]
fn a_plain_api_is_drilled_with_its_probe_and_without() {
    let apis = "[brokers.a]\nkind = 'http'\nprobe = '/hush'\n[brokers.b]\nkind = 'http'";
    let drill = |top: &str| drill::run(&config(&format!("{top}\n{apis}")), "").unwrap();
    let settings = [
        "",
        "breaker.probe_every = 'off'",
        "breaker = { failures = 2, trials = 3, open_for = '2s' }",
        "breaker = { failures = 50, failure_rate = 0.5, slow_rate = 0.8 }",
    ];
    for top in settings {
        let report = drill(top);
        assert!(report.passed, "{top}\n{}", report.summary(Path::new("")));
        for api in &report.brokers {
            assert_eq!(Vec::from_iter(api.scenarios.iter().map(|it| it.number)), [1, 2, 3, 4, 8]);
        }
    }
    let report = drill("");
    assert_ne!(report.brokers[0].design, report.brokers[1].design);
    let page = report.html();
    assert!(
        !page.contains("hush") && !page.contains("Entries") && !page.contains("Final position")
    );
    let rule = "[[policy.rules.rule]]\ncause = 'server-error'\nclass = 'rejection'";
    assert_fails(&drill(rule), &[1, 2, 3, 4, 8], "[policy.rules]");
}

#[test]
fn a_listing_lag_below_the_brokers_own_fails() {
    let text = "[brokers.jp]\nkind = 'kabustation'\norders.listing_lag = '1s'";
    assert_fails(&drill::run(&config(text), "").unwrap(), &[5], "`listing_lag`");
}

#[test]
fn expectations_follow_each_brokers_own_settings() {
    let own = "breaker = { failures = 7, trials = 10, open_for = '6h' }\npolicies = ['transient']";
    let report = passes("breaker = { failures = 2, probe_every = 'off' }", own);
    let found = |run: &Run, found: &str| run.checks.iter().any(|check| check.found == found);
    assert!(runs(&report, 1).all(|run| found(run, "7")));
    assert!(runs(&report, 3).all(|run| found(run, "6 h") && found(run, "10")));
}

#[test]
fn rate_triggers_get_runs_of_their_own() {
    for window in ["5m", "20 calls"] {
        let rates = "failures = 50, failure_rate = 0.5, slow_rate = 0.8";
        let report = passes(&format!("breaker = {{ {rates}, window = '{window}' }}"), "");
        assert!(report.brokers.iter().all(|broker| broker.scenarios[0].runs.len() == 4));
    }
}

#[test]
fn long_waits_pass() {
    passes(
        "retry = { base = '1h', max = '9h', timeout = '2h', deadline = '12h' }
         breaker = { open_for = '3000d', probe_every = '3h' }
         alerts = { wait = '8h', settle = '8h', window = '2d' }",
        "maintenance = []",
    );
}

#[test]
fn tiny_waits_pass() {
    passes(
        "retry = { base = '1ms', max = '2ms', timeout = '20ms', deadline = '50ms' }
         breaker = { open_for = '100ms', probe_every = 'off' }
         alerts = { wait = '1ms', settle = '1ms', window = '1ms' }",
        "",
    );
}

#[test]
fn extreme_counts_pass() {
    passes("retry.attempts = 1\nbreaker = { failures = 1, trials = 10 }", "");
    passes("breaker.failures = 1000\norders.once_per_day = true", "");
}

#[test]
fn observe_mode_protects_nothing() {
    let mut report = drill("", "mode = 'observe'");
    // Where the guard would have held the retry, the bot's own does as well in the last scenario.
    let finished = report.brokers.iter_mut().map(|it| (it.kind, it.scenarios.remove(6).passed));
    assert!(Vec::from_iter(finished).contains(&("alpaca", false)));
    let of_streams =
        report.brokers.iter_mut().filter_map(|it| it.scenarios.pop_if(|it| it.number == 9));
    let of_streams = Vec::from_iter(of_streams);
    assert!(!of_streams.is_empty() && of_streams.iter().all(|scenario| !scenario.passed));
    assert_fails(&report, &[1, 2, 3, 4, 5, 6], "mode = \"guard\"");
    assert!(runs(&report, 5).all(|run| run.totals.orders_at_broker == 2));
}

#[test]
fn a_rule_that_hides_server_errors_is_named() {
    let report = drill("[[policy.rules.rule]]\ncause = 'server-error'\nclass = 'rejection'", "");
    assert_fails(&report, &[1, 2, 3, 4, 6], "[policy.rules]");
}

#[test]
fn a_kind_with_no_simulator_is_not_a_pass() {
    let rule = "[[policy.rules.rule]]\nbroker = 'zz'\nclass = 'permanent'";
    let report = drill(&format!("{rule}\n[brokers.zz]\nkind = 'unsimulated'"), "");
    let (last, others) = report.brokers.split_last().unwrap();
    assert_eq!(last.verdict, Verdict::NotDrilled);
    assert!(others.iter().all(|broker| broker.verdict == Verdict::Passed));
    assert!(!report.passed && report.html().contains("That is not a pass."));
}

#[test]
fn a_config_with_nothing_to_drill_or_a_misspelt_table_is_an_error() {
    let error = |text: &str| drill::run(&config(text), "").unwrap_err().to_string();
    assert!(error("language = 'en'").contains("add a [brokers.NAME]"));
    assert!(error(&format!("braker.failures = 1\n{}", brokers(""))).contains("`breaker`"));
}

#[test]
fn the_page_is_japanese_self_contained_and_inert() {
    let hostile = "<script>alert(1)</script>";
    let text = format!("language = 'ja'\n{}", brokers(&format!("fallback = ['{hostile}']")));
    let page = drill::run(&config(&text), hostile).unwrap().html();
    assert!(page.contains("lang=\"ja\"") && page.contains("シミュレーターを対象に実行しました"));
    assert!(page.contains("&lt;script&gt;"));
    for outside in ["<script", "<link", "src=", "url(", "href=\"http"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn the_command_touches_nothing_that_the_config_names_and_needs_no_secret() {
    let (folder, trap) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = trap.local_addr().unwrap();
    let each = format!(
        "url = 'http://{address}'\naddress = '{address}'\nkey = 'hush-key'\n\
         secret = {{ env = 'NEVER_SET' }}\npassword = {{ file = 'missing' }}"
    );
    let text = format!(
        "store = 'postgres://me:hush-store@{address}/db'
         alerts.heartbeat = 'http://{address}/hush-heartbeat'
         notifiers.ops = {{ kind = 'webhook', url = 'http://{address}/hush-hook' }}
         jobs.trade = {{ command = ['mkdir', 'ran'], cron = '* * * * *', run_at_start = true }}
         {}",
        brokers(&each)
    );
    let output = command(folder.path(), &text);
    assert!(output.status.success(), "{output:?}");

    trap.set_nonblocking(true).unwrap();
    assert!(trap.accept().is_err(), "something connected");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "the config and the report");
    for file in ["proof/report.html", "proof/report.json"] {
        let report = fs::read_to_string(folder.path().join(file)).unwrap();
        assert!(report.contains("simulators"));
        assert!(!report.contains("hush") && !report.contains(&address.to_string()));
    }
}

#[test]
fn a_failed_scenario_fails_the_command_and_is_still_reported() {
    let folder = tempfile::tempdir().unwrap();
    let output = command(folder.path(), &brokers("mode = 'observe'"));
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("only watches"));
    let json = fs::read(folder.path().join("proof/report.json")).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(json["passed"], false);
    assert_eq!(json["brokers"][0]["verdict"], "failed");
}
