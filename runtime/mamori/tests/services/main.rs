//! Services, through a whole config: real adapters in front of their simulators, on a paused clock.
#![cfg(all(feature = "alpaca", feature = "gmo-coin", feature = "kabustation", feature = "moomoo"))]
#![expect(clippy::unwrap_used, reason = "test helpers")]

mod entries;
mod halts;
mod rig;
mod silence;
mod streams;
mod troubles;
