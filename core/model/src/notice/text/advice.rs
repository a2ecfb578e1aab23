//! What a person should do about each cause of an outage.

use super::Wording;
use crate::notice::Incident;
use crate::{Cause, Class};

impl Wording {
    /// What a person should do about an outage that lasts.
    pub fn advice(&self, incident: &Incident) -> String {
        let resumes =
            say!(self, "Trading resumes by itself.", "復旧すると取引は自動で再開します。");
        let remedy = self.feed_remedy(incident).or_else(|| self.remedy(incident));
        match (remedy, self.position_advice(incident)) {
            (Some(remedy), Some(watch)) => {
                say!(self, "{remedy} Meanwhile, {watch}", "{remedy}それまで、{watch}")
            }
            (Some(remedy), None) => remedy,
            (None, Some(watch)) => say!(self, "{watch} {resumes}", "{watch}{resumes}"),
            (None, None) => say!(self, "nothing. {resumes}", "ありません。{resumes}"),
        }
    }

    /// What ends the outage, unless only the broker can.
    fn remedy(&self, incident: &Incident) -> Option<String> {
        let cause = if incident.offline { Cause::Offline } else { incident.failure.cause };
        Some(match cause {
            Cause::Offline => say!(
                self,
                "check this machine's network and DNS, and the host's name in the config.",
                "このマシンのネットワークとDNS、設定のホスト名を確認してください。",
            ),
            _ if incident.failure.plain_api && cause != Cause::RateLimited => {
                self.plain_api_advice(incident)
            }
            Cause::Unreachable if incident.failure.is_local() => say!(
                self,
                "start the broker's program on this machine, and log in.",
                "このマシンで証券会社のアプリを起動し、ログインしてください。",
            ),
            Cause::LoggedOut => say!(
                self,
                "log in again in the broker's program, and unlock trading if it is locked.",
                "証券会社のアプリに再ログインし、取引がロックされていれば解除してください。",
            ),
            Cause::Restricted => say!(
                self,
                "look at the account for a margin call or a restriction on trading.",
                "口座に追証や取引制限が発生していないか確認してください。",
            ),
            Cause::BadCredentials => say!(
                self,
                "correct the key, secret or password in the config or its .env, and in the bots, then run `mamori reload`. If .env is right, remove the environment variable of the same name, which overrides it, and stop and start mamori.",
                "設定（または .env）とボットのAPIキー、シークレット、パスワードを修正し、`mamori reload` を実行してください。.env が正しい場合は、それより優先される同名の環境変数を削除し、mamori を停止してから起動し直してください。",
            ),
            Cause::WrongClock => say!(
                self,
                "set this machine's clock, by turning on its automatic time setting.",
                "このマシンの時刻の自動設定を有効にして、時計を合わせてください。",
            ),
            Cause::Forbidden => say!(
                self,
                "check the key's permissions, allowed IP addresses and data subscriptions.",
                "APIキーの権限、許可IPアドレス、データの利用契約を確認してください。",
            ),
            Cause::Suspended => say!(
                self,
                "log in on the broker's site: the account is suspended or waits for your consent.",
                "証券会社のサイトにログインし、口座の停止や未同意の書面がないか確認してください。",
            ),
            Cause::Retired => say!(
                self,
                "this version of the API is gone; update mamori and the bots.",
                "このバージョンのAPIは提供を終了しています。mamori とボットを更新してください。",
            ),
            Cause::Misconfigured => say!(
                self,
                "correct the setting that the error names, then run `mamori reload`. `mamori check` tests the config.",
                "エラーが示す設定を修正し、`mamori reload` を実行してください。設定は `mamori check` で確認できます。",
            ),
            Cause::Unreadable => say!(
                self,
                "if it lasts, check the URL in the config, and whether the broker changed its API.",
                "続く場合は、設定のURLと、APIの仕様変更の有無を確認してください。",
            ),
            Cause::Panicked => say!(
                self,
                "this is a bug in mamori. Restart it if this lasts, and report it with the log.",
                "mamori の不具合です。続く場合は再起動し、ログを添えて報告してください。",
            ),
            Cause::Rejected | Cause::DuplicateId | Cause::Unsupported | Cause::Unrecognised => {
                self.look_it_up()
            }
            // A rule has said that this will not pass by itself, whatever its cause.
            _ if incident.failure.class == Class::Permanent => self.look_it_up(),
            Cause::RateLimited => say!(
                self,
                "if it lasts, make the bots call less often.",
                "続く場合は、ボットの呼び出し頻度を下げてください。",
            ),
            Cause::StaleData => say!(
                self,
                "do not trust the prices that the bots see. If this broker has a program on this machine, check that it is connected.",
                "ボットが見ている価格は古いままです。このマシンで証券会社のアプリを使っている場合は、接続を確認してください。",
            ),
            Cause::Unreachable
            | Cause::Disconnected
            | Cause::Timeout
            | Cause::ServerError
            | Cause::Maintenance => return None,
        })
    }

    fn look_it_up(&self) -> String {
        say!(
            self,
            "look for a message on the broker's site, and look the error up in its documentation.",
            "証券会社のサイトのお知らせを確認し、ドキュメントでエラーを調べてください。",
        )
    }
}
