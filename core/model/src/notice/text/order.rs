//! The notices about orders and their journal.

use jiff::Timestamp;

use super::{Text, Wording};
use crate::Action;
use crate::notice::{OrderNote, Reason, Resolution};

impl Wording {
    pub(super) fn order_unknown(
        &self,
        order: &OrderNote,
        error: &Reason,
        holds_exits: bool,
    ) -> Text {
        let mut lines = vec![self.order(order), self.error(&self.reason(error))];
        lines.push(say!(
            self,
            "The broker may have it, and may take a minute to list it. mamori keeps looking, and will tell you.",
            "証券会社に届いていても、注文一覧に出るまで1分ほどかかる場合があります。mamori が照会を続け、分かりしだい通知します。",
        ));
        if holds_exits {
            lines.push(say!(
                self,
                "Other exits on this symbol that could close too much wait until the broker has had time to list it: two minutes at most.",
                "決済しすぎるおそれのある同じ銘柄の決済注文は、注文一覧に反映されるまで（最長2分）待ってから送信します。",
            ));
        }
        lines.push(if order.exit {
            self.close_by_hand(order)
        } else {
            self.action(say!(
                self,
                "look for it in the broker's own app before you repeat it by hand. If it has filled, the position may have no stop.",
                "手動で発注し直す前に、証券会社のアプリで注文を確認してください。約定していた場合、逆指値がないおそれがあります。",
            ))
        });
        Text { title: self.unknown_title(order), lines }
    }

    fn unknown_title(&self, order: &OrderNote) -> String {
        let broker = &order.broker;
        match order.action {
            Action::Cancel => say!(
                self,
                "🚨 Cancel outcome unknown at {broker}: the order may still fill",
                "🚨 {broker} の取消の結果が不明です（注文が約定するおそれ）",
            ),
            Action::Amend => say!(
                self,
                "🚨 Change outcome unknown at {broker}: the order may have its old terms",
                "🚨 {broker} の訂正の結果が不明です（元の条件のままのおそれ）",
            ),
            _ if order.exit && order.is_stop() => say!(
                self,
                "🚨 Stop outcome unknown at {broker}: the position may still be open without it",
                "🚨 {broker} の逆指値の結果が不明です（逆指値のないままポジションが残っているおそれ）",
            ),
            _ if order.exit => say!(
                self,
                "🚨 Exit outcome unknown at {broker}: the position may still be open",
                "🚨 {broker} の決済注文の結果が不明です（ポジションが残っているおそれ）",
            ),
            _ => say!(
                self,
                "🚨 Order outcome unknown at {broker}: it may be live",
                "🚨 {broker} の注文結果が不明です（発注済みの可能性があります）",
            ),
        }
    }

