//! What went wrong at a broker, in terms that are the same for every broker.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Verbatim;
use crate::clip::clip;
use crate::secrets::redact;

/// The most characters of a broker's words that a fault keeps.
const MESSAGE_LIMIT: usize = 200;

/// A failed try. It says what happened; a policy says what that means.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Fault {
    /// Why it failed.
    pub cause: Cause,
    /// Whether the broker may have acted, which is a separate question from whether to retry.
    pub delivery: Delivery,
    /// How much of the broker it affects.
    pub scope: Scope,
    /// The HTTP status, if there was one.
    pub status: Option<u16>,
    /// The broker's own code.
    pub code: Option<String>,
    /// The broker's own words, or ours. It may reach a notice, so it is never a response body.
    pub message: String,
    /// The host that failed.
    pub host: Option<String>,
    /// How long the broker asked us to wait.
    pub wait: Option<Duration>,
    /// The broker says that nothing is left to do, as when a position to close is not held.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nothing_left: bool,
    /// The symbols that the broker says a close of everything has not closed.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub left_open: Box<[String]>,
    /// The reply as it came, for a drop-in port to pass on.
    #[serde(skip)]
    pub reply: Option<Box<Verbatim>>,
}

/// Why a try failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The host's name did not resolve or there is no route: this machine may be offline.
    Offline,
    /// The connection was refused, or never completed.
    Unreachable,
    /// The connection broke.
    Disconnected,
    /// No answer came in time.
    Timeout,
    /// The broker reported a failure of its own.
    ServerError,
    /// The reply could not be understood.
    Unreadable,
    /// The broker refused the time on the request: this machine's clock may be wrong.
    WrongClock,
    /// Too many calls.
    RateLimited,
    /// The broker is in maintenance.
    Maintenance,
    /// The session is logged out or locked, and a person must log in.
    LoggedOut,
    /// Trading is disabled for now, as in a margin call.
    Restricted,
    /// Market data has stopped moving.
    StaleData,
    /// The key, secret or password is wrong.
    BadCredentials,
    /// The key lacks a permission or a subscription.
    Forbidden,
    /// The account is suspended, or waits for its owner's consent.
    Suspended,
    /// This version of the API is gone.
    Retired,
    /// The settings do not fit the broker's.
    Misconfigured,
    /// The broker turned this request down: no buying power, a bad price, a closed market.
    Rejected,
    /// The broker already has an order with this client id.
    DuplicateId,
    /// The broker or its adapter cannot do this.
    Unsupported,
    /// A code or text that the adapter does not know.
    Unrecognised,
    /// The adapter panicked.
    Panicked,
}

/// Whether a request took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// No byte of it left.
    NotSent,
    /// The broker said that it did not act.
    Refused,
    /// It may have been carried out.
    MaybeAccepted,
}

/// How much of a broker a fault affects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// This endpoint or data feed alone, as with a missing permission.
    Endpoint,
    /// The lane of the call, or for a rate limit its allowance.
    #[default]
    Lane,
    /// Every lane and every allowance.
    Account,
}

impl Cause {
    /// Whether the broker works, and rejected only this request.
    pub fn is_rejection(self) -> bool {
        matches!(self, Self::Rejected | Self::DuplicateId | Self::Unsupported)
    }

    /// Whether it is a failure that usually ends within seconds.
    pub fn is_passing(self) -> bool {
        use Cause::*;
        matches!(
            self,
            Offline | Unreachable | Disconnected | Timeout | ServerError | Unreadable | WrongClock
        )
    }
}

impl Fault {
    /// A fault with this cause and delivery. Secrets are removed from `message`.
    pub fn new(cause: Cause, delivery: Delivery, message: impl fmt::Display) -> Self {
        Self {
            cause,
            delivery,
            scope: Scope::default(),
            status: None,
            code: None,
            message: clipped(message),
            host: None,
            wait: None,
            nothing_left: false,
            left_open: Box::default(),
            reply: None,
        }
    }

    /// A request that never left.
    pub fn not_sent(cause: Cause, message: impl fmt::Display) -> Self {
        Self::new(cause, Delivery::NotSent, message)
    }

    /// A request that the broker provably did not act on.
    pub fn refused(cause: Cause, message: impl fmt::Display) -> Self {
        Self::new(cause, Delivery::Refused, message)
    }

    /// A request that may have been carried out.
    pub fn maybe_accepted(cause: Cause, message: impl fmt::Display) -> Self {
        Self::new(cause, Delivery::MaybeAccepted, message)
    }

    /// Whether it is a refusal in the broker's error format, in words that the adapter does not
    /// know.
    pub fn is_unlisted(&self) -> bool {
        self.cause == Cause::Unrecognised && self.delivery == Delivery::Refused
    }

    /// Whether the broker works, and rejected only this request.
    pub fn is_rejection(&self) -> bool {
        self.cause.is_rejection() || self.is_unlisted()
    }

    /// Sets how much of the broker it affects.
    pub fn with_scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Sets the broker's own code.
    pub fn with_code(self, code: impl fmt::Display) -> Self {
        Self { code: Some(clipped(code)), ..self }
    }

    /// Sets the host that failed.
    pub fn with_host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Sets the wait that the broker asked for.
    pub fn with_wait(self, wait: Duration) -> Self {
        Self { wait: Some(wait), ..self }
    }

    /// Keeps the broker's HTTP reply and its status.
    pub fn with_reply(self, reply: Verbatim) -> Self {
        Self { status: Some(reply.status.as_u16()), reply: Some(Box::new(reply)), ..self }
    }

    /// The cause, status and code without the broker's words, which can quote a price.
    pub fn label(&self) -> String {
        let status = self.status.filter(|&status| status != 200).map(|s| format!("HTTP {s}"));
        let details: Vec<_> = status.into_iter().chain(self.code.clone()).collect();
        if details.is_empty() {
            self.cause.to_string()
        } else {
            format!("{} ({})", self.cause, details.join(", "))
        }
    }
}

fn clipped(text: impl fmt::Display) -> String {
    let one_line = |c: char| if c.is_control() { ' ' } else { c };
    let line: String = redact(text.to_string().trim()).chars().map(one_line).collect();
    clip(&line, MESSAGE_LIMIT, |_| 1).into_owned()
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label(), self.message)
    }
}

impl std::error::Error for Fault {}

impl From<std::io::Error> for Fault {
    /// An error on an open connection. For one while connecting, see [`Fault::not_sent`].
    fn from(error: std::io::Error) -> Self {
        let timed_out = error.kind() == std::io::ErrorKind::TimedOut;
        Self::maybe_accepted(if timed_out { Cause::Timeout } else { Cause::Disconnected }, error)
    }
}
