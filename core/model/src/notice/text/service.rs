//! Notices about one service. The reader knows it as a bot.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rust_decimal::Decimal;

use super::{Text, Wording, brief};
use crate::notice::{OrderNote, PositionsNote, Reason, ServiceNews};
use crate::time::between;

impl Wording {
    pub(super) fn service_news(
        &self,
        service: Option<&str>,
        news: &ServiceNews,
        now: Timestamp,
    ) -> Text {
        let unnamed = || say!(self, "one that gives no name", "名前なし");
        let bot = &service.map_or_else(unnamed, |name| brief(name).into_owned());
        match news {
            ServiceNews::Silent { since, has_called, held } => {
                self.bot_silent(bot, *since, *has_called, held)
            }
            ServiceNews::Back { since } => self.bot_back(bot, between(*since, now)),
            ServiceNews::Limited { entries, per } => self.bot_limited(bot, *entries, *per),
            ServiceNews::Burst { entries, within, habit } => {
                self.bot_burst(bot, *entries, *within, *habit)
            }
            ServiceNews::Refused { order, error, held_in: Some(account), .. } => {
                self.wrong_sub_account(order, error, account)
            }
            ServiceNews::Refused { order, orders, error, held_in: None } => {
                self.orders_refused(order, *orders, error)
            }
            ServiceNews::WentShort { broker, symbol, quantity, short } => {
                self.went_short(bot, broker, symbol, *quantity, *short)
            }
        }
    }

    fn bot_silent(
        &self,
        bot: &str,
        since: Timestamp,
        has_called: bool,
        held: &BTreeMap<String, Option<PositionsNote>>,
    ) -> Text {
        let title = say!(
            self,
            "🚨 The bot {bot} has gone silent",
            "🚨 ボット {bot} からの通信が途絶えました"
        );
        let since = self.time(since);
        let last_call = if has_called {
            say!(
                self,
                "Its last call was at {since}. It may have crashed or be stuck.",
                "最後の通信は {since} です。異常終了したか、固まっている可能性があります。",
            )
        } else {
            say!(
                self,
                "Nothing has called under that name since {since}. It has not started, or gives another name.",
                "{since} 以降、この名前での通信がありません。起動していないか、別の名前で通信しています。",
            )
        };
        let risk = say!(
            self,
            "Until it is back it closes nothing. Only stops that rest at the broker protect its positions.",
            "復帰するまで、このボットは決済を行いません。ポジションを守るのは、証券会社に発注済みの逆指値だけです。",
        );
        let mut lines = vec![last_call, risk];
        for (broker, note) in held {
            let unread =
                || say!(self, "Positions at {broker}: not known", "{broker} のポジション: 不明");
            let listed = |note| self.positions_at(broker, note);
            lines.extend(note.as_ref().map_or_else(|| vec![unread()], listed));
        }
        lines.push(self.action(say!(
            self,
            "restart the bot. If you cannot, close its positions or place stops in the broker's app.",
            "ボットを再起動してください。できない場合は、証券会社のアプリでポジションを決済するか、逆指値を入れてください。",
        )));
        Text { title, lines }
    }

    fn bot_back(&self, bot: &str, silent_for: Duration) -> Text {
        let title = say!(self, "ℹ️ The bot {bot} is back", "ℹ️ ボット {bot} が復帰しました");
        let lasted = self.duration(silent_for);
        let silence = say!(self, "It was silent for {lasted}.", "通信がなかった時間: {lasted}");
        let action = self.action(say!(
            self,
            "nothing, unless it should have closed a position in that time.",
            "この間に決済するはずだったポジションがなければ、ありません。",
        ));
        Text { title, lines: vec![silence, action] }
    }

    fn bot_limited(&self, bot: &str, entries: u32, per: Duration) -> Text {
        let title = say!(
            self,
            "🚨 The bot {bot} has hit your limit on new orders",
            "🚨 ボット {bot} の新規注文が、設定した上限に達しました",
        );
        let per = self.duration(per);
        let what = say!(
            self,
            "You allow it {entries} in {per}. Those went out; the ones beyond them are refused. Its closes, stops and cancels still go.",
            "上限は {per} あたり {entries} 件です。上限までの注文は送信済みで、超えた分は拒否しています。決済、逆指値、取消は引き続き送信します。",
        );
        let action = self.action(say!(
            self,
            "look at what it has opened, in the broker's app. If it is in a loop, halt it on the status page: it can still open {entries} more every {per}. If it is right, raise its `max_entries`.",
            "証券会社のアプリで、建てたポジションを確認してください。暴走している場合は、{per} ごとに {entries} 件ずつ発注が続くため、ステータスページでこのボットを停止してください。意図どおりなら `max_entries` を増やしてください。",
        ));
        Text { title, lines: vec![what, action] }
    }

