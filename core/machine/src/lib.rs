//! The decisions of mamori, as state machines.
//!
//! Nothing here waits, locks or reads a clock. A caller passes the time in and acts on the answer,
//! so a test can jump to any instant. The drivers are in `mamori-core`.

pub mod breaker;
pub mod canary;
pub mod exits;
pub mod feed_health;
pub mod health;
pub mod holdings;
pub mod order_events;
pub mod orders;
pub mod queue;
pub mod quota;
pub mod retry;
pub mod services;
pub mod streams;
pub mod unguarded;
