//! The mamori policy for failures that need a person.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::{Case, Cause, Fault, Policy, PolicyPlugin, Verdict, config, inventory};
use serde::Deserialize;

inventory::submit! {
    PolicyPlugin {
        kind: "permanent",
        about: "Pauses entries and alerts at once for a bad key, a suspension or a retired API",
        example: "probe_every = \"5m\" # how often to look whether it has been mended\n",
        build: |section, _| Ok(Arc::new(section.extract::<Permanent>()?)),
    }
}

/// Pauses entries and alerts at once, for a failure that no waiting will mend.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permanent {
    /// How often to look whether it has been mended.
    #[serde(deserialize_with = "config::interval")]
    pub probe_every: Duration,
}

impl Default for Permanent {
    fn default() -> Self {
        Self { probe_every: Verdict::PERMANENT.probe_every.unwrap_or_default() }
    }
}

impl Policy for Permanent {
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict> {
        let needs_a_person = match fault.cause {
            Cause::BadCredentials
            | Cause::Forbidden
            | Cause::Suspended
            | Cause::Retired
            | Cause::Misconfigured => true,
            // One garbled reply is a proxy's hiccup. A long run of them is a changed API.
            Cause::Unreadable => case.lasted > case.open_for,
            _ => false,
        };
        needs_a_person
            .then_some(Verdict { probe_every: Some(self.probe_every), ..Verdict::PERMANENT })
    }
}
