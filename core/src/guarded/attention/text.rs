//! The words for each concern, with English and Japanese side by side so that neither drifts.

use jiff::tz::TimeZone;
use mamori_machine::services::ServiceConcern;
use mamori_model::notice::{Language, Wording};

use super::concern::{Concern, ConcernKind};

/// The most symbols that a title names.
const SYMBOLS_NAMED: usize = 5;

macro_rules! say {
    ($language:expr, $en:literal, $ja:literal $(,)?) => {
        match $language {
            Language::En => format!($en),
            Language::Ja => format!($ja),
        }
    };
}

impl Concern {
    /// What is wrong, in one line.
    pub fn title(&self, language: Language) -> String {
        let name = quoted(&self.subject, language);
        match &self.kind {
            ConcernKind::ExitsFailed { symbols } => {
                let symbols = listed(symbols, language);
                say!(
                    language,
                    "An exit failed at {name}: {symbols}",
                    "{name}で決済注文が失敗しました：{symbols}"
                )
            }
            ConcernKind::ExitsNotFilled { symbols } => {
                let symbols = listed(symbols, language);
                say!(
                    language,
                    "An exit has not worked at {name}: {symbols}",
                    "{name}で決済注文が成立していません：{symbols}"
                )
            }
            ConcernKind::StopsLost { symbols } => {
                let symbols = listed(symbols, language);
                say!(
                    language,
                    "A stop is not in place at {name}: {symbols}",
                    "{name}で逆指値が有効になっていません：{symbols}"
                )
            }
            ConcernKind::ExitsNotMoved { count } => {
                let orders = orders(*count, language);
                say!(
                    language,
                    "A stop or exit was not moved at {name}: {orders}",
                    "{name}で逆指値または決済注文を訂正できていません：{orders}"
                )
            }
            ConcernKind::CancelsFailed { count: 1 } => {
                say!(language, "A cancel failed at {name}", "{name}で取消が失敗しました")
            }
            ConcernKind::CancelsFailed { count } => say!(
                language,
                "{count} cancels failed at {name}",
                "{name}で取消が{count}件失敗しました"
            ),
            ConcernKind::ExitsWaiting { count } => {
                let orders = orders(*count, language);
                say!(
                    language,
                    "An exit has had no answer yet at {name}: {orders}",
                    "{name}で決済注文の応答がまだありません：{orders}"
                )
            }
            ConcernKind::UnknownOrders { count, .. } => {
                let orders = orders(*count, language);
                say!(
                    language,
                    "{orders} at {name} may or may not have gone through",
                    "{name}の{orders}が結果不明です"
                )
            }
            ConcernKind::LapsedOrders { count, .. } => {
                let orders = orders(*count, language);
                say!(
                    language,
                    "{orders} could not be found at {name}",
                    "{name}で{orders}が見つかりません"
                )
            }
            ConcernKind::OwedOrders { count, blocks: true } => {
                let orders = orders(*count, language);
                say!(
                    language,
                    "Entries at {name} are blocked by {orders}",
                    "{name}で{orders}が新規注文を止めています"
                )
            }
            ConcernKind::OwedOrders { count, blocks: false } => {
                let orders = orders(*count, language);
                say!(
                    language,
                    "A bot may not know of {orders} at {name}",
                    "{name}の{orders}をボットが把握していない可能性があります"
                )
            }
            ConcernKind::JournalDown => say!(
                language,
                "mamori cannot save its record of orders",
                "注文の記録を保存できません"
            ),
            ConcernKind::EntriesPaused => {
                say!(language, "Entries are paused at {name}", "{name}の新規注文を停止中")
            }
            ConcernKind::FeedsDown { carries, pauses } => {
                let contents = Wording::new(language, TimeZone::UTC).feed_contents(carries);
                match pauses {
                    true => say!(
                        language,
                        "Bots get no {contents} from {name}, so their entries are paused",
                        "{name}の{contents}が止まり、受信するボットの新規注文を停止中"
                    ),
                    false => say!(
                        language,
                        "Bots get no {contents} from {name}",
                        "{name}の{contents}が止まっています"
                    ),
                }
            }
            ConcernKind::OrdersFailing { service } => {
                let service = quoted(service.as_deref().unwrap_or_default(), language);
                say!(
                    language,
                    "Orders from {service} keep failing at {name}",
                    "{name}で{service}の注文が失敗し続けています"
                )
            }
            ConcernKind::Service(concern) => service_title(&name, concern, language),
            ConcernKind::CallsFailing => {
                say!(language, "Calls to {name} are failing", "{name}への呼び出しが失敗しています")
            }
            ConcernKind::Halted | ConcernKind::ServiceHalted => {
                say!(language, "{name} is halted", "{name}は手動で停止中")
            }
            ConcernKind::NotifierFailing => {
                say!(
                    language,
                    "Notices are not reaching {name}",
                    "{name}に通知を送信できていません"
                )
            }
            ConcernKind::JobFailed => say!(
                language,
                "The last run of {name} went wrong",
                "ジョブ{name}の前回の実行に問題がありました"
            ),
        }
    }

