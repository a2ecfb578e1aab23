//! One feed's connection to the broker: when to dial, when to ping, and when to trust it.

use std::time::{Duration, Instant};

use mamori_model::{Cause, Fault};

/// It covers getting a token, connecting and logging in.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const PING_AFTER: Duration = Duration::from_secs(10);
const PONG_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a link must last to be trusted. Some break right after each connect.
const TRUST_AFTER: Duration = Duration::from_secs(3);
const TRUST_WITH_DATA_AFTER: Duration = Duration::from_secs(1);
/// The waits between tries while bots are waiting, in milliseconds. The last is repeated.
const QUICK_WAITS: [u64; 4] = [0, 250, 500, 1000];
/// The last try of a gap begins this long before its end.
const LAST_TRY: Duration = Duration::from_millis(400);
/// The wait while the feed is down. Brokers answer many fast tries with "too many requests".
const SLOW_WAIT: Duration = Duration::from_secs(4);
/// The wait after a failure that only a person can mend.
const LONG_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
enum Phase {
    #[default]
    Unwanted,
    Waiting(Instant),
    Opening(Instant),
    Open {
        since: Instant,
        heard: Instant,
        pinged: Option<Instant>,
        has_data: bool,
    },
}

/// What a link needs now.
pub(super) enum Due {
    Dial,
    Ping,
    GiveUp(Fault),
}

#[derive(Debug, Default)]
pub(super) struct Link {
    phase: Phase,
    /// The tries and links that have failed since one was trusted.
    failures: usize,
    is_trusted: bool,
}

impl Link {
    pub fn wanted(now: Instant) -> Self {
        Self { phase: Phase::Waiting(now), ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    pub fn is_opening(&self) -> bool {
        matches!(self.phase, Phase::Opening(_))
    }

    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    pub fn opened(&mut self, now: Instant) {
        self.phase = Phase::Open { since: now, heard: now, pinged: None, has_data: false };
    }

    pub fn heard(&mut self, now: Instant, is_data: bool) {
        if let Phase::Open { heard, pinged, has_data, .. } = &mut self.phase {
            *heard = now;
            *pinged = None;
            *has_data |= is_data;
        }
    }

    /// Plans the next try. `gap_ends` is when bots that are waiting will be turned away.
    pub fn failed(&mut self, now: Instant, fault: &Fault, gap_ends: Option<Instant>) {
        let quick = QUICK_WAITS[self.failures.min(QUICK_WAITS.len() - 1)];
        let quick = now + Duration::from_millis(quick);
        let next = match gap_ends {
            Some(end) if now + LAST_TRY < end => quick.min(end - LAST_TRY),
            Some(_) => quick,
            None if matches!(fault.cause, Cause::BadCredentials | Cause::Forbidden) => {
                now + LONG_WAIT
            }
            None => now + SLOW_WAIT,
        };
        self.phase = Phase::Waiting(next.max(now + fault.wait.unwrap_or_default().min(LONG_WAIT)));
        self.failures += 1;
        self.is_trusted = false;
    }

    /// When it will have lasted long enough to be trusted, unless it is already.
    pub fn trust_at(&self) -> Option<Instant> {
        let Phase::Open { since, has_data, .. } = self.phase else { return None };
        let wait = if has_data { TRUST_WITH_DATA_AFTER } else { TRUST_AFTER };
        (!self.is_trusted).then_some(since + wait)
    }

    pub fn trust(&mut self) {
        self.is_trusted = true;
        self.failures = 0;
    }

    pub fn next_wake(&self, answers_pings: bool) -> Option<Instant> {
        match self.phase {
            Phase::Unwanted => None,
            Phase::Waiting(until) | Phase::Opening(until) => Some(until),
            Phase::Open { pinged: Some(pinged), .. } => Some(pinged + PONG_TIMEOUT),
            Phase::Open { heard, .. } => answers_pings.then_some(heard + PING_AFTER),
        }
    }

    pub fn due(&mut self, now: Instant, answers_pings: bool) -> Option<Due> {
        self.next_wake(answers_pings).filter(|wake| *wake <= now)?;
        let late = |why| Due::GiveUp(Fault::not_sent(Cause::Timeout, why));
        Some(match &mut self.phase {
            Phase::Unwanted => return None,
            Phase::Waiting(_) => {
                self.phase = Phase::Opening(now + OPEN_TIMEOUT);
                Due::Dial
            }
            Phase::Opening(_) => late("the stream did not open in time"),
            Phase::Open { pinged: Some(_), .. } => late("the stream has stopped answering"),
            Phase::Open { pinged, .. } => {
                *pinged = Some(now);
                Due::Ping
            }
        })
    }
}
