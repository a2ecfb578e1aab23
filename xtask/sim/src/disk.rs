//! The rows that outlive the daemons, and the faults that are waiting for them.

use std::sync::Arc;

use mamori::store::MemoryStore;
use parking_lot::Mutex;

/// What is wrong with the store.
#[derive(Clone, Copy, PartialEq)]
pub enum StoreFault {
    Failing,
    /// A call takes effect, and is reported to have failed.
    Unanswered,
    /// A call takes seconds.
    Slow,
    /// A call takes seconds, and then fails.
    Locked,
}

impl StoreFault {
    pub const ALL: [Self; 4] = [Self::Failing, Self::Unanswered, Self::Slow, Self::Locked];
}

/// What outlives the daemons.
pub struct Disk {
    pub rows: Arc<MemoryStore>,
    /// Until further notice.
    pub lasting: Mutex<Option<StoreFault>>,
    /// For one call, after so many others.
    pub once: Mutex<Option<(u64, StoreFault)>>,
    /// The caller is killed after so many more steps. A call is two: before its effect, and after.
    pub kill_after: Mutex<Option<(u64, ())>>,
}

impl Disk {
    pub fn new(shared: bool) -> Self {
        Self {
            rows: Arc::new(if shared { MemoryStore::shared() } else { MemoryStore::default() }),
            lasting: Mutex::default(),
            once: Mutex::default(),
            kill_after: Mutex::default(),
        }
    }
}
