//! When this daemon was running, and so watching its brokers.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::store::{Document, Index};
use serde::{Deserialize, Serialize};

/// The sign of life comes each minute. A longer gap than this was a sleep or a step of the clock.
const LONGEST_GAP: Duration = Duration::from_mins(3);

/// A stretch of time in which one daemon ran without a break.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Watched {
    /// Its start.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub from: Timestamp,
    /// Its end so far.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub to: Timestamp,
}

/// A [`Watched`] stretch as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredWatch {
    daemon: String,
    pub brokers: Vec<String>,
    pub watched: Watched,
}

impl StoredWatch {
    pub fn new(daemon: &str, brokers: &[String], now: Timestamp) -> Self {
        let watched = Watched { from: now, to: now };
        Self { daemon: daemon.to_owned(), brokers: brokers.to_vec(), watched }
    }

    /// Runs it on to `now` or, after a gap, begins the next one.
    pub fn extend_to(&mut self, now: Timestamp) {
        if now < self.watched.to || between(self.watched.to, now) > LONGEST_GAP {
            self.watched.from = now;
        }
        self.watched.to = now;
    }
}

impl Document for StoredWatch {
    const KIND: &'static str = "watch";

    /// It is dated by its end, so that a long run is neither pruned nor missed by a listing.
    fn index(&self) -> Index {
        let id = format!("{}@{}", self.daemon, self.watched.from);
        Index { id, at: self.watched.to, ..Index::default() }
    }
}
