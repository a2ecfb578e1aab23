//! The one token that mamori has from GMO.
//!
//! Each call about it spends a POST, of which FX allows one a second for exits and all. A sixth
//! token would also end another program's. So the link asks for it and extends it as seldom as
//! it can.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::config::Secret;
use mamori_core::{Caller, Cause, Fault};
use parking_lot::Mutex;

const LIFETIME: Duration = Duration::from_mins(60);
/// One extension can fail, and the next is still in time.
pub(crate) const RENEW_EVERY: Duration = Duration::from_mins(20);
/// Links that keep failing put the token in doubt this often at most.
const DOUBT_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct HeldToken {
    held: Mutex<Option<Held>>,
    /// Locked while GMO is asked for a token.
    pub asking: tokio::sync::Mutex<()>,
}

struct Held {
    token: Secret,
    extended: Timestamp,
    /// When it was last given to a new link.
    used: Option<Timestamp>,
    holders: Holders,
}

/// The services that have been given a token or have extended it.
enum Holders {
    Nobody,
    One(Option<Arc<str>>),
    Several,
}

impl Held {
    fn is_live(&self, now: Timestamp) -> bool {
        between(self.extended, now) < LIFETIME
    }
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
        let held = self.held.lock();
        let Some(held) = held.as_ref().filter(|held| held.is_live(now)) else {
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

    /// The token, unless it has expired.
    pub fn live(&self, now: Timestamp) -> Option<Secret> {
        self.held.lock().as_ref().filter(|held| held.is_live(now)).map(|held| held.token.clone())
    }

    pub fn is(&self, token: &str, now: Timestamp) -> bool {
        self.live(now).is_some_and(|held| held.matches(token))
    }

    /// Notes that GMO has just given or extended `token`. It does not displace a live one.
    pub fn keep(&self, token: &Secret, now: Timestamp) {
        match &mut *self.held.lock() {
            Some(held) if held.token.matches(token.expose()) => {
                (held.extended, held.used) = (now, None);
            }
            Some(held) if held.is_live(now) => {}
            held => {
                let (token, holders) = (token.clone(), Holders::Nobody);
                *held = Some(Held { token, extended: now, used: None, holders });
            }
        }
    }

    pub fn note_use(&self, now: Timestamp) {
        if let Some(held) = &mut *self.held.lock() {
            held.used = Some(now);
        }
    }

    pub fn note_holder(&self, token: &Secret, caller: &Caller) {
        if let Some(held) = &mut *self.held.lock()
            && held.token.matches(token.expose())
        {
            held.holders = match &held.holders {
                Holders::Nobody => Holders::One(caller.service.clone()),
                Holders::One(service) if *service == caller.service => return,
                _ => Holders::Several,
            };
        }
    }

    /// The service that holds the token, if no other does.
    pub fn sole_holder(&self) -> Option<Arc<str>> {
        match &self.held.lock().as_ref()?.holders {
            Holders::One(service) => service.clone(),
            _ => None,
        }
    }

    pub fn forget(&self, token: &str) {
        self.held.lock().take_if(|held| held.token.matches(token));
    }
}
