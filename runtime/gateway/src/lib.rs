//! The drop-in ports and the unified API of mamori.
