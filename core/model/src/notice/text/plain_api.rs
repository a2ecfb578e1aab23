//! The words that differ for an API that takes no orders.

use super::{Text, Wording};
use crate::notice::{Incident, Shortage};
use crate::{Cause, Class};

impl Wording {
    pub(super) fn plain_api_circuit_open(&self) -> String {
        say!(
            self,
            "GET and HEAD requests are paused; other requests are still sent",
            "GET と HEAD のリクエストを停止中（ほかのリクエストは送信します）",
        )
    }

    pub(super) fn plain_api_path_failing(&self, path: &str) -> String {
        say!(
            self,
            "{path} keeps failing; other paths still work",
            "{path} が失敗し続けています（ほかのパスは正常）",
        )
    }

    pub(super) fn plain_api_advice(&self, incident: &Incident) -> String {
        let failure = &incident.failure;
        if failure.class == Class::Permanent {
            say!(
                self,
                "look the error up in the API's documentation, and run `mamori check`.",
                "APIのドキュメントでエラーを調べ、`mamori check` を実行してください。",
            )
        } else if failure.cause == Cause::Unreachable && failure.is_local() {
            say!(
                self,
                "start the API's server on this machine.",
                "このマシンでAPIのサーバーを起動してください。",
            )
        } else {
            say!(
                self,
                "nothing for now. Calls resume by themselves; then run again any program that failed.",
                "復旧すると呼び出しは自動で再開します。失敗したプログラムは、復旧後に再実行してください。",
            )
        }
    }

    pub(super) fn plain_api_limit_reached(&self, name: &str, shortage: &Shortage) -> Text {
        let title = say!(
            self,
            "ℹ️ Reads from {name} are being refused: its callers ask for too much",
            "ℹ️ 呼び出しが多すぎるため、{name} への照会を一部拒否しています",
        );
        let (limit, key) = match shortage {
            Shortage::RateLimit { calls, per, .. } => {
                let span = self.duration(*per);
                let limit = say!(
                    self,
                    "The limit is {calls} calls in {span}.",
                    "上限は {span} あたり {calls} 回です。"
                );
                (limit, "rate_limit")
            }
            Shortage::Concurrency { calls } => {
                let limit = say!(
                    self,
                    "Only {calls} reads may be in flight at once.",
                    "同時に実行できる照会は {calls} 件までです。"
                );
                (limit, "concurrency")
            }
        };
        let action = say!(
            self,
            "make fewer calls or, if the API allows more, raise `{key}` under `[brokers.{name}]`.",
            "呼び出しを減らすか、APIの上限に余裕があれば `[brokers.{name}]` の `{key}` を増やしてください。",
        );
        Text { title, lines: vec![limit, self.action(action)] }
    }
}
