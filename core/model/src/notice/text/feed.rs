//! The words that differ when it is a feed that has failed, and not the broker's calls.

use std::collections::BTreeMap;

use super::{Wording, brief};
use crate::Cause;
use crate::notice::{Doing, Incident};
use crate::stream::Carries;

type Feeds = BTreeMap<String, Carries>;

impl Wording {
    /// What feeds of these sorts bring a bot, such as `live prices`.
    pub fn feed_contents(&self, sorts: &[Carries]) -> String {
        let name = |sort| match sort {
            Carries::Prices => say!(self, "live prices", "リアルタイム価格"),
            Carries::Orders => say!(self, "order updates", "注文・約定の通知"),
            Carries::News => say!(self, "news", "ニュース"),
        };
        let all = [Carries::Prices, Carries::Orders, Carries::News].into_iter();
        let names: Vec<_> = all.filter(|sort| sorts.contains(sort)).map(name).collect();
        names.join(&say!(self, " or ", "と"))
    }

    pub(super) fn feed_detected(&self, incident: &Incident) -> Option<String> {
        let contents = self.contents_of(feeds_of(incident)?);
        let subject = self.feed_subject(incident)?;
        Some(say!(
            self,
            "❌ [API-RECOVERY] Your bots get no {contents} from {subject}",
            "❌ [API-RECOVERY] {contents}の配信が停止: {subject}",
        ))
    }

    /// It names no feed, since those of one incident come back one by one.
    pub(super) fn feed_recovered(&self, incident: &Incident) -> Option<String> {
        feeds_of(incident)?;
        let broker = self.list(&incident.brokers);
        let broker = brief(&broker);
        Some(match incident.untested {
            false => say!(self, "✅ Feed recovered: {broker}", "✅ 配信が復旧: {broker}"),
            true => {
                say!(self, "✅ Feed alert ended: {broker}", "✅ 配信の障害通知を終了: {broker}")
            }
        })
    }

    /// The last lines of a recovery notice. A bot that was cut off may not come back by itself.
    pub(super) fn after_feed_outage(&self, incident: &Incident) -> Option<Vec<String>> {
        let carries_orders = feeds_of(incident)?.values().any(|&sort| sort == Carries::Orders);
        let untested = say!(
            self,
            "The feed may not work yet: its bots stopped asking for it, or mamori was restarted.",
            "配信が復旧したかは未確認です。ボットが接続を求めなくなったか、mamori が再起動しました。",
        );
        let missed = say!(
            self,
            "The bots were not told of fills while they were cut off.",
            "切断中の約定は、ボットに通知されていません。",
        );
        let action = self.action(say!(
            self,
            "check that each bot has connected again, and restart any that has not. Entries are no longer paused for this.",
            "各ボットが再接続したか確認し、していなければ再起動してください。この件による新規注文の停止は解除されました。",
        ));
        let facts = [incident.untested.then_some(untested), carries_orders.then_some(missed)];
        Some(facts.into_iter().flatten().chain([action]).collect())
    }

    /// The broker and its feeds.
    pub(super) fn feed_subject(&self, incident: &Incident) -> Option<String> {
        let (broker, feeds) = (self.list(&incident.brokers), self.list(feeds_of(incident)?.keys()));
        let (broker, feeds) = (brief(&broker), brief(&feeds));
        Some(say!(self, "{broker} ({feeds})", "{broker}（{feeds}）"))
    }

    pub(super) fn feeds_down(&self, observing: bool) -> String {
        match observing {
            false => say!(
                self,
                "reconnecting. New entries are paused for the bots that listen to it; exits are still sent, and other bots trade on",
                "再接続中。この配信を受信するボットの新規注文を停止中（決済注文と、ほかのボットの注文は送信します）",
            ),
            true => say!(
                self,
                "reconnecting. Observing only, so no entry is paused",
                "再接続中（監視のみのため、新規注文は止めません）",
            ),
        }
    }

    /// A broker turns a feed's link away for a limit when some other program holds it, and rejects
    /// a subscription to prices when the account has no right to them.
    pub(super) fn feed_remedy(&self, incident: &Incident) -> Option<String> {
        let has_orders = feeds_of(incident)?.values().any(|&carries| carries == Carries::Orders);
        match incident.failure.cause {
            Cause::RateLimited => Some(say!(
                self,
                "if it lasts, look for a program that connects straight to this feed with the same key. Stop it, or point it at mamori.",
                "続く場合は、同じキーでこの配信に直接接続しているプログラムがないか確認し、停止するか mamori 経由に変更してください。",
            )),
            Cause::Rejected if !has_orders => Some(say!(
                self,
                "check in the broker's app that the account has quote rights for this market, and that no other device has taken them over. The feed then resumes by itself.",
                "証券会社のアプリで、この市場の相場情報の利用権限があるか、別の端末に権限が移っていないかを確認してください。権限が戻ると配信は自動で再開します。",
            )),
            _ => None,
        }
    }

    pub(super) fn feed_hazard(&self, feed: &str, carries: Carries) -> String {
        let (feed, contents) = (brief(feed), self.feed_contents(&[carries]));
        say!(
            self,
            "this bot gets no {contents}, since the {feed} feed has failed",
            "このボットが受信する{contents}の配信（{feed}）が止まっています",
        )
    }

    fn contents_of(&self, feeds: &Feeds) -> String {
        self.feed_contents(&Vec::from_iter(feeds.values().copied()))
    }
}

fn feeds_of(incident: &Incident) -> Option<&Feeds> {
    match &incident.failure.doing {
        Doing::FeedsDown { feeds, .. } => Some(feeds),
        _ => None,
    }
}
