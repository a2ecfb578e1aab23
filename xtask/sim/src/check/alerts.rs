//! Promise 6: one outage is one alert and one recovery notice.

use std::collections::BTreeSet;
use std::time::Duration;

use mamori::Class;
use mamori::notice::Topic;
use mamori_testkit::{Mishap, Target};

use super::Allowance::*;
use super::Court;
use super::evidence::seconds;
use super::safety::NOTICED_WITHIN;
use crate::history::{At, Blow, Span};

/// The least time from a recovery notice to the next alert.
const WINDOW: Duration = seconds(300);
/// How long a notice may queue behind others.
const QUEUED: Duration = seconds(10);

/// An alert or a recovery notice.
#[derive(Clone, Copy)]
struct Word {
    at: At,
    down: bool,
    needs_a_person: bool,
}

impl Court<'_> {
    pub(super) fn one_outage_is_one_alert(&mut self) {
        let (history, words) = (self.history, self.words());
        let mut last = Word { at: At::ZERO, down: false, needs_a_person: false };
        for &word in &words {
            let since = Span::new(last.at, word.at);
            // Without the store, a restart forgets what the chat was told, or has yet to be told.
            let forgotten = history.restarts(since).any(|down| {
                history.store_faltered(down.reaching_back(seconds(6)))
                    || history.store_faltered(Span::new(down.to, word.at))
            }) || history.may_be_forgotten(last.at);
            if word.down == last.down {
                let what = if word.down { "a second alert" } else { "a recovery with no alert" };
                self.excuse(forgotten.then_some(NoticeLostInKill), 6, word.at, what);
            }
            let hasty =
                word.down && !last.down && !last.at.is_zero() && since.length() + QUEUED < WINDOW;
            if hasty
                && !word.needs_a_person
                && history.restarts(since).count() == 0
                && !history.store_faltered(Span::new(last.at, last.at).reaching_back(QUEUED))
                && history.restarts(Span::new(last.at, last.at).reaching_back(QUEUED)).count() == 0
            {
                self.broken(6, word.at, "an alert came within `window` of a recovery");
            }
            last = word;
        }
        if last.down {
            let forgotten = history
                .restarts(Span::new(last.at, history.end))
                .any(|down| history.store_faltered(down.reaching_back(seconds(6))))
                || history.may_be_forgotten(last.at);
            self.excuse(
                forgotten.then_some(NoticeLostInKill),
                6,
                history.end,
                "the recovery was never told",
            );
        }

        let total = |blow: &Blow| matches!(blow, Blow::Outage(Target::Everything, mishap) if *mishap != Mishap::RateLimit);
        for outage in history.blows(total) {
            let said = words.iter().rfind(|word| word.at <= outage.to);
            let held_back = said.is_some_and(|word| word.at + WINDOW + QUEUED > outage.to);
            if history.had_time_to_notice(outage, outage.to)
                && !said.is_some_and(|word| word.down)
                && !held_back
            {
                self.broken(6, outage.to, "a long outage was never announced");
            }
            for word in words.iter().filter(|word| !word.down && outage.holds(word.at)) {
                if history.had_time_to_notice(outage, word.at)
                    && word.at > outage.from + NOTICED_WITHIN
                {
                    self.broken(6, word.at, "a recovery was announced in the midst of an outage");
                }
            }
        }
    }

    /// The alerts and recovery notices, each once.
    fn words(&mut self) -> Vec<Word> {
        let (history, mut seen, mut words) = (self.history, BTreeSet::new(), Vec::new());
        for (at, notice) in &history.chat {
            if !seen.insert(&notice.id) {
                let restarted = history.restarts(Span::new(At::ZERO, *at)).count() > 0;
                self.excuse(
                    restarted.then_some(NoticeRepeatedAfterKill),
                    6,
                    *at,
                    "a notice came twice",
                );
                continue;
            }
            let (down, incident) = match &notice.topic {
                Topic::Detected { incident } => (true, incident),
                Topic::Recovered { incident } => (false, incident),
                _ => continue,
            };
            words.push(Word {
                at: *at,
                down,
                needs_a_person: incident.failure.class == Class::Permanent,
            });
        }
        words
    }
}
