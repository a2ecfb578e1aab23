//! Turns a backlog of unsent notices into the present state.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mamori_core::notice::{Kind, Notice, Resolution, Topic};

use crate::documents::OutboxEntry;
use crate::store::Batch;

/// Drops the entries that later ones outdate, and the older ones of a kind that has too many. One
/// entry at the front counts them.
pub(crate) fn condense(entries: &mut Vec<OutboxEntry>, batch: &mut Batch) {
    let outdated = |at: usize| {
        entries[at + 1..]
            .iter()
            .any(|later| outdates(&later.notice.topic, &entries[at].notice.topic))
    };
    let mut kept_of_kind = BTreeMap::<Kind, usize>::new();
    let mut keep = vec![false; entries.len()];
    for (at, entry) in entries.iter().enumerate().rev() {
        let topic = &entry.notice.topic;
        let kept = kept_of_kind.entry(topic.kind()).or_default();
        keep[at] = matches!(topic, Topic::Skipped { .. })
            || (*kept < room_for(topic.kind()) && !outdated(at));
        *kept += usize::from(keep[at]);
    }
    if keep.iter().all(|&keep| keep) {
        return;
    }

    let mut keep = keep.into_iter();
    let dropped: Vec<_> = entries
        .extract_if(.., |entry| {
            keep.next() == Some(false) || matches!(entry.notice.topic, Topic::Skipped { .. })
        })
        .collect();
    let (count, since) = dropped.iter().fold((0_u64, Timestamp::MAX), |(total, oldest), entry| {
        let (count, since) = match entry.notice.topic {
            Topic::Skipped { count, since } => (count, since),
            _ => (1, entry.notice.at),
        };
        (total.saturating_add(count), oldest.min(since))
    });
    let Some(last) = dropped.last() else { return };
    let notice = Notice {
        id: format!("{}s", last.notice.id),
        at: since,
        repeats: 0,
        machine: None,
        topic: Topic::Skipped { count, since },
    };
    let summary = OutboxEntry { notice, serial: 0, ..last.clone() };
    dropped.into_iter().filter(|entry| entry.waiting).for_each(|entry| batch.add(&entry.done()));
    if summary.waiting {
        batch.add(&summary);
    }
    entries.insert(0, summary);
}

#[warn(clippy::wildcard_enum_match_arm)]
fn room_for(kind: Kind) -> usize {
    match kind {
        Kind::Outages | Kind::Urgent => 20,
        Kind::Jobs | Kind::Delivery => 5,
        Kind::Daemon | Kind::Orders => 2,
        _ => 2,
    }
}

/// Whether a reader of `later` has no need of `earlier`.
pub(crate) fn outdates(later: &Topic, earlier: &Topic) -> bool {
    use Topic::*;
    match (later, earlier) {
        (
            Detected { incident: new } | Recovered { incident: new },
            Detected { incident: old }
            | Recovered { incident: old }
            | Escalated { incident: old }
            | Reminder { incident: old },
        )
        | (Reminder { incident: new }, Reminder { incident: old }) => {
            new.id == old.id
                || (new.brokers.is_superset(&old.brokers) && new.endpoint == old.endpoint)
        }
        // It leans on the earlier notice, which must therefore arrive.
        (_, ExitNotFound { .. }) if later.ends_a_told_search() => false,
        // No later news undoes a double.
        (_, OrderResolved { resolution: Resolution::Doubled, .. }) => false,
        (
            OrderResolved { order: new, .. },
            OrderUnknown { order: old, .. }
            | OrderResolved { order: old, .. }
            | ExitNotFound { order: old },
        )
        | (
            OrderOwed { order: new, .. },
            OrderUnknown { order: old, .. }
            | OrderResolved { order: old, resolution: Resolution::Found }
            | OrderOwed { order: old, .. }
            | ExitNotFound { order: old },
        )
        | (ExitNotFound { order: new }, OrderUnknown { order: old, .. })
        | (
            ExitFailed { order: new, .. },
            OrderResolved { order: old, resolution: Resolution::NotAccepted },
        )
        | (ExitFollowed { order: new, .. }, ExitFollowed { order: old, .. })
        | (ExitReplayed { order: new, .. }, ExitReplayed { order: old, .. }) => new.is_same(old),
        (StillResting { order: new, resting }, StillResting { order: old, resting: named }) => {
            new.broker == old.broker && resting == named
        }
        (ExitFailed { order: new, .. }, ExitFailed { order: old, .. }) => {
            (&new.broker, &new.symbol, &new.targets) == (&old.broker, &old.symbol, &old.targets)
                && (new.action, new.is_stop()) == (old.action, old.is_stop())
                && old.symbols_left_open().iter().all(|it| new.symbols_left_open().contains(it))
        }
        (PassedInDoubt { order: new }, PassedInDoubt { order: old }) => {
            (&new.broker, &new.symbol) == (&old.broker, &old.symbol)
        }
        (Job { job: new, .. }, Job { job: old, .. })
        | (Unguarded { broker: new, .. }, Unguarded { broker: old, .. })
        | (
            DaemonSilent { daemon: new, .. } | DaemonBack { daemon: new, .. },
            DaemonSilent { daemon: old, .. } | DaemonBack { daemon: old, .. },
        )
        | (
            DestinationDead { destination: new, .. } | DestinationBack { destination: new },
            DestinationDead { destination: old, .. } | DestinationBack { destination: old },
        ) => new == old,
        (JournalDown { .. } | JournalBack, JournalDown { .. } | JournalBack)
        | (ReloadRefused { .. }, ReloadRefused { .. })
        | (Restarted { .. }, Restarted { .. }) => true,
        _ => false,
    }
}
