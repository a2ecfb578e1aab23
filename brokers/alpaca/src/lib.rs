//! Alpaca for mamori.
