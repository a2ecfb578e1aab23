//! The repository's chores: `cargo xtask --help`.

mod ci;
mod new_broker;
mod windows;

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;
use xshell::{Shell, cmd};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the tests, the linters, and the checks that need other programs
    Ci,
    /// Run a lumibot strategy, unedited, under `mamori exec`
    Lumibot,
    /// Time mamori beside its peers
    #[command(disable_help_flag = true)]
    Bench(Rest),
    /// Check the promises through a million simulated faults
    #[command(disable_help_flag = true)]
    Sim(Rest),
    /// Explore every run of the order machine, within small bounds
    #[command(disable_help_flag = true)]
    Model(Rest),
    /// Build for Windows, and run the tests and the demo under Wine
    Windows(windows::Options),
    /// Rewrite the parts of docs/ that are generated from the code
    Docs,
    /// Write a working adapter to start from, in brokers/NAME or in a crate of its own
    NewBroker(new_broker::Options),
}

#[derive(clap::Args)]
struct Rest {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let run = |package: &str, profile: &str, Rest { arguments }| {
        cmd!(shell, "cargo run --profile {profile} --package {package} -- {arguments...}").run()
    };
    match Task::parse() {
        Task::Ci => ci::run(&shell)?,
        Task::Lumibot => ci::lumibot(&shell)?,
        Task::Bench(rest) => run("mamori-bench", "release", rest)?,
        Task::Sim(rest) => run("mamori-sim", "sim", rest)?,
        Task::Model(rest) => run("mamori-model-check", "sim", rest)?,
        Task::Windows(options) => windows::run(&shell, &options)?,
        Task::Docs => cmd!(shell, "cargo test --package mamori --test docs generated")
            .env("REWRITE_DOCS", "1")
            .run()?,
        Task::NewBroker(options) => new_broker::run(&shell, &options)?,
    }
    Ok(())
}
