//! The deletion of rows that are old and finished.

use std::time::Duration;

use mamori_core::Clock;
use mamori_core::clock::before;
use mamori_core::store::Store;
use tokio::time::sleep;

const EVERY: Duration = Duration::from_secs(3600);
/// A machine that has just booted is busy, and its clock may not be set yet.
const FIRST_AFTER: Duration = Duration::from_secs(300);

/// Prunes finished rows older than `keep` once an hour, until it is dropped.
pub async fn keep_pruned(store: &dyn Store, keep: Duration, clock: &Clock) {
    let prune = async || {
        // One machine's wrong clock must not wipe a shared history.
        let now = store.now().await?.unwrap_or_else(|| clock.now());
        store.prune(before(now, keep)).await
    };
    sleep(FIRST_AFTER).await;
    loop {
        match prune().await {
            Ok(rows) => tracing::debug!(rows, "pruned the store"),
            Err(error) => tracing::warn!(%error, "the store could not be pruned"),
        }
        sleep(EVERY).await;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use mamori_core::store::{Index, MemoryStore, Row};
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_row_goes_when_it_is_old_even_after_a_failed_round() {
        let (store, clock) = (MemoryStore::default(), Clock::starting_at(Timestamp::UNIX_EPOCH));
        let row =
            Row { kind: "order".into(), index: Index::default(), body: "{}".into(), revision: 0 };
        store.put(vec![row]).await.unwrap();
        let mut pruning = Box::pin(keep_pruned(&store, 7 * 24 * EVERY, &clock));

        timeout(7 * 24 * EVERY, &mut pruning).await.unwrap_err();
        assert_eq!(store.kinds().await.unwrap(), ["order"]);
        store.set_broken(true);
        timeout(EVERY, &mut pruning).await.unwrap_err();
        store.set_broken(false);
        timeout(EVERY, &mut pruning).await.unwrap_err();
        assert!(store.kinds().await.unwrap().is_empty());
    }
}
