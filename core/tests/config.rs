//! Config as people really write and save it, and what they are told when it is wrong.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;
use std::time::Duration;

use mamori_core::Cause;
use mamori_core::config::{
    self, BaseUrl, ConfigError, Secret, SecretUrl, Section, Variables, parse_duration,
    read_env_file, redact,
};
use serde::Deserialize;
use tempfile::TempDir;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    attempts: u32,
    enabled: bool,
    #[serde(deserialize_with = "config::duration")]
    timeout: Duration,
    #[serde(deserialize_with = "config::optional_duration")]
    probe_every: Option<Duration>,
    fallback: Vec<String>,
    key: Option<Secret>,
    url: Option<BaseUrl>,
    hook: Option<SecretUrl>,
}

/// The settings of the only broker.
fn settings(mut root: Section) -> Result<Settings, ConfigError> {
    let brokers = root.take_section("brokers")?;
    root.finish()?;
    brokers.sections()?.pop().unwrap().1.extract()
}

fn read(lines: &str, variables: &[(&str, &str)]) -> Result<Settings, ConfigError> {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let text = format!("[brokers.My-FX]\n{lines}");
    settings(Section::parse(Path::new("mamori.toml"), &text, variables)?)
}

fn load(files: &[(&str, &[u8])]) -> Result<Settings, ConfigError> {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    settings(Section::load(&folder.path().join("mamori.toml"))?)
}

fn env_file(text: &str) -> Result<Variables, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    read_env_file(file.path())
}

#[test]
fn an_error_names_the_file_the_key_and_the_fix() {
    for (line, expected) in [
        ("atempts = 1", "atempts`: unknown key; did you mean `attempts`?"),
        ("Attempts = 1", "Attempts`: unknown key; did you mean `attempts`?"),
        ("zzz = 1", "zzz`: unknown key; use one of `attempts`, `enabled`"),
        ("attempts = -1", "attempts`: expected a whole number"),
        ("attempts = 2.5", "attempts`: expected a whole number"),
        ("attempts = 4294967296", "attempts`: expected a whole number"),
        ("attempts = 'many'", "attempts`: expected a whole number"),
        ("enabled = 'maybe'", "enabled`: expected true or false"),
        ("fallback = 'jp'", "fallback`: expected a list"),
        ("fallback = [1]", "fallback.0`: expected text, in quotes"),
        ("timeout = 5", "timeout`: write a duration with its unit"),
        ("timeout = '5'", "timeout`: \"5\" is not a duration"),
        ("key = ' '", "key`: it is empty"),
        ("key = { env = 'UNSET' }", "key`: the variable UNSET is not set"),
        ("key = { file = 'missing' }", "key`: missing: cannot be read"),
        ("key = { evn = 'NAME' }", "key`: write a quoted string, { env"),
        ("url = 'api.example'", "url`: not a URL"),
        ("url = 'http://api.example'", "url`: plain http is for loopback only"),
        ("url = 'http://localhost.example'", "url`: plain http is for loopback only"),
    ] {
        let error = read(line, &[]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("mamori.toml: `brokers.My-FX.{expected}")), "{error}");
    }
}

