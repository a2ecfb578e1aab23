//! Many notices about orders, told as one.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Text, Wording, brief, clip};
use crate::notice::{OrderNote, Resolution, Topic};

/// Up to this many orders are each given in full. More are given by their symbols.
const FEW: usize = 8;
/// The most characters of a list, unless it names positions that are still open.
const LIST_LIMIT: usize = 300;

/// The orders that would each have had a notice with this title.
struct Group<'a> {
    title: String,
    leaves_open: bool,
    news: Vec<&'a Topic>,
}

impl Wording {
    pub(super) fn order_summary(
        &self,
        broker: &str,
        news: &[Topic],
        omitted: u32,
        at: Timestamp,
    ) -> Text {
        let broker = brief(broker);
        let orders: Vec<_> = news.iter().filter(|it| it.order().is_some()).cloned().collect();
        let mut text = self.summary_of_orders(&broker, &orders, omitted);
        if omitted == 0 && !orders.iter().any(Topic::is_urgent) && orders.len() < news.len() {
            // The orders' "nothing to do" must not speak for the rest.
            text.lines = self.group_lines(&orders, orders.len() <= FEW);
            text.title = if news.iter().any(Topic::is_urgent) {
                say!(
                    self,
                    "🚨 Bots need a look after trouble at {broker}",
                    "🚨 {broker} の障害の間に、確認が必要になったボットがあります",
                )
            } else {
                say!(
                    self,
                    "ℹ️ News of jobs and bots after trouble at {broker}",
                    "ℹ️ {broker} の障害の間のジョブとボットの状況",
                )
            };
        }
        text.lines.extend(self.bystander_lines(news, at));
        text
    }

    fn summary_of_orders(&self, broker: &str, news: &[Topic], omitted: u32) -> Text {
        let orders: Vec<_> = news.iter().filter_map(Topic::order).collect();
        let leaves_open = news.iter().any(Topic::leaves_position_open);
        let is_urgent = omitted > 0 || news.iter().any(Topic::is_urgent);
        let was_missing = news.iter().any(|it| it.ends_a_told_search() && !it.is_overtaken());
        let title = if leaves_open {
            say!(
                self,
                "🚨 More exits in trouble at {broker}: positions may still be open",
                "🚨 {broker} の決済注文の続報（ポジションが残っているおそれ）",
            )
        } else if is_urgent {
            say!(
                self,
                "🚨 More orders at {broker} need a look",
                "🚨 {broker} で確認が必要な注文の続報",
            )
        } else if was_missing {
            say!(
                self,
                "ℹ️ Exits that were missing at {broker} have not turned up",
                "ℹ️ {broker} で見つからなかった決済注文の続報",
            )
        } else {
            say!(
                self,
                "ℹ️ Orders at {broker} are settled",
                "ℹ️ {broker} の注文の結果が確定しました"
            )
        };

        let mut lines = self.group_lines(news, orders.len() <= FEW);
        if omitted > 0 {
            lines.push(say!(
                self,
                "{omitted} more did not fit here. The status page lists them.",
                "ほかに {omitted}件あります。ステータスページで確認できます。",
            ));
        }
        // A stop that did not go through mamori has no id, and no bot sent it.
        let sent = orders.iter().filter(|order| !order.id.is_empty() || order.service.is_some());
        let services: BTreeSet<_> =
            sent.map(|order| self.sender(order.service.as_deref())).collect();
        let services = self.list(&services);
        let services = brief(&services);
        if !services.is_empty() {
            lines.push(say!(self, "Sent by: {services}", "送信元: {services}"));
        }
        if let Some(error) = news.iter().rev().find_map(Topic::reason) {
            let error = self.reason(error);
            lines.push(say!(self, "Latest error: {error}", "直近のエラー: {error}"));
        }
        lines.push(if leaves_open {
            self.action(say!(
                self,
                "check these positions and their orders in the broker's own app now. Close by hand what is still open and has no exit working, and see that no bot closes it again.",
                "至急、証券会社のアプリでポジションと注文を確認し、決済注文が入っていないポジションは手動で決済してください。その後、ボットが重ねて決済しないよう注意してください。",
            ))
        } else if is_urgent {
            self.action(say!(
                self,
                "check these orders and your positions in the broker's own app. The status page has each one's details.",
                "証券会社のアプリで注文とポジションを確認してください。各注文の詳細はステータスページにあります。",
            ))
        } else if was_missing {
            self.action(say!(
                self,
                "nothing more, if you have seen to the positions that earlier notices named.",
                "これまでに通知したポジションに対応済みであれば、ありません。",
            ))
        } else {
            self.no_action()
        });
        if news.iter().any(may_be_doubled) {
            lines.push(say!(
                self,
                "Where an order was doubled, cancel one of the two or undo its fill.",
                "二重になった注文は、片方を取り消すか反対売買してください。",
            ));
        }
        Text { title, lines }
    }

    /// One line for each kind of news, the gravest first.
    fn group_lines(&self, news: &[Topic], in_full: bool) -> Vec<String> {
        let mut named_as_open = BTreeSet::new();
        let mut lines = Vec::new();
        for Group { title, leaves_open, news } in self.groups(news) {
            let mut names = BTreeSet::new();
            for topic in news {
                match topic.order().map(OrderNote::symbols_left_open).unwrap_or_default() {
                    [] => names.extend(self.name_order(topic, in_full)),
                    symbols => names.extend(symbols.iter().map(|it| brief(it).into_owned())),
                }
            }
            // Each open position is named once, so that all of them fit in a message.
            names.retain(|name| !leaves_open || named_as_open.insert(name.clone()));
            if names.is_empty() {
                continue;
            }
            let count = names.len();
            let names = Vec::from_iter(names).join(if in_full { "; " } else { ", " });
            let names = clip(&names, if leaves_open { usize::MAX } else { LIST_LIMIT }, |_| 1);
            lines.push(say!(self, "• {title} ({count}):", "• {title} {count}件:"));
            lines.push(format!("  {names}"));
        }
        lines
    }

    fn name_order(&self, topic: &Topic, in_full: bool) -> Option<String> {
        let order = topic.order()?;
        let name = order.symbol.as_deref().filter(|_| !in_full).map(|it| brief(it).into_owned());
        let name = name.unwrap_or_else(|| self.order_terms(order));
        let Topic::StillResting { resting, .. } = topic else { return Some(name) };
        Some(say!(
            self,
            "{name} (cancel order {resting})",
            "{name}（注文 {resting} を取り消してください）"
        ))
    }

    fn groups<'a>(&self, news: &'a [Topic]) -> Vec<Group<'a>> {
        let mut news: Vec<_> = news.iter().collect();
        news.sort_by_key(|topic| (!topic.leaves_position_open(), !topic.is_urgent()));
        let mut groups = Vec::<Group>::new();
        for topic in news {
            let title = self.topic(topic, Timestamp::UNIX_EPOCH).title;
            let title = title.split_once(' ').map_or(&*title, |(_mark, words)| words).to_owned();
            match groups.iter_mut().find(|group| group.title == title) {
                Some(group) => group.news.push(topic),
                None => groups.push(Group {
                    title,
                    leaves_open: topic.leaves_position_open(),
                    news: vec![topic],
                }),
            }
        }
        groups
    }
}

fn may_be_doubled(topic: &Topic) -> bool {
    use Resolution::{Doubled, FoundAfterLapse};
    matches!(topic, Topic::OrderResolved { resolution: Doubled | FoundAfterLapse, .. })
}
