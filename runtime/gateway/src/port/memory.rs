//! One budget for the memory of all the requests in progress, on every port.
//!
//! The start of each request is not counted. An order fits in that, so no flood can starve an exit,
//! and the cap on connections bounds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// It has room for one upload of the largest size, and more.
const BUDGET: usize = 80 << 20;
/// The bytes of each request that are not counted.
const ALLOWANCE: usize = 16 << 10;

/// Clones share it.
#[derive(Clone, Debug, Default)]
pub struct MemoryBudget {
    used: Arc<AtomicUsize>,
}

impl MemoryBudget {
    /// An empty share, for one connection.
    pub fn share(&self) -> MemoryShare {
        MemoryShare { budget: self.clone(), received: 0, held: 0, was_refused: false }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("too many large requests are in progress; try again in a moment")]
pub struct OverBudget;

/// What one connection's request has of the budget.
#[derive(Debug)]
pub struct MemoryShare {
    budget: MemoryBudget,
    received: usize,
    held: usize,
    was_refused: bool,
}

impl MemoryShare {
    /// Counts bytes that have come.
    pub fn receive(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.received = self.received.saturating_add(bytes);
        self.reserve(self.received)
    }

    /// Makes sure of room for a request of `size` bytes.
    pub fn reserve(&mut self, size: usize) -> Result<(), OverBudget> {
        let more = size.saturating_sub(ALLOWANCE + self.held);
        if more == 0 {
            return Ok(());
        }
        let add = |used: usize| used.checked_add(more).filter(|&total| total <= BUDGET);
        if self.budget.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_err() {
            self.was_refused = true;
            return Err(OverBudget);
        }
        self.held += more;
        Ok(())
    }

    pub fn was_refused(&self) -> bool {
        self.was_refused
    }

    /// Gives it all back, at the end of a request.
    pub fn release(&mut self) {
        self.received = 0;
        if self.held > 0 {
            self.budget.used.fetch_sub(std::mem::take(&mut self.held), Ordering::Relaxed);
        }
    }
}

impl Drop for MemoryShare {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_the_budget_spent_a_small_request_passes_and_a_trickle_is_stopped() {
        let budget = MemoryBudget::default();
        let mut flood = budget.share();
        flood.reserve(BUDGET + ALLOWANCE).unwrap();

        let mut other = budget.share();
        assert!((0..ALLOWANCE).all(|_| other.receive(1).is_ok()));
        assert!(other.receive(1).is_err());

        drop(flood);
        assert!(other.receive(BUDGET - 1).is_ok());
        other.release();
        assert!(budget.share().reserve(BUDGET + ALLOWANCE).is_ok());
    }
}
