//! Promise 6: one outage is one alert and one recovery notice, and a few messages about its orders.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori::clock::between;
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
            let later = last.and_then(|it| it.incident.endpoint.as_ref());
            let endpoint = announcement.incident.endpoint.as_ref().or(later);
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
                let limit = self.lost_track(&[first.incident, last.incident], last.at);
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
        let began = self.moments_of(*started_at, alert.at).max();
        let began = began.unwrap_or(alert.at.saturating_sub(lasted));
        let from = if is_relapse { alert.at } else { began };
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
                self.moments_of(notice.at, *at).max().is_none_or(|raised| raised >= began)
                    && brokers.iter().any(|it| is_about_orders(notice, it))
            }
        };
        let counted = chat.iter().filter(|(at, _)| span.holds(*at)).filter(is_counted);
        let messages = counted.clone().count();
        if messages > MOST_MESSAGES {
            // A run that has no record of the alert knows of no outage to count for.
            let known = counted.filter(|(at, _)| !self.is_untracked(*at)).count();
            let is_unknowable = known <= MOST_MESSAGES || self.is_lost(alert.at);
            let limit = is_unknowable.then_some(CouldNotKnow);
            self.found(6, span.to, "over six messages", limit.ok_or(messages));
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
        let raised_by = self.moments_of(raised.at, alert.at).max().unwrap_or(alert.at);
        // Another daemon dates a shared alert before the database has taken it.
        let raised_by = raised_by + seconds(u64::from(self.scenario.daemons > 1));
        let overtakes = |(at, notice): &&&(At, Notice)| {
            let is_same_machine =
                notice.machine.as_ref().is_none_or(|it| alert.incident.machines.contains(it));
            lately.holds(*at)
                && *at < alert.at
                && is_about_orders(notice, &market::name(self.broker))
                && is_same_machine
                && self.moments_of(notice.at, *at).min().is_some_and(|it| it > raised_by)
        };
        if let Some(&&(at, _)) = chat.iter().find(overtakes) {
            // The alert is in the hands of a daemon that has died, or in a store that is failing.
            let was_moved = self.scenario.daemons > 1
                && history.restarts(Span::new(raised_by - seconds(1), alert.at)).next().is_some();
            let limit = (was_moved || self.is_out_of_touch(at)).then_some(CouldNotKnow);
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
                _ if attempt.lacked_session => true,
                Told::Unreachable => true,
                // What has reached the broker is in the journal, unless the store was failing.
                _ => {
                    let is_journalled = history.sends_for(attempt).next().is_some()
                        && !history.store_faltered(attempt.span.extended(seconds(1)));
                    !is_journalled && history.may_be_forgotten(attempt.span.to)
                }
            };
            let limit = attempts().all(left_no_trace).then_some(CouldNotKnow);
            if limit.is_some() && self.an_alert_lists(symbol, lately.from) {
                return self.tally.count("Traffic through mamori", "open positions listed", 1);
            }
            self.found(6, effort.span.to, "an open position was not named", limit.ok_or(what));
        }
    }

    /// Whether a notice of the broker's outage since `from` has the symbol among its positions.
    fn an_alert_lists(&self, symbol: &str, from: At) -> bool {
        let notices = self.history.chat.iter().filter(|(at, _)| *at >= from);
        let incidents = notices.filter_map(|(_, it)| it.topic.incident());
        let lists = incidents.filter_map(|it| it.positions.get(&market::name(self.broker)));
        lists.flat_map(|it| it.held.iter().flatten()).any(|it| it.symbol == symbol)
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
            let both = [last.unwrap_or(next).incident, next.incident];
            if next.down == last.is_some_and(|last| last.down) {
                let what = if next.down { "a second alert" } else { "a recovery with no alert" };
                let limit = self.lost_track(&both, next.at);
                self.found(6, next.at, "alert out of turn", limit.ok_or(what));
            } else if next.down
                && last.is_some()
                && since.length() + QUEUED < WINDOW
                && next.incident.failure.class != Class::Permanent
                // A restart begins the quiet time afresh. It is another outage all the same.
                && history.restarts(since.reaching_back(QUEUED)).next().is_none()
            {
                let what = "within `window` of a recovery";
                let limit = self.lost_track(&both, next.at);
                self.found(6, next.at, "alert out of turn", limit.ok_or(what));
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
            let limit = self.lost_track(&[last.incident], history.end);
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
                        history.may_be_forgotten(then) || self.is_cut_off(then + seconds(1))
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

    /// Whether something that was said of these incidents by `until` was untracked.
    fn lost_track(&self, incidents: &[&Incident], until: At) -> Option<Limit> {
        let is_theirs = |one: &Incident| incidents.iter().any(|it| it.id == one.id);
        let mut said =
            self.history.chat.iter().filter(|(at, notice)| {
                *at <= until && notice.topic.incident().is_some_and(is_theirs)
            });
        said.any(|&(at, _)| self.is_untracked(at)).then_some(CouldNotKnow)
    }
}

fn is_about_orders(notice: &Notice, broker: &str) -> bool {
    let mut orders = notice.topic.unfolded().iter().filter_map(Topic::order);
    notice.topic.kind() == Kind::Urgent && orders.any(|order| order.broker == broker)
}
