//! The mamori policy that reclassifies failures from config.
