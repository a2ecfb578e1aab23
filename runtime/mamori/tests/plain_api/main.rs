//! `kind = "http"`: any API behind the guard.

#![allow(clippy::unwrap_used)]

mod daemon;
mod guarded;
mod stand_in;
