//! The notices of an exit whose trouble is no longer what it was when it arose.

use super::{Text, Wording};
use crate::notice::Topic;

impl Wording {
    /// The words for `topic`, if its position has closed or people have heard its news already.
    pub(super) fn overtaken(&self, topic: &Topic) -> Option<Text> {
        let order = topic.order()?;
        let broker = &order.broker;
        let (title, action) = if topic.is_overtaken() {
            let title = say!(
                self,
                "ℹ️ An exit or stop came to nothing at {broker}, but its position has since been closed",
                "ℹ️ {broker} で成立しなかった決済注文・逆指値のポジションは、その後決済されました",
            );
            let action = say!(
                self,
                "nothing, unless the bot may try to close it again.",
                "ボットが重ねて決済するおそれがなければ、ありません。",
            );
            (title, action)
        } else if order.position_closed {
            let title = say!(
                self,
                "🚨 An exit or stop may be live at {broker}, though its position has been closed",
                "🚨 ポジションは決済済みですが、{broker} に決済注文・逆指値が残っているおそれがあります",
            );
            let action = say!(
                self,
                "look for the order in the broker's own app. If it is still working, cancel it: it could open a position on the other side.",
                "証券会社のアプリで注文を確認し、残っていれば取り消してください。約定すると反対のポジションができるおそれがあります。",
            );
            (title, action)
        } else if topic.ends_a_told_search() {
            let title = say!(
                self,
                "ℹ️ The missing exit or stop has not turned up at {broker}, and counts as never placed",
                "ℹ️ {broker} で見つからなかった決済注文・逆指値は、未発注とみなします",
            );
            let action = say!(
                self,
                "nothing more, if you have seen to its position since the last notice. If not, check it in the broker's own app now.",
                "前回の通知の後にポジションに対応済みであれば、ありません。まだであれば、至急、証券会社のアプリで確認してください。",
            );
            (title, action)
        } else {
            return None;
        };
        Some(Text { title, lines: vec![self.order(order), self.action(action)] })
    }
}
