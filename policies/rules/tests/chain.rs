//! The four policies, built from config and asked in their default order.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use mamori_core::config::{ConfigError, Section};
use mamori_core::policy::Policies;
use mamori_core::{Case, Cause, Context, Fault, PolicyPlugin, Verdict};
use {
    mamori_policy_permanent as _, mamori_policy_rules as _, mamori_policy_semi_persistent as _,
    mamori_policy_transient as _,
};

const OPEN_FOR: Duration = Duration::from_secs(300);

fn chain(config: &str) -> Result<Policies, ConfigError> {
    let mut sections = Section::from_toml(config)?.take_section("policy")?;
    let context = Context::system().unwrap();
    let build = |kind| {
        (PolicyPlugin::find(kind).unwrap().build)(&sections.take_section(kind)?, &(&context).into())
    };
    let kinds = ["rules", "permanent", "semi-persistent", "transient"];
    kinds.into_iter().map(build).collect::<Result<_, _>>().map(Policies)
}

fn case(lasted: Duration) -> Case {
    Case { broker: "jp".into(), endpoint: "board", lasted, open_for: OPEN_FOR }
}

fn rule(lines: &str) -> String {
    format!("[[policy.rules.rule]]\n{lines}\n")
}

#[test]
fn every_cause_has_its_class_when_new_and_when_old() {
    use Cause::*;
    let table: [(&[Cause], _, _); 7] = [
        (
            &[Offline, Unreachable, Disconnected, Timeout, ServerError],
            Verdict::TRANSIENT,
            Verdict::SEMI_PERSISTENT,
        ),
        (&[Unreadable], Verdict::TRANSIENT, Verdict::PERMANENT),
        (&[RateLimited], Verdict::THROTTLED, Verdict::SEMI_PERSISTENT),
        (
            &[Maintenance, LoggedOut, Restricted, StaleData],
            Verdict::SEMI_PERSISTENT,
            Verdict::SEMI_PERSISTENT,
        ),
        (
            &[BadCredentials, Forbidden, Suspended, Retired, Misconfigured],
            Verdict::PERMANENT,
            Verdict::PERMANENT,
        ),
        (
            &[Rejected, DuplicateId, Unsupported, Unrecognised],
            Verdict::REJECTION,
            Verdict::REJECTION,
        ),
        (&[Panicked], Verdict::UNCLASSIFIED, Verdict::UNCLASSIFIED),
    ];
    let chain = chain("").unwrap();
    for (causes, new, old) in table {
        for &cause in causes {
            let fault = Fault::refused(cause, "no");
            assert_eq!(chain.judge(&fault, &case(Duration::ZERO)), new, "{cause}");
            assert_eq!(chain.judge(&fault, &case(OPEN_FOR)), new, "{cause}");
            assert_eq!(chain.judge(&fault, &case(OPEN_FOR * 2)), old, "{cause}");
        }
    }
}

#[test]
fn unknown_words_count_only_when_they_leave_doubt_or_answer_a_probe() {
    let (unlisted, probe) = (Fault::refused(Cause::Unrecognised, ""), Case::PROBE);
    let (call, probe) = (case(Duration::ZERO), Case { endpoint: probe, ..case(Duration::ZERO) });
    let usual = chain("").unwrap();
    assert_eq!(usual.judge(&unlisted, &probe), Verdict::UNCLASSIFIED);
    let in_doubt = Fault::maybe_accepted(Cause::Unrecognised, "");
    assert_eq!(usual.judge(&in_doubt, &call), Verdict::UNCLASSIFIED);

    let ruled = chain(&rule("cause = 'unrecognised'\nclass = 'rejection'")).unwrap();
    assert_eq!(ruled.judge(&unlisted, &probe), Verdict::REJECTION);
}

#[test]
fn probes_come_as_often_as_configured() {
    let config = "policy.permanent.probe_every = '1h'\npolicy.semi-persistent.probe_every = '7s'";
    let chain = chain(config).unwrap();
    let every = |cause| chain.judge(&Fault::refused(cause, ""), &Case::default()).probe_every;
    assert_eq!(every(Cause::Retired), Some(Duration::from_secs(3600)));
    assert_eq!(every(Cause::Maintenance), Some(Duration::from_secs(7)));
}

#[test]
fn a_rule_matches_only_when_all_that_it_names_does() {
    let fault = Fault::refused(Cause::Unrecognised, "Try again LATER").with_code(4001);
    let fault = Fault { status: Some(500), ..fault };
    let verdict = |lines: &str| {
        let chain = chain(&rule(&format!("class = 'throttled'\n{lines}"))).unwrap();
        chain.judge(&fault, &case(Duration::ZERO))
    };
    for (key, right, wrong) in [
        ("broker", "' JP '", "'j'"),
        ("endpoint", "'Board'", "'orders'"),
        ("code", "4001", "400"),
        ("code", "'4001'", "'40010'"),
        ("status", "500", "503"),
        ("cause", "'unrecognised'", "'timeout'"),
        ("message", "'again later'", "'never'"),
    ] {
        assert_eq!(verdict(&format!("{key} = {right}")), Verdict::THROTTLED, "{key}");
        assert_eq!(verdict(&format!("{key} = {wrong}")), Verdict::REJECTION, "{key}");
    }
    assert_eq!(verdict("broker = 'jp'\ncode = 4002"), Verdict::REJECTION);
}

#[test]
fn the_first_matching_rule_beats_later_rules_and_the_other_policies() {
    let rules = [
        rule("broker = 'us'\nclass = 'permanent'"),
        rule("cause = 'forbidden'\nclass = 'rejection'"),
        rule("broker = 'jp'\nclass = 'transient'"),
    ];
    let fault = Fault::refused(Cause::Forbidden, "no");
    assert_eq!(chain(&rules.concat()).unwrap().judge(&fault, &case(OPEN_FOR)), Verdict::REJECTION);
}

#[test]
fn a_bad_setting_is_named_with_its_fix() {
    for (config, expected) in [
        (rule("class = 'transient'"), "`policy.rules.rule.0`: this rule would match every"),
        (rule("code = 1"), "`policy.rules.rule.0.class`: missing"),
        (rule("code = 1\nclass = 'Transient'"), "did you mean `transient`?"),
        (rule("cod = 1\nclass = 'transient'"), "did you mean `code`?"),
        (rule("cause = 'time-out'\nclass = 'transient'"), "did you mean `timeout`?"),
        (rule("status = 4001\nclass = 'transient'"), "use `code`"),
        (rule("message = ' '\nclass = 'transient'"), "rule.0.message`: it is empty"),
        (rule("code = [1, 2]\nclass = 'transient'"), "write one value"),
        ("[policy.rules.rule]\ncode = 1".into(), "expected a list"),
        ("policy.permanent.probe_every = '0s'".into(), "probe_every`: it cannot be zero"),
        ("policy.semi-persistent.probe = '1s'".into(), "probe`: unknown key"),
        ("policy.transient.attempts = 3".into(), "attempts`: unknown key"),
    ] {
        let error = chain(&config).unwrap_err().to_string();
        assert!(error.contains(expected), "{config}\ngave: {error}");
    }
}

#[test]
fn every_example_loads() {
    for plugin in PolicyPlugin::all().unwrap() {
        chain(&format!("[policy.{}]\n{}", plugin.kind, plugin.example)).unwrap();
    }
}
