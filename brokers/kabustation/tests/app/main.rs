//! The adapter behind the real guard, against the simulated app, on a paused clock.
#![cfg(test)]

mod desk;
mod limits;
mod logouts;
mod lost;
mod push;
mod symbols;
mod token;
mod typed;
mod wire;
