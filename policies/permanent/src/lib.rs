//! The mamori policy for failures that need a person.
