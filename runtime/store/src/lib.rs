//! Durable state for mamori.
