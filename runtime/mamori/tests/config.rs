//! Whole configs: what they build, and what is said of the wrong ones.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::time::Duration;

use mamori::config::{ConfigError, Section, Variables};
use mamori::policy::Class;
use mamori::{Case, Cause, Config, Context, Fault, Plan};

const US: &str = "[brokers.us]\nkind = 'alpaca'\nkey = 'the-key'\nsecret = 'the-secret'\n";

fn plan_under(text: &str, variables: &[(&str, &str)]) -> Result<Plan, ConfigError> {
    let variables: Variables =
        variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let config = Config::new(Section::parse(Path::new("/bots/mamori.toml"), text, variables)?)?;
    Plan::new(&config, Context::system().unwrap())
}

fn plan(text: &str) -> Plan {
    plan_under(text, &[]).unwrap()
}

#[test]
fn a_broker_overrides_the_shared_tables_key_by_key_and_variables_override_both() {
    let text = format!(
        "retry = {{ attempts = 2, base = '3s' }}\n{US}retry.attempts = 7\n{}",
        US.replace(".us", ".us2")
    );
    let plan = plan_under(&text, &[("MAMORI__BROKERS__US2__BREAKER__FAILURES", "9")]).unwrap();
    let [us, us2] = [0, 1].map(|index| &plan.brokers[index].settings);
    assert_eq!(
        (us.retry.attempts, us.retry.base, us.breaker.failures),
        (7, Duration::from_secs(3), 5)
    );
    assert_eq!((us2.retry.attempts, us2.breaker.failures), (2, 9));
}

#[test]
fn policies_are_chosen_and_ordered_per_deployment_and_per_broker() {
    let rule = "[[policy.rules.rule]]\ncause = 'timeout'\nclass = 'permanent'\n";
    let others = [("a", "['transient', 'rules']"), ("b", "[]")].map(|(name, policies)| {
        format!("{}policies = {policies}\n", US.replace(".us", &format!(".{name}")))
    });
    let timeout = Fault::maybe_accepted(Cause::Timeout, "late");
    let plan = plan(&format!("{rule}{US}{}", others.concat()));
    let classes: Vec<_> = plan
        .brokers
        .iter()
        .map(|broker| broker.policies.judge(&timeout, &Case::default()).class)
        .collect();
    assert_eq!(classes, [Class::Transient, Class::Unclassified, Class::Permanent]);
}

#[test]
fn jobs_get_a_url_that_names_them_where_signing_allows() {
    let fx = "[brokers.my-fx]\nkind = 'GMO-FX '\nkey = 'a-key'\nsecret = 'a-secret'\nlisten = 'localhost:7802'\n";
    let plan = plan(&format!("{US}listen = '127.0.0.1:7801'\n{fx}"));
    let urls: Vec<_> = plan
        .brokers
        .iter()
        .map(|b| format!("{}={}", b.variable(), b.url_for(Some("trade")).unwrap()))
        .collect();
    assert_eq!(
        urls,
        ["MAMORI_URL_MY_FX=http://127.0.0.1:7802", "MAMORI_URL_US=http://127.0.0.1:7801/~trade"]
    );
}

#[test]
fn each_mistake_is_named_with_its_file_its_key_and_the_fix() {
    let on_the_lan = |keys: &str| format!("[brokers.b]\nlisten = '0.0.0.0:7801'\n{keys}");
    let in_us = |line: &str| format!("{US}{line}");
    let above_us = |line: &str| format!("{line}\n{US}");
    let mistakes = [
        (String::new(), "", "no settings"),
        (above_us("lsten = '127.0.0.1:1'"), "lsten", "did you mean `listen`"),
        (above_us("listen = 7800"), "listen", "an address and a port"),
        (above_us("timezone = 'JST+9'"), "timezone", "Asia/Tokyo"),
        (above_us("language = 'jp'"), "language", "`ja`"),
        (above_us("store = 'mysql://me:hunter22@db'"), "store", "postgres://"),
        (above_us("keep = '1h'"), "keep", "\"7d\" or more"),
        (above_us("policies = ['transiant']"), "policies", "did you mean `transient`"),
        (above_us("retry.attempts = 0"), "retry.attempts", "1 or more"),
        (above_us("retry.deadline = 8"), "retry.deadline", "with its unit"),
        (above_us("breaker.failure_rate = 50"), "breaker.failure_rate", "0.5 for half"),
        (above_us("breaker.window = '5 calls'"), "breaker.min_calls", "never holds"),
        (above_us("orders.send_within = '0s'"), "orders.send_within", "longer than zero"),
        (
            above_us("policy.rules.rule = [{ broker = 'usa', class = 'transient' }]"),
            "policy.rules.rule",
            "did you mean `us`",
        ),
        (US.replace("alpaca", "ibkr"), "brokers.us.kind", "`alpaca`, `gmo-crypto`"),
        (US.replace("kind", "Kind"), "brokers.us.Kind", "did you mean `kind`"),
        (US.replace("'the-key'", "{ env = 'NO_SUCH' }"), "brokers.us.key", "NO_SUCH is not set"),
        (US.replace(".us]", ".'u s']"), "brokers.u s", "A-Z"),
        (in_us("canery = 'SPY'"), "brokers.us.canery", "did you mean `canary`"),
        (in_us("url = 'http://broker.example'"), "brokers.us.url", "use https"),
        (
            on_the_lan("kind = 'kabustation'\npassword = 'config-password'"),
            "brokers.b.listen",
            "127.0.0.1",
        ),
        (on_the_lan("kind = 'moomoo'\naccount = 1"), "brokers.b.listen", "127.0.0.1"),
        (on_the_lan("kind = 'http'\nurl = 'http://127.0.0.1:9'"), "brokers.b.listen", "127.0.0.1"),
        ("allowed_hosts = ['http://pc:7801']".to_owned(), "allowed_hosts", "no scheme"),
        (
            in_us("[jobs.j]\ncommand = ['x']\ncron = '0 9 * * *'\nexec = true"),
            "jobs.j.exec",
            "give it a `listen`",
        ),
        (in_us("listen = '127.0.0.1:7800'"), "brokers.us.listen", "twice"),
        (in_us("fallback = ['last_known']"), "brokers.us.fallback", "did you mean `last-known`"),
        (in_us("rate_limit = 'fast'"), "brokers.us.rate_limit", "\"200/1m\""),
        (in_us("rate_limit = { dat = 'off' }"), "brokers.us.rate_limit", "did you mean `data`"),
        (
            in_us("[jobs.j]\ncommand = ['x']\ncron = '0 9 * * *'\nneeds = ['jp']"),
            "jobs.j.needs",
            "`us`",
        ),
    ];
    for (text, key, fix) in mistakes {
        let error =
            plan_under(&text, &[]).err().unwrap_or_else(|| unreachable!("accepted: {text}"));
        assert_eq!(
            (error.origin.as_str(), error.key.as_str()),
            ("/bots/mamori.toml", key),
            "{error}"
        );
        assert!(error.problem.contains(fix) && !error.problem.contains("hunter22"), "{error}");
    }
}
