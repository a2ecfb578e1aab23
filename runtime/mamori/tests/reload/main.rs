//! A changed config, taken up while everything runs.

#![allow(clippy::unwrap_used)]

#[cfg(unix)]
mod binary;
mod brokers;
mod credentials;
mod jobs;
mod notices;
mod refusals;
mod rig;
