//! The mamori policy for failures that last a while.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::{Case, Cause, Fault, Policy, PolicyPlugin, Verdict, config, inventory};
use serde::Deserialize;

inventory::submit! {
    PolicyPlugin {
        kind: "semi-persistent",
        about: "Pauses entries through maintenance, a logout, frozen data or a long outage",
        example: "probe_every = \"30s\" # how often to look for the recovery\n",
        build: |section, _| Ok(Arc::new(section.extract::<SemiPersistent>()?)),
    }
}

/// Pauses entries, without retrying, for a failure that may clear unaided but not in moments.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SemiPersistent {
    /// How often to look for the recovery.
    #[serde(deserialize_with = "config::interval")]
    pub probe_every: Duration,
}

impl Default for SemiPersistent {
    fn default() -> Self {
        Self { probe_every: Verdict::SEMI_PERSISTENT.probe_every.unwrap_or_default() }
    }
}

impl Policy for SemiPersistent {
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict> {
        let lasting = match fault.cause {
            Cause::Maintenance | Cause::LoggedOut | Cause::Restricted | Cause::StaleData => true,
            // A rate limit that lets nothing through for this long is a lockout.
            cause => {
                (cause.is_passing() || cause == Cause::RateLimited) && case.lasted > case.open_for
            }
        };
        lasting
            .then_some(Verdict { probe_every: Some(self.probe_every), ..Verdict::SEMI_PERSISTENT })
    }
}
