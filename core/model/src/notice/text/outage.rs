//! The notices of an outage.

use std::time::Duration;

use jiff::Timestamp;

use super::{Text, Wording, brief, clip};
use crate::notice::{Doing, Failure, Incident, Services, Trades};
use crate::time::between;
use crate::{Cause, Class};

/// The most characters of services' names, so that they never crowd out what to do.
const NAMES_LIMIT: usize = 400;

impl Wording {
    pub(super) fn detected(&self, incident: &Incident) -> Text {
        let brokers = self.subject(incident);
        let title = if incident.offline {
            say!(
                self,
                "❌ [API-RECOVERY] This machine seems to be offline: cannot reach {brokers}",
                "❌ [API-RECOVERY] このマシンがオフラインの可能性: {brokers} に接続できません",
            )
        } else if let Some(title) = self.feed_detected(incident) {
            title
        } else {
            say!(
                self,
                "❌ [API-RECOVERY] API failure detected: {brokers}",
                "❌ [API-RECOVERY] API障害を検知: {brokers}",
            )
        };
        self.ongoing(title, incident)
    }

    pub(super) fn escalated(&self, incident: &Incident) -> Text {
        let brokers = self.subject(incident);
        let title = say!(
            self,
            "🚨 The outage of {brokers} now needs you",
            "🚨 {brokers} の障害に対応が必要になりました",
        );
        self.ongoing(title, incident)
    }

    pub(super) fn reminder(&self, incident: &Incident, now: Timestamp) -> Text {
        let brokers = self.subject(incident);
        let lasted = self.duration(between(incident.started_at, now));
        let title = say!(
            self,
            "⏳ Still failing after {lasted}: {brokers}",
            "⏳ 障害が継続中（{lasted}経過）: {brokers}",
        );
        self.ongoing(title, incident)
    }

    pub(super) fn recovered(&self, incident: &Incident, now: Timestamp) -> Text {
        let (brokers, end) = (self.subject(incident), incident.ended_at.unwrap_or(now));
        let title = if incident.offline {
            say!(
                self,
                "✅ Recovered: this machine can reach {brokers} again",
                "✅ 復旧: {brokers} への接続が回復しました",
            )
        } else if let Some(title) = self.feed_recovered(incident) {
            title
        } else {
            say!(self, "✅ API recovered: {brokers}", "✅ API障害から復旧: {brokers}")
        };
        let (from, to) = (self.time(incident.started_at), self.time(end));
        let lasted = self.duration(between(incident.started_at, end));
        let mut lines = vec![say!(
            self,
            "From {from} to {to} ({lasted})",
            "障害期間: {from} 〜 {to}（{lasted}）"
        )];
        lines.extend(self.machines(incident));
        lines.extend(self.relapses(incident));
        lines.push(self.services(&incident.services));
        if !incident.failure.plain_api || incident.trades != Trades::default() {
            lines.push(self.trades(incident.trades));
        }
        if let Some(last) = self.after_feed_outage(incident) {
            lines.extend(last.into_iter().chain([self.incident_id(incident)]));
            return Text { title, lines };
        }
        if incident.untested {
            lines.push(say!(
                self,
                "The broker answers mamori's own checks again, but what failed has not been tried since.",
                "mamori の接続確認には応答していますが、失敗していた操作はまだ再実行されていません。",
            ));
        }
        lines.push(if incident.trades.exits_failed > 0 || incident.trades.orders_unknown > 0 {
            self.action(say!(
                self,
                "check your positions and stops in the broker's own app: mamori does not send failed orders later. The status page shows any that are still unknown.",
                "失敗した注文が後から送信されることはありません。証券会社のアプリでポジションと逆指値を確認してください。結果不明のままの注文はステータスページに表示されます。",
            ))
        } else {
            self.no_action()
        });
        lines.push(self.incident_id(incident));
        Text { title, lines }
    }

    fn ongoing(&self, title: String, incident: &Incident) -> Text {
        let failure = &incident.failure;
        let (since, outlook) = (self.time(incident.started_at), self.outlook(failure.class));
        let mut lines = vec![
            self.services(&incident.services),
            say!(self, "First seen: {since}", "初回検知: {since}"),
            self.error(&self.failure(failure)),
        ];
        lines.extend(self.machines(incident));
        lines.extend(
            failure
                .host
                .as_deref()
                .map(brief)
                .map(|host| say!(self, "Host: {host}", "ホスト: {host}")),
        );
        lines.push(say!(self, "Outlook: {outlook}", "見通し: {outlook}"));
        if incident.overran {
            lines.push(say!(
                self,
                "It has outlasted its maintenance window.",
                "メンテナンスの予定時間を過ぎても続いています。",
            ));
        }
        lines.extend(self.relapses(incident));
        let doing = match &failure.doing {
            Doing::CircuitOpen if failure.plain_api => self.plain_api_circuit_open(),
            Doing::EndpointPaused(path) if failure.plain_api => self.plain_api_path_failing(path),
            Doing::CircuitOpen | Doing::EntriesPaused if stops_exits(failure) => say!(
                self,
                "new entries are paused, and exits will fail too until this is fixed",
                "新規注文を停止中。解消するまで決済注文も通りません",
            ),
            Doing::Watching if failure.cause == Cause::Timeout && !failure.plain_api => say!(
                self,
                "calls go unanswered; orders are still sent, but may not get through",
                "応答のない呼び出しがあります（注文は送信しますが、届かないおそれがあります）",
            ),
            doing => self.doing(doing),
        };
        lines.push(say!(self, "Now: {doing}", "現在の動作: {doing}"));
        lines.extend(failure.fallback.as_deref().map(brief).map(|source| {
            say!(self, "Fallback: quotes come from {source}", "代替: 価格は {source} から取得中")
        }));
        if incident.trades != Trades::default() {
            lines.push(self.trades(incident.trades));
        }
        lines.extend(incident.exits_waiting.map(|count| {
            say!(
                self,
                "Exits with no answer yet: {count}. Their positions may still be open.",
                "応答待ちの決済注文: {count}件（ポジションが残っているおそれ）",
            )
        }));
        lines.extend(self.position_lines(incident));
        lines.extend([self.action(self.advice(incident)), self.incident_id(incident)]);
        Text { title, lines }
    }

