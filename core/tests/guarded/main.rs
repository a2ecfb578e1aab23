//! A guarded broker on a paused clock, judged by what a fake broker received.

#![allow(clippy::unwrap_used, clippy::panic)]

mod alarms;
mod attention;
mod book;
mod changed_meanwhile;
mod clocks;
mod exits;
mod fake;
mod found_by_simulation;
mod health;
mod journal;
mod keys;
mod lasting;
mod limits;
mod lost_orders;
mod misread;
mod overtaken;
mod quotes;
mod records;
mod refilled;
mod repeats;
mod resends;
mod rig;
mod safe_state;
mod search;
mod shared;
mod sizes;
mod sleep;
mod still_owed;
mod wishes;
