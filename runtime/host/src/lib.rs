//! What mamori needs from each operating system.
