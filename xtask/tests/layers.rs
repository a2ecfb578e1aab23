//! The layout of `docs/contributing/architecture.md`, checked against `cargo metadata`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use xshell::{Shell, cmd};

const CARGO: &str = env!("CARGO");
const RUNTIMES: [&str; 3] = ["tokio", "futures-util", "async-trait"];
const LOCKS: [&str; 5] = ["parking_lot", "lock_api", "spin", "arc-swap", "dashmap"];
/// The HTTP and TLS crates that mamori uses. The `http` crate is not one: it has only data types.
const NETWORK: [&str; 2] = ["hyper", "rustls"];
const OTHER_NETWORK: [&str; 7] =
    ["axum", "h2", "reqwest", "ureq", "native-tls", "openssl", "aws-lc-rs"];
const PLUGINS: [&str; 3] = ["brokers/", "notifiers/", "policies/"];
const TESTKIT: &str = "brokers/testkit";

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
    features: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct Dependency {
    /// It is set for a crate of this workspace.
    path: Option<PathBuf>,
    kind: Option<String>,
    optional: bool,
}

fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    Ok(shell)
}

impl Workspace {
    fn read() -> Result<Self> {
        let shell = shell()?;
        let json = cmd!(shell, "{CARGO} metadata --offline --no-deps --format-version 1").read()?;
        Ok(serde_json::from_str(&json)?)
    }

    /// A folder as it is written in the manual, such as `runtime/store`.
    fn relative(&self, folder: &Path) -> String {
        let folder = folder.strip_prefix(&self.workspace_root).unwrap_or(folder);
        folder.to_string_lossy().replace('\\', "/")
    }

    /// Each crate, by its folder.
    fn crates(&self) -> impl Iterator<Item = (String, &Package)> {
        let folder = |package: &Package| package.manifest_path.parent().map(|it| self.relative(it));
        self.packages.iter().map(move |package| (folder(package).unwrap_or_default(), package))
    }

    fn crate_in(&self, wanted: &str) -> Result<&Package> {
        Ok(self.crates().find(|(folder, _)| folder == wanted).context("no such crate")?.1)
    }
}

/// Whether the layout lets the crate in the folder `from` build on the one in `to`.
fn may_depend(from: &str, to: &str, optional: bool) -> bool {
    let is_plugin = |folder: &str| PLUGINS.iter().any(|top| folder.starts_with(top));
    match from {
        "core/model" | "runtime/host" => false,
        "core/machine" => to == "core/model",
        "core" => to.starts_with("core/"),
        // The conformance suite runs a guard with the usual policies.
        TESTKIT => to == "core" || (to.starts_with("policies/") && optional),
        // An adapter's simulator is behind a feature.
        _ if from.starts_with("brokers/") => to == "core" || (to == TESTKIT && optional),
        _ if is_plugin(from) => to == "core",
        "runtime/mamori" if is_plugin(to) => optional || to.starts_with("policies/"),
        _ if from.starts_with("runtime/") => to == "core" || to.starts_with("runtime/"),
        _ => from.starts_with("xtask"),
    }
}

/// Those of `crates` that a package is built with, given these arguments for its features.
///
/// `cargo metadata` unites the features of the whole workspace, so this asks `cargo tree`.
fn reached(package: &str, features: &[&str], crates: &[&str]) -> Result<Vec<String>> {
    let shell = shell()?;
    let options = ["--offline", "--edges", "normal", "--prefix", "none", "--package", package];
    let tree = cmd!(shell, "{CARGO} tree {options...} {features...}").read()?;
    let is_listed = |name: &&&str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    Ok(crates.iter().filter(is_listed).map(ToString::to_string).collect())
}

/// Each line under `folder` that is not a test's, with its file.
fn source_lines(folder: impl AsRef<Path>) -> Result<Vec<(PathBuf, String)>> {
    let shell = shell()?;
    let mut lines = Vec::new();
    for path in shell.read_dir(folder)? {
        if path.file_stem().is_some_and(|name| name == "tests") {
            continue;
        }
        if path.is_dir() {
            lines.extend(source_lines(&path)?);
            continue;
        }
        let source = shell.read_file(&path)?;
        let code = source.lines().take_while(|line| !line.starts_with("mod tests {"));
        lines.extend(code.map(|line| (path.clone(), line.to_owned())));
    }
    Ok(lines)
}

