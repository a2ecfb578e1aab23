//! The thin async drivers. Each sleeps until it has work, so idle alerts cost nothing.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::notice::{Hook, Undelivered};
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, sleep_until, timeout, timeout_at};

use crate::state::AlertState;

/// How long to leave a failed store alone. A crash in this time forgets what people were told.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How long a notice waits to be stored before it goes out from memory.
const STORE_FIRST: Duration = Duration::from_secs(1);

/// Reads what the last run left, however long the store takes to open, and then keeps it written.
/// It drops `tried` after the first try.
pub(crate) async fn persist_task(alerts: Arc<AlertState>, tried: oneshot::Sender<()>) {
    if let Err(error) = alerts.restore().await {
        tracing::warn!(%error, "notices are stored in memory until the store can be read");
        drop(tried);
        while alerts.restore().await.is_err() {
            sleep(RETRY_AFTER).await;
        }
    } else {
        alerts.store.flush().await;
        drop(tried);
    }
    loop {
        alerts.store.wait_for_work().await;
        while !alerts.store.flush().await {
            sleep(RETRY_AFTER).await;
        }
        // A recovery notice may be waiting for the store.
        alerts.timer.notify_one();
    }
}

/// Moves the incidents along.
pub(crate) async fn timer_task(alerts: Arc<AlertState>) {
    loop {
        match alerts.advance().map(|next| alerts.clock.timer_for(next)) {
            Some(next) => drop(timeout_at(next, alerts.timer.notified()).await),
            None => alerts.timer.notified().await,
        }
    }
}

/// Sends one destination's notices, one at a time.
pub(crate) async fn delivery_task(alerts: Arc<AlertState>, name: String) {
    loop {
        let wanted = alerts.delivery_wanted.notified();
        let ready_at = alerts.locked.lock().outbox(&name).and_then(|outbox| outbox.ready_at());
        let Some(ready_at) = ready_at else {
            wanted.await;
            continue;
        };
        // A reload can end the wait early.
        tokio::select! {
            biased;
            () = sleep_until(alerts.clock.timer_for(ready_at)) => {}
            () = wanted => continue,
        }
        let next = alerts.with(|state, now, batch| {
            let outbox = state.outbox(&name)?;
            Some((outbox.next(now, batch)?, outbox.destination.clone()))
        });
        let Some((notice, destination)) = next else { continue };
        // An alert that went out before it was stored would be raised again after a crash.
        if !alerts.store.is_failing() {
            let _ = timeout(STORE_FIRST, alerts.store.flush()).await;
        }
        let _sending = alerts.sending.read().await;
        alerts.record(&destination, &notice.id, destination.send(&notice).await);
    }
}

/// Pings the dead-man switch each time that it is told to. A ping that fails is not repeated.
pub(crate) async fn heartbeat_task(alerts: Arc<AlertState>, due: Arc<Notify>) {
    loop {
        due.notified().await;
        let setup = alerts.setup();
        let Some(url) = &setup.settings.heartbeat else { continue };
        let hook = Hook::new(url.expose().clone(), &setup.context);
        let reply = hook.post(&json!({})).await;
        if let Err(error) = reply.and_then(|reply| Undelivered::check(&reply, None)) {
            tracing::warn!(%error, "the heartbeat was not delivered");
        }
    }
}
