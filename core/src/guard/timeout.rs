//! A try's timeout, on a timer that earlier tries on this thread have used.
//!
//! Setting and cancelling a tokio timer each take a lock that the whole runtime shares. Most tries
//! end in time, so a timer is left running instead, and is reset only if it fires too soon.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::runtime::{self, Handle};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

/// The most timers that one thread keeps.
const MOST_SPARE: usize = 64;

thread_local! {
    static SPARE: RefCell<Vec<Timer>> = const { RefCell::new(Vec::new()) };
}

struct Timer {
    runtime: runtime::Id,
    sleep: Pin<Box<Sleep>>,
}

/// A timeout that fires at a set time.
pub struct Timeout {
    at: Instant,
    timer: Option<Timer>,
}

impl Timeout {
    #[inline]
    pub fn set(at: Instant) -> Self {
        let runtime = Handle::current().id();
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        // A runtime fires all its timers when it ends, so one that has not fired belongs to a live
        // runtime.
        let usable = |timer: &Timer| {
            timer.runtime == runtime && timer.sleep.deadline() <= at && !timer.sleep.is_elapsed()
        };
        let new = || Timer { runtime, sleep: Box::pin(sleep_until(at)) };
        Self { at, timer: Some(spare.filter(usable).unwrap_or_else(new)) }
    }

    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(Timer { sleep, .. }) = &mut self.timer {
            // A try that uses up its task's budget on every poll must still time out.
            ready!(pin!(unconstrained(sleep.as_mut())).poll(cx));
            if sleep.deadline() == self.at {
                break;
            }
            sleep.as_mut().reset(self.at);
        }
        Poll::Ready(())
    }
}

impl Drop for Timeout {
    #[inline]
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MOST_SPARE {
                spare.extend(self.timer.take());
            }
        });
    }
}
