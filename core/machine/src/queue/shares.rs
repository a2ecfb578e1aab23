//! Fair shares of the reads in one limit.
//!
//! A service may have all that the others do not ask for. When they ask for more than there is,
//! those that ask for little get it all, and the rest get equal parts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::quota::Quota;

/// Services beyond this many count as unnamed until another falls idle.
const MOST_SERVICES: usize = 64;

type Service = Option<Arc<str>>;

#[derive(Clone, Debug)]
struct Share {
    service: Service,
    /// Its reads that started.
    served: Quota,
    /// Its reads that came, served or not.
    asked: Quota,
}

#[derive(Clone, Debug)]
pub struct Shares {
    per: Duration,
    /// The first is that of the unnamed callers.
    shares: Vec<Share>,
}

impl Share {
    fn new(service: Service, per: Duration) -> Self {
        // A service's demand is remembered for longer than the slot that it used, so that the slot
        // is still free at its next poll.
        Self { service, served: Quota::new(0, per), asked: Quota::new(0, per + per / 12) }
    }
}

impl Shares {
    pub fn new(per: Duration) -> Self {
        Self { per, shares: vec![Share::new(None, per)] }
    }

    /// Records that `service` asks for a read. Asking for more than `most` adds nothing to its
    /// share.
    pub fn ask(&mut self, service: &Service, cost: u32, most: u32, now: Instant) {
        if self.position(service).is_none() {
            self.shares.retain_mut(|share| share.service.is_none() || share.asked.used(now) > 0);
            if self.shares.len() <= MOST_SERVICES {
                self.shares.push(Share::new(service.clone(), self.per));
            }
        }
        let asked = &mut self.share(service).asked;
        asked.spend(cost, now);
        asked.keep_latest(most, now);
    }

    pub fn spend(&mut self, service: &Service, cost: u32, now: Instant) {
        let served = &mut self.share(service).served;
        served.spend(cost, now);
        served.keep_latest(u32::MAX, now);
    }

    /// How many reads have been served in all.
    pub fn served(&mut self, now: Instant) -> u32 {
        self.shares.iter_mut().map(|share| share.served.used(now)).sum()
    }

    /// Whether `service` may have another read, and still leave each of the others either what it
    /// asks for or as much as `service` has had.
    pub fn is_fair(&mut self, service: &Service, cost: u32, reads: u32, now: Instant) -> bool {
        let index = self.position(service).unwrap_or(0);
        let served = self.shares[index].served.used(now);
        let others = self.shares.iter_mut().enumerate().filter(|(other, _)| *other != index);
        let claimed: u32 = others.map(|(_, other)| other.asked.used(now).min(served)).sum();
        served == 0 || claimed + served + cost <= reads
    }

    /// The service that has had the most reads, if it has a name.
    pub fn busiest(&mut self, now: Instant) -> Service {
        let served = self.shares.iter_mut().map(|share| (share.served.used(now), &share.service));
        served.max().filter(|(served, _)| *served > 0)?.1.clone()
    }

    fn position(&self, service: &Service) -> Option<usize> {
        self.shares.iter().position(|share| share.service == *service)
    }

    fn share(&mut self, service: &Service) -> &mut Share {
        let index = self.position(service).unwrap_or(0);
        &mut self.shares[index]
    }
}
