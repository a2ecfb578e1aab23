//! The words of every notice, with English and Japanese side by side so that neither drifts.

/// Formats the English or the Japanese, as the [`Wording`] says.
macro_rules! say {
    ($wording:expr, $en:literal, $ja:literal $(,)?) => {
        match $wording.language {
            $crate::notice::Language::En => format!($en),
            $crate::notice::Language::Ja => format!($ja),
        }
    };
}

mod advice;
mod bystanders;
mod errors;
mod exit;
mod feed;
mod fit;
mod followed;
mod limit;
mod order;
mod outage;
mod overtaken;
mod plain_api;
mod positions;
mod reason;
mod routine;
mod service;
mod summary;
mod terms;

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use self::fit::Text;
use super::{Language, Notice, NoticeContext, Topic};
use crate::clip::clip;

/// Puts notices into words, in one language and one time zone.
#[derive(Clone, Debug)]
pub struct Wording {
    language: Language,
    timezone: TimeZone,
    public_url: Option<String>,
}

impl Wording {
    /// Words in this language, with times in this zone, and with no link.
    pub fn new(language: Language, timezone: TimeZone) -> Self {
        Self { language, timezone, public_url: None }
    }

    /// The language, zone and status page of `context`.
    pub fn of(context: &impl NoticeContext) -> Self {
        let public_url = context.public_url();
        Self { language: context.language(), timezone: context.timezone(), public_url }
    }

    /// The whole of a notice, [cleaned](Notice::cleaned).
    pub fn render(&self, notice: &Notice) -> Text {
        let mut text = self.render_without_link(notice);
        if let Some(link) = self.link(&notice.topic) {
            text.lines.push(format!("{}: {link}", self.link_label()));
        }
        text
    }

    /// The part of the status page where a person deals with `topic`, if the page has an address.
    pub fn link(&self, topic: &Topic) -> Option<String> {
        let section = match topic {
            Topic::OrderUnknown { .. } | Topic::OrderOwed { .. } => "#unresolved",
            Topic::Job { .. } => "#jobs",
            _ => "",
        };
        Some(format!("{}/{section}", self.public_url.as_ref()?))
    }

    /// What to call the link.
    pub fn link_label(&self) -> String {
        say!(self, "Status page", "ステータスページ")
    }

    /// The same as [`Self::render`], for a notifier that shows the [link](Self::link) its own way.
    pub fn render_without_link(&self, notice: &Notice) -> Text {
        let Notice { id, at, repeats, machine, topic } = notice.clone().cleaned();
        let mut text = self.topic(&topic, at);
        if let Some(line) = topic.order().and_then(|order| self.left_open(order)) {
            text.lines.insert(text.lines.len().min(1), line);
        }
        if let Some(machine) = machine.as_deref().map(brief) {
            text.lines.insert(0, say!(self, "Machine: {machine}", "マシン: {machine}"));
        }
        if repeats > 0 {
            text.lines.push(say!(
                self,
                "Repeats since the last such notice: {repeats}",
                "前回の通知以降の同様の事象: {repeats}件",
            ));
        }
        // A retry can post twice, and a notice can arrive late: this line shows both.
        let at = self.time(at);
        text.lines.push(say!(self, "Notice {id}, raised {at}", "通知 {id}（{at} 発生）"));
        text
    }

