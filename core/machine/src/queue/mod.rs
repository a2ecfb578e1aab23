//! Who may call a broker next, within its rate limits and its places in flight.
//!
//! Bots that share an account share its limits, so a busy one could hold up another's stop-loss.
//! Each allowance therefore has one queue, in the order of [`Priority`]. Lower priorities leave
//! part of every limit unused, and each priority has places in flight of its own.

mod allowance;
mod meter;
mod refusals;
mod shares;
mod waiting;

use std::sync::Arc;
use std::time::{Duration, Instant};

use mamori_model::notice::Shortage;
use mamori_model::{Capabilities, Endpoint, Fault, Limit, Refusal, Scope};

use self::allowance::{Allowance, Pause};
use self::refusals::Refusals;
use self::waiting::Waiter;

/// The longest that an exit or a cancel waits where the count is only mamori's own.
pub const LONGEST_EXIT_WAIT: Duration = Duration::from_secs(1);
/// The longest that a call in flight waits for the slot of a further request.
const LONGEST_FURTHER_WAIT: Duration = Duration::from_millis(1500);
/// The places in flight of exits, and of cancels. They only bound the use of memory and sockets.
const EXIT_PLACES: usize = 1024;
const INTERNAL_PLACES: usize = 16;

/// A call's priority. Earlier variants go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Closes and stops, and amendments of them.
    Exit,
    /// Cancels.
    Cancel,
    /// Entries and their amendments.
    Entry,
    /// Bots' reads.
    Read,
    /// mamori's own searches and checks, when no caller waits for them.
    Internal,
}

impl Priority {
    /// Whether an open breaker stops such a call.
    pub fn obeys_breaker(self) -> bool {
        matches!(self, Self::Entry | Self::Read)
    }

    fn reduces_risk(self) -> bool {
        matches!(self, Self::Exit | Self::Cancel)
    }
}

/// What the queue knows of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    /// Its priority.
    pub priority: Priority,
    /// Who makes it. Services share reads fairly.
    pub service: Option<Arc<str>>,
    /// What it trades. A cancel goes before a close of its own symbol.
    pub symbol: Option<String>,
    /// Whether it repeats a write that may have landed. It then goes after the first tries of its
    /// priority.
    pub is_copy: bool,
}

impl From<Priority> for Demand {
    fn from(priority: Priority) -> Self {
        Self { priority, service: None, symbol: None, is_copy: false }
    }
}

/// Names a call that waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    /// It counts up, so the lower ticket came first.
    number: u64,
    allowance: usize,
}

/// A place in flight, to be given back to [`Queue::finish`].
#[derive(Debug)]
#[must_use]
pub struct Place {
    allowance: usize,
    priority: Priority,
    cost: u32,
    /// Whether the call goes beyond mamori's own count of a limit.
    exceeds: bool,
    /// Its number among the calls that its allowance has started, unless it took another's slot.
    own_slot: Option<u64>,
    started: Instant,
}

/// What becomes of a new call.
#[derive(Debug)]
pub enum Arrival {
    /// It may go now.
    Started(Place),
    /// It waits for [`Queue::advance`] to name it.
    Waiting(Ticket),
    /// It cannot start in time.
    Refused(Refusal),
}

/// What to do about the calls that wait.
#[derive(Debug)]
pub enum Step {
    /// Start this one, and ask again.
    Start(Ticket, Place),
    /// Ask again at this time, if there is one, and after any change to the queue.
    Wait(Option<Instant>),
}

/// The queues of one broker.
#[derive(Debug)]
pub struct Queue {
    allowances: Vec<Allowance>,
    concurrency: usize,
    /// By priority.
    in_flight: [usize; 5],
    /// The pause of the whole account, for an allowance that is first used during it.
    account_pause: Option<Pause>,
    tickets: u64,
    /// The round of the last read that started. In each round, every service has one read.
    round: u64,
    busy_refusals: Refusals,
    shortage: Option<Shortage>,
}

impl Queue {
    /// A queue that keeps to `limits`. It leaves room for orders in the allowances that they spend.
    pub fn new(limits: &[Limit], capabilities: &Capabilities, concurrency: usize) -> Self {
        let mut queue = Self {
            allowances: Vec::new(),
            concurrency,
            in_flight: [0; 5],
            account_pause: None,
            tickets: 0,
            round: 0,
            busy_refusals: Refusals::default(),
            shortage: None,
        };
        queue.set_limits(limits, capabilities);
        queue
    }

    /// Keeps to these limits from now on. Counts, pauses and the calls that wait all stay.
    pub fn set_limits(&mut self, limits: &[Limit], capabilities: &Capabilities) {
        for limit in limits {
            self.allowance(limit.allowance);
        }
        let writes = [capabilities.endpoints.place, capabilities.endpoints.cancel];
        for allowance in &mut self.allowances {
            let name = allowance.name;
            let own = limits.iter().copied().filter(|limit| limit.allowance == name);
            allowance.set_limits(own, writes.iter().any(|write| write.allowance == name));
        }
    }

