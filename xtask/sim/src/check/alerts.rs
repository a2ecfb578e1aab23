//! Promise 6: one outage is one alert and one recovery notice.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori::Class;
use mamori::notice::{Incident, Topic};
use mamori_testkit::{Mishap, Target};

use super::Allowance::*;
use super::Court;
use super::evidence::seconds;
use crate::history::{At, Blow, History, Span};

/// The least time from a recovery notice to the next alert.
const WINDOW: Duration = seconds(300);
/// How long a notice may queue behind others, or behind a slow store.
const QUEUED: Duration = seconds(10);

/// An alert or a recovery notice.
#[derive(Clone, Copy)]
struct Word<'a> {
    at: At,
    down: bool,
    incident: &'a Incident,
}

impl<'a> Court<'a> {
    pub(super) fn one_outage_is_one_alert(&mut self) {
        let (history, words) = (self.history, self.words());
        // An endpoint that fails while the rest works is an outage of its own.
        let mut subjects = BTreeMap::<_, Vec<_>>::new();
        for word in &words {
            subjects.entry(&word.incident.endpoint).or_default().push(*word);
        }
        subjects.values().for_each(|words| self.words_take_turns(words));

        let total = |blow: &Blow| matches!(blow, Blow::Outage(Target::Everything, mishap) if *mishap != Mishap::RateLimit);
        let of_the_whole = subjects.remove(&None).unwrap_or_default();
        for outage in history.blows(total) {
            let said = of_the_whole.iter().rfind(|word| word.at <= outage.to);
            let excused = said.is_some_and(|word| {
                word.down || history.awake_after(word.at, WINDOW + QUEUED) > outage.to
            });
            if history.had_time_to_notice(outage, outage.to) && !excused {
                self.broken(6, outage.to, "a long outage was never announced");
            }
            for word in of_the_whole.iter().filter(|word| !word.down && outage.holds(word.at)) {
                if history.had_time_to_notice(outage, word.at) {
                    self.broken(6, word.at, "a recovery was announced in the midst of an outage");
                }
            }
            let of_this = |word: &&Word| {
                let lasted = mamori::clock::between(
                    word.incident.started_at,
                    word.incident.announced_at.unwrap_or_default(),
                );
                word.down
                    && word.incident.relapses == 0
                    && outage.covers(Span::new(word.at, word.at).reaching_back(lasted + QUEUED))
            };
            if let [first, .., last] = words.iter().filter(of_this).collect::<Vec<_>>()[..] {
                let excuse = history
                    .forgot_the_chat(Span::new(first.at, last.at))
                    .then_some(NoticeLostInKill);
                self.excuse(excuse, 6, last.at, "one outage raised two alerts");
            }
        }
    }

    /// An alert, a recovery, a quiet `window`, and so on, to end on a recovery.
    fn words_take_turns(&mut self, words: &[Word]) {
        let (mut last, mut down) = (None, false);
        for word in words {
            let since = Span::new(last.unwrap_or_default(), word.at);
            if word.down == down {
                let what = if down { "a second alert" } else { "a recovery with no alert" };
                self.excuse(
                    self.forgot_the_chat(since).then_some(NoticeLostInKill),
                    6,
                    word.at,
                    what,
                );
            } else if word.down
                && last.is_some()
                && since.length() + QUEUED < WINDOW
                && word.incident.failure.class != Class::Permanent
            {
                let restarted = self.restarts(since.reaching_back(QUEUED)).count() > 0;
                let what = "an alert came within `window` of a recovery";
                self.excuse(restarted.then_some(EarlyAlertAfterRestart), 6, word.at, what);
            }
            (last, down) = (Some(word.at), word.down);
        }
        if let Some(last) = last.filter(|_| down) {
            let excuse =
                self.forgot_the_chat(Span::new(last, self.end)).then_some(NoticeLostInKill);
            let stuck = self.chat_has(|topic| match topic {
                Topic::Detected { incident } | Topic::Escalated { incident } => {
                    incident.failure.class == Class::Permanent
                        && incident.endpoint.is_some()
                        && words.iter().all(|word| word.incident.endpoint == incident.endpoint)
                }
                _ => false,
            });
            let excuse = excuse.or(stuck.then_some(EndpointAwaitsCall));
            self.excuse(excuse, 6, self.end, "the recovery was never told");
        }
    }

    /// The alerts and recovery notices, each once.
    fn words(&mut self) -> Vec<Word<'a>> {
        let (history, mut seen, mut words) = (self.history, BTreeSet::new(), Vec::new());
        for (at, notice) in &history.chat {
            if !seen.insert(&notice.id) {
                let mut copies =
                    history.chat.iter().filter(|(then, it)| it.id == notice.id && then < at);
                let unrecorded = copies.any(|(then, _)| history.may_be_forgotten(*then));
                self.excuse(
                    unrecorded.then_some(NoticeRepeatedAfterKill),
                    6,
                    *at,
                    "a notice came twice",
                );
                continue;
            }
            match &notice.topic {
                Topic::Detected { incident } => words.push(Word { at: *at, down: true, incident }),
                Topic::Recovered { incident } => {
                    words.push(Word { at: *at, down: false, incident })
                }
                _ => {}
            }
        }
        words
    }
}

impl History {
    /// Whether a restart without the store lost track of what the chat has been told, or is owed.
    fn forgot_the_chat(&self, span: Span) -> bool {
        self.restarts(span).any(|down| {
            self.store_faltered(
                Span::new(down.from, down.to + seconds(1)).reaching_back(seconds(6)),
            )
        })
    }
}
