//! Outside text in a notice: no secret, no second line, and no mark that is ours alone.

use std::collections::BTreeSet;
use std::mem::take;

use super::service::ServiceNews;
use super::{Doing, Incident, JobNews, Notice, OrderNote, Reason, Shortage, Topic};
use crate::clip::clip;
use crate::secrets::redact;

/// The most characters of any one piece of outside text.
const LIMIT: usize = 300;

impl Notice {
    /// The same notice, fit to leave the daemon: each of its texts is one short line that holds no
    /// secret and cannot pass for another notice.
    pub fn cleaned(mut self) -> Self {
        self.machine.iter_mut().for_each(clean);
        self.topic.clean();
        self
    }
}

impl Topic {
    fn clean(&mut self) {
        match self {
            Topic::Detected { incident }
            | Topic::Escalated { incident }
            | Topic::Reminder { incident }
            | Topic::Recovered { incident } => incident.clean(),
            Topic::OrderUnknown { order, error, .. } | Topic::ExitFailed { order, error } => {
                order.clean();
                error.clean();
            }
            Topic::OrderSummary { broker, news, .. } => {
                clean(broker);
                news.iter_mut().for_each(Self::clean);
            }
            Topic::StillResting { order, resting } => {
                order.clean();
                clean(resting);
            }
            Topic::OrderResolved { order, .. }
            | Topic::OrderOwed { order, .. }
            | Topic::ExitNotFound { order }
            | Topic::ExitReplayed { order, .. }
            | Topic::ExitFollowed { order, .. }
            | Topic::PassedInDoubt { order }
            | Topic::OrderPlaced { order } => order.clean(),
            Topic::Service { service, news } => {
                service.iter_mut().for_each(clean);
                news.clean();
            }
            Topic::Unguarded { broker, service } => {
                service.iter_mut().chain([broker]).for_each(clean);
            }
            Topic::LimitReached { broker, shortage, .. } => {
                clean(broker);
                if let Shortage::RateLimit { allowance, busiest, .. } = shortage {
                    busiest.iter_mut().chain([allowance]).for_each(clean);
                }
            }
            Topic::Job { job, news, .. } => {
                clean(job);
                match news {
                    JobNews::Failed(reason) | JobNews::Unclaimed(reason) => clean(reason),
                    JobNews::NeedsUnmet(brokers) => brokers.iter_mut().for_each(clean),
                    JobNews::TimedOut(_)
                    | JobNews::Missed(_)
                    | JobNews::StillRunning
                    | JobNews::Recovered => {}
                }
            }
            Topic::DestinationDead { destination, error } => {
                [destination, error].into_iter().for_each(clean);
            }
            Topic::JournalDown { error: text }
            | Topic::ReloadRefused { error: text }
            | Topic::DestinationBack { destination: text }
            | Topic::DaemonSilent { daemon: text, .. }
            | Topic::DaemonBack { daemon: text, .. } => clean(text),
            Topic::JournalBack | Topic::Restarted { .. } | Topic::Skipped { .. } | Topic::Test => {}
        }
    }
}

impl ServiceNews {
    fn clean(&mut self) {
        match self {
            Self::Silent { held, .. } => {
                *held = take(held).into_iter().map(|(name, note)| (inert(&name), note)).collect();
                let notes = held.values_mut().flatten();
                let positions = notes.flat_map(|note| note.held.iter_mut().flatten());
                positions.for_each(|position| clean(&mut position.symbol));
            }
            Self::Refused { order, error, held_in, .. } => {
                order.clean();
                error.clean();
                held_in.iter_mut().for_each(clean);
            }
            Self::WentShort { broker, symbol, .. } => [broker, symbol].into_iter().for_each(clean),
            Self::Back { .. } | Self::Limited { .. } | Self::Burst { .. } => {}
        }
    }
}

impl Incident {
    /// Makes each of its texts [`inert`].
    pub fn clean(&mut self) {
        let failure = &mut self.failure;
        let optional = failure.host.iter_mut().chain(&mut failure.fallback);
        optional.chain(&mut self.endpoint).chain([&mut failure.error]).for_each(clean);
        if let Doing::EndpointPaused(endpoint) = &mut failure.doing {
            clean(endpoint);
        }
        if let Doing::FeedsDown { feeds, .. } = &mut failure.doing {
            *feeds = take(feeds).into_iter().map(|(name, sort)| (inert(&name), sort)).collect();
        }
        for names in [&mut self.brokers, &mut self.machines, &mut self.services.named] {
            *names = take(names).iter().map(|name| inert(name)).collect::<BTreeSet<_>>();
        }
        let positions = take(&mut self.positions).into_iter();
        self.positions = positions.map(|(broker, note)| (inert(&broker), note)).collect();
        for position in self.positions.values_mut().flat_map(|note| &mut note.held).flatten() {
            clean(&mut position.symbol);
        }
    }
}

impl OrderNote {
    fn clean(&mut self) {
        let optional = self.service.iter_mut().chain(&mut self.symbol).chain(&mut self.other_size);
        optional.chain(&mut self.targets).chain([&mut self.id, &mut self.broker]).for_each(clean);
        self.left_open.iter_mut().flatten().for_each(clean);
    }
}

impl Reason {
    fn clean(&mut self) {
        clean(&mut self.error);
        self.left_open.iter_mut().for_each(clean);
        // A refusal prints every text that it holds.
        self.refusal.take_if(|refusal| refusal.to_string() != self.error);
    }
}

fn clean(text: &mut String) {
    *text = inert(text);
}

/// `text` as one short line, without secrets or our marks.
pub fn inert(text: &str) -> String {
    // Replaced rather than dropped, so that the halves of a secret or of the tag cannot meet.
    let line = redact(text).replace(is_unsafe, " ").replace("[API-RECOVERY]", "(API-RECOVERY)");
    clip(line.trim(), LIMIT, |_| 1).into_owned()
}

/// Our marks, line breaks, and the characters that reorder text.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '❌' | '✅' | '🚨' | '\u{061c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