    /// Changes how many reads, and how many entries, may be in flight.
    pub fn set_concurrency(&mut self, concurrency: usize) {
        self.concurrency = concurrency;
    }

    /// Takes a call that must start by `start_by`. One that need not wait allocates nothing.
    pub fn arrive(
        &mut self,
        endpoint: &Endpoint,
        demand: Demand,
        start_by: Instant,
        now: Instant,
    ) -> Arrival {
        let priority = demand.priority;
        let follows_cancels = priority == Priority::Exit && self.promote_cancels(&demand);
        let has_place = self.has_place(priority);
        self.tickets += 1;
        let number = self.tickets;
        let round = self.round;
        let (index, allowance) = self.allowance(endpoint.allowance);
        let ticket = Ticket { number, allowance: index };
        let waiter = Waiter {
            ticket,
            demand,
            cost: endpoint.cost,
            since: now,
            start_by,
            round: 0,
            follows_cancels,
        };
        allowance.note_arrival(&waiter, now);

        let slot = allowance.slot(&waiter, now);
        if slot.is_free(now) && has_place && !follows_cancels && allowance.waiting.is_empty() {
            return Arrival::Started(self.start(&waiter, slot.exceeds, now));
        }
        let refusal = if slot.at > start_by.max(now) {
            Refusal::RateLimit
        } else if allowance.waiting.push(waiter, round) {
            return Arrival::Waiting(ticket);
        } else {
            Refusal::Busy
        };
        self.note_refusal(index, priority, now);
        Arrival::Refused(refusal)
    }

    /// Counts one more request of a call in flight, which has waited `since` then, or says when to
    /// ask again. A list that is never read to its end could hide a lost order, so after a short
    /// wait the request goes without a slot, unless the broker would refuse everyone for it.
    pub fn take_further_slot(
        &mut self,
        endpoint: &Endpoint,
        demand: Demand,
        since: Instant,
        now: Instant,
    ) -> Result<(), Instant> {
        let start_by = since + LONGEST_FURTHER_WAIT;
        let (index, allowance) = self.allowance(endpoint.allowance);
        let ticket = Ticket { number: 0, allowance: index };
        let waiter =
            Waiter { ticket, demand, cost: 1, since, start_by, round: 0, follows_cancels: false };
        let free_at = allowance.further_slot(&waiter, now);
        let due = if allowance.may_be_exceeded(now) { free_at.min(start_by) } else { free_at };
        if due > now {
            return Err(due);
        }
        let place = self.start(&waiter, false, now);
        self.finish(place);
        Ok(())
    }

    /// Asks for room for a copy that the bot would not have made. In a long outage those must not
    /// use up a limit that the bots need when it ends.
    pub fn take_extra(&mut self, endpoint: &Endpoint, now: Instant) -> bool {
        self.allowance(endpoint.allowance).1.take_extra(now)
    }

    /// Whether no call waits.
    pub fn is_empty(&self) -> bool {
        self.allowances.iter().all(|allowance| allowance.waiting.is_empty())
    }

    /// Starts the next call that may start, or says when to ask again.
    pub fn advance(&mut self, now: Instant) -> Step {
        let has_place = Waiter::PRIORITIES.map(|priority| self.has_place(priority));
        let mut wake: Option<Instant> = None;
        let mut first = None;
        for index in 0..self.allowances.len() {
            let next = match self.held_for_cancels(index, now) {
                Some(until) => Err(Some(until)),
                None => self.allowances[index].next(has_place, now),
            };
            match next {
                Ok(next) => first = first.into_iter().chain([next]).min(),
                Err(at) => wake = wake.into_iter().chain(at).min(),
            }
        }
        let Some(next) = first else { return Step::Wait(wake) };
        match self.leave_queue(next.ticket, now) {
            Some(waiter) => Step::Start(next.ticket, self.start(&waiter, next.exceeds, now)),
            None => Step::Wait(wake),
        }
    }

    /// Gives back the place of a call that has ended.
    pub fn finish(&mut self, place: Place) {
        self.in_flight[place.priority as usize] -= 1;
        self.allowances[place.allowance].finish(&place);
    }

    /// The call in this place failed without an answer, so the broker may never have counted it. If
    /// it was an exit, the next exit may take its slot: at one order a second, a resend would
    /// otherwise wait.
    pub fn free_slot_of_exit(&mut self, place: &Place) {
        if let Some(slot) = place.own_slot.filter(|_| place.priority == Priority::Exit) {
            self.allowances[place.allowance].free_slot(slot);
        }
    }

    /// The call in this place got no connection, so the broker cannot have counted it, and an exit
    /// may take its slot. Exits and cancels are also taken off a longer count: no breaker stops
    /// them, and their tries would leave no reads for when the broker is back.
    pub fn note_unsent(&mut self, place: &Place) {
        let allowance = &mut self.allowances[place.allowance];
        if let Some(slot) = place.own_slot {
            allowance.free_slot(slot);
        }
        if place.priority.reduces_risk() {
            allowance.refund_unsent(place);
        }
    }