#[test]
fn each_crate_builds_only_on_the_layers_below_it() -> Result<()> {
    let workspace = Workspace::read()?;
    let mut checked = 0;
    for (from, package) in workspace.crates() {
        let shipped = package.dependencies.iter().filter(|it| it.kind.as_deref() != Some("dev"));
        for dependency in shipped {
            let Some(to) = dependency.path.as_ref().map(|it| workspace.relative(it)) else {
                continue;
            };
            assert!(may_depend(&from, &to, dependency.optional), "{from} depends on {to}");
            checked += 1;
        }
    }
    assert!(checked > 40, "only {checked} dependencies were found");
    Ok(())
}

#[test]
fn the_data_and_the_decisions_reach_no_runtime_and_no_lock() -> Result<()> {
    for package in ["mamori-model", "mamori-machine"] {
        let found = reached(package, &["--all-features"], &[&RUNTIMES[..], &LOCKS].concat())?;
        assert!(found.is_empty(), "{package} reaches {found:?}");
    }
    Ok(())
}

/// The standard library has locks and clocks too, and no dependency graph shows their use.
#[test]
fn the_decisions_use_no_clock_and_no_lock_of_the_standard_library() -> Result<()> {
    let banned = ["::now()", ".elapsed()", "Mutex", "RwLock", "async fn", "thread::"];
    for (file, line) in source_lines("core/machine/src")? {
        assert!(!banned.iter().any(|word| line.contains(word)), "{}: {line}", file.display());
    }
    Ok(())
}

#[test]
fn a_plugin_builds_with_no_http_or_tls_crate() -> Result<()> {
    assert_eq!(reached("mamori-core", &["--features", "network"], &NETWORK)?, NETWORK);
    let banned = [&NETWORK[..], &OTHER_NETWORK].concat();
    for (folder, package) in Workspace::read()?.crates() {
        let features: &[&str] = match folder.split('/').next() {
            Some("policies" | "notifiers") => &["--all-features"],
            // An adapter's simulator can listen on a socket.
            Some("brokers") if folder != TESTKIT => &[],
            _ if folder == "runtime/alerts" => &["--all-features"],
            _ => continue,
        };
        let found = reached(&package.name, features, &banned)?;
        assert!(found.is_empty(), "{folder} reaches {found:?}");
    }
    Ok(())
}

#[test]
fn the_command_line_and_the_drill_are_separate_default_features() -> Result<()> {
    let workspace = Workspace::read()?;
    let default = &workspace.crate_in("runtime/mamori")?.features["default"];
    assert!(["cli", "drill"].iter().all(|name| default.iter().any(|it| it == name)));

    let extras = ["clap", "maud", "mamori-testkit"];
    let with = |feature| reached("mamori", &["--no-default-features", "-F", feature], &extras);
    assert_eq!(with("")?, [""; 0]);
    assert_eq!(with("cli")?, ["clap"]);
    assert_eq!(with("drill")?, ["maud", "mamori-testkit"]);
    Ok(())
}

#[test]
fn core_and_runtime_name_no_broker() -> Result<()> {
    let workspace = Workspace::read()?;
    // `brokers/http` is named after a protocol, and the testkit is not an adapter.
    let brokers: Vec<String> = workspace
        .crates()
        .filter_map(|(folder, _)| Some(folder.strip_prefix("brokers/")?.split('-').next()?.into()))
        .filter(|name| name != "http" && name != "testkit")
        .collect();
    assert!(brokers.len() >= 4, "only {brokers:?} were found");

    let is_neutral = |folder: &str| folder.starts_with("core") || folder.starts_with("runtime");
    for (folder, _) in workspace.crates().filter(|(folder, _)| is_neutral(folder)) {
        for (file, line) in source_lines(format!("{folder}/src"))? {
            let line = line.to_lowercase();
            let names_one = brokers.iter().any(|name| line.contains(name));
            let links_them = file.ends_with("runtime/mamori/src/plugins.rs");
            assert!(!names_one || links_them, "{}: {line}", file.display());
        }
    }
    Ok(())
}
