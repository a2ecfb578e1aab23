//! The alerts, from events in to notices at a chat service, on a paused clock.
#![allow(clippy::unwrap_used, clippy::panic)]

mod at_risk;
mod catalogue;
mod ceiling;
mod cluster;
mod delivery;
mod fake;
mod feeds;
mod flapping;
mod folded;
mod guarded;
mod history;
mod news;
mod observer;
mod offline;
mod orders;
mod outages;
mod rejections;
mod restarts;
mod rig;
mod shared_rows;
mod truth;
mod wording;
