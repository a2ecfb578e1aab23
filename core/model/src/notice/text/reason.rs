//! Why a call failed or was refused, for notices and the status page.

use super::{Wording, brief};
use crate::notice::{Failure, Language, Reason, inert};
use crate::{Cause, Fault, Hazard, Lane, Refusal};

impl Wording {
    /// Why an order failed or is unknown.
    pub fn reason(&self, reason: &Reason) -> String {
        match (&reason.refusal, reason.cause) {
            (Some(refusal), _) => self.refusal(refusal),
            (None, Some(cause)) => self.explain(cause, &reason.error),
            (None, None) => without_error_numbers(&reason.error),
        }
    }

    /// A failed try, with the broker's code and words.
    pub fn fault(&self, fault: &Fault) -> String {
        let error = if fault.message.is_empty() { fault.label() } else { fault.to_string() };
        self.explain(fault.cause, &inert(&error))
    }

    /// What is wrong in an outage.
    pub fn failure(&self, failure: &Failure) -> String {
        self.explain(failure.cause, &failure.error)
    }

    /// `error`, as a [`Fault`] prints it, with plain words in place of the name of its cause.
    fn explain(&self, cause: Cause, error: &str) -> String {
        let details = error.strip_prefix(&cause.to_string()).unwrap_or_default();
        let name = self.cause(cause);
        match details.split_once(": ").filter(|_| self.language == Language::Ja) {
            Some((codes, words)) if quotes_the_broker(cause) => format!("{name}{codes}「{words}」"),
            Some((codes, _)) => name + codes,
            None => name + &plain(cause, details),
        }
    }

    /// A cause in plain words.
    pub fn cause(&self, cause: Cause) -> String {
        match cause {
            Cause::Offline => say!(self, "no route to the host", "接続先が見つかりません"),
            Cause::Unreachable => say!(self, "cannot connect", "接続できません"),
            Cause::Disconnected => say!(self, "the connection broke", "接続が切れました"),
            Cause::Timeout => say!(self, "no answer in time", "応答がありません"),
            Cause::ServerError => say!(self, "server error", "サーバーエラー"),
            Cause::Unreadable => say!(self, "unreadable answer", "応答を読み取れません"),
            Cause::WrongClock => {
                say!(self, "the request's time was refused", "リクエストの時刻がずれています")
            }
            Cause::RateLimited => say!(self, "too many calls", "呼び出し回数の上限超過"),
            Cause::Maintenance => say!(self, "maintenance", "メンテナンス中"),
            Cause::LoggedOut => say!(self, "logged out or locked", "ログアウトまたはロック中"),
            Cause::Restricted => say!(self, "trading is restricted", "取引が制限されています"),
            Cause::StaleData => {
                say!(self, "prices have stopped moving", "価格が更新されていません")
            }
            Cause::BadCredentials => {
                say!(self, "wrong key or password", "キーまたはパスワードが違います")
            }
            Cause::Forbidden => say!(self, "no permission", "権限がありません"),
            Cause::Suspended => say!(self, "the account is suspended", "口座が停止されています"),
            Cause::Retired => say!(self, "the API has been withdrawn", "APIの提供が終了しています"),
            Cause::Misconfigured => say!(self, "wrong settings", "設定が合っていません"),
            Cause::Rejected => say!(self, "rejected by the broker", "証券会社が拒否しました"),
            Cause::DuplicateId => {
                say!(self, "its client id is taken", "同じクライアントIDの注文があります")
            }
            Cause::Unsupported => say!(self, "not supported", "この操作には対応していません"),
            Cause::Unrecognised => say!(self, "error from the broker", "証券会社からのエラー"),
            Cause::Panicked => say!(self, "a bug in mamori", "mamori の不具合"),
        }
    }

