//! The news that goes out together.

use mamori_core::notice::{Kind, Notice, NoticeContext, Topic};

/// A message that is due.
pub(crate) struct Message {
    /// The brokers that had news.
    pub brokers: Vec<String>,
    pub news: Vec<Notice>,
    pub omitted: u32,
}

impl Message {
    /// Its one notice, or a summary of them all.
    pub fn into_notice(self, context: &impl NoticeContext) -> Notice {
        let notices = match <[Notice; 1]>::try_from(self.news) {
            Ok([notice]) => return notice,
            Err(notices) => notices,
        };
        let machine = notices.first().and_then(|first| first.machine.clone());
        let machine =
            machine.filter(|one| notices.iter().all(|it| it.machine.as_ref() == Some(one)));
        let broker = self.brokers.join(", ");
        let news = notices.into_iter().map(|notice| notice.topic).collect();
        let topic = Topic::OrderSummary { broker, news, omitted: self.omitted };
        Notice { machine, ..Notice::new(topic, context) }
    }

    /// The news of jobs apart from the rest, for daemons that send one kind each.
    pub fn split_by_kind(self) -> impl Iterator<Item = Self> {
        let (jobs, rest) = self.news.into_iter().partition(|it| it.topic.kind() == Kind::Jobs);
        let jobs = Self { brokers: self.brokers.clone(), news: jobs, omitted: 0 };
        [Self { news: rest, ..self }, jobs].into_iter().filter(|part| !part.news.is_empty())
    }
}
