//! Where calls wait for the rate limit and the bulkhead. Exits go first in both.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::limiter::{Limiter, Priority};
use crate::{Endpoint, Fault, Limit, Refusal};

/// The most ordinary calls that may wait, and the most exits.
const WAITING_ROOM: usize = 1024;
/// The places in flight that ordinary calls cannot take: so many for exits, as many for searches.
const RESERVED_ROOM: usize = 16;

pub struct Throttle {
    limiter: Mutex<Limiter>,
    /// By allowance. tokio's mutex is fair, so each is first come, first served.
    queues: BTreeMap<&'static str, Queues>,
    ordinary: Room,
    reserved: Room,
    exits: Room,
}

#[derive(Default)]
struct Queues {
    exits: Queue<()>,
    ordinary: Queue<()>,
}

struct Room {
    waiting: Semaphore,
    in_flight: Semaphore,
}

impl Room {
    fn new(places: usize) -> Self {
        Self { waiting: Semaphore::new(WAITING_ROOM), in_flight: Semaphore::new(places) }
    }
}

impl Throttle {
    pub fn new(limits: &[Limit], concurrency: usize) -> Self {
        Self {
            limiter: Mutex::new(Limiter::new(limits)),
            queues: limits.iter().map(|limit| (limit.allowance, Queues::default())).collect(),
            ordinary: Room::new(concurrency),
            reserved: Room::new(RESERVED_ROOM),
            exits: Room::new(concurrency.max(RESERVED_ROOM)),
        }
    }

    /// Waits for a slot and then a place in flight, which is held until the permit is dropped.
    pub async fn enter(
        &self,
        endpoint: &Endpoint,
        priority: Priority,
        start_by: Instant,
    ) -> Result<SemaphorePermit<'_>, Refusal> {
        let room = match priority {
            Priority::Ordinary => &self.ordinary,
            Priority::Reserved => &self.reserved,
            Priority::Exit => &self.exits,
        };
        let _waiting = room.waiting.try_acquire().map_err(|_| Refusal::Busy)?;
        let slot = timeout_at(start_by, self.slot(endpoint, priority, start_by)).await;
        slot.ok().flatten().ok_or(Refusal::RateLimit)?;
        let place = timeout_at(start_by, room.in_flight.acquire()).await;
        place.ok().and_then(Result::ok).ok_or(Refusal::Busy)
    }

    /// The gap between calls to `endpoint` that its limits can keep up.
    pub fn spacing(&self, endpoint: &Endpoint) -> Duration {
        self.limiter.lock().spacing(endpoint)
    }

    pub fn pause(&self, endpoint: &Endpoint, fault: &Fault) {
        self.limiter.lock().pause(endpoint, fault, Instant::now());
    }

    async fn slot(&self, endpoint: &Endpoint, priority: Priority, start_by: Instant) -> Option<()> {
        let queues = self.queues.get(endpoint.allowance);
        let _turn = match (queues, priority) {
            (Some(queues), Priority::Exit) => Some(queues.exits.lock().await),
            (Some(queues), Priority::Ordinary) => Some(queues.ordinary.lock().await),
            _ => None,
        };
        loop {
            // The others ask the limiter only from the head of the exits' queue, and wait outside it.
            let behind_exits = match queues {
                Some(queues) if priority != Priority::Exit => Some(queues.exits.lock().await),
                _ => None,
            };
            let taken = self.limiter.lock().take(endpoint, priority, Instant::now());
            drop(behind_exits);
            match taken {
                Ok(()) => return Some(()),
                Err(free_at) if free_at > start_by => return None,
                Err(free_at) => sleep_until(free_at).await,
            }
        }
    }
}
