//! The mamori policy for failures that pass by themselves.
//!
//! It claims them however long they have lasted, so it goes last in the chain.

use std::sync::Arc;

use mamori_core::{Case, Cause, Fault, Policy, PolicyPlugin, Verdict, inventory};

inventory::submit! {
    PolicyPlugin {
        kind: "transient",
        about: "Retries timeouts, resets and server errors, and slows down for rate limits",
        example: "# No settings of its own: see [retry] and [breaker].\n",
        build: |section, _| section.finish().map(|()| Arc::new(Transient) as _),
    }
}

/// Retries a passing failure with backoff. A rate limit slows the limiter and spares the breaker.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transient;

impl Policy for Transient {
    fn judge(&self, fault: &Fault, _: &Case) -> Option<Verdict> {
        match fault.cause {
            Cause::RateLimited => Some(Verdict::THROTTLED),
            cause => cause.is_passing().then_some(Verdict::TRANSIENT),
        }
    }
}
