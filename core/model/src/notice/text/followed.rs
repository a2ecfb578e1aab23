//! The notices about exits that the broker accepted, and that then did not fill or rest.

use super::{Text, Wording};
use crate::ExitState;
use crate::notice::OrderNote;

impl Wording {
    /// What became of an exit, in a few words.
    pub fn exit_state(&self, state: ExitState) -> String {
        match state {
            ExitState::Following => say!(self, "not yet confirmed", "約定を未確認"),
            ExitState::Filled => say!(self, "filled", "約定"),
            ExitState::Resting => say!(self, "resting at the broker", "証券会社で待機中"),
            ExitState::Withdrawn => say!(self, "cancelled or replaced", "取消または訂正済み"),
            ExitState::Rejected => say!(self, "rejected after it was accepted", "受付後に拒否"),
            ExitState::Unfilled => say!(self, "ended before it filled", "約定しきらずに終了"),
            ExitState::Stuck => say!(self, "stuck at the broker", "証券会社で滞留"),
            ExitState::Queued => say!(self, "queued for the next session", "次の取引時間まで待機"),
            ExitState::Unlisted => say!(self, "not in the broker's list", "注文一覧で確認できず"),
            ExitState::NotMoved => {
                say!(self, "not changed; the old order stands", "訂正されず、元の注文のまま")
            }
            ExitState::NotCancelled => {
                say!(self, "not cancelled; it may still fill", "取り消されず、約定のおそれあり")
            }
            ExitState::Failed => say!(self, "not placed", "発注失敗"),
            ExitState::Gone => {
                say!(self, "not changed; the old order has ended", "訂正されず、元の注文も終了")
            }
        }
    }

    pub(super) fn exit_followed(&self, order: &OrderNote, stop: bool, state: ExitState) -> Text {
        let title = self.followed_title(&order.broker, stop, state);
        let mut lines = vec![self.order(order)];
        lines.extend(self.followed_story(state));
        lines.push(self.followed_action(stop, state));
        Text { title, lines }
    }

    fn followed_title(&self, broker: &str, stop: bool, state: ExitState) -> String {
        match state {
            ExitState::Following
            | ExitState::Filled
            | ExitState::Resting
            | ExitState::Withdrawn => {
                let state = self.exit_state(state);
                say!(
                    self,
                    "ℹ️ An exit that was held up at {broker} is now {state}",
                    "ℹ️ {broker} で遅れていた決済注文の結果: {state}",
                )
            }
            ExitState::NotMoved if stop => say!(
                self,
                "🚨 A stop was not moved at {broker}: it is still at its old price",
                "🚨 {broker} で逆指値を訂正できていません（元の価格のままです）",
            ),
            ExitState::NotMoved => say!(
                self,
                "🚨 An exit was not changed at {broker}: the position is still open",
                "🚨 {broker} で決済注文を訂正できていません（ポジションが残っています）",
            ),
            _ if stop => say!(
                self,
                "🚨 A stop is not in place at {broker}: the position is open without it",
                "🚨 {broker} で逆指値が有効になっていません（ポジションは残っています）",
            ),
            ExitState::Queued => say!(
                self,
                "🚨 An exit waits for the next session at {broker}: the position is still open",
                "🚨 {broker} の決済注文は次の取引時間まで執行されません（ポジションが残っています）",
            ),
            ExitState::Stuck | ExitState::Unlisted | ExitState::NotCancelled => say!(
                self,
                "🚨 An exit is not confirmed at {broker}: treat the position as still open",
                "🚨 {broker} で決済の完了を確認できません（ポジションが残っているおそれ）",
            ),
            ExitState::Rejected | ExitState::Unfilled | ExitState::Gone | ExitState::Failed => {
                say!(
                    self,
                    "🚨 An exit did not go through at {broker}: the position is still open",
                    "🚨 {broker} で決済が成立しませんでした（ポジションが残っています）",
                )
            }
        }
    }

    fn followed_story(&self, state: ExitState) -> Option<String> {
        Some(match state {
            ExitState::Rejected => say!(
                self,
                "The broker accepted the order and then rejected it. The bot was told \"accepted\", and may not know.",
                "証券会社は注文を受け付けた後に拒否しました。ボットには「受付済み」と返しているため、気づいていない可能性があります。",
            ),
            ExitState::Unfilled => say!(
                self,
                "The order expired, or was cancelled or rejected, before all of it had filled. The bot may not know.",
                "注文は全量が約定する前に失効、取消または拒否となりました。ボットは気づいていない可能性があります。",
            ),
            ExitState::Stuck => say!(
                self,
                "The market is open, but the broker still shows the order as waiting. It can fill at any time, or the list may be out of date.",
                "取引時間中ですが、注文は証券会社で処理待ちのままです。これから約定するか、注文一覧の更新が遅れている可能性があります。",
            ),
            ExitState::Queued => say!(
                self,
                "The market is closed. The broker keeps the order until it opens, and the price can move meanwhile.",
                "現在は取引時間外です。注文は取引開始まで証券会社が預かり、その間に価格が動くことがあります。",
            ),
            ExitState::Unlisted => say!(
                self,
                "The broker accepted the order, but its list does not show what became of it.",
                "証券会社は注文を受け付けましたが、注文一覧でその後の状態を確認できません。",
            ),
            ExitState::NotMoved => say!(
                self,
                "The broker accepted the change, but still lists the order as it was. The bot may not know.",
                "証券会社は訂正を受け付けましたが、注文は元の内容のままです。ボットは気づいていない可能性があります。",
            ),
            ExitState::Gone => say!(
                self,
                "The change did not go through, and the order that it was to change has ended too.",
                "訂正は成立せず、訂正するはずだった元の注文も終了しています。",
            ),
            _ => return None,
        })
    }

    fn followed_action(&self, stop: bool, state: ExitState) -> String {
        self.action(match state {
            _ if !state.is_trouble() => return self.no_action(),
            ExitState::Queued => say!(
                self,
                "if the position can wait for the open, nothing. If you close it another way, cancel this order first.",
                "取引開始まで待てる場合は不要です。別の方法で決済する場合は、先にこの注文を取り消してください。",
            ),
            ExitState::Stuck | ExitState::Unlisted => say!(
                self,
                "look at the order and the position at the broker now. Cancel this order before you place another, or both may fill.",
                "至急、証券会社で注文とポジションを確認してください。発注し直す場合は、二重に約定しないよう先にこの注文を取り消してください。",
            ),
            ExitState::NotMoved => say!(
                self,
                "check the order at the broker, and change it by hand if the old price will not do.",
                "証券会社で注文を確認し、元の価格では困る場合は手動で訂正してください。",
            ),
            _ if stop => say!(
                self,
                "check the position at the broker now, and place a stop or close it by hand.",
                "至急、証券会社でポジションを確認し、手動で逆指値を置くか決済してください。",
            ),
            _ => say!(
                self,
                "check the position at the broker now, and close what is left by hand.",
                "至急、証券会社でポジションを確認し、残りを手動で決済してください。",
            ),
        })
    }
}
