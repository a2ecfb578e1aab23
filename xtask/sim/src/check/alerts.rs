//! Promise 6: one outage is one alert and one recovery notice, and a few messages about its orders.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori::clock::{after, between};
use mamori::notice::{Incident, Kind, Topic};
use mamori::policy::Class;
use mamori::{Decimal, Lane, Notice};
use mamori_testkit::{Mishap, Target};

use super::Checker;
use super::Limit::{self, *};
use super::evidence::seconds;
use crate::history::{At, Attempt, Effort, Fault, Span, Told};
use crate::market;
use crate::scenario::Goal;

/// The least time from a recovery notice to the next alert.
const WINDOW: Duration = seconds(300);
/// How long a notice may queue behind others, or behind a slow store.
const QUEUED: Duration = seconds(10);

/// An outage sends at most this many messages in its first `PERIOD`.
const MOST_MESSAGES: usize = 6;
const PERIOD: Duration = seconds(600);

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
            // One that was announced as the broker's may turn out to be one endpoint's.
            let last = announcements.iter().rfind(|it| it.incident.id == announcement.incident.id);
            let endpoint = &last.unwrap_or(announcement).incident.endpoint;
            subjects.entry(endpoint).or_default().push(*announcement);
        }
        for alert in announcements.iter().filter(|it| it.down) {
            self.few_messages(alert);
            self.the_alert_goes_first(alert);
        }
        history.efforts.iter().for_each(|effort| self.an_open_position_is_named(effort));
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

    /// Counts an outage's own notices, and every machine's messages about its brokers' orders.
    fn few_messages(&mut self, alert: &Announcement) {
        let history = self.history;
        let Incident { id, started_at, announced_at, .. } = alert.incident;
        let is_its = |notice: &Notice| notice.topic.incident().is_some_and(|it| it.id == *id);
        let chat = self.chat_once();
        let own = chat.iter().filter(|(_, notice)| is_its(notice));
        // A failure after the recovery notice has the same id, but is another outage. Its ten
        // minutes run from its alert, which waits for `window`.
        let is_relapse = own.clone().any(|&&(at, _)| at < alert.at);
        let lasted = between(*started_at, announced_at.unwrap_or_default());
        let from = if is_relapse { alert.at } else { alert.at.saturating_sub(lasted) };
        let span = Span::new(from, from + PERIOD);
        let is_recovery = |notice: &Notice| matches!(notice.topic, Topic::Recovered { .. });
        let recovery = own.clone().find(|(at, it)| *at >= alert.at && is_recovery(it));
        let announced = Span::new(alert.at, recovery.map_or(history.end, |&&(at, _)| at));

        let brokers = BTreeSet::from_iter(
            own.flat_map(|(_, it)| it.topic.incident()).flat_map(|it| &it.brokers),
        );
        let is_counted = |(at, notice): &&&(At, Notice)| match is_its(notice) {
            true => announced.holds(*at),
            false => {
                notice.at >= *started_at && brokers.iter().any(|it| is_about_orders(notice, it))
            }
        };
        let messages = chat.iter().filter(|(at, _)| span.holds(*at)).filter(is_counted).count();
        if messages > MOST_MESSAGES {
            self.found(6, span.to, "over six messages", self.lost_track(span).ok_or(messages));
        }
    }

    /// No message about orders that a machine raised after an alert reaches the chat before it.
    fn the_alert_goes_first(&mut self, alert: &Announcement) {
        let history = self.history;
        let chat = self.chat_once();
        let is_alert = |it: &Notice| matches!(it.topic, Topic::Detected { .. });
        let Some((_, raised)) = chat.iter().find(|(at, it)| *at == alert.at && is_alert(it)) else {
            return;
        };
        let lately = Span::moment(alert.at).reaching_back(QUEUED);
        let overtakes = |(at, notice): &&&(At, Notice)| {
            let is_same_machine =
                notice.machine.as_ref().is_none_or(|it| alert.incident.machines.contains(it));
            // Another daemon dates a shared alert before the database has taken it.
            let raised_by = after(raised.at, seconds(u64::from(self.scenario.daemons > 1)));
            lately.holds(*at)
                && *at < alert.at
                && is_about_orders(notice, &market::name(self.broker))
                && is_same_machine
                && notice.at > raised_by
        };
        if let Some(&&(at, _)) = chat.iter().find(overtakes) {
            let is_shared = self.scenario.daemons > 1;
            let limit = self.lost_track(lately).or_else(|| {
                let was_moved = is_shared && history.restarts(lately).next().is_some();
                (was_moved || history.clock_was_wrong(lately)).then_some(CouldNotKnow)
            });
            self.found(6, at, "an alert waited behind an order", limit.ok_or(&alert.incident.id));
        }
    }

    /// A bot that gave up closing its position during an outage leaves that to a person.
    fn an_open_position_is_named(&mut self, effort: &Effort) {
        let history = self.history;
        let closes = matches!(effort.goal, Goal::Trade { .. } | Goal::SellAll | Goal::Close);
        let attempts = || history.attempts_of(effort.wish).filter(|it| it.action.is_write());
        let failed_in_outage = |it: &Attempt| {
            matches!(it.told, Told::No(_) | Told::Unknown(_))
                && history.outages_of(Lane::Orders).any(|outage| outage.covers(it.span))
        };
        let is_open = effort.before.held > Decimal::ZERO && effort.after.held > Decimal::ZERO;
        if !(closes && effort.is_exit() && is_open && attempts().any(failed_in_outage))
            || history.landing(effort).is_some()
            || attempts().any(Attempt::is_done)
        {
            return;
        }
        // A notice like one of a moment ago is held back.
        let lately = history.and_awake_before(effort.span, WINDOW);
        let symbol = self.symbol(effort);
        let notices = history.chat.iter().filter(|(at, _)| *at >= lately.from);
        let orders = notices.flat_map(|(_, it)| it.topic.unfolded()).filter_map(Topic::order);
        let is_named = orders.into_iter().any(|order| order.symbol.as_deref() == Some(symbol));
        if is_named {
            self.tally.count("Traffic through mamori", "open positions named", 1);
        } else {
            let what = format!("{symbol} wish {}", effort.wish);
            let left_no_trace = |attempt: &Attempt| match &attempt.told {
                // A bot that cannot open its session never sends the exit, so mamori never sees it.
                Told::No(why) if why.contains("handshake") => true,
                Told::Unreachable => true,
                // What has reached the broker is in the journal, unless the store was failing.
                _ => {
                    let is_journalled = history.sends_for(attempt).next().is_some()
                        && !history.store_faltered(attempt.span.extended(seconds(1)));
                    !is_journalled && history.may_be_forgotten(attempt.span.to)
                }
            };
            let limit = attempts().all(left_no_trace).then_some(CouldNotKnow);
            self.found(6, effort.span.to, "an open position was not named", limit.ok_or(what));
        }
    }

    /// The chat, without the second copies of what was sent twice.
    fn chat_once(&self) -> Vec<&'a (At, Notice)> {
        let mut seen = BTreeSet::new();
        self.history.chat.iter().filter(|(_, notice)| seen.insert(&notice.id)).collect()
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

fn is_about_orders(notice: &Notice, broker: &str) -> bool {
    let mut orders = notice.topic.unfolded().iter().filter_map(Topic::order);
    notice.topic.kind() == Kind::Urgent && orders.any(|order| order.broker == broker)
}