    /// The brokers, and the endpoint if it is one alone.
    fn subject(&self, incident: &Incident) -> String {
        if let Some(feeds) = self.feed_subject(incident) {
            return feeds;
        }
        let brokers = brief(&self.list(&incident.brokers)).into_owned();
        match incident.endpoint.as_deref().map(brief) {
            Some(endpoint) => say!(self, "{brokers} ({endpoint})", "{brokers}（{endpoint}）"),
            None => brokers,
        }
    }

    fn machines(&self, incident: &Incident) -> Option<String> {
        let machines = self.list(&incident.machines);
        let machines = brief(&machines);
        (!machines.is_empty()).then(|| say!(self, "Seen from: {machines}", "検知元: {machines}"))
    }

    fn services(&self, services: &Services) -> String {
        let (n, of) = (services.affected(), services.known);
        let unnamed = services.unnamed.then(|| say!(self, "unnamed callers", "名前なし"));
        let names = self.list(services.named.iter().chain(&unnamed));
        match &*clip(&names, NAMES_LIMIT, |_| 1) {
            "" => say!(self, "Services affected: {n}/{of}", "影響サービス: {n}/{of}"),
            names => say!(
                self,
                "Services affected: {n}/{of} ({names})",
                "影響サービス: {n}/{of}（{names}）"
            ),
        }
    }

    fn trades(&self, trades: Trades) -> String {
        let Trades { entries_refused: refused, exits_failed: failed, orders_unknown: lost } =
            trades;
        if trades == Trades::default() {
            return say!(self, "Trades affected: none", "取引への影響: なし");
        }
        say!(
            self,
            "Trades affected: entries refused {refused}, failed tries to exit {failed}, orders unknown {lost}",
            "取引への影響: 新規注文の拒否 {refused}件、決済の失敗 のべ{failed}回、結果不明の注文 {lost}件",
        )
    }

    fn relapses(&self, incident: &Incident) -> Option<String> {
        let count = incident.relapses;
        let down = self.duration(Duration::from_secs(incident.down_seconds));
        (count > 0).then(|| {
            say!(
                self,
                "Relapses: {count} (down for {down} in all)",
                "再発: {count}回（停止時間の合計 {down}）"
            )
        })
    }

    fn incident_id(&self, Incident { id, .. }: &Incident) -> String {
        say!(self, "Incident: {id}", "障害ID: {id}")
    }

    fn outlook(&self, class: Class) -> String {
        match class {
            Class::Rejection | Class::Unclassified => say!(self, "not known", "不明"),
            Class::Transient => say!(self, "usually passes soon", "通常はすぐに復旧します"),
            Class::SemiPersistent => say!(self, "may last a while", "長引く場合があります"),
            Class::Permanent => say!(self, "will not pass by itself", "自然には復旧しません"),
        }
    }

    fn doing(&self, doing: &Doing) -> String {
        match doing {
            Doing::Retrying { attempt, of } => {
                say!(self, "retrying {attempt}/{of}", "リトライ中 {attempt}/{of}")
            }
            Doing::Watching => {
                say!(
                    self,
                    "some calls fail; orders are still sent",
                    "一部の呼び出しが失敗中（注文は送信します）"
                )
            }
            Doing::CircuitOpen => say!(
                self,
                "new entries are paused; exits are still tried, but may fail",
                "新規注文を停止中（決済注文は送信しますが、失敗するおそれがあります）",
            ),
            Doing::EntriesPaused => say!(
                self,
                "new entries are paused; exits are still sent",
                "新規注文を停止中（決済注文は送信します）",
            ),
            Doing::EndpointPaused(endpoint) => say!(
                self,
                "calls to {endpoint} are paused; the rest still pass",
                "{endpoint} の呼び出しを停止中（ほかの呼び出しは継続）",
            ),
            Doing::FeedsDown { observing, .. } => self.feeds_down(*observing),
            Doing::Observing => say!(
                self,
                "observing only; nothing is retried or paused",
                "監視のみ（リトライも停止も行いません）",
            ),
        }
    }
}

/// Whether no order can get through, so that it is no comfort that exits are still sent.
fn stops_exits(failure: &Failure) -> bool {
    use Cause::{BadCredentials, LoggedOut, Offline, Suspended, Unreachable};
    match failure.cause {
        Offline | LoggedOut | BadCredentials | Suspended => true,
        Unreachable => failure.is_local(),
        _ => false,
    }
}
