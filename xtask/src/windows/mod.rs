//! Builds for Windows, and runs the tests and the demo under Wine.

mod tools;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use self::tools::{TARGET, Tools};

/// The chores run on the developer's own system.
const LEFT_OUT: [&str; 5] =
    ["xtask", "mamori-bench", "mamori-broker-plainjson", "mamori-model-check", "mamori-sim"];

#[derive(clap::Args)]
pub struct Options {
    /// Only type-check
    #[arg(long)]
    check: bool,
    /// For `cargo test` in place of `--tests`, such as `--test end_to_end`. The demo is left out
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    tests: Vec<OsString>,
}

pub fn run(shell: &Shell, Options { check, tests }: &Options) -> Result<()> {
    let target_dir = shell.var_os("CARGO_TARGET_DIR").map_or("target".into(), PathBuf::from);
    let target_dir = shell.current_dir().join(target_dir);
    let tools = Tools::install(shell, &target_dir.join("windows-tools"))?;

    let mut build = vec!["--profile", "windows", "--target", TARGET, "--workspace"];
    build.extend(LEFT_OUT.into_iter().flat_map(|package| ["--exclude", package]));
    let build = &build;
    if *check {
        return Ok(cmd!(shell, "cargo clippy {build...} --tests -- -D warnings").run()?);
    }

    let everything = tests.is_empty();
    let tests = if everything { &vec!["--tests".into()] } else { tests };
    cmd!(shell, "cargo test {build...} --no-run {tests...}").run()?;
    tools
        .with_wine(shell, "cargo")
        .args(["test", "--no-fail-fast"])
        .args(build)
        .args(tests)
        .run()?;
    if everything {
        let mamori = target_dir.join(TARGET).join("windows/mamori.exe");
        tools.with_wine(shell, "wine").arg(mamori).arg("demo").run()?;
    }
    Ok(())
}
