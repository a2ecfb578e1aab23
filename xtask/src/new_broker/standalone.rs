//! The files of an adapter outside the workspace that the template cannot supply.

use std::path::Path;

/// Its `Cargo.toml`, which takes mamori from the checkout at `root`.
pub fn manifest(name: &str, root: &Path, simulator: bool) -> String {
    let [mamori, core, testkit] = ["runtime/mamori", "core", "brokers/testkit"]
        .map(|folder| format!("path = {:?}", root.join(folder)));
    let if_simulated = |text: String| if simulator { text } else { String::new() };
    let dependency = if_simulated(format!("mamori-testkit = {{ {testkit}, optional = true }}\n"));
    let on_itself = if_simulated(format!(
        "mamori-broker-{name} = {{ path = \".\", features = [\"simulator\"] }}\n"
    ));
    let for_cli = if_simulated(", \"simulator\"".to_owned());
    let feature = if_simulated("simulator = [\"dep:mamori-testkit\"]\n".to_owned());
    format!(
        r#"[package]
name = "mamori-broker-{name}"
version = "0.1.0"
edition = "2024"

[workspace]

[profile.dev]
debug = false

[[bin]]
name = "mamori"
path = "src/main.rs"
required-features = ["cli"]

[dependencies]
jiff = {{ version = "1", features = ["serde"] }}
mamori = {{ {mamori}, optional = true }}
mamori-core = {{ {core}, default-features = false }}
{dependency}serde = {{ version = "1", features = ["derive"] }}
serde_json = "1"

[dev-dependencies]
{on_itself}mamori-testkit = {{ {testkit}, features = ["conformance"] }}
tokio = {{ version = "1", features = ["macros", "rt", "test-util"] }}

[features]
# The `mamori` command, with this adapter in it.
cli = ["dep:mamori"{for_cli}]
{feature}"#
    )
}

/// Its `src/main.rs`.
pub fn main(library: &str) -> String {
    format!(
        "//! The `mamori` command, with this adapter in it.

use {library} as _;

fn main() -> std::process::ExitCode {{
    mamori::cli::main()
}}
"
    )
}
