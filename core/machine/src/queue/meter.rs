//! The count of one rate limit, and how much of it each priority may use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mamori_model::Limit;

use super::shares::Shares;
use super::waiting::Waiter;
use super::{Place, Priority};
use crate::quota::Quota;

/// A limit over this span or less counts as "per second": its next slot is never far off.
const PER_SECOND: Duration = Duration::from_secs(2);
const MINUTE: Duration = Duration::from_secs(60);
/// How long mamori keeps to its smaller share after the bots have come near the limit.
const STAYS_BUSY: Duration = Duration::from_secs(3600);

/// Up to what count each kind of call may start. The figures are for 200 a minute, orders included.
#[derive(Clone, Copy, Debug)]
struct Ceilings {
    /// 195, of all calls.
    cancel: u32,
    /// 190, of all calls.
    entry: u32,
    /// 186, of all calls. It holds for mamori's own calls too.
    read: u32,
    /// 176, of the bots' calls. What is left under `read` is mamori's own share.
    bots: u32,
    /// Where no orders are sent, the part of `bots` above this is handed out slowly, and only to
    /// services below their fair share. So a service that comes late still gets some reads.
    burst: u32,
    /// 10, of mamori's own calls.
    internal: u32,
    /// 20, of mamori's own calls, while the bots stay below `busy`.
    internal_when_calm: u32,
    /// 133, of the bots' calls.
    busy: u32,
    /// 25, of the copies that a bot would not have made.
    extra: u32,
}

impl Ceilings {
    fn of(Limit { calls, per, .. }: Limit, takes_orders: bool) -> Self {
        let twentieth = if calls >= 10 { calls.div_ceil(20) } else { 0 };
        let for_exits = if takes_orders { twentieth } else { 0 };
        let for_entries = (for_exits * 2).div_ceil(5);
        let read = calls - for_exits - for_entries;
        // Under a limit per second, mamori's own calls get their share by going ahead of reads.
        let bots = if per <= PER_SECOND { read } else { read - twentieth };
        let for_latecomers = if takes_orders || per <= PER_SECOND { 0 } else { calls / 14 };
        // Of a limit per second, mamori's share is counted over a minute.
        let spans = if per <= PER_SECOND { MINUTE.div_duration_f32(per) as u32 } else { 1 };
        let internal_when_calm = (calls / 10).max((calls / 2).clamp(1, 5));
        Self {
            cancel: calls - for_exits / 2,
            entry: calls - for_exits,
            read,
            bots,
            burst: bots - for_latecomers,
            internal: calls.saturating_mul(spans).div_ceil(20),
            internal_when_calm,
            extra: calls.div_ceil(8),
            busy: (calls - calls / 3).min(read.saturating_sub(internal_when_calm)),
        }
    }
}

#[derive(Debug)]
pub struct Meter {
    pub limit: Limit,
    takes_orders: bool,
    ceilings: Ceilings,
    all: Quota,
    /// The calls that a bot makes or waits for.
    bots: Quota,
    internal: Quota,
    extra: Quota,
    /// A limit per second has no shares, because round-robin is fair enough there.
    shares: Option<Shares>,
    /// When the next read above `burst` may start.
    next_late_read: Option<Instant>,
    busy_until: Option<Instant>,
}

impl Meter {
    pub fn new(limit: Limit, takes_orders: bool) -> Self {
        let Limit { calls, per, .. } = limit;
        let per_second = per <= PER_SECOND;
        Self {
            limit,
            takes_orders,
            ceilings: Ceilings::of(limit, takes_orders),
            all: Quota::new(calls, per),
            bots: Quota::new(calls, per),
            internal: Quota::new(calls, if per_second { MINUTE } else { per }),
            extra: Quota::new(calls, per),
            shares: (!per_second).then(|| Shares::new(per)),
            next_late_read: None,
            busy_until: None,
        }
    }

    /// Changes how many calls it allows, and keeps the count.
    pub fn restate(&mut self, calls: u32) {
        self.limit.calls = calls;
        self.ceilings = Ceilings::of(self.limit, self.takes_orders);
    }

    /// Starts from the calls that another limit of the same allowance has counted.
    pub fn copy_count(&mut self, other: &Self) {
        self.all.copy_uses(&other.all);
        self.bots.copy_uses(&other.bots);
        self.internal.copy_uses(&other.internal);
        self.busy_until = other.busy_until;
        if self.limit.per == other.limit.per {
            self.shares.clone_from(&other.shares);
        }
    }

