//! The part of a summary that tells of jobs and bots.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Wording, brief, clip};
use crate::notice::{JobNews, ServiceNews, Topic};

/// The most characters of a line, so that none crowds out the positions that are still open.
const LINE_LIMIT: usize = 600;

impl Wording {
    /// The lines for each sort of news in `news` that is of no order. Good news comes last.
    pub(super) fn bystander_lines(&self, news: &[Topic], at: Timestamp) -> Vec<String> {
        let mut groups = BTreeMap::<_, (BTreeSet<String>, &Topic)>::new();
        for topic in news {
            let Some((label, name)) = self.label_and_name(topic) else { continue };
            let key = (topic.is_all_clear(), !topic.is_urgent(), label);
            let (names, latest) = groups.entry(key).or_insert((BTreeSet::new(), topic));
            names.insert(name);
            *latest = topic;
        }
        let mut lines = Vec::new();
        for ((.., label), (names, latest)) in groups {
            let (count, names) = (names.len(), self.list(&names));
            lines.push(say!(self, "• {label} ({count}): {names}", "• {label} {count}件: {names}"));
            let mut details = self.topic(latest, at).lines;
            // How long a bot was silent is counted to the time of its own notice, which is gone.
            if latest.is_all_clear() {
                details.drain(..details.len().saturating_sub(1));
            } else if let Some((_, name)) = self.label_and_name(latest).filter(|_| count > 1) {
                lines.push(say!(self, "  The latest, {name}:", "  直近（{name}）:"));
            }
            lines.extend(details.into_iter().map(|line| format!("  {line}")));
        }
        lines.iter().map(|line| clip(line, LINE_LIMIT, |_| 1).into_owned()).collect()
    }

    fn label_and_name(&self, topic: &Topic) -> Option<(String, String)> {
        match topic {
            Topic::Job { job, news, .. } => Some((self.job_label(news), brief(job).into_owned())),
            Topic::Service { service, news } => {
                let name = self.sender(service.as_deref());
                let name = match news {
                    ServiceNews::WentShort { symbol, .. } => format!("{name} ({})", brief(symbol)),
                    _ => name,
                };
                Some((self.bot_label(news), name))
            }
            _ => None,
        }
    }

    fn job_label(&self, news: &JobNews) -> String {
        match news {
            JobNews::Failed(_) => say!(self, "Jobs that failed", "失敗したジョブ"),
            JobNews::TimedOut(_) => say!(self, "Jobs that timed out", "タイムアウトしたジョブ"),
            JobNews::Recovered => say!(self, "Jobs that work again", "正常に戻ったジョブ"),
            JobNews::Missed(_)
            | JobNews::StillRunning
            | JobNews::NeedsUnmet(_)
            | JobNews::Unclaimed(_) => {
                say!(self, "Jobs that did not run", "実行されなかったジョブ")
            }
        }
    }

    fn bot_label(&self, news: &ServiceNews) -> String {
        match news {
            ServiceNews::Silent { .. } => {
                say!(self, "Bots that have gone silent", "通信が途絶えたボット")
            }
            ServiceNews::Back { .. } => say!(self, "Bots that are back", "復帰したボット"),
            ServiceNews::Limited { .. } => {
                say!(self, "Bots at your limit on new orders", "新規注文の上限に達したボット")
            }
            ServiceNews::Burst { .. } => {
                say!(self, "Bots with far more new orders than usual", "新規注文が急増したボット")
            }
            ServiceNews::Refused { .. } => {
                say!(self, "Bots whose orders are rejected", "注文が拒否されているボット")
            }
            ServiceNews::WentShort { .. } => {
                say!(
                    self,
                    "Bots that sold twice and went short",
                    "重ねて売り、売り建てになったボット"
                )
            }
        }
    }
}
