//! Which daemons on a shared store are alive. The journal and the alerts both go by this.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::between;
use crate::store::{Document, Index};

/// A daemon that has not renewed its lease for this long is treated as dead.
pub const TERM: Duration = Duration::from_secs(10);
/// How often a daemon renews it, and reads what the others have done.
pub const RENEWAL: Duration = Duration::from_secs(2);

/// A daemon's record that it is still running.
#[derive(Serialize, Deserialize)]
pub struct Lease {
    /// The id of the daemon.
    pub daemon: String,
    /// By the database's clock.
    pub renewed: Timestamp,
}

impl Lease {
    /// How long its daemon has been silent, if the database's clock says `now`.
    pub fn age(&self, now: Timestamp) -> Duration {
        between(self.renewed, now)
    }
}

impl Document for Lease {
    const KIND: &'static str = "lease";

    fn index(&self) -> Index {
        Index { id: self.daemon.clone(), at: self.renewed, ..Index::default() }
    }
}