    /// Whether an exit is tried even when the limit is used up.
    pub fn may_be_exceeded(&self) -> bool {
        !self.is_per_second() && !self.limit.locks_out
    }

    /// When the count lets `call` start.
    pub fn free_at(&mut self, call: &Waiter, now: Instant) -> Instant {
        let ceiling = match call.demand.priority {
            Priority::Exit => self.limit.calls,
            Priority::Cancel => self.ceilings.cancel,
            Priority::Entry => self.ceilings.entry,
            Priority::Read | Priority::Internal => self.ceilings.read,
        };
        let free_at = self.all.free_under(ceiling, call.cost, now);
        match call.demand.priority {
            Priority::Read => free_at.max(self.read_free_at(call, now)),
            Priority::Internal if !self.is_per_second() => {
                free_at.max(self.internal.free_under(self.internal_ceiling(now), call.cost, now))
            }
            _ => free_at,
        }
    }

    /// Counts an extra copy, unless those have had their share or the bots need what is left.
    pub fn take_extra(&mut self, now: Instant) -> bool {
        if self.is_per_second() {
            return true;
        }
        let Ceilings { extra, busy, .. } = self.ceilings;
        let has_room = self.extra.used(now) < extra && self.all.used(now) < busy;
        self.extra.spend(has_room.into(), now);
        has_room
    }

    /// Whether this read keeps its service within its fair share.
    pub fn is_fair(&mut self, read: &Waiter, now: Instant) -> bool {
        let Some(shares) = &mut self.shares else { return true };
        let others = self.bots.used(now).saturating_sub(shares.served(now));
        let reads = self.ceilings.burst.saturating_sub(others);
        shares.is_fair(&read.demand.service, read.cost, reads, now)
    }

    /// When a call of mamori's own fits in the share that is kept for such calls.
    pub fn internal_share_free_at(&mut self, cost: u32, now: Instant) -> Instant {
        self.internal.free_under(self.ceilings.internal, cost, now)
    }

    /// The gap between mamori's own requests that it can keep up.
    pub fn internal_spacing(&self, now: Instant) -> Duration {
        let calls =
            if self.is_per_second() { self.limit.calls } else { self.internal_ceiling(now) };
        self.limit.per / calls.max(1)
    }

    /// Adds `reads` to what a service is taken to want.
    pub fn note_asked(&mut self, service: &Option<Arc<str>>, reads: u32, now: Instant) {
        if let Some(shares) = &mut self.shares {
            shares.ask(service, reads, self.limit.calls, now);
        }
    }

    pub fn spend(&mut self, call: &Waiter, now: Instant) {
        self.all.spend(call.cost, now);
        if call.demand.priority == Priority::Internal {
            self.internal.spend(call.cost, now);
            self.internal.keep_latest(u32::MAX, now);
            return;
        }
        self.bots.spend(call.cost, now);
        let used = self.bots.used(now);
        if used > self.ceilings.busy {
            self.busy_until = Some(now + STAYS_BUSY);
        }
        if let Some(shares) =
            self.shares.as_mut().filter(|_| call.demand.priority == Priority::Read)
        {
            shares.spend(&call.demand.service, call.cost, now);
            let Ceilings { bots, burst, .. } = self.ceilings;
            if used > burst && bots > burst {
                self.next_late_read = Some(now + self.limit.per / (bots - burst));
            }
        }
    }

    /// Takes the call in this place off the count.
    pub fn refund(&mut self, place: &Place) {
        let is_internal = place.priority == Priority::Internal;
        let of_its_kind = if is_internal { &mut self.internal } else { &mut self.bots };
        for _ in 0..place.cost {
            self.all.refund(place.started);
            of_its_kind.refund(place.started);
        }
    }

    pub fn busiest(&mut self, now: Instant) -> Option<Arc<str>> {
        self.shares.as_mut()?.busiest(now)
    }

    pub fn is_per_second(&self) -> bool {
        self.limit.per <= PER_SECOND
    }

    fn read_free_at(&mut self, read: &Waiter, now: Instant) -> Instant {
        let in_burst = self.bots.free_under(self.ceilings.burst, read.cost, now);
        if in_burst <= now || !self.is_fair(read, now) {
            return in_burst;
        }
        let late = self.bots.free_under(self.ceilings.bots, read.cost, now);
        in_burst.min(late.max(self.next_late_read.unwrap_or(now)))
    }

    fn internal_ceiling(&self, now: Instant) -> u32 {
        match self.busy_until {
            Some(until) if now < until => self.ceilings.internal,
            _ => self.ceilings.internal_when_calm,
        }
    }
}