    /// What a notice that was raised `at` says of its topic.
    fn topic(&self, topic: &Topic, at: Timestamp) -> Text {
        if let Some(text) = self.overtaken(topic) {
            return text;
        }
        match topic {
            Topic::Detected { incident } => self.detected(incident),
            Topic::Escalated { incident } => self.escalated(incident),
            Topic::Reminder { incident } => self.reminder(incident, at),
            Topic::Recovered { incident } => self.recovered(incident, at),
            Topic::OrderUnknown { order, error, holds_exits } => {
                self.order_unknown(order, error, *holds_exits)
            }
            Topic::OrderResolved { order, resolution } => self.order_resolved(order, *resolution),
            Topic::OrderOwed { order, until } => self.order_owed(order, *until),
            Topic::ExitNotFound { order } => self.exit_not_found(order),
            Topic::ExitReplayed { order, daily } => self.exit_replayed(order, *daily),
            Topic::StillResting { order, resting } => self.still_resting(order, resting),
            Topic::ExitFailed { order, error } => self.exit_failed(order, error),
            Topic::ExitFollowed { order, stop, state } => self.exit_followed(order, *stop, *state),
            Topic::PassedInDoubt { order } => self.passed_in_doubt(order),
            Topic::OrderSummary { broker, news, omitted } => {
                self.order_summary(broker, news, *omitted, at)
            }
            Topic::OrderPlaced { order } => self.order_placed(order),
            Topic::Service { service, news } => self.service_news(service.as_deref(), news, at),
            Topic::Unguarded { broker, service } => self.unguarded(broker, service.as_deref()),
            Topic::LimitReached { broker, shortage, plain_api: true } => {
                self.plain_api_limit_reached(broker, shortage)
            }
            Topic::LimitReached { broker, shortage, .. } => self.limit_reached(broker, shortage),
            Topic::JournalDown { error } => self.journal_down(error),
            Topic::JournalBack => self.journal_back(),
            Topic::Job { job, due, news } => self.job(job, *due, news),
            Topic::ReloadRefused { error } => self.reload_refused(error),
            Topic::Restarted { down_since } => self.restarted(*down_since, at),
            Topic::DaemonSilent { daemon, since } => self.daemon_silent(daemon, *since),
            Topic::DaemonBack { daemon, since } => self.daemon_back(daemon, *since, at),
            Topic::DestinationDead { destination, error } => self.dead(destination, error),
            Topic::DestinationBack { destination } => self.back(destination),
            Topic::Skipped { count, since } => self.skipped(*count, *since),
            Topic::Test => self.test(),
        }
    }

    /// The title alone, for a service that turned the whole notice down.
    pub fn abridge(&self, notice: &Notice) -> Text {
        let id = &notice.id;
        let line = say!(
            self,
            "The full text was refused. Look for notice {id} in the log of mamori.",
            "本文は送信を拒否されました。mamori のログで通知 {id} を確認してください。",
        );
        Text { lines: vec![line], ..self.render(notice) }
    }

    fn time(&self, time: Timestamp) -> String {
        time.to_zoned_datetime(self.timezone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
    }

    /// The two largest units of a duration, such as `2h 5m`.
    fn duration(&self, duration: Duration) -> String {
        let (units, gap) = match self.language {
            Language::En => (["d", "h", "m", "s"], " "),
            Language::Ja => (["日", "時間", "分", "秒"], ""),
        };
        let seconds = duration.as_secs();
        let amounts = [seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60];
        let first = amounts.iter().position(|&amount| amount > 0).unwrap_or(3);
        let parts = amounts.into_iter().zip(units).skip(first).take(2);
        let parts = parts.filter(|&(amount, _)| amount > 0 || seconds == 0);
        parts.map(|(amount, unit)| format!("{amount}{unit}")).collect::<Vec<_>>().join(gap)
    }

    fn list<'a>(&self, items: impl IntoIterator<Item = &'a String>) -> String {
        let items: Vec<_> = items.into_iter().map(String::as_str).collect();
        items.join(&say!(self, ", ", "、"))
    }

    fn error(&self, error: &str) -> String {
        say!(self, "Error: {error}", "エラー: {error}")
    }

    fn action(&self, action: String) -> String {
        say!(self, "What to do: {action}", "必要な対応: {action}")
    }

    fn no_action(&self) -> String {
        self.action(say!(self, "nothing.", "ありません。"))
    }
}

/// A label, kept short so that it never crowds out what to do.
fn brief(label: &str) -> Cow<'_, str> {
    clip(label, 80, |_| 1)
}
