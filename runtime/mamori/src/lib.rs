//! Keeps unattended trading bots running through broker API failures.