    fn bot_burst(&self, bot: &str, entries: u32, within: Duration, habit: u32) -> Text {
        let title = say!(
            self,
            "🚨 A bot is sending far more new orders than usual",
            "🚨 ボットが普段よりはるかに多い新規注文を出しています",
        );
        let within = self.duration(within.max(Duration::from_secs(1)));
        let count = say!(
            self,
            "It has sent {entries} in {within}. None is being held back, so your positions may be growing.",
            "{within} で {entries} 件です。注文は止めていないため、ポジションが増え続けている可能性があります。",
        );
        let usual = (habit > 0).then(|| {
            say!(
                self,
                "Its busiest five minutes before had {habit}.",
                "これまでの最多は5分間で {habit} 件でした。",
            )
        });
        let action = self.action(say!(
            self,
            "if you did not expect this, halt it on the status page or stop the program. Then look at your positions and open orders in the broker's app.",
            "想定外であれば、ステータスページで停止するか、プログラムを終了してください。その後、証券会社のアプリでポジションと未約定の注文を確認してください。",
        ));
        let lines = [self.bot(bot), count].into_iter().chain(usual).chain([action]).collect();
        Text { title, lines }
    }

    fn orders_refused(&self, order: &OrderNote, orders: u32, error: &Reason) -> Text {
        let broker = &order.broker;
        let title = say!(
            self,
            "🚨 A bot's orders at {broker} are all being refused",
            "🚨 {broker} へのボットの注文がすべて拒否されています",
        );
        let what = say!(
            self,
            "Its last {orders} orders were refused for the same reason, so they bought and sold nothing.",
            "直近 {orders} 件の注文が同じ理由で拒否され、売買は行われていません。",
        );
        let action = self.action(say!(
            self,
            "correct what the error names, in the bot or in your account. Until then the bot is not trading.",
            "エラーの原因を、ボットまたは口座の側で解消してください。それまで、このボットは取引できません。",
        ));
        Text {
            title,
            lines: vec![what, self.order(order), self.error(&self.reason(error)), action],
        }
    }

    fn wrong_sub_account(&self, order: &OrderNote, error: &Reason, held_in: &str) -> Text {
        let (broker, held_in) = (&order.broker, brief(held_in));
        let title = say!(
            self,
            "🚨 An order at {broker} was refused, and the position is still open",
            "🚨 {broker} で注文が拒否され、ポジションが残っています",
        );
        let what = say!(
            self,
            "The position is in the sub-account {held_in}, but the order names another.",
            "ポジションは口座区分 {held_in} にありますが、注文は別の口座区分を指定しています。",
        );
        let action = self.action(say!(
            self,
            "if it should be closed, close it in the broker's app. Then make the bot name {held_in}.",
            "決済が必要であれば、証券会社のアプリで決済してください。その後、ボットが {held_in} を指定するように修正してください。",
        ));
        Text {
            title,
            lines: vec![what, self.order(order), self.error(&self.reason(error)), action],
        }
    }

    fn went_short(
        &self,
        bot: &str,
        broker: &str,
        symbol: &str,
        quantity: Decimal,
        short: Decimal,
    ) -> Text {
        let title = say!(
            self,
            "🚨 A bot repeated a closing sale, and you are short at {broker}",
            "🚨 ボットが決済の売りを繰り返し、{broker} で売り建てになっています",
        );
        let (symbol, quantity, short) = (brief(symbol), quantity.normalize(), short.normalize());
        let what = say!(
            self,
            "It sold {quantity} {symbol} to close a position, and then sent the same sale again. You are short {short} {symbol}, and lose if the price rises.",
            "{symbol} を数量 {quantity} 売って決済した後、同じ売り注文を再び出しました。現在 {symbol} は数量 {short} の売り建てで、値上がりすると損失になります。",
        );
        let action = self.action(say!(
            self,
            "unless the bot meant to go short, buy back {short} {symbol} in the broker's app, and find out why it sold again.",
            "意図した売り建てでなければ、証券会社のアプリで {symbol} を数量 {short} 買い戻し、ボットが再び売った原因を調べてください。",
        ));
        Text { title, lines: vec![self.bot(bot), what, action] }
    }

    /// A caller chooses its own name, so that stays out of a title unless the config has it.
    fn bot(&self, name: &str) -> String {
        say!(self, "Bot: {name}", "ボット: {name}")
    }
}
