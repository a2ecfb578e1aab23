//! Connections that carry one write at a time.
//!
//! A connection that breaks takes every reply on it along. Bots that go direct have one each, so
//! one bot's bad luck must not leave another's order in doubt here either.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::Fault;
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};
use tokio::time::sleep;

use crate::connection::Connection;

/// More writes than this at once share the main connection.
pub const SPARES: usize = 4;
/// How long a spare is left closed if it would not open, or has made room. The SDK tries every 6 s.
const REOPEN_PAUSE: Duration = Duration::from_secs(15);

type Slot = Option<Arc<Connection>>;

/// A spare that nobody else writes to while this is held.
pub type Lease = OwnedMappedMutexGuard<Slot, Arc<Connection>>;

/// Each is locked while it is leased or being opened.
#[derive(Clone, Default)]
pub struct Spares([Arc<Mutex<Slot>>; SPARES]);

impl Spares {
    /// One that is ready now. No order waits for a handshake.
    pub fn lease(&self) -> Option<Lease> {
        self.unlocked().find_map(|slot| {
            OwnedMutexGuard::try_map(slot, |slot| slot.as_mut().filter(|it| it.is_usable())).ok()
        })
    }

    /// Opens those that have closed, in the background.
    pub fn reopen<F>(&self, open: impl Fn() -> F)
    where
        F: Future<Output = Result<Arc<Connection>, Fault>> + Send + 'static,
    {
        for mut slot in
            self.unlocked().filter(|it| !it.as_deref().is_some_and(Connection::is_usable))
        {
            let opened = open();
            tokio::spawn(async move {
                *slot = opened.await.ok();
                if slot.is_none() {
                    sleep(REOPEN_PAUSE).await;
                }
            });
        }
    }

    /// Closes the idle ones for a while, in case OpenD has no connection left for a bot.
    pub fn make_room(&self) {
        for mut slot in self.unlocked() {
            *slot = None;
            tokio::spawn(async move {
                sleep(REOPEN_PAUSE).await;
                drop(slot);
            });
        }
    }

    fn unlocked(&self) -> impl Iterator<Item = OwnedMutexGuard<Slot>> {
        self.0.iter().filter_map(|slot| slot.clone().try_lock_owned().ok())
    }
}
