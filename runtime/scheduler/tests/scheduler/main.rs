//! The scheduler through its public API. All but `programs` and `windows` run on a paused clock.

// The helpers between the tests may panic as freely as the tests.
#![allow(clippy::unwrap_used)]

mod clock;
mod config;
#[cfg(unix)]
mod programs;
mod retries;
mod rig;
mod runs;
mod stores;
mod trading_day;
#[cfg(windows)]
mod windows;
