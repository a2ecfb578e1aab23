//! The manual against the product: its tables are generated, and its commands, configs and links work.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{CommandFactory, Parser};
use mamori::alerts::AlertSettings;
use mamori::cli::Cli;
use mamori::config::{Section, Variables};
use mamori::guard::{BreakerSettings, RetrySettings};
use mamori::policy::Impact;
use mamori::settings::{BrokerSettings, OrderSettings};
use mamori::{Case, Config, Context, Fault, Plan};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn files_in(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    paths.map(|path| (path.clone(), read(&path))).collect()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}

fn pages() -> Vec<(PathBuf, String)> {
    let manual = ["docs", "docs/brokers", "docs/reference", "docs/reference/brokers"];
    let folders = manual.into_iter().chain([".", "docs/contributing"]);
    folders.flat_map(|folder| files_in(folder, "md")).collect()
}

/// Each stretch of `text` that lies between `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
}

fn plan(text: &str) -> Result<Plan, mamori::config::ConfigError> {
    let value = |name: &str| match name {
        _ if name.contains("STORE") || name.contains("DATABASE") => {
            "postgres://mamori@127.0.0.1/mamori"
        }
        _ if name.ends_with("URL") => "https://127.0.0.1/api/webhooks/1/a-token",
        _ => "a-secret",
    };
    let variables: Variables =
        between(text, "env = \"", "\"").map(|name| (name.into(), value(name).into())).collect();
    Plan::new(
        &Config::new(Section::parse(Path::new("mamori.toml"), text, variables)?)?,
        Context::system().unwrap(),
    )
}

#[test]
fn every_config_loads() {
    let in_pages = pages().into_iter().flat_map(|(page, text)| {
        let blocks =
            between(&text, "```toml\n", "```").filter(|block| !block.contains("[dependencies]"));
        blocks.map(|block| (page.clone(), block.to_owned())).collect::<Vec<_>>()
    });
    let configs: Vec<_> = in_pages.chain(files_in("examples", "toml")).collect();
    let errors: Vec<_> = configs
        .iter()
        .filter_map(|(page, text)| Some(format!("{}: {}", page.display(), plan(text).err()?)))
        .collect();
    assert!(configs.len() > 10 && errors.is_empty(), "{errors:#?}");
}

#[test]
fn every_command_parses() {
    let (mut count, mut errors) = (0, Vec::new());
    for (page, text) in pages() {
        let in_blocks =
            between(&text, "```sh\n", "```").flat_map(str::lines).map(|line| (line, true));
        let in_prose =
            text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
        for (line, whole) in in_blocks
            .chain(in_prose.map(|span| (span, false)))
            .filter(|(line, _)| line.starts_with("mamori "))
        {
            let words = shlex::split(line)
                .unwrap()
                .into_iter()
                .take_while(|word| !matches!(&**word, ">" | "|" | "&"));
            count += 1;
            match Cli::try_parse_from(words).map_err(|error| error.kind()) {
                Ok(_) | Err(clap::error::ErrorKind::DisplayHelp) => {}
                // Prose may name a command without its arguments.
                Err(
                    clap::error::ErrorKind::MissingRequiredArgument
                    | clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand,
                ) if !whole => {}
                Err(kind) => errors.push(format!("{}: {line}: {kind}", page.display())),
            }
        }
    }
    assert!(count > 50 && errors.is_empty(), "{errors:#?}");
}

#[test]
fn every_link_and_source_path_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = |c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_');
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .chars()
            .filter(kept)
            .collect::<String>()
            .replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for link in between(&text, "](", ")").filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || read(&file).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            if !file.exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
        let paths = text
            .split('`')
            .filter(|span| ["core/", "runtime/"].iter().any(|top| span.starts_with(top)));
        broken.extend(
            paths
                .filter(|path| !root().join(path).exists())
                .map(|path| format!("{}: {path}", page.display())),
        );
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn generated_tables_are_fresh() {
    for (page, text) in pages() {
        let mut fresh = text.clone();
        for part in between(&text, "<!-- generated: ", "<!-- end -->") {
            let name = part.split_once(' ').unwrap().0;
            fresh = fresh.replace(part, &format!("{name} -->\n{}", generate(name)));
        }
        if std::env::var_os("REWRITE_DOCS").is_none() {
            assert!(fresh == text, "{} is stale; run `cargo xtask docs`", page.display());
        } else if fresh != text {
            fs::write(page, fresh).unwrap();
        }
    }
}