    pub(super) fn order_resolved(&self, order: &OrderNote, resolution: Resolution) -> Text {
        let broker = &order.broker;
        let (title, action) = match resolution {
            Resolution::Found if order.answered => (
                say!(
                    self,
                    "ℹ️ Unknown order found: {broker} has it, and the bot has been told",
                    "ℹ️ 結果不明の注文は {broker} で受付済みでした（ボットにも伝達済み）",
                ),
                self.no_action(),
            ),
            Resolution::Found => (
                say!(
                    self,
                    "🚨 Unknown order found: {broker} has it, but the bot has not been told",
                    "🚨 結果不明の注文は {broker} で受付済みでした（ボットには未伝達）",
                ),
                self.action(say!(
                    self,
                    "check the position and its stop in the broker's own app. The bot learns of this order only if it asks again, or reads its orders.",
                    "証券会社のアプリでポジションと逆指値を確認してください。ボットは再送するか注文を照会するまで、この注文を把握しません。",
                )),
            ),
            Resolution::NotAccepted if order.exit => {
                (self.failed_title(order), self.close_by_hand(order))
            }
            Resolution::NotAccepted => (
                say!(
                    self,
                    "🚨 Unknown order settled: {broker} did not accept it",
                    "🚨 結果不明の注文は {broker} で受け付けられていませんでした",
                ),
                self.action(say!(
                    self,
                    "nothing was traded. Place it again if you still want it.",
                    "売買は成立していません。必要であれば再発注してください。",
                )),
            ),
            Resolution::Lapsed if order.closes() => {
                (self.not_found_title(order), self.close_by_hand(order))
            }
            Resolution::Lapsed if order.exit => {
                (self.failed_title(order), self.close_by_hand(order))
            }
            Resolution::Lapsed => (
                say!(
                    self,
                    "🚨 Unknown order not found at {broker}: it was probably never placed",
                    "🚨 結果不明の注文が {broker} で見つかりません（未発注とみなします）",
                ),
                self.action(say!(
                    self,
                    "check in the broker's own app that it is not there. The bot may trade this symbol again, and mamori watches for another day.",
                    "証券会社のアプリで注文がないことを確認してください。ボットはこの銘柄を再び発注できます。mamori はあと1日監視を続けます。",
                )),
            ),
            Resolution::FoundAfterLapse => (
                say!(
                    self,
                    "🚨 An order that seemed lost turned up at {broker}: it may have been doubled",
                    "🚨 未発注とみなした注文が {broker} で見つかりました（二重発注のおそれ）",
                ),
                self.action(say!(
                    self,
                    "check the orders and the position in the broker's own app now. If there are two, cancel one or undo its fill.",
                    "至急、証券会社のアプリで注文とポジションを確認し、二重であれば片方を取り消すか反対売買してください。",
                )),
            ),
            Resolution::SentAgain => (
                say!(
                    self,
                    "ℹ️ The bot tried again, and {broker} accepted the order",
                    "ℹ️ ボットが再送し、{broker} で受け付けられました",
                ),
                self.action(say!(
                    self,
                    "nothing. If the first try turns up as well, you will be told.",
                    "ありません。最初の注文も見つかった場合は通知します。",
                )),
            ),
            Resolution::FoundAfterRejection => (
                say!(
                    self,
                    "🚨 {broker} answered an order with an error, yet has the order",
                    "🚨 {broker} がエラーを返した注文が、実際には受け付けられていました",
                ),
                self.action(say!(
                    self,
                    "check the orders and the position in the broker's own app now. The bot was given the error, so it believes that the order failed.",
                    "至急、証券会社のアプリで注文とポジションを確認してください。ボットにはエラーを返したため、発注は失敗したと認識しています。",
                )),
            ),
            Resolution::Doubled => (
                say!(
                    self,
                    "🚨 Order doubled: {broker} has both the first try and its retry",
                    "🚨 二重発注です。最初の注文と再送の両方が {broker} で受け付けられています",
                ),
                self.action(say!(
                    self,
                    "check the orders and the position in the broker's own app now. Cancel one of the two, or undo its fill.",
                    "至急、証券会社のアプリで注文とポジションを確認し、片方を取り消すか、約定済みなら反対売買してください。",
                )),
            ),
            Resolution::PlacedByHand => (
                say!(
                    self,
                    "ℹ️ Unknown order at {broker} settled by hand: placed",
                    "ℹ️ {broker} の結果不明の注文は、手動で「発注済み」に確定されました",
                ),
                self.no_action(),
            ),
            Resolution::NotPlacedByHand if order.closes() => (
                say!(
                    self,
                    "🚨 Unknown exit at {broker} marked by hand as not placed: the position is still open",
                    "🚨 {broker} の結果不明の決済注文は、手動で「未発注」に確定されました（ポジションが残っています）",
                ),
                self.close_by_hand(order),
            ),
            Resolution::NotPlacedByHand => (
                say!(
                    self,
                    "ℹ️ Unknown order at {broker} settled by hand: not placed",
                    "ℹ️ {broker} の結果不明の注文は、手動で「未発注」に確定されました",
                ),
                self.no_action(),
            ),
        };
        Text { title, lines: vec![self.order(order), action] }
    }