#[test]
fn bad_toml_gives_its_line_and_the_likely_cause() {
    for (line, expected) in [
        ("key = 'a'\nkey = 'b'", "line 3 is not valid TOML: duplicate key"),
        (r#"key = { file = "C:\Users\me\key" }"#, "put a Windows path in single quotes"),
        ("key = “abc”", "retype its curly quotes"),
        ("key\u{3000}= 'abc'", "full-width"),
        (&format!("key = {}", "[".repeat(100_000)), "line 2 is not valid TOML"),
    ] {
        let error = read(line, &[]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_error_or_debug_quotes_a_secret() {
    for line in [
        "key = 7357",
        "key = sesame7357",
        "key = 'sesame7357",
        "key = ['sesame7357']",
        r#"key = "sesame\n7357""#,
        "kye = 'sesame7357'",
        "attempts = 'sesame7357'",
        "hook = 'chat.example/sesame7357'",
        "hook = 'http://chat.example/sesame7357'",
        "url = 'https://me:sesame7357@api.example'",
    ] {
        let error = read(line, &[]).unwrap_err();
        assert!(!format!("{error:?}").contains("7357"), "{error}");
    }
    let lines = "key = 'open-8642'\nhook = 'https://chat.example/hooks/a-long-token-of-8642'";
    let shown = format!("{:?} {:?}", Section::from_toml(lines), read(lines, &[]).unwrap());
    assert!(!shown.contains("8642"), "{shown}");
    assert_eq!(redact("open-8642, a-long-token-of-8642"), "[secret], [secret]");
}

#[test]
fn files_saved_on_windows_are_read() {
    let config =
        "\u{feff}[brokers.us]\r\nattempts = { env = 'TRIES' }\r\nkey = { file = 'key' }\r\n";
    let files =
        [("mamori.toml", config), (".env", "\u{feff}TRIES=7\r\n"), ("key", "\u{feff}s3cr3t\r\n")];
    let settings = load(&files.map(|(name, text)| (name, text.as_bytes()))).unwrap();
    assert_eq!((settings.attempts, settings.key.unwrap().expose()), (7, "s3cr3t"));
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let utf_16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let shift_jis = b"# \x90\xdd\x92\xe8\n".to_vec();
    for bytes in [utf_16("\u{feff}a=1"), utf_16("a=1"), shift_jis] {
        for name in ["mamori.toml", ".env"] {
            let error = load(&[("mamori.toml", b"[brokers.us]"), (name, &bytes)]).unwrap_err();
            assert!(error.origin.ends_with(name), "{error}");
            assert!(error.problem.ends_with("save it as UTF-8"), "{error}");
        }
    }
}

#[test]
fn variables_override_the_file() {
    let variables = [
        ("MAMORI__BROKERS__MY_FX__ATTEMPTS", " 9 "),
        ("MAMORI__BROKERS__MY_FX__ENABLED", "true"),
        ("MAMORI__BROKERS__MY_FX__FALLBACK", r#"["jp", "last-known"]"#),
        ("MAMORI__BROKERS__MY_FX__KEY", "007700"),
        ("MAMORI__BROKERS__MY_FX__PROBE_EVERY", "OFF"),
        ("MAMORI_SERVICE", "set for a job, and no setting"),
    ];
    let settings = read("attempts = 1\ntimeout = '2s'\nprobe_every = '5s'", &variables).unwrap();
    assert_eq!((settings.attempts, settings.enabled), (9, true));
    assert_eq!((settings.timeout, settings.probe_every), (Duration::from_secs(2), None));
    assert_eq!(settings.fallback, ["jp", "last-known"]);
    assert_eq!(settings.key.unwrap().expose(), "007700");
}

#[test]
fn a_bad_variable_is_blamed_and_not_the_file() {
    for (name, value) in [
        ("MAMORI__BROKERS__MY_FX__ATTEMPTS", "many"),
        ("MAMORI__BROKERS__MY_FX__ATEMPTS", "1"),
        ("MAMORI__BROKERS__MY_FX__FALLBACK", "[1]"),
        ("MAMORI__BROKERS__MY_FX__ATTEMPTS__MAX", "1"),
        ("MAMORI__BROKRS__MY_FX__ATTEMPTS", "1"),
        (&format!("MAMORI{}", "__A".repeat(30_000)), "1"),
    ] {
        assert_eq!(read("attempts = 1", &[(name, value)]).unwrap_err().origin, name);
    }
    let innocent = [("MAMORI__BROKERS__MY_FX__ATTEMPTS", "1")];
    assert_eq!(read("timeout = 5", &innocent).unwrap_err().origin, "mamori.toml");
}

#[test]
fn the_environment_beats_the_env_file() {
    // Cargo sets this variable for a test.
    let config = b"[brokers.us]\nkey = { env = 'CARGO_PKG_NAME' }";
    let settings = load(&[("mamori.toml", config), (".env", b"CARGO_PKG_NAME=from-the-file")]);
    assert_eq!(settings.unwrap().key.unwrap().expose(), env!("CARGO_PKG_NAME"));
}

#[test]
fn an_env_file_gives_each_value_as_it_was_written() {
    for (text, expected) in [
        ("A=pa$word$", "pa$word$"),
        ("A=\"pa$$word\"", "pa$$word"),
        ("A=pa's's\"", "pa's's\""),
        ("A=pa#ss==", "pa#ss=="),
        ("A=#pass", "#pass"),
        (r"A=C:\new\bots", r"C:\new\bots"),
        (r"A='C:\new\'", r"C:\new\"),
        ("export A = two words  # don't mind this", "two words"),
        ("# it's a comment\n\n  A=last line ", "last line"),
        ("A= # nothing\nB=1", ""),
        ("A=\nB=1", ""),
        ("A='${B} # kept' # dropped", "${B} # kept"),
        (r#"A="a\n\"b\" \\ \d""#, "a\n\"b\" \\ \\d"),
        ("A='one\r\n#two'\r\nB=1", "one\n#two"),
        ("A=first\nA=${A}/${CARGO_PKG_NAME}", concat!("first/", env!("CARGO_PKG_NAME"))),
    ] {
        assert_eq!(env_file(text).unwrap()["A"], expected, "{text}");
    }
}

#[test]
fn a_bad_env_file_gives_the_line_and_quotes_nothing() {
    for (line, expected) in [
        ("sesame\nB=1", "line 2 is not an entry"),
        ("set A=sesame", "line 2 is not an entry"),
        ("A='sesame", "line 2 opens a quote"),
        ("A=\"sesame\\\"", "line 2 opens a quote"),
        ("A='open'sesame", "line 2 goes on after its closing quote"),
        ("A=${sesame}", "line 2 has a ${NAME} that is not set"),
        ("A=open${sesame", "line 2 has a ${NAME} that is not set"),
    ] {
        let error = env_file(&format!("FIRST=1\n{line}")).unwrap_err();
        assert!(
            error.problem.starts_with(expected) && !error.problem.contains("sesame"),
            "{error}"
        );
    }
}

#[test]
fn a_duration_is_read_in_any_case_and_within_bounds() {
    for (text, seconds) in [(" 30S ", 30), ("5M", 300), ("1h 30m", 5400), ("2 minutes", 120)] {
        assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)));
    }
    for text in ["", "-1s", "11y", "99999999999999999999s", "18446744073709551615s 1000ms"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn a_path_joins_a_base_url_only_if_it_would_be_sent_as_it_is() {
    let base: BaseUrl = " HTTP://LocalHost:18080/api/ ".parse().unwrap();
    for path in ["/orders?a=%2F&b=/../", "/stocks/BRK.B", "/orders/..."] {
        assert_eq!(
            base.join(path).unwrap().to_string(),
            format!("http://localhost:18080/api{path}")
        );
    }
    // An order id of "." would otherwise turn one cancel into a call on all orders.
    for path in
        ["orders", "/a b", "/orders/.", "/orders/../all", "/orders/%2E%2e?a", "/orders/a\\b"]
    {
        assert_eq!(base.join(path).unwrap_err().cause, Cause::Rejected, "{path}");
    }
}
