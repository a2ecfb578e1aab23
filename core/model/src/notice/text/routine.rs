//! The notices about jobs, the daemon and the destinations.

use jiff::Timestamp;

use super::{Text, Wording};
use crate::notice::JobNews;
use crate::time::between;

impl Wording {
    pub(super) fn job(&self, job: &str, due: Timestamp, news: &JobNews) -> Text {
        let skipped = || say!(self, "ℹ️ Job skipped: {job}", "ℹ️ ジョブをスキップしました: {job}");
        let read_log = || {
            self.action(say!(
                self,
                "read its output on the status page (or `mamori jobs logs {job}`). If it trades, check that it left no position without a stop.",
                "ステータスページ（または `mamori jobs logs {job}`）で出力を確認してください。売買するジョブなら、逆指値のないポジションが残っていないかも確認してください。",
            ))
        };
        let run_by_hand = || {
            self.action(say!(
                self,
                "if it was to close positions, close them in the broker's own app. If the run is still wanted, start it with `mamori jobs run {job}`.",
                "決済するジョブだった場合は、証券会社のアプリで決済してください。実行し直す場合は `mamori jobs run {job}` を使います。",
            ))
        };
        let (title, why, action) = match news {
            JobNews::Failed(reason) => (
                say!(self, "ℹ️ Job failed: {job}", "ℹ️ ジョブが失敗しました: {job}"),
                self.error(&self.own_error(reason)),
                read_log(),
            ),
            JobNews::TimedOut(limit) => {
                let limit = self.duration(*limit);
                (
                    say!(self, "ℹ️ Job timed out: {job}", "ℹ️ ジョブがタイムアウトしました: {job}"),
                    say!(self, "It was killed after {limit}.", "{limit}で強制終了しました。"),
                    read_log(),
                )
            }
            JobNews::Missed(runs) => (
                say!(
                    self,
                    "ℹ️ Job missed: {job}",
                    "ℹ️ ジョブを予定どおり実行できませんでした: {job}"
                ),
                say!(
                    self,
                    "mamori was down or the machine was asleep, and it is too late now. Runs missed: {runs}",
                    "mamori の停止かマシンのスリープで、実行できる時間を過ぎました。実行されなかった回数: {runs}回",
                ),
                run_by_hand(),
            ),
            JobNews::StillRunning => (
                skipped(),
                say!(self, "Its last run was still going.", "前回の実行がまだ終わっていません。"),
                read_log(),
            ),
            JobNews::NeedsUnmet(brokers) => {
                let brokers = self.list(brokers);
                let why = say!(
                    self,
                    "It needs {brokers}, which did not work in time.",
                    "実行に必要な {brokers} が時間内に復旧しませんでした。",
                );
                (skipped(), why, run_by_hand())
            }
            JobNews::Unclaimed(reason) => {
                let reason = self.own_error(reason);
                let why = say!(
                    self,
                    "The shared database could not say which machine should run it: {reason}",
                    "共有データベースで実行するマシンを決められませんでした: {reason}",
                );
                (skipped(), why, run_by_hand())
            }
            JobNews::Recovered => (
                say!(self, "ℹ️ Job recovered: {job}", "ℹ️ ジョブが正常に戻りました: {job}"),
                say!(self, "Its latest run succeeded.", "直近の実行は成功しました。"),
                self.no_action(),
            ),
        };
        let due = self.time(due);
        Text { title, lines: vec![say!(self, "Due: {due}", "予定時刻: {due}"), why, action] }
    }

    pub(super) fn restarted(&self, down_since: Timestamp, now: Timestamp) -> Text {
        let title = say!(
            self,
            "ℹ️ mamori restarted after a crash",
            "ℹ️ mamori が異常終了し、再起動しました"
        );
        let (since, down) = (self.time(down_since), self.duration(between(down_since, now)));
        let downtime = say!(
            self,
            "Down for up to {down}: it was last known to be running at {since}.",
            "停止時間: 最大{down}（最後の稼働確認は {since}）",
        );
        let action = self.action(say!(
            self,
            "check your positions, and any unknown orders, on the status page. The log may show the cause.",
            "ステータスページでポジションと結果不明の注文を確認してください。原因はログに残っている場合があります。",
        ));
        let harm = say!(
            self,
            "While it was down no order went through it, not even an exit.",
            "停止中は、決済を含むすべての注文が通りませんでした。",
        );
        Text { title, lines: vec![downtime, harm, action] }
    }