fn generate(name: &str) -> String {
    match name {
        "BrokerSettings" => settings("core/src/guarded/settings.rs", BrokerSettings::default()),
        "RetrySettings" => settings("core/machine/src/retry.rs", RetrySettings::default()),
        "BreakerSettings" => {
            settings("core/machine/src/breaker/settings.rs", BreakerSettings::default())
        }
        "OrderSettings" => settings("core/model/src/order_settings.rs", OrderSettings::default()),
        "AlertSettings" => settings("runtime/alerts/src/settings.rs", AlertSettings::default()),
        "causes" => causes(),
        "commands" => {
            let row = |command: &clap::Command| {
                [format!("`{}`", command.get_name()), command.get_about().unwrap().to_string()]
            };
            let cli = Cli::command();
            table(
                ["Command", "Does"],
                cli.get_subcommands().filter(|it| !it.is_hide_set()).map(row),
            )
        }
        _ => panic!("nothing generates {name}"),
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String = rows.map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("| {} |\n|{}\n{rows}", header.join(" | "), "---|".repeat(N))
}

/// The fields or variants of the type `name` in a source file, each with its doc comment.
fn members(file: &str, name: &str) -> Vec<(String, String)> {
    let described = |name: &syn::Ident, attributes: &[syn::Attribute]| {
        let line =
            |attribute: &syn::Attribute| match &attribute.meta.require_name_value().ok()?.value {
                syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(line), .. }) => Some(line.value()),
                _ => None,
            };
        (name.to_string(), attributes.iter().filter_map(line).collect::<String>().trim().to_owned())
    };
    let items = syn::parse_file(&read(&root().join(file))).unwrap().items;
    let members = |item: &syn::Item| match item {
        syn::Item::Struct(it) if it.ident == name => Some(
            it.fields
                .iter()
                .map(|field| described(field.ident.as_ref().unwrap(), &field.attrs))
                .collect(),
        ),
        syn::Item::Enum(it) if it.ident == name => {
            Some(it.variants.iter().map(|one| described(&one.ident, &one.attrs)).collect())
        }
        _ => None,
    };
    items.iter().find_map(members).unwrap()
}

/// A table of keys, with the defaults as `Debug` prints them, put back into a config's words.
fn settings(file: &str, defaults: impl Debug) -> String {
    let printed = format!("{defaults:?}");
    let row = |(key, meaning): (String, String)| {
        let value = printed.rsplit_once(&format!(" {key}: "))?.1.split([',', ' ']).next()?;
        let value = value.rsplit('(').next()?.trim_end_matches(')');
        let default = match mamori::config::parse_duration(value) {
            _ if value.ends_with("Settings") => return None,
            _ if matches!(value, "None" | "[]" | "{}") => "unset".to_owned(),
            Ok(time) => format!("`\"{}\"`", humantime::format_duration(time)),
            _ if value.starts_with(char::is_uppercase) => format!("`\"{}\"`", value.to_lowercase()),
            _ => format!("`{value}`"),
        };
        Some([format!("`{key}`"), default, meaning])
    };
    let members = members(file, printed.split(' ').next().unwrap());
    table(["Key", "Default", "Meaning"], members.into_iter().filter_map(row))
}

fn causes() -> String {
    let policies = plan("[brokers.us]\nkind = 'alpaca'\nkey = 'a-key'\nsecret = 'a-secret'")
        .unwrap()
        .brokers
        .remove(0)
        .policies;
    let row = |(variant, meaning): (String, String)| {
        let word =
            |c: char| if c.is_uppercase() { format!("-{}", c.to_lowercase()) } else { c.into() };
        let name = variant.chars().map(word).collect::<String>().split_off(1);
        let fault = Fault::refused(serde_json::from_value(name.as_str().into()).unwrap(), "");
        let [at_first, later] = [0, 2].map(|lasted| {
            let case = Case {
                lasted: Duration::from_secs(lasted),
                open_for: Duration::from_secs(1),
                ..Case::default()
            };
            let verdict = policies.judge(&fault, &case);
            format!(
                "{}{}",
                verdict.class,
                if verdict.impact == Impact::Throttle { ", not counted" } else { "" }
            )
        });
        let later = if later == at_first { String::new() } else { later };
        [format!("`{name}`"), meaning, at_first, later]
    };
    table(
        ["Cause", "Meaning", "Class", "After `open_for`"],
        members("core/model/src/fault.rs", "Cause").into_iter().map(row),
    )
}