    pub(super) fn order_owed(&self, order: &OrderNote, until: Timestamp) -> Text {
        let OrderNote { id, broker, .. } = order;
        let title = say!(
            self,
            "🚨 A bot may not know of its order at {broker}",
            "🚨 ボットが把握していない可能性のある注文が {broker} にあります",
        );
        let why = say!(
            self,
            "The broker accepted it, but the bot never got the answer and has not asked again.",
            "注文は受付済みですが、ボットは応答を受け取っておらず、再送もしていません。",
        );
        let until = self.time(until);
        let who = match &order.service {
            Some(service) => {
                say!(self, "{service} or a bot with no name", "{service} または名前のないボット")
            }
            None => say!(self, "any bot", "すべてのボット"),
        };
        let effect = if order.exit {
            say!(
                self,
                "Until {until}, the same exit from {who} is answered with this one and not sent.",
                "{until} まで、{who}からの同じ決済注文は送信せず、この注文の結果を返します。",
            )
        } else {
            say!(
                self,
                "Until {until}, other entries on this symbol and side from {who} are refused. A repeat of this one is not sent again today, unless the bot has seen it.",
                "{until} まで、{who}からの同じ銘柄・売買方向の新規注文は拒否します。同じ注文の再送は、ボットがこの注文を確認しない限り、本日中は送信しません。",
            )
        };
        let action = self.action(say!(
            self,
            "check the position and its stop in the broker's own app. Once the bot knows of it, Release on the status page (or `mamori orders release {id}`) lets its next order through.",
            "証券会社のアプリでポジションと逆指値を確認してください。ボットが把握した後、ステータスページで解除（または `mamori orders release {id}`）すると次の注文が通ります。",
        ));
        Text { title, lines: vec![self.order(order), why, effect, action] }
    }

    pub(super) fn order_placed(&self, order: &OrderNote) -> Text {
        let broker = &order.broker;
        let title =
            say!(self, "ℹ️ Order accepted by {broker}", "ℹ️ {broker} が注文を受け付けました");
        Text { title, lines: vec![self.order(order)] }
    }

    pub(super) fn unguarded(&self, broker: &str, service: Option<&str>) -> Text {
        let title = say!(
            self,
            "🚨 An order went to {broker} without mamori's protection",
            "🚨 {broker} への注文を保護なしで転送しました",
        );
        let service = self.sender(service);
        let why = say!(
            self,
            "It came from {service}, with a key other than the one in the config. mamori has no record of it, and nothing stops a retry from doubling it.",
            "送信元（{service}）のキーが、設定のものと異なります。この注文は記録されず、再送による二重発注も防げません。",
        );
        let action = self.action(say!(
            self,
            "check that account for doubled orders. If the key was renewed, put the new one in the config. Otherwise give the bot the configured one, or add its account as another broker.",
            "その口座に二重発注がないか確認してください。キーを更新した場合は設定にも反映し、それ以外の場合はボットのキーを設定に合わせるか、その口座を設定に追加してください。",
        ));
        Text { title, lines: vec![why, action] }
    }

    pub(super) fn journal_down(&self, error: &str) -> Text {
        let title = say!(
            self,
            "🚨 mamori cannot save its record of orders: new entries are refused",
            "🚨 注文の記録を保存できないため、新規注文を停止しています",
        );
        let passing = say!(
            self,
            "Your positions and stops are untouched, and exits are still sent.",
            "ポジションと逆指値はそのままです。決済注文は引き続き送信します。",
        );
        // An error of the store gives its own remedy, if it has one, after a semicolon.
        let action = self.action(if error.contains("; ") {
            say!(
                self,
                "do what the error above says. Entries stay refused until saving works.",
                "上記のエラーに書かれた対応を行ってください。保存できるようになるまで、新規注文は停止したままです。",
            )
        } else {
            say!(
                self,
                "check the disk's free space and the database. Entries resume by themselves once saving works.",
                "ディスクの空き容量とデータベースを確認してください。保存できるようになると自動で再開します。",
            )
        });
        Text { title, lines: vec![self.error(&self.own_error(error)), passing, action] }
    }

    pub(super) fn journal_back(&self) -> Text {
        let title = say!(
            self,
            "ℹ️ mamori can save its record of orders again",
            "ℹ️ 注文の記録を保存できるようになりました",
        );
        let resumed = say!(
            self,
            "New entries are no longer refused for this.",
            "この理由による新規注文の停止は解除しました。",
        );
        Text { title, lines: vec![resumed, self.no_action()] }
    }
}
