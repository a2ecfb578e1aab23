//! Connections that carry one write at a time.
//!
//! A connection that breaks takes every reply on it along. Bots that go direct have one each, so
//! one bot's bad luck must not leave another's order in doubt here either.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::Fault;
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};
use tokio::time::Instant;

use crate::connection::Connection;

/// More writes than this at once share the main connection.
pub const SPARES: usize = 4;
/// How long none is opened after one has failed to, or they have made room. The SDK tries every 6 s.
const REOPEN_PAUSE: Duration = Duration::from_secs(15);

type Slot = Option<Arc<Connection>>;

/// A spare that nobody else writes to while this is held.
pub type Lease = OwnedMappedMutexGuard<Slot, Arc<Connection>>;

#[derive(Clone, Default)]
pub struct Spares {
    /// Each is locked while it is leased or being opened.
    slots: [Arc<Mutex<Slot>>; SPARES],
    paused_until: Arc<parking_lot::Mutex<Option<Instant>>>,
}

impl Spares {
    /// One that is ready now. No order waits for a handshake.
    pub fn lease(&self) -> Option<Lease> {
        self.unlocked().find_map(|slot| {
            OwnedMutexGuard::try_map(slot, |slot| slot.as_mut().filter(|it| it.is_usable())).ok()
        })
    }

    /// Gives one up for good.
    pub fn take(&self) -> Option<Arc<Connection>> {
        self.unlocked().find_map(|mut slot| slot.take_if(|it| it.is_usable()))
    }

    /// Opens those that have closed, in the background.
    pub fn reopen<F>(&self, open: impl Fn() -> F)
    where
        F: Future<Output = Result<Arc<Connection>, Fault>> + Send + 'static,
    {
        if *self.paused_until.lock() > Some(Instant::now()) {
            return;
        }
        let is_closed = |slot: &Slot| !slot.as_deref().is_some_and(Connection::is_usable);
        for mut slot in self.unlocked().filter(|slot| is_closed(slot)) {
            let (spares, opened) = (self.clone(), open());
            tokio::spawn(async move {
                *slot = opened.await.inspect_err(|_| spares.pause()).ok();
            });
        }
    }

    /// Closes the idle ones for a while, in case OpenD has no connection left for a bot. Says
    /// whether any was open.
    pub fn make_room(&self) -> bool {
        self.pause();
        self.unlocked().filter_map(|mut slot| slot.take()).filter(|it| it.is_open()).count() > 0
    }

    fn pause(&self) {
        *self.paused_until.lock() = Some(Instant::now() + REOPEN_PAUSE);
    }

    fn unlocked(&self) -> impl Iterator<Item = OwnedMutexGuard<Slot>> {
        self.slots.iter().filter_map(|slot| slot.clone().try_lock_owned().ok())
    }
}
