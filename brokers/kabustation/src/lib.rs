//! kabu STATION for mamori.
