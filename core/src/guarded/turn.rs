//! Entries take turns at a shared store, so that a burst of them neither keeps an exit from the
//! journal nor makes a busy database look dead.

use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::write::Write;
use crate::orders::book::Role;

/// An entry's turn did not come while it could still be sent.
pub(super) struct Missed;

impl<'a> Write<'a> {
    /// Waits for leave to use the store. An exit needs none.
    pub(super) async fn take_turn(&mut self) -> Result<Option<SemaphorePermit<'a>>, Missed> {
        let inner = &*self.broker.inner;
        let journal = &inner.journal;
        while self.weight.role == Role::Entry
            && journal.store.is_shared()
            && journal.trouble().is_none()
        {
            // What is only guessed to be an entry waits no longer than an exit would.
            let (began, weighed) = (Instant::now(), self.weight.weighed);
            let until = if weighed { self.send_by } else { began + self.journal_wait };
            let turn = timeout_at(until, journal.turns.acquire()).await;
            self.journal_wait = self.journal_wait.saturating_sub(began.elapsed());
            match turn {
                Ok(turn) => return Ok(turn.ok()),
                Err(_) if weighed => return Err(Missed),
                Err(_) => self.weight = inner.weigh(&self.record.intent).await,
            }
        }
        Ok(None)
    }
}