    /// Gives back the place and the slot of a call that was never tried.
    pub fn give_back(&mut self, place: Place) {
        self.allowances[place.allowance].refund(&place);
        self.finish(place);
    }

    /// Removes a call that nobody waits for any more.
    pub fn leave(&mut self, ticket: Ticket, now: Instant) {
        self.leave_queue(ticket, now);
    }

    /// Removes a call whose time has run out, and says why it could not start. It is `None` if the
    /// call has started after all.
    pub fn expire(&mut self, ticket: Ticket, now: Instant) -> Option<Refusal> {
        let priority = self.leave_queue(ticket, now)?.demand.priority;
        self.note_refusal(ticket.allowance, priority, now);
        Some(if self.has_place(priority) { Refusal::RateLimit } else { Refusal::Busy })
    }

    /// The broker said "too many", so every call that spends that allowance is paused.
    pub fn pause(&mut self, endpoint: &Endpoint, fault: &Fault, now: Instant) {
        let pause = Pause::new(fault.wait, now);
        if fault.scope == Scope::Account {
            self.account_pause = Some(pause.merged(self.account_pause));
            self.allowances.iter_mut().for_each(|allowance| allowance.pause(pause));
        } else {
            self.allowance(endpoint.allowance).1.pause(pause);
        }
    }

    /// Replaces the limit that has the same allowance and span of time.
    pub fn restate(&mut self, limit: Limit) {
        self.allowance(limit.allowance).1.restate(limit);
    }

    /// The gap between [`Priority::Internal`] calls to `endpoint` that its limits can keep up.
    pub fn spacing(&mut self, endpoint: &Endpoint, now: Instant) -> Duration {
        self.allowance(endpoint.allowance).1.internal_spacing(now) * endpoint.cost
    }

    /// A shortage that has lasted and should be reported. Each is returned once.
    pub fn take_shortage(&mut self) -> Option<Shortage> {
        self.shortage.take()
    }

    /// The allowance of this name, and its index. Names are static, so they are few.
    fn allowance(&mut self, name: &'static str) -> (usize, &mut Allowance) {
        let known = self.allowances.iter().position(|allowance| allowance.name == name);
        let index = known.unwrap_or_else(|| {
            self.allowances.push(Allowance::new(name, self.account_pause));
            self.allowances.len() - 1
        });
        (index, &mut self.allowances[index])
    }

    fn has_place(&self, priority: Priority) -> bool {
        let places = match priority {
            Priority::Exit | Priority::Cancel => EXIT_PLACES,
            Priority::Entry | Priority::Read => self.concurrency,
            Priority::Internal => INTERNAL_PLACES,
        };
        self.in_flight[priority as usize] < places
    }

    fn leave_queue(&mut self, ticket: Ticket, now: Instant) -> Option<Waiter> {
        self.allowances[ticket.allowance].remove(ticket, now)
    }

    fn start(&mut self, waiter: &Waiter, exceeds: bool, now: Instant) -> Place {
        let priority = waiter.demand.priority;
        let allowance = waiter.ticket.allowance;
        let own_slot = self.allowances[allowance].count_start();
        let place =
            Place { allowance, priority, cost: waiter.cost, exceeds, own_slot, started: now };
        self.in_flight[priority as usize] += 1;
        self.round = self.round.max(waiter.round);
        self.allowances[place.allowance].start(waiter, &place, now);
        place
    }

    /// Moves the cancels of this close's symbol ahead of it, and says whether there were any.
    /// A working order can reserve the very position that is to be closed.
    fn promote_cancels(&mut self, close: &Demand) -> bool {
        let Some(symbol) = &close.symbol else { return false };
        let mut promoted = false;
        for allowance in &mut self.allowances {
            promoted |= allowance.waiting.promote_cancels(symbol);
        }
        promoted
    }

    /// Until when the first exit of an allowance waits for cancels that spend another allowance.
    fn held_for_cancels(&self, index: usize, now: Instant) -> Option<Instant> {
        let close = self.allowances[index].waiting.of(Priority::Exit).front()?;
        let until = close.since + LONGEST_EXIT_WAIT;
        let precedes = |other: &Waiter| {
            other.ticket < close.ticket && other.demand.symbol == close.demand.symbol
        };
        let mut exits = self.allowances.iter().flat_map(|other| other.waiting.of(Priority::Exit));
        (close.follows_cancels && now < until && exits.any(precedes)).then_some(until)
    }

    fn note_refusal(&mut self, allowance: usize, priority: Priority, now: Instant) {
        if priority == Priority::Internal {
            return;
        }
        let shortage = if self.has_place(priority) {
            self.allowances[allowance].note_refusal(now)
        } else {
            let calls = u32::try_from(self.concurrency).unwrap_or(u32::MAX);
            self.busy_refusals.note(now).then_some(Shortage::Concurrency { calls })
        };
        self.shortage = shortage.or(self.shortage.take());
    }
}
