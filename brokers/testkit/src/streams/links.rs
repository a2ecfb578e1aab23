//! Every link of a simulation, and the faults in force. It has no socket and no clock.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::clock::{after, between};
use mamori_core::transport::{Request, Verbatim};
use tokio_tungstenite::tungstenite::Message;

use super::face::{LinkContext, WebSocketFace};
use super::faults::{StreamFault, StreamScript};
use super::frames::accept;
use super::link::Link;
use super::report::{LinkState, Streams};
use crate::Venue;

/// The most scripts in force. A further one displaces the oldest.
const SCRIPT_LIMIT: usize = 256;
const FASTEST_TICK_RATE: u32 = 100_000;
/// The most ticks that a link catches up on at once. Any before those are lost.
const TICK_BACKLOG: u64 = 2_000;

pub(crate) struct Links {
    open: BTreeMap<u64, Link>,
    /// Each script, and when it ends.
    scripts: Vec<(StreamScript, Timestamp)>,
    seen: Streams,
    ticks_per_second: u32,
}

/// What to do next on a link's socket.
pub(crate) enum Step {
    /// Send these bytes, then read until there is more to do, or for this long.
    Send(Vec<u8>, Duration),
    /// Send these bytes, and close.
    Close(Vec<u8>),
    /// Neither send nor read for this long.
    Stall(Duration),
    /// Drop the connection.
    Break,
}

impl Default for Links {
    fn default() -> Self {
        let (open, scripts, seen) = Default::default();
        Self { open, scripts, seen, ticks_per_second: 1 }
    }
}

impl Links {
    pub fn inject(&mut self, now: Timestamp, script: StreamScript) {
        let ends = script.lasts.map_or(Timestamp::MAX, |lasts| after(now, lasts));
        for link in self.open.values_mut().filter(|link| script.hits(link.feed)) {
            match script.fault {
                // The broker still believes in a dead link, whatever else happens.
                _ if link.dead_until.is_some() => {}
                StreamFault::Cut | StreamFault::Refused | StreamFault::Flapping => {
                    link.broken = true;
                }
                StreamFault::Silent => link.silent_until = ends,
                StreamFault::Dead(unnoticed) => link.dead_until = Some(after(now, unnoticed)),
                StreamFault::Frozen | StreamFault::Slow(_) => {}
            }
        }
        if self.scripts.len() == SCRIPT_LIMIT {
            self.scripts.remove(0);
        }
        self.scripts.push((script, ends));
    }

    pub fn clear(&mut self, now: Timestamp) {
        self.scripts.clear();
        for link in self.open.values_mut() {
            link.silent_until = now;
            link.broken |= link.dead_until.is_some();
        }
    }

    pub fn set_tick_rate(&mut self, now: Timestamp, per_second: u32) {
        self.ticks_per_second = per_second.clamp(1, FASTEST_TICK_RATE);
        let tick = self.tick_at(now);
        self.open.values_mut().for_each(|link| link.last_tick = tick);
    }

    pub fn report(&self) -> Streams {
        let open = self.open.values().filter(|link| !link.is_ending());
        Streams { links: open.map(LinkState::of).collect(), ..self.seen.clone() }
    }

    /// Answers a request for a feed, unless it is no handshake.
    pub fn upgrade(
        &mut self,
        now: Timestamp,
        face: &mut dyn WebSocketFace,
        request: &Request,
    ) -> Option<Verbatim> {
        let (feed, accepted) = (face.feed(request)?, accept(request)?);
        let refusal = if self.in_force(now, feed).any(StreamScript::refuses_upgrades) {
            Some(Verbatim::new(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "unavailable"))
        } else {
            face.admit(now, request).err().map(|refusal| *refusal)
        };
        self.seen.refused += u64::from(refusal.is_some());
        Some(refusal.unwrap_or(accepted))
    }

