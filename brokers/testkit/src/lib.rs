//! Fault scripts for mamori's simulators, and the conformance suite for adapters.
