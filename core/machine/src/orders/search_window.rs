//! When a lost order was sent, by the broker's clock. With no client id the search goes by that,
//! and the machine's own clock may be wrong, be set, or sleep.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mamori_model::time::{after, before};
use mamori_model::{ClientId, Lost};

use super::record::Record;
use super::{Moment, OrderState, Serial};
use crate::queue::Priority;

/// Brokers tell the time in whole seconds, and their replies take a while.
const ROUGHLY: Duration = Duration::from_secs(2);
/// For this long, awake, an order may still be queued in a broker's program that sleeps when the
/// machine does.
const LONGEST_WAY: Duration = Duration::from_secs(300);
/// A key may have been used this long before, by a daemon whose journal is not ours.
const KEY_LIFE: Duration = Duration::from_secs(365 * 86_400);

/// A look at the broker that is to be made.
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    /// The record that it is for.
    pub order: Serial,
    /// That of the caller who waits for it, if one does.
    pub priority: Priority,
    /// What to look for.
    pub lost: Lost,
    /// Whether a candidate may be another record's, so that the store must be asked.
    pub check_owners: bool,
    /// Whether the wall clock is known to have kept step with the steady one since the send.
    pub clock_kept_step: bool,
    /// When it was sent, by what the wall clock said then and by what it says now.
    times: Option<(Timestamp, Option<Timestamp>)>,
    /// This run sent it. Otherwise the time by what the clock says now is only a guess.
    was_timed: bool,
    /// The broker has told its time since our clock was last set.
    lead_is_known: bool,
}

impl Search {
    pub(super) fn new(order: Serial, record: &Record, priority: Priority, now: Moment) -> Self {
        let mut lost = record.lost();
        if priority == Priority::Internal && record.search.double_listed_by.is_some() {
            lost.order_id = None;
        }
        let by_key = record.bears_id_of_key();
        if let Some(id) = record.client_id.clone().filter(|_| by_key && record.id_was_taken()) {
            // The key may have been used for something else, so the order's terms must fit too.
            lost.intent.client_id = ClientId::Own(id);
            lost.sent = before(record.at.wall, KEY_LIFE)..=*record.sent.end();
        }
        let by_id = record.bears_our_id() || !record.intent.targets.is_empty();
        let sent_here = record.flights.departed.map(|_| record.at.tick);
        let awake = sent_here.or(record.search.sent_by_timer).map(|since| now.tick.since(since));
        let by_timer =
            awake.filter(|awake| *awake < LONGEST_WAY).map(|awake| before(now.wall, awake));
        let dated = !by_id && record.receipt().is_none() && record.state != OrderState::Lapsed;
        Self {
            order,
            priority,
            check_owners: lost.order_id.is_none() && !by_key,
            clock_kept_step: awake.is_some_and(|awake| {
                is_near(&(record.at.wall..=record.at.wall), before(now.wall, awake))
            }),
            lost,
            times: dated.then_some((record.at.wall, by_timer)),
            was_timed: sent_here.is_some(),
            lead_is_known: false,
        }
    }

    /// Whether it goes by the broker's clock, and so needs [`Self::correct`].
    pub fn needs_clock(&self) -> bool {
        self.times.is_some()
    }

    /// Whether an order's age can show that it is not the lost one.
    pub fn is_time_sure(&self) -> bool {
        !self.needs_clock() || self.lead_is_known
    }

    /// Corrects the time of the send by how far the broker's clock is ahead, or stretches it over
    /// what each clock now says of it. A `lead` that is not `known` is the last that was.
    pub fn correct(&mut self, lead: SignedDuration, known: bool) {
        self.lead_is_known = known;
        let Some((at, by_timer)) = self.times else { return };
        let (as_journalled, sent) = (at..=at, &mut self.lost.sent);
        let undisturbed =
            self.was_timed && by_timer.is_some_and(|time| is_near(&as_journalled, time));
        for ours in [at].into_iter().chain(by_timer) {
            let theirs = ours.checked_add(lead).unwrap_or(ours);
            if !is_near(sent, theirs) {
                *sent = match undisturbed && *sent == as_journalled {
                    true => theirs..=theirs,
                    false => theirs.min(*sent.start())..=theirs.max(*sent.end()),
                };
            }
        }
    }
}

fn is_near(times: &RangeInclusive<Timestamp>, time: Timestamp) -> bool {
    (before(*times.start(), ROUGHLY)..=after(*times.end(), ROUGHLY)).contains(&time)
}