    /// Why mamori did not send a call.
    pub fn refusal(&self, refusal: &Refusal) -> String {
        match refusal {
            Refusal::CircuitOpen(_) => say!(
                self,
                "the broker keeps failing, so calls to it are paused",
                "証券会社で障害が続いているため、呼び出しを止めています",
            ),
            Refusal::SafeState(hazard) => {
                let why = self.hazard(hazard);
                say!(self, "new entries are paused: {why}", "新規注文を停止中: {why}")
            }
            Refusal::RateLimit => say!(
                self,
                "the broker's limit on calls was used up",
                "証券会社の呼び出し回数の上限に達していました",
            ),
            Refusal::Busy => say!(
                self,
                "too many calls to this broker were in progress",
                "この証券会社への処理中の呼び出しが多すぎました",
            ),
            Refusal::TooLate => {
                say!(self, "it could not be sent in time", "制限時間内に送信できませんでした")
            }
            Refusal::Stopping => say!(self, "mamori was stopping", "mamori が終了処理中でした"),
            Refusal::HungUp => say!(
                self,
                "the bot hung up before it was sent",
                "送信する前にボットが接続を切りました",
            ),
            Refusal::Unsettled(id) => say!(
                self,
                "it could have doubled an earlier order ({id}), whose answer the bot never got",
                "ボットが結果を受け取っていない先の注文（{id}）と二重になるおそれがありました",
            ),
            Refusal::CouldOverclose(id) => say!(
                self,
                "an earlier exit ({id}) may be live, and the two could close more than is held",
                "先の決済注文（{id}）が有効な場合、合わせて保有数量を超えるおそれがありました",
            ),
            Refusal::OncePerDay(id) => say!(
                self,
                "this symbol and side already had its one entry of the day ({id})",
                "この銘柄と売買方向の新規注文は1日1回までで、本日分（{id}）は発注済みです",
            ),
            Refusal::Raced => say!(
                self,
                "another machine had taken a related order first",
                "関連する注文を別のマシンが先に受け付けていました",
            ),
            Refusal::Invalid(flaw) => {
                let flaw = inert(flaw);
                say!(
                    self,
                    "the request is not valid: {flaw}",
                    "リクエストが正しくありません: {flaw}"
                )
            }
        }
    }

    /// Why new entries are paused.
    pub fn hazard(&self, hazard: &Hazard) -> String {
        match hazard {
            Hazard::Halted(reason) => {
                let reason = inert(reason);
                say!(self, "halted by hand ({reason})", "手動で停止されています（{reason}）")
            }
            Hazard::ServiceHalted { service, reason } => {
                let (service, reason) = (inert(service), inert(reason));
                say!(
                    self,
                    "{service} is halted by hand ({reason})",
                    "{service} は手動で停止されています（{reason}）"
                )
            }
            Hazard::EntryLimit { entries, per } => {
                let span = self.duration(*per);
                say!(
                    self,
                    "this bot has used up its {entries} entries in {span}",
                    "このボットは新規注文の上限（{span}あたり {entries}件）に達しました"
                )
            }
            Hazard::FeedDown { feed, carries } => self.feed_hazard(feed, *carries),
            Hazard::ExitsInDoubt => {
                say!(self, "exits keep going unanswered", "決済注文の結果不明が続いています",)
            }
            Hazard::Journal => {
                say!(self, "mamori cannot save its record of orders", "注文の記録を保存できません",)
            }
            Hazard::LaneDown(Lane::Orders, _) => {
                say!(self, "orders to the broker are failing", "証券会社への注文が失敗しています")
            }
            Hazard::LaneDown(Lane::Quotes, _) => {
                say!(self, "prices cannot be read", "価格を取得できません")
            }
            Hazard::LaneDown(Lane::Account, _) => {
                say!(self, "the account cannot be read", "口座の情報を取得できません")
            }
            Hazard::Frozen(symbol) => {
                let symbol = brief(symbol);
                say!(
                    self,
                    "the price of {symbol} has stopped moving",
                    "{symbol} の価格が更新されていません"
                )
            }
        }
    }
}

/// `details` without a system's error number, or words that only repeat the name of the cause.
fn plain(cause: Cause, details: &str) -> String {
    let details = without_error_numbers(details);
    match details.strip_prefix(": no answer") {
        Some(rest) if cause == Cause::Timeout => match rest.strip_prefix(" in ") {
            Some("time") => String::new(),
            Some(time) => format!(" (waited {time})"),
            None => rest.to_owned(),
        },
        _ => details,
    }
}

/// `text` without each ` (os error 111)`, which follows words that say the same.
pub(super) fn without_error_numbers(text: &str) -> String {
    let mut parts = text.split(" (os error ");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(')').map_or("", |(_number, rest)| rest));
    [first].into_iter().chain(rest).collect()
}

/// Whether a fault with this cause holds the broker's words. The others hold mamori's English.
fn quotes_the_broker(cause: Cause) -> bool {
    cause == Cause::ServerError
        || !(cause.is_passing()
            || matches!(cause, Cause::StaleData | Cause::Unsupported | Cause::Panicked))
}
