//! One allowance: its limits, its pause, and which of its waiting calls is next.

use std::time::{Duration, Instant};

use mamori_model::Limit;
use mamori_model::notice::Shortage;

use super::meter::Meter;
use super::refusals::Refusals;
use super::waiting::{Waiter, Waiting};
use super::{LONGEST_EXIT_WAIT, Place, Priority, Ticket};

const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// If a broker asks for a longer wait than this, a clock is probably wrong.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// An exit obeys a pause for this long at most, and then gets its try.
const LONGEST_PAUSE_FOR_EXITS: Duration = Duration::from_secs(2);
/// How long a call of mamori's own stays behind reads before it uses the share that is kept for it.
const INTERNAL_WAIT: Duration = Duration::from_secs(2);
/// How long a bot's read stays behind the searches that other bots wait for, before they take turns.
const READ_WAIT: Duration = Duration::from_millis(500);
/// How often a read beyond its service's share is looked at again, as the shares drift.
const SHARE_REVIEW: Duration = Duration::from_millis(250);
const MOST_WAIT_COUNTED: Duration = Duration::from_secs(60);

/// The pause after the broker has said "too many requests".
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    from: Instant,
    until: Instant,
}

impl Pause {
    pub fn new(wait: Option<Duration>, now: Instant) -> Self {
        Self { from: now, until: now + wait.unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE) }
    }

    /// This pause, made to last as long as an earlier one.
    pub fn merged(self, earlier: Option<Self>) -> Self {
        Self { until: earlier.map_or(self.until, |earlier| earlier.until.max(self.until)), ..self }
    }
}

/// When the rate limits let a call start.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub at: Instant,
    /// It would go beyond mamori's own count.
    pub exceeds: bool,
    /// It is a read that would take another service's share.
    unfair: bool,
}

impl Slot {
    pub fn is_free(self, now: Instant) -> bool {
        self.at <= now && !self.unfair
    }

    /// When to look again, if it is not free.
    fn wake(self, now: Instant) -> Instant {
        if self.at > now { self.at } else { now + SHARE_REVIEW }
    }
}

/// A call that may start. The one that sorts first goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Next {
    priority: Priority,
    round: u64,
    pub ticket: Ticket,
    pub exceeds: bool,
}

/// The call that may start, or else when to ask again.
type Choice = Result<Next, Option<Instant>>;

#[derive(Debug)]
pub struct Allowance {
    pub name: &'static str,
    pub waiting: Waiting,
    rate: Rate,
    refusals: Refusals,
    /// How many calls have started.
    started: u64,
    /// No order spends it, so a call that outranks a read is only a search or a read for one.
    takes_orders: bool,
    last_started: Option<Priority>,
}

/// All that decides the time of a call's slot.
#[derive(Debug)]
struct Rate {
    meters: Vec<Meter>,
    pause: Option<Pause>,
    /// The calls in flight that went beyond the count, by priority.
    exceeding: [u32; 5],
    /// The broker may never have counted the latest call, and an exit may take its slot.
    has_freed_slot: bool,
}

impl Allowance {
    pub fn new(name: &'static str, pause: Option<Pause>) -> Self {
        let rate = Rate { meters: Vec::new(), pause, exceeding: [0; 5], has_freed_slot: false };
        let (waiting, refusals) = Default::default();
        Self { name, waiting, rate, refusals, started: 0, takes_orders: true, last_started: None }
    }

    /// Keeps to these limits from now on. The calls that have been counted still count.
    pub fn set_limits(&mut self, limits: impl Iterator<Item = Limit>, takes_orders: bool) {
        self.takes_orders = takes_orders;
        let former = std::mem::take(&mut self.rate.meters);
        for limit in limits {
            let mut meter = Meter::new(limit, takes_orders);
            // Failing one with the same span, the longest remembers the most.
            let closest = former.iter().max_by_key(|it| (it.limit.per == limit.per, it.limit.per));
            if let Some(closest) = closest {
                meter.copy_count(closest);
            }
            self.rate.meters.push(meter);
        }
    }

    pub fn restate(&mut self, stated: Limit) {
        for meter in &mut self.rate.meters {
            if meter.limit.per == stated.per && meter.limit.calls != stated.calls {
                meter.restate(stated.calls);
            }
        }
    }

    pub fn pause(&mut self, pause: Pause) {
        self.rate.pause = Some(pause.merged(self.rate.pause));
    }

    pub fn slot(&mut self, call: &Waiter, now: Instant) -> Slot {
        self.rate.slot(call, now)
    }

