//! The `mamori` command with a policy of your own. Select it in the config:
//!
//! ```toml
//! policies = ["impatient", "permanent", "semi-persistent", "transient"]
//!
//! [policy.impatient]
//! after = "20s"
//! ```
//!
//! `cargo run --example custom_policy -- plugins`

use std::sync::Arc;
use std::time::Duration;

use mamori::{Case, Cause, Fault, Policy, PolicyPlugin, Verdict, config, inventory};

/// Stops entries and wakes a person once timeouts have gone on for a while.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Impatient {
    #[serde(deserialize_with = "config::duration")]
    after: Duration,
}

impl Policy for Impatient {
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict> {
        let enough = fault.cause == Cause::Timeout && case.lasted >= self.after;
        enough.then_some(Verdict { alert_at_once: true, ..Verdict::SEMI_PERSISTENT })
    }
}

inventory::submit! {
    PolicyPlugin {
        kind: "impatient",
        about: "Alerts at once when timeouts go on",
        example: "after = \"20s\"\n",
        build: |section, _| Ok(Arc::new(section.extract::<Impatient>()?)),
    }
}

fn main() -> std::process::ExitCode {
    mamori::cli::main()
}
