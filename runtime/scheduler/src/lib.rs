//! A job scheduler that follows the wall clock and exchange calendars.
