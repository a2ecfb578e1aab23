//! A guarded broker on a paused clock, judged by what a fake broker received.

#![allow(clippy::unwrap_used, clippy::panic)]

mod desk;
mod exits;
mod fake;
mod health;
mod journal;
mod limits;
mod lost_orders;
mod quotes;
mod repeats;
mod safe_state;
mod shared;