    /// When a call in flight may make one more request. A long list would otherwise take each slot
    /// as it came, and a waiting call of a higher priority would get none.
    pub fn further_slot(&mut self, call: &Waiter, now: Instant) -> Instant {
        let higher = Waiter::PRIORITIES.into_iter().take_while(|&it| it < call.demand.priority);
        let mut higher = higher.filter(|&it| it <= Priority::Entry);
        let ahead = higher.find_map(|priority| self.waiting.of(priority).front());
        let ahead = ahead.map_or(now, |ahead| self.rate.slot(ahead, now).at);
        ahead.max(self.rate.slot(call, now).at)
    }

    /// Whether one call too many would fail alone: the broker has not said "too many", and does
    /// not lock everyone out for it.
    pub fn may_be_exceeded(&self, now: Instant) -> bool {
        let paused = self.rate.pause.is_some_and(|pause| now < pause.until);
        !paused && self.rate.meters.iter().all(|meter| !meter.limit.locks_out)
    }

    pub fn take_extra(&mut self, now: Instant) -> bool {
        self.rate.meters.iter_mut().all(|meter| meter.take_extra(now))
    }

    /// Chooses among the waiting calls. One that lacks a slot holds up all that are lower, and one
    /// that lacks only a place in flight holds up nobody.
    pub fn next(&mut self, has_place: [bool; 5], now: Instant) -> Choice {
        let is_turn_of_read = !self.takes_orders && self.last_started != Some(Priority::Read);
        let Self { waiting, rate, .. } = self;
        let first =
            |priority| waiting.of(priority).front().filter(|_| has_place[priority as usize]);
        let write = [Priority::Exit, Priority::Cancel, Priority::Entry].into_iter().find_map(first);
        match (write, first(Priority::Read), first(Priority::Internal)) {
            // That bot may be about to exit too.
            (Some(search), Some(read), _) if is_turn_of_read && read.since + READ_WAIT <= now => {
                rate.choose_read(waiting, now).or_else(|wake| {
                    let first_wake = |at: Option<Instant>| at.into_iter().chain(wake).min();
                    rate.choose(search, now).map_err(first_wake)
                })
            }
            (Some(call), ..) | (None, None, Some(call)) => rate.choose(call, now),
            (None, None, None) => Err(None),
            (None, Some(_), None) => rate.choose_read(waiting, now),
            (None, Some(_), Some(internal)) => match rate.passes_reads_at(internal, now) {
                at if at <= now => rate.choose(internal, now),
                at => rate.choose_read(waiting, now).map_err(|wake| earlier(wake, at)),
            },
        }
    }

    pub fn note_arrival(&mut self, call: &Waiter, now: Instant) {
        self.note_asked(call, call.cost, now);
    }

    /// Takes a call out of the queue. A bot that waits for one read cannot ask for the next, so
    /// each second of the wait counts as a read that it wanted. Otherwise waiting would shrink its
    /// share, and it would wait again.
    pub fn remove(&mut self, ticket: Ticket, now: Instant) -> Option<Waiter> {
        let call = self.waiting.remove(ticket)?;
        let waited = now.saturating_duration_since(call.since).min(MOST_WAIT_COUNTED);
        self.note_asked(&call, waited.as_secs_f32().round() as u32, now);
        Some(call)
    }

    fn note_asked(&mut self, call: &Waiter, reads: u32, now: Instant) {
        if call.demand.priority == Priority::Read {
            for meter in &mut self.rate.meters {
                meter.note_asked(&call.demand.service, reads, now);
            }
        }
    }

    /// Numbers a call that starts. One that follows a freed slot gets no number, so that a run of
    /// failures cannot free one slot after another.
    pub fn count_start(&mut self) -> Option<u64> {
        self.started += 1;
        let follows_freed_slot = std::mem::take(&mut self.rate.has_freed_slot);
        (!follows_freed_slot).then_some(self.started)
    }

    /// Frees the slot of this call, unless a later one has started.
    pub fn free_slot(&mut self, number: u64) {
        self.rate.has_freed_slot |= number == self.started;
    }

    pub fn start(&mut self, call: &Waiter, place: &Place, now: Instant) {
        self.last_started = Some(place.priority);
        self.rate.meters.iter_mut().for_each(|meter| meter.spend(call, now));
        self.rate.exceeding[place.priority as usize] += u32::from(place.exceeds);
    }

    pub fn refund(&mut self, place: &Place) {
        self.rate.meters.iter_mut().for_each(|meter| meter.refund(place));
    }

