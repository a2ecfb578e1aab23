//! Slack notices for mamori.
