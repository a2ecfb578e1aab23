//! The one token that mamori has from GMO.
//!
//! Each call about it spends a POST, of which FX allows one a second for exits and all. A sixth
//! token would also end another program's. So it is asked for and extended as seldom as can be.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::config::Secret;
use mamori_core::{Cause, Fault};
use parking_lot::Mutex;

const LIFETIME: Duration = Duration::from_mins(60);
/// One extension can fail, and the next is still in time.
pub(crate) const RENEW_EVERY: Duration = Duration::from_mins(20);
/// Links that keep failing put the token in doubt this often at most.
const DOUBT_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct HeldToken(Mutex<Option<Held>>);

struct Held {
    token: Secret,
    extended: Timestamp,
    /// When it was last given to a new link.
    used: Option<Timestamp>,
}

/// What a new link has to do for its token.
pub(crate) enum Step {
    Use(Secret),
    /// An extension also shows whether GMO still knows it.
    Extend(Secret),
    Ask,
}

impl HeldToken {
    /// `failed` is why the last link ended. How GMO turns a dead token away is not documented, so a
    /// link that did not last is a sign too.
    pub fn step(&self, failed: Option<&Fault>, now: Timestamp) -> Step {
        let held = self.0.lock();
        let Some(held) = held.as_ref().filter(|held| between(held.extended, now) < LIFETIME) else {
            return Step::Ask;
        };
        let age = between(held.extended, now);
        let is_recent = |time| between(time, now) < DOUBT_EVERY;
        let in_doubt = failed.is_some_and(|fault| {
            let is_refused = matches!(fault.status, Some(400..429));
            let is_sign = is_refused
                || fault.cause == Cause::StaleData
                || held.used.is_some_and(is_recent) && fault.cause == Cause::Disconnected;
            is_sign && (age >= DOUBT_EVERY || is_refused)
        });
        if in_doubt || age > RENEW_EVERY + DOUBT_EVERY {
            return Step::Extend(held.token.clone());
        }
        Step::Use(held.token.clone())
    }

    pub fn get(&self) -> Option<Secret> {
        self.0.lock().as_ref().map(|held| held.token.clone())
    }

    /// Notes that GMO has just given or extended `token`.
    pub fn keep(&self, token: Secret, now: Timestamp) {
        *self.0.lock() = Some(Held { token, extended: now, used: None });
    }

    pub fn note_use(&self, now: Timestamp) {
        if let Some(held) = &mut *self.0.lock() {
            held.used = Some(now);
        }
    }

    pub fn forget(&self) {
        self.0.lock().take();
    }
}
