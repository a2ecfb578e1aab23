//! Separates lasting refusals from a short burst, so that they are reported once.

use std::time::{Duration, Instant};

/// How long refusals go on before they are reported.
const LASTING: Duration = Duration::from_secs(30);
/// Refusals that are further apart than this are separate bursts.
const GAP: Duration = Duration::from_secs(120);
/// After this long with no refusal, a shortage that was reported is over.
const OVER_AFTER: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub enum Refusals {
    #[default]
    None,
    Untold {
        first: Instant,
        last: Instant,
    },
    Told {
        last: Instant,
    },
}

impl Refusals {
    /// Records a refusal, and says whether it is time to report the shortage.
    pub fn note(&mut self, now: Instant) -> bool {
        let first = match *self {
            Self::Told { last } if now < last + OVER_AFTER => {
                *self = Self::Told { last: now };
                return false;
            }
            Self::Untold { first, last } if now < last + GAP => first,
            _ => now,
        };
        let lasts = now >= first + LASTING;
        *self = if lasts { Self::Told { last: now } } else { Self::Untold { first, last: now } };
        lasts
    }
}
