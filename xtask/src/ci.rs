//! Everything that a change must pass. `.ci/run` installs the system packages that it needs.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

/// The checks mostly wait on real clocks, so more run at once than there are cores.
const CHECKS_AT_ONCE: &str = "4";
/// The folders that hold Python, from `checks`.
const PYTHON_SOURCE: [&str; 3] = [".", "../xtask", "../runtime/gateway/hooks"];

pub fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo test --workspace").run()?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    for features in ["", "cli", "drill"] {
        let build = ["--package", "mamori", "--no-default-features", "--features", features];
        cmd!(shell, "cargo clippy {build...} -- -D warnings").run()?;
    }
    cmd!(shell, "cargo clippy --package mamori-core --no-default-features -- -D warnings").run()?;
    cmd!(shell, "cargo doc --workspace --no-deps --lib")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;

    let python = python(shell)?;
    node_packages(shell)?;
    let _in_checks = shell.push_dir("checks");
    cmd!(shell, "{python} -m ruff check --config pyproject.toml {PYTHON_SOURCE...}").run()?;
    cmd!(shell, "{python} -m ruff format --check --config pyproject.toml {PYTHON_SOURCE...}")
        .run()?;
    cmd!(shell, "{python} -m mypy").run()?;
    let share = ["--numprocesses", CHECKS_AT_ONCE, "--dist", "worksteal"];
    cmd!(shell, "{python} -m pytest {share...} --durations 10").run()?;
    Ok(())
}

/// Runs a lumibot strategy under `mamori exec`. It has too many packages to install at each change.
pub fn lumibot(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo build --package mamori").run()?;
    let python = python(shell)?;
    cmd!(shell, "python3 -m venv target/python-lumibot").run()?;
    let install = ["install", "--quiet", "--requirement", "checks/requirements-lumibot.txt"];
    cmd!(shell, "target/python-lumibot/bin/python -m pip {install...}").run()?;
    let _in_checks = shell.push_dir("checks");
    Ok(cmd!(shell, "{python} -m pytest lumibot_check.py").run()?)
}

/// Installs the client that the checks' Node bot uses.
fn node_packages(shell: &Shell) -> Result<()> {
    let folder = shell.create_dir("target/node-bots")?;
    shell.copy_file("checks/bots/package.json", &folder)?;
    let _there = shell.push_dir(folder);
    Ok(cmd!(shell, "npm install --prefer-offline --ignore-scripts --no-audit --no-fund").run()?)
}

/// A Python with the brokers' real clients, and the other packages that the checks use.
fn python(shell: &Shell) -> Result<PathBuf> {
    let environment = shell.current_dir().join("target/python");
    let python = environment.join("bin/python");
    if !python.exists() {
        cmd!(shell, "python3 -m venv {environment}").run()?;
    }
    cmd!(shell, "{python} -m pip install --quiet --requirement checks/requirements.txt").run()?;
    let legacy = ["--target", "target/python-legacy", "-r", "checks/requirements-legacy.txt"];
    cmd!(shell, "{python} -m pip install --quiet --no-deps --upgrade {legacy...}").run()?;
    Ok(python)
}
