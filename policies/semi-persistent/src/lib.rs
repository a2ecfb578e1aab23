//! The mamori policy for failures that last a while.