    /// What that means for the reader's money, and what to do.
    pub fn advice(&self, language: Language) -> String {
        match &self.kind {
            ConcernKind::ExitsNotFilled { .. } => say!(
                language,
                "The position may still be open, or have no stop. Look at the broker. If the exit still waits there, cancel it before you place another.",
                "ポジションが残っているか、逆指値がない可能性があります。証券会社で確認してください。決済注文が残っている場合は、取り消してから発注し直してください。"
            ),
            ConcernKind::StopsLost { .. } => say!(
                language,
                "The broker no longer has it, and the position is open without it. Place a new stop there, or close the position.",
                "証券会社に逆指値がなくなり、ポジションだけが残っています。証券会社で逆指値を入れ直すか、決済してください。"
            ),
            ConcernKind::ExitsFailed { .. } => say!(
                language,
                "The position may still be open, or have no stop. Look at the broker, and close it or place its stop there.",
                "ポジションが残っているか、逆指値がない可能性があります。証券会社で確認し、決済するか逆指値を入れてください。"
            ),
            ConcernKind::ExitsNotMoved { .. } => say!(
                language,
                "It may still work at its old price. Look at the broker, and change it there if that price will not do.",
                "元の価格のまま残っている可能性があります。証券会社で確認し、必要なら訂正してください。"
            ),
            ConcernKind::CancelsFailed { .. } => say!(
                language,
                "The order may still fill. Look at the broker, and cancel it there if it is still working.",
                "注文が約定するおそれがあります。証券会社で確認し、残っていれば取り消してください。"
            ),
            ConcernKind::ExitsWaiting { .. } => say!(
                language,
                "It may still go through. Look at the broker before you act by hand.",
                "このあと発注される可能性があります。手動で操作する前に証券会社で確認してください。"
            ),
            ConcernKind::UnknownOrders { has_exit: true, .. } => say!(
                language,
                "An exit is in doubt, so its position may still be open. mamori keeps searching. Look at the broker before you act by hand.",
                "決済注文の結果が不明のため、ポジションが残っている可能性があります。mamori は検索を続けています。手動で操作する前に証券会社で確認してください。"
            ),
            ConcernKind::UnknownOrders { .. } => say!(
                language,
                "mamori keeps searching. Look at the broker before you act by hand.",
                "mamori が検索を続けています。手動で操作する前に証券会社で確認してください。"
            ),
            ConcernKind::LapsedOrders { has_exit: true, .. } => say!(
                language,
                "A close or a stop was probably never placed, so its position may be unprotected. Look at the broker, place it there if it is missing, and then resolve it.",
                "決済注文または逆指値が発注されておらず、ポジションが保護されていない可能性があります。証券会社で確認し、なければ発注してから、結果を登録してください。"
            ),
            ConcernKind::LapsedOrders { .. } => say!(
                language,
                "It was probably never placed. Look at the broker, and then resolve it.",
                "発注されていないと思われます。証券会社で確認してから、結果を登録してください。"
            ),
            ConcernKind::OwedOrders { .. } => say!(
                language,
                "The broker has it, but the bot never got the answer. Make sure that the bot knows of it, and then release it.",
                "証券会社では受付済みですが、ボットに応答が届いていません。ボットが注文を把握しているか確認してから、解除してください。"
            ),
            ConcernKind::JournalDown => say!(
                language,
                "Entries are refused where mamori guards them, and exits are still sent. Check the machine's disk, or the database.",
                "保護中の証券会社では新規注文を拒否し、決済注文は引き続き送信します。マシンのディスク、またはデータベースを確認してください。"
            ),
            ConcernKind::EntriesPaused => say!(
                language,
                "Positions and stops stay as they are. Exits are tried, but may fail too.",
                "ポジションと逆指値はそのまま残ります。決済注文は送信を試みますが、失敗する場合があります。"
            ),
            ConcernKind::FeedsDown { .. } => say!(
                language,
                "A stop that is kept only in a bot may not work now. Exits are still sent, and mamori keeps reconnecting.",
                "ボット側だけの損切りは作動しないおそれがあります。決済注文は引き続き送信し、mamori が再接続を続けます。"
            ),
            ConcernKind::OrdersFailing { .. }
            | ConcernKind::Service(ServiceConcern::Refused { .. }) => say!(
                language,
                "None of its latest orders was placed. The list of orders gives the reason for each.",
                "直近の注文がどれも発注されていません。理由は注文の一覧で確認できます。"
            ),
            ConcernKind::Service(ServiceConcern::Silent { .. }) => say!(
                language,
                "It may have died, and then nothing manages its positions. Restart it, or look after them at the broker.",
                "ボットが止まり、ポジションが管理されていない可能性があります。再起動するか、証券会社で直接管理してください。"
            ),
            ConcernKind::Service(ServiceConcern::Limited { .. } | ServiceConcern::Burst { .. }) => {
                say!(
                    language,
                    "It may be in a loop. Look at the positions, and halt it if this is not what you meant.",
                    "ループしている可能性があります。ポジションを確認し、意図した動作でなければ停止してください。"
                )
            }
            ConcernKind::Service(ServiceConcern::WentShort { .. }) => say!(
                language,
                "It sold again what it had already closed. Buy it back at the broker, unless you meant that.",
                "決済済みの銘柄を重ねて売りました。意図したものでなければ、証券会社で買い戻してください。"
            ),
            ConcernKind::CallsFailing => say!(
                language,
                "mamori has not paused anything for it.",
                "mamori はこの件で注文を止めていません。"
            ),
            ConcernKind::Halted | ConcernKind::ServiceHalted => say!(
                language,
                "Its entries are refused until you resume it. Exits still pass.",
                "再開するまで新規注文を拒否します。決済注文は引き続き送信します。"
            ),
            ConcernKind::NotifierFailing => say!(
                language,
                "You may not hear of the next outage. Check its address and its token.",
                "次の障害が通知されないおそれがあります。送信先のURLやトークンを確認してください。"
            ),
            ConcernKind::JobFailed => say!(
                language,
                "What it was to do may not have been done. Its runs and their output say why.",
                "予定の処理が行われていない可能性があります。理由は実行履歴と出力で確認できます。"
            ),
        }
    }
}

