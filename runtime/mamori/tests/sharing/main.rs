//! Bots that share a broker: each real adapter in front of its simulator, on a paused clock.
#![cfg(all(feature = "alpaca", feature = "gmo-coin", feature = "kabustation", feature = "moomoo"))]
#![expect(clippy::unwrap_used, reason = "test helpers")]

mod credentials;
mod exits;
mod link;
mod reads;
mod rig;

// It links the adapters, their simulators and the policies.
use mamori as _;
