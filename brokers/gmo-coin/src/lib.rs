//! GMO Coin crypto and FX for mamori.
