//! The mamori policy for failures that pass by themselves.
