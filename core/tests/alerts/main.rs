//! The alerts, from events in to notices at a chat service, on a paused clock.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cluster;
mod delivery;
#[path = "../guarded/fake.rs"]
#[expect(dead_code, reason = "the guard's own tests use the rest")]
mod fake;
mod flapping;
mod guarded;
mod news;
mod offline;
mod outages;
mod restarts;
mod rig;
mod wording;
