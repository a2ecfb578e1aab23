//! Promise 6: one outage is one alert and one recovery notice.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori::clock::between;
use mamori::notice::{Incident, Topic};
use mamori::policy::Class;
use mamori_testkit::{Mishap, Target};

use super::Checker;
use super::Limit::{self, *};
use super::evidence::seconds;
use crate::history::{At, Fault, Span};
use crate::market;

/// The least time from a recovery notice to the next alert.
const WINDOW: Duration = seconds(300);
/// How long a notice may queue behind others, or behind a slow store.
const QUEUED: Duration = seconds(10);

/// An alert or a recovery notice.
#[derive(Clone, Copy)]
struct Announcement<'a> {
    at: At,
    down: bool,
    incident: &'a Incident,
}

impl<'a> Checker<'a> {
    pub(super) fn one_outage_is_one_alert(&mut self) {
        let history = self.history;
        let announcements = self.announcements();
        // An endpoint that fails while the rest works is an outage of its own.
        let mut subjects = BTreeMap::<_, Vec<_>>::new();
        for announcement in &announcements {
            subjects.entry(&announcement.incident.endpoint).or_default().push(*announcement);
        }
        subjects.values().for_each(|announcements| self.take_turns(announcements));

        let is_total = |fault: &Fault| match fault {
            Fault::Outage(Target::Everything, mishap) => *mishap != Mishap::RateLimit,
            _ => false,
        };
        let of_the_whole = subjects.remove(&None).unwrap_or_default();
        for outage in history.faults(is_total) {
            let said = of_the_whole.iter().rfind(|it| it.at <= outage.to);
            let is_covered = said.is_some_and(|it| {
                it.down || history.awake_after(it.at, WINDOW + QUEUED) > outage.to
            });
            if history.had_time_to_notice(outage, outage.to) && !is_covered {
                self.broken(6, outage.to, "a long outage was never announced");
            }
            for recovery in of_the_whole.iter().filter(|it| !it.down && outage.holds(it.at)) {
                if history.had_time_to_notice(outage, recovery.at) {
                    self.broken(6, recovery.at, "a recovery was announced during an outage");
                }
            }
            let is_of_this = |it: &&Announcement| {
                let Incident { started_at, announced_at, relapses, .. } = *it.incident;
                let lasted = between(started_at, announced_at.unwrap_or_default());
                let failing = Span::moment(it.at).reaching_back(lasted + QUEUED);
                it.down && relapses == 0 && outage.covers(failing)
            };
            if let [first, .., last] = Vec::from_iter(announcements.iter().filter(is_of_this))[..] {
                let limit = self.lost_track(Span::new(first.at, last.at));
                self.found(6, last.at, "alert out of turn", limit.ok_or("two for one outage"));
            }
        }
    }

    /// An alert, a recovery, a quiet `window`, and so on, to end on a recovery.
    fn take_turns(&mut self, announcements: &[Announcement]) {
        let history = self.history;
        let mut last: Option<Announcement> = None;
        for &next in announcements {
            let since = Span::new(last.map_or(At::ZERO, |last| last.at), next.at);
            if next.down == last.is_some_and(|last| last.down) {
                let what = if next.down { "a second alert" } else { "a recovery with no alert" };
                self.found(6, next.at, "alert out of turn", self.lost_track(since).ok_or(what));
            } else if next.down
                && last.is_some()
                && since.length() + QUEUED < WINDOW
                && next.incident.failure.class != Class::Permanent
                // A restart begins the quiet time afresh. It is another outage all the same.
                && history.restarts(since.reaching_back(QUEUED)).next().is_none()
            {
                let what = "within `window` of a recovery";
                self.found(6, next.at, "alert out of turn", self.lost_track(since).ok_or(what));
            }
            last = Some(next);
        }
        if let Some(last) = last.filter(|last| last.down) {
            // Only a call can show that an endpoint with a permanent fault works again.
            let awaits_call =
                history.chat.iter().filter_map(|(_, it)| it.topic.incident()).any(|it| {
                    it.id == last.incident.id
                        && it.endpoint.is_some()
                        && it.failure.class == Class::Permanent
                });
            let limit = self.lost_track(Span::new(last.at, history.end));
            let limit = limit.or(awaits_call.then_some(CouldNotKnow));
            self.found(6, history.end, "alert out of turn", limit.ok_or("no recovery was told"));
        }
    }

    /// The broker's alerts and recovery notices, each once.
    fn announcements(&mut self) -> Vec<Announcement<'a>> {
        let history = self.history;
        let name = market::name(self.broker);
        let mut seen = BTreeSet::new();
        let mut announcements = Vec::new();
        for &(at, ref notice) in &history.chat {
            if !seen.insert(&notice.id) {
                if self.broker == 0 {
                    let mut copies =
                        history.chat.iter().filter(|(then, it)| it.id == notice.id && *then < at);
                    let is_unrecorded = copies.any(|&(then, _)| {
                        history.may_be_forgotten(then)
                            || self.lost_track(Span::new(then, at)).is_some()
                    });
                    let limit = is_unrecorded.then_some(CouldNotKnow);
                    self.found(6, at, "notice sent twice", limit.ok_or(&notice.id));
                }
                continue;
            }
            let (down, incident) = match &notice.topic {
                Topic::Detected { incident } => (true, incident),
                Topic::Recovered { incident } => (false, incident),
                _ => continue,
            };
            if incident.brokers.contains(&name) {
                announcements.push(Announcement { at, down, incident });
            }
        }
        announcements
    }

    /// Without the store, neither a new daemon nor a second one knows what the chat was told.
    fn lost_track(&self, span: Span) -> Option<Limit> {
        let history = self.history;
        let at_restart = history.restarts(span).any(|down| {
            history.store_faltered(down.extended(seconds(1)).reaching_back(seconds(6)))
        });
        let between_daemons =
            self.scenario.daemons > 1 && history.store_faltered(span.reaching_back(QUEUED));
        (at_restart || between_daemons).then_some(CouldNotKnow)
    }
}
