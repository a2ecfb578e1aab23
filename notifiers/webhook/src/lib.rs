//! mamori's notices as JSON, posted to any URL.