    /// Opens the link that an upgrade asked for, and gives its id.
    pub fn open(
        &mut self,
        now: Timestamp,
        face: &mut dyn WebSocketFace,
        venue: &mut Venue,
        request: &Request,
    ) -> Option<u64> {
        let feed = face.feed(request)?;
        *self.seen.opened.entry(feed).or_default() += 1;
        let id = self.seen.opened.values().sum();
        let mut link = Link::new(id, feed, now);
        link.broken = self.in_force(now, feed).any(|script| script.fault == StreamFault::Flapping);
        link.last_tick = self.tick_at(now);
        link.last_event = venue.last_event();
        self.apply_faults(now, &mut link);
        face.opened(&mut LinkContext { now, venue, link: &mut link, others: &self.open }, request);
        self.open.insert(id, link);
        Some(id)
    }

    pub fn closed(&mut self, id: u64) {
        self.open.remove(&id);
    }

    /// Brings a link up to `now`, and lets the broker act on what its client has sent.
    pub fn step(
        &mut self,
        now: Timestamp,
        face: &mut dyn WebSocketFace,
        venue: &mut Venue,
        id: u64,
        received: Vec<Message>,
    ) -> Step {
        let Some(mut link) = self.open.remove(&id) else { return Step::Break };
        let step = match link.dead_until {
            _ if link.broken => Step::Break,
            Some(noticed) if noticed <= now => Step::Break,
            Some(noticed) => Step::Stall(between(now, noticed)),
            None => {
                self.apply_faults(now, &mut link);
                self.serve(now, face, venue, &mut link, received);
                match link.take_due(now) {
                    (bytes, true) => Step::Close(bytes),
                    (bytes, false) => {
                        let due = link.next_due().map_or(Duration::MAX, |due| between(now, due));
                        Step::Send(bytes, due.min(self.until_next_tick(now)))
                    }
                }
            }
        };
        self.open.insert(id, link);
        step
    }

    fn serve(
        &mut self,
        now: Timestamp,
        face: &mut dyn WebSocketFace,
        venue: &mut Venue,
        link: &mut Link,
        received: Vec<Message>,
    ) {
        let tick = self.tick_at(now);
        let ticks = link.last_tick.max(tick.saturating_sub(TICK_BACKLOG)) + 1..=tick;
        let events = Vec::from_iter(venue.events_after(link.last_event).cloned());
        let trading = !venue.closed && venue.frozen_at.is_none();
        link.last_tick = tick;
        link.last_event = venue.last_event();

        // What happened before a subscription came is not sent for it.
        let context = &mut LinkContext { now, venue, link, others: &self.open };
        face.poll(context);
        events.iter().for_each(|event| face.order_event(context, event));
        ticks.filter(|_| trading).for_each(|number| face.tick(context, number));
        for message in received {
            match message {
                Message::Binary(message) => {
                    self.seen.record(now, context.link.feed, &message);
                    face.receive(context, &message);
                }
                control => context.link.receive_control(control, face.pings()),
            }
        }
        context.link.ping_if_due(now, face.pings());
    }

    fn apply_faults(&self, now: Timestamp, link: &mut Link) {
        link.loses_data = now < link.silent_until;
        link.arrival = now;
        for script in self.in_force(now, link.feed) {
            match script.fault {
                StreamFault::Frozen => link.loses_data = true,
                StreamFault::Slow(delay) => link.arrival = after(now, delay),
                _ => {}
            }
        }
    }

    fn in_force(&self, now: Timestamp, feed: &str) -> impl Iterator<Item = &StreamScript> {
        let current = self.scripts.iter().filter(move |(_, ends)| now < *ends);
        current.map(|(script, _)| script).filter(move |script| script.hits(feed))
    }

    fn tick_at(&self, now: Timestamp) -> u64 {
        let milliseconds = now.as_millisecond().unsigned_abs();
        milliseconds.saturating_mul(self.ticks_per_second.into()) / 1_000
    }

    fn until_next_tick(&self, now: Timestamp) -> Duration {
        let next = (self.tick_at(now) + 1).saturating_mul(1_000);
        let next = next.div_ceil(self.ticks_per_second.into());
        Duration::from_millis(next.saturating_sub(now.as_millisecond().unsigned_abs()).max(1))
    }
}
