//! One broker's part in an incident.

use mamori_core::Cause;
use mamori_core::event::Trouble;
use mamori_core::notice::Failure;
use mamori_core::policy::Class;

/// A broker's condition.
#[derive(Clone)]
pub(crate) enum Member {
    /// It was down before the restart, and has not spoken since.
    Unheard,
    Down(Down),
    Up {
        untested: bool,
    },
}

impl Member {
    pub fn down(&self) -> Option<&Down> {
        if let Self::Down(down) = self { Some(down) } else { None }
    }

    pub fn is_up(&self) -> bool {
        matches!(self, Self::Up { .. })
    }

    pub fn is_untested(&self) -> bool {
        matches!(self, Self::Up { untested: true })
    }
}

/// A broker's trouble, as people may be told it.
#[derive(Clone)]
pub(crate) struct Down {
    pub failure: Failure,
    pub at_once: bool,
}

impl Down {
    pub fn of(trouble: &Trouble) -> Self {
        let Trouble { fault, class, doing, fallback, alert_at_once, expected, .. } = trouble;
        // A fault with a code has the broker's own words.
        let withheld = trouble.data_stays_local && fault.code.is_some();
        // Words about one request, or words that nobody has vetted, can quote a price.
        let unvetted = fault.cause.is_rejection() || fault.cause == Cause::Unrecognised;
        let wordless = withheld || unvetted || fault.message.is_empty();
        let failure = Failure {
            cause: fault.cause,
            class: *class,
            error: if wordless { fault.label() } else { fault.to_string() },
            host: fault.host.clone(),
            doing: doing.clone(),
            fallback: fallback.clone(),
            expected: *expected,
            plain_api: trouble.plain_api,
        };
        Self { failure, at_once: *alert_at_once }
    }

    pub fn severity(&self) -> (bool, bool, bool, Class) {
        // When a broker and a plain API fail together, the notice gives the broker's advice.
        (self.at_once, !self.failure.expected, !self.failure.plain_api, self.failure.class)
    }

    /// Whether this is what the broker would look like from a machine with no network. A gateway
    /// program on the machine would still take connections, and then have nothing to say.
    pub fn may_be_cut_off(&self) -> bool {
        let fits = match self.failure.cause {
            Cause::Offline | Cause::Timeout | Cause::Disconnected => true,
            Cause::Unreachable => !self.failure.is_local(),
            Cause::ServerError | Cause::StaleData => self.failure.is_local(),
            _ => false,
        };
        fits && !self.at_once
    }
}
