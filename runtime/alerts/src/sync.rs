//! Reads and writes what the daemons on a shared store have told people.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use mamori_core::clock::after;
use mamori_core::lease::{self, Lease};
use mamori_core::store::{Document, Query, Row, StoreError, Swap};
use tokio::time::{Instant, timeout};

use crate::cluster::{ClusterAlerts, Peer, View};
use crate::documents::{RunMarker, StoredIncident};
use crate::fold::StoredFold;
use crate::moment::Moment;
use crate::state::{AlertState, LockedState, Setup};

/// A sync that fails this quickly is tried once more, before the daemon speaks for itself.
const RETRY_WITHIN: Duration = Duration::from_secs(1);

/// Syncs whenever there is news, and at each renewal of the lease.
pub(crate) async fn sync_task(alerts: Arc<AlertState>) {
    let mut store_up_since = Instant::now();
    loop {
        // After an outage of the store, the others need time to renew before they are judged.
        if !sync(&alerts, store_up_since.elapsed() >= lease::TERM).await {
            store_up_since = Instant::now();
        }
        let _ = timeout(lease::RENEWAL, alerts.sync_wanted.notified()).await;
    }
}

/// Syncs once, and says whether the store allowed it.
pub(crate) async fn sync(alerts: &AlertState, judges_others: bool) -> bool {
    let _alone = alerts.syncing.lock().await;
    let began = Instant::now();
    let mut may_retry = !alerts.locked.lock().alone;
    loop {
        match try_sync(alerts, judges_others).await {
            Ok(true) => return true,
            Ok(false) => {}
            Err(_) if may_retry && began.elapsed() < RETRY_WITHIN => may_retry = false,
            Err(_) => {
                speak_alone(alerts);
                return false;
            }
        }
    }
}

/// Sends this daemon's own news. For `window` after its last sync, it keeps back an alert that
/// the daemons would not have sent as things stood then.
fn speak_alone(alerts: &AlertState) {
    let setup = alerts.setup();
    alerts.with(|state, moment, batch| {
        state.alone = true;
        let last =
            state.pending.last_sync().filter(|it| moment.since(it.at) < setup.settings.window);
        let no_news = last.map(|last| {
            let now = after(last.now, moment.since(last.at));
            let view = view(alerts, &setup, state, now, moment);
            last.cluster.no_news(&View { in_touch_for: last.in_touch_for, ..view })
        });
        for topic in state.pending.take_held(&no_news.unwrap_or_default()) {
            alerts.tell_of_outage(topic, state, moment, batch);
        }
        alerts.send_summaries(state, moment, batch);
    });
    alerts.timer.notify_one();
}

/// What this daemon knows by itself, when the database's clock says `now`.
fn view<'a>(
    alerts: &'a AlertState,
    setup: &'a Setup,
    state: &LockedState,
    now: Timestamp,
    moment: Moment,
) -> View<'a> {
    let known = alerts.known_services(moment);
    View {
        daemon: &alerts.store.daemon,
        context: &setup.context,
        settings: &setup.settings,
        now,
        moment,
        folds: Vec::new(),
        peers: BTreeMap::new(),
        judges_others: false,
        in_touch_for: Duration::ZERO,
        local_incidents: state.pending.complete(state.incidents.local_incidents(known, moment)),
        brokers: state.incidents.brokers(),
        failing: state.incidents.failing(moment),
        wanted: state.outboxes.iter().flat_map(|to| to.destination.kinds()).collect(),
        delivered: state.pending.delivered(&state.outboxes),
    }
}

/// False if another daemon changed the shared alerts first.
async fn try_sync(alerts: &AlertState, judges_others: bool) -> Result<bool, StoreError> {
    let store = &alerts.store;
    if !store.is_open() {
        return Err(StoreError("the last run's incidents have not been read yet".to_owned()));
    }
    let (mut latest, leases, running, folds, now) = tokio::try_join!(
        store.read::<ClusterAlerts>(Query { limit: Some(1), ..ClusterAlerts::latest() }),
        store.read::<Lease>(Query::default()),
        store.read::<RunMarker>(Query { open: true, ..Query::default() }),
        store.read::<StoredFold>(Query { open: true, ..Query::default() }),
        store.now(),
    )?;
    let now = now.unwrap_or_else(|| alerts.clock.now());
    let peer = |lease: Lease| {
        let marker = running.iter().find(|marker| marker.daemon == lease.daemon);
        let running_on = marker.map(|marker| marker.machine.clone());
        (lease.daemon.clone(), Peer { running_on, lease })
    };
    let peers: BTreeMap<_, _> = leases.into_iter().map(peer).collect();
    // Each broker's guard renews it too, but a daemon may have none.
    if peers.get(&store.daemon).is_none_or(|own| own.lease.age(now) > lease::RENEWAL) {
        store.save(Lease { daemon: store.daemon.clone(), renewed: now }).await?;
    }

    let setup = alerts.setup();
    let (view, heard, summaries) = alerts.with(|state, moment, _| {
        if std::mem::take(&mut state.alone) {
            // A recovery notice may be waiting for the store.
            alerts.timer.notify_one();
        }
        let in_touch_for = state.pending.in_touch_for(now);
        // After a sleep too, the others may have slept as well.
        let judges_others = judges_others && in_touch_for >= lease::TERM;
        let own = view(alerts, &setup, state, now, moment);
        let view = View { folds, peers, judges_others, in_touch_for, ..own };
        (view, state.pending.count(), state.summaries.clone())
    });
    let before = latest.pop().unwrap_or_default();
    let mut cluster = before.clone();
    let outcome = cluster.update(&view, summaries);
    let closings = try_join_all(outcome.ended.into_iter().map(|one| closing(alerts, one))).await?;
    if cluster != before {
        cluster.id = alerts.random.id(now);
        cluster.at = now;
        if !store.replace(&cluster, before.id).await? {
            return Ok(false);
        }
    }
    closings.into_iter().flatten().for_each(|swap| store.swap(swap));
    outcome.raised.iter().for_each(|notice| alerts.log(notice));
    alerts.with(|state, now, batch| {
        cluster.orders.inform(&mut state.summaries, &view);
        outcome.raised.iter().for_each(|notice| state.summaries.told(notice, now));
        state.summaries.save(now, batch);
        state.pending.synced(heard, |incident| cluster.has_report(view.daemon, incident));
        state.pending.queue_assigned(
            cluster.assigned_to(view.daemon),
            &view.delivered,
            &mut state.outboxes,
            batch,
        );
        state.pending.remember(cluster, &view);
    });
    alerts.delivery_wanted.notify_waiters();
    Ok(true)
}

/// The write that ends a silent daemon's incident, unless that daemon has ended it. The row is not
/// ours, so the write is dropped if its owner changes it first.
async fn closing(
    alerts: &AlertState,
    reported: StoredIncident,
) -> Result<Option<Swap>, StoreError> {
    let Some(row) = alerts.store.row::<StoredIncident>(&reported.incident.id).await? else {
        return Ok(Some(Swap { row: reported.to_row()?, expected: 0 }));
    };
    if !row.index.open {
        return Ok(None);
    }
    // The owner's own counts are later than those that it reported to the cluster.
    let closed = match StoredIncident::from_row(&row) {
        Ok(StoredIncident { mut incident, .. }) => {
            incident.ended_at = reported.incident.ended_at;
            StoredIncident { incident, ..reported }
        }
        Err(_) => reported,
    };
    let revision = row.revision.wrapping_add(1);
    Ok(Some(Swap { row: Row { revision, ..closed.to_row()? }, expected: row.revision }))
}