    pub(super) fn reload_refused(&self, error: &str) -> Text {
        let title = say!(
            self,
            "⚠️ mamori refused the new config",
            "⚠️ mamori は新しい設定を反映できませんでした"
        );
        let action = self.action(say!(
            self,
            "correct it, and run `mamori reload`. Until then, trading goes on under the old config.",
            "設定を修正し、`mamori reload` を実行してください。それまでは以前の設定のまま取引を続けます。",
        ));
        Text { title, lines: vec![self.error(error), action] }
    }

    pub(super) fn daemon_silent(&self, daemon: &str, since: Timestamp) -> Text {
        let title = say!(
            self,
            "🚨 mamori on {daemon} has gone silent",
            "🚨 {daemon} の mamori から応答がありません",
        );
        let since = self.time(since);
        let heard = say!(
            self,
            "Last heard at {since}. It is down, asleep, or cut off from the database.",
            "最後の応答は {since} です。停止、スリープ、またはデータベースとの通信断が考えられます。",
        );
        let action = self.action(say!(
            self,
            "check that machine. If mamori is down there, its bots cannot even send exits.",
            "そのマシンを確認してください。mamori が停止していると、そのボットは決済注文も送信できません。",
        ));
        Text { title, lines: vec![heard, action] }
    }

    pub(super) fn daemon_back(&self, daemon: &str, since: Timestamp, now: Timestamp) -> Text {
        let title =
            say!(self, "ℹ️ mamori on {daemon} is back", "ℹ️ {daemon} の mamori が復帰しました");
        let lasted = self.duration(between(since, now));
        let silence = say!(self, "It was silent for {lasted}.", "応答がなかった時間: {lasted}");
        Text { title, lines: vec![silence, self.no_action()] }
    }

    pub(super) fn dead(&self, destination: &str, error: &str) -> Text {
        let title = say!(
            self,
            "🚨 Notices are not reaching {destination}",
            "🚨 通知先 {destination} に通知が届いていません",
        );
        let action = self.action(say!(
            self,
            "check that its channel and webhook or bot still exist. If the URL or token has changed, correct it and run `mamori reload`. Trading is not affected.",
            "取引への影響はありません。チャンネルとWebhook（またはボット）を確認してください。URLやトークンが変わった場合は設定を修正し、`mamori reload` を実行してください。",
        ));
        Text { title, lines: vec![self.error(&self.own_error(error)), action] }
    }

    pub(super) fn back(&self, destination: &str) -> Text {
        let title = say!(
            self,
            "ℹ️ Notices are reaching {destination} again",
            "ℹ️ 通知先 {destination} への送信が回復しました",
        );
        Text { title, lines: vec![self.no_action()] }
    }

    pub(super) fn skipped(&self, count: u64, since: Timestamp) -> Text {
        let title =
            say!(self, "ℹ️ Old notices skipped: {count}", "ℹ️ 古い通知 {count}件を省略しました");
        let since = self.time(since);
        let why = say!(
            self,
            "Notices piled up from {since}. The latest news follows.",
            "{since} から未送信の通知がたまっていました。続けて最新の状況を送ります。",
        );
        let action = self.action(say!(
            self,
            "open the status page, which shows whatever still needs you. The log holds every notice.",
            "対応が必要なものはステータスページで確認できます。すべての通知はログに残っています。",
        ));
        Text { title, lines: vec![why, action] }
    }

    pub(super) fn test(&self) -> Text {
        let title = say!(self, "ℹ️ Test notice from mamori", "ℹ️ mamori からのテスト通知です");
        Text { title, lines: vec![self.no_action()] }
    }
}