    /// A limit per second keeps its count of such a call, which is soon over and paces the tries.
    pub fn refund_unsent(&mut self, place: &Place) {
        let longer = self.rate.meters.iter_mut().filter(|meter| !meter.is_per_second());
        longer.for_each(|meter| meter.refund(place));
    }

    pub fn finish(&mut self, place: &Place) {
        self.rate.exceeding[place.priority as usize] -= u32::from(place.exceeds);
    }

    pub fn internal_spacing(&self, now: Instant) -> Duration {
        self.rate.meters.iter().map(|meter| meter.internal_spacing(now)).max().unwrap_or_default()
    }

    /// Records that a call was refused for lack of a slot, and returns the shortage if it is time
    /// to report it.
    pub fn note_refusal(&mut self, now: Instant) -> Option<Shortage> {
        // No setting lifts the broker's own "too many". If that lasts, it is reported as an outage.
        let paused = self.rate.pause.is_some_and(|pause| now < pause.until);
        let meter = self.rate.meters.iter_mut().max_by_key(|meter| meter.limit.per)?;
        (!paused && self.refusals.note(now)).then(|| Shortage::RateLimit {
            allowance: self.name.to_owned(),
            calls: meter.limit.calls,
            per: meter.limit.per,
            busiest: meter.busiest(now).map(|service| service.to_string()),
        })
    }
}

impl Rate {
    fn slot(&mut self, call: &Waiter, now: Instant) -> Slot {
        let priority = call.demand.priority;
        let pause_end = self.pause_end(priority).unwrap_or(call.since);
        let mut at = now.max(pause_end);
        let mut counted_at = now;
        let mut unfair = false;
        let takes_freed_slot = priority == Priority::Exit && self.has_freed_slot;
        for meter in &mut self.meters {
            if takes_freed_slot && meter.is_per_second() && !meter.limit.locks_out {
                continue;
            }
            let free_at = meter.free_at(call, now);
            if priority.reduces_risk() && meter.may_be_exceeded() {
                counted_at = counted_at.max(free_at);
            } else {
                at = at.max(free_at);
            }
            unfair |= priority == Priority::Read && !meter.is_fair(call, now);
        }

        let due = call.start_by.min(call.since.max(pause_end) + LONGEST_EXIT_WAIT);
        if counted_at <= at.max(due) {
            return Slot { at: at.max(counted_at), exceeds: false, unfair };
        }
        // One goes at a time, so that a "too many" stops the rest. A call that has waited its full
        // second goes without waiting for that answer.
        let follows_another = self.exceeding[..=priority as usize].iter().any(|&count| count > 0);
        Slot { at: if follows_another { at.max(due) } else { at }, exceeds: true, unfair }
    }

    fn pause_end(&self, priority: Priority) -> Option<Instant> {
        let Pause { from, until } = self.pause?;
        let locks_out = self.meters.iter().any(|meter| meter.limit.locks_out);
        let is_brief = priority.reduces_risk() && !locks_out;
        Some(if is_brief { until.min(from + LONGEST_PAUSE_FOR_EXITS) } else { until })
    }

    fn choose(&mut self, call: &Waiter, now: Instant) -> Choice {
        let slot = self.slot(call, now);
        if !slot.is_free(now) {
            return Err(Some(slot.wake(now)));
        }
        let Waiter { ticket, round, .. } = *call;
        Ok(Next { priority: call.demand.priority, round, ticket, exceeds: slot.exceeds })
    }

    /// The first read whose service is within its share.
    fn choose_read(&mut self, waiting: &Waiting, now: Instant) -> Choice {
        let mut passed_over = Vec::new();
        let mut wake = None;
        for read in waiting.of(Priority::Read) {
            if passed_over.contains(&&read.demand.service) {
                continue;
            }
            if self.meters.iter_mut().all(|meter| meter.is_fair(read, now)) {
                return self.choose(read, now).map_err(|at| at.into_iter().chain(wake).min());
            }
            wake = earlier(wake, self.slot(read, now).wake(now));
            passed_over.push(&read.demand.service);
        }
        Err(wake)
    }

    /// When a call of mamori's own goes ahead of the reads that wait, so that it does not starve.
    fn passes_reads_at(&mut self, internal: &Waiter, now: Instant) -> Instant {
        let meters = self.meters.iter_mut();
        let in_share = meters.map(|meter| meter.internal_share_free_at(internal.cost, now));
        in_share.fold(internal.since + INTERNAL_WAIT, Instant::max)
    }
}

fn earlier(wake: Option<Instant>, at: Instant) -> Option<Instant> {
    Some(wake.map_or(at, |wake| wake.min(at)))
}
