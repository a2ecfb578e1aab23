//! Discord notices for mamori.