fn service_title(name: &str, concern: &ServiceConcern, language: Language) -> String {
    match concern {
        ServiceConcern::Silent { .. } => {
            say!(language, "{name} has stopped calling", "{name}からのアクセスが途絶えています")
        }
        ServiceConcern::Limited { .. } => say!(
            language,
            "Entries from {name} are over their limit, and are refused",
            "{name}の新規注文が上限を超えたため、拒否しています"
        ),
        ServiceConcern::Burst { entries } => say!(
            language,
            "{entries} entries came from {name} in five minutes",
            "{name}から5分間に{entries}件の新規注文がありました"
        ),
        ServiceConcern::Refused { broker, .. } => {
            let broker = quoted(broker, language);
            say!(
                language,
                "Orders from {name} keep failing at {broker}",
                "{broker}で{name}の注文が失敗し続けています"
            )
        }
        ServiceConcern::WentShort { symbol, .. } => {
            say!(
                language,
                "{name} has gone short of {symbol}",
                "{name}が {symbol} を売り建てにしました"
            )
        }
    }
}

/// A name in quotes, so that one such as `us` is not read as a word.
fn quoted(name: &str, language: Language) -> String {
    match name {
        "" => say!(language, "a bot with no name", "名前のないボット"),
        _ => say!(language, "“{name}”", "「{name}」"),
    }
}

fn orders(count: usize, language: Language) -> String {
    match count {
        1 => say!(language, "1 order", "注文1件"),
        _ => say!(language, "{count} orders", "注文{count}件"),
    }
}

fn listed(symbols: &[Option<String>], language: Language) -> String {
    let name = |symbol: &Option<String>| {
        symbol.clone().unwrap_or_else(|| say!(language, "all positions", "全ポジション"))
    };
    let names: Vec<_> = symbols.iter().take(SYMBOLS_NAMED).map(name).collect();
    let names = names.join(&say!(language, ", ", "、"));
    match symbols.len().saturating_sub(SYMBOLS_NAMED) {
        0 => names,
        more => say!(language, "{names} and {more} more", "{names} ほか{more}件"),
    }
}
