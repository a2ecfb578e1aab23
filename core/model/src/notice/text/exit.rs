//! The notices about exits that did not go as their bot meant.

use super::{Text, Wording};
use crate::Action;
use crate::notice::{OrderNote, Reason};

impl Wording {
    pub(super) fn exit_not_found(&self, order: &OrderNote) -> Text {
        let why = say!(
            self,
            "Its answer was lost, the broker does not list it, and the bot has not sent it again.",
            "応答が届かず、証券会社の注文一覧にもありません。ボットも再送していません。",
        );
        let lines = vec![self.order(order), why, self.close_by_hand(order)];
        Text { title: self.not_found_title(order), lines }
    }

    pub(super) fn not_found_title(&self, order: &OrderNote) -> String {
        let broker = &order.broker;
        if order.is_stop() {
            say!(
                self,
                "🚨 Stop not found at {broker}: the position is still open without it",
                "🚨 逆指値が {broker} で見つかりません（逆指値のないままポジションが残っています）",
            )
        } else {
            say!(
                self,
                "🚨 Exit not found at {broker}: the position is still open",
                "🚨 決済注文が {broker} で見つかりません（ポジションが残っています）",
            )
        }
    }

    pub(super) fn exit_failed(&self, order: &OrderNote, error: &Reason) -> Text {
        let lines = vec![
            self.order(order),
            self.error(&self.reason(error)),
            say!(
                self,
                "mamori will not send it later, but the bot may try again.",
                "mamori が後から送信することはありません。ボットが再送する場合はあります。",
            ),
            self.close_by_hand(order),
        ];
        Text { title: self.failed_title(order), lines }
    }

    pub(super) fn failed_title(&self, order: &OrderNote) -> String {
        let broker = &order.broker;
        match order.action {
            Action::Cancel => say!(
                self,
                "🚨 Cancel failed at {broker}: the order may still fill",
                "🚨 {broker} で取消に失敗しました（注文が約定するおそれ）",
            ),
            Action::Amend => say!(
                self,
                "🚨 A stop or exit was not moved at {broker}: the position is still open",
                "🚨 {broker} で逆指値・決済注文の訂正に失敗しました（ポジションが残っています）",
            ),
            _ if order.is_stop() => say!(
                self,
                "🚨 Stop not placed at {broker}: the position is still open without it",
                "🚨 {broker} で逆指値の発注に失敗しました（逆指値のないままポジションが残っています）",
            ),
            _ => say!(
                self,
                "🚨 Exit failed at {broker}: the position is still open",
                "🚨 {broker} で決済に失敗しました（ポジションが残っています）",
            ),
        }
    }

    /// How a person finishes what this exit was to do.
    pub(super) fn close_by_hand(&self, order: &OrderNote) -> String {
        self.action(match order.action {
            Action::Cancel => say!(
                self,
                "look for the order in the broker's own app now, and cancel it there if it is still working.",
                "至急、証券会社のアプリで注文を確認し、残っていれば手動で取り消してください。",
            ),
            Action::Amend => say!(
                self,
                "check in the broker's own app now that the position has its stop or exit, and change it there.",
                "至急、証券会社のアプリで逆指値・決済注文が残っているか確認し、手動で訂正してください。",
            ),
            _ if order.is_stop() => say!(
                self,
                "check the position in the broker's own app now. If it has no stop, place one by hand.",
                "至急、証券会社のアプリでポジションを確認し、逆指値がなければ手動で発注してください。",
            ),
            _ => say!(
                self,
                "check the position in the broker's own app now. If it is open and has no exit working, close it by hand, and see that the bot does not close it again.",
                "至急、証券会社のアプリでポジションを確認し、決済注文が入っていなければ手動で決済してください。その後、ボットが重ねて決済しないよう注意してください。",
            ),
        })
    }

    pub(super) fn exit_replayed(&self, order: &OrderNote, daily: bool) -> Text {
        let broker = &order.broker;
        let title = say!(
            self,
            "🚨 An exit was taken for a repeat at {broker}: part of the position may still be open",
            "🚨 {broker} への決済注文を再送とみなし、送信しませんでした（ポジションが残っているおそれ）",
        );
        let why = if daily {
            say!(
                self,
                "The same exit, above, has already filled today. With once_per_day on, the bot was given that one and nothing was sent.",
                "同じ決済注文（上記）が本日すでに約定しています。設定 once_per_day により、ボットにはその結果を返しました。",
            )
        } else {
            say!(
                self,
                "The bot was given the earlier order, above, and nothing was sent. It may have meant a second one, or the first may not have filled.",
                "ボットには先の注文（上記）の結果を返しました。追加の決済のつもりだったか、先の注文が約定していない可能性があります。",
            )
        };
        let action = self.action(say!(
            self,
            "check the position in the broker's own app now. If more was to be closed, close it by hand.",
            "至急、証券会社のアプリでポジションを確認し、決済が足りなければ手動で決済してください。",
        ));
        Text { title, lines: vec![self.order(order), why, action] }
    }

    pub(super) fn still_resting(&self, order: &OrderNote, resting: &str) -> Text {
        let broker = &order.broker;
        let title = say!(
            self,
            "🚨 An exit was sent again to {broker} while the first still rests: both may fill",
            "🚨 先の決済注文が {broker} に残ったまま再発注されました（両方約定するおそれ）",
        );
        let why = say!(
            self,
            "The bot never got the answer to its first try, and sent this one on new terms.",
            "ボットは最初の注文の応答を受け取れず、条件を変えてこの注文を送信しました。",
        );
        let action = self.action(say!(
            self,
            "cancel order {resting} in the broker's own app now, then check the position.",
            "至急、証券会社のアプリで注文 {resting} を取り消し、ポジションを確認してください。",
        ));
        Text { title, lines: vec![self.order(order), why, action] }
    }

    pub(super) fn passed_in_doubt(&self, order: &OrderNote) -> Text {
        let broker = &order.broker;
        let title = say!(
            self,
            "🚨 An order was let through at {broker}: it may have opened a position",
            "🚨 {broker} で、決済かどうか判断できない注文を通しました（新規ポジションのおそれ）",
        );
        let why = say!(
            self,
            "mamori would have refused it as a new entry, but could not rule out that it was an exit.",
            "新規注文であれば拒否する状況でしたが、決済の可能性があるため送信しました。",
        );
        let action = self.action(say!(
            self,
            "check in the broker's own app that it did not open or enlarge a position.",
            "意図しないポジションが増えていないか、証券会社のアプリで確認してください。",
        ));
        Text { title, lines: vec![self.order(order), why, action] }
    }
}
