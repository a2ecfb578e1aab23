//! The design sheet: what a broker's settings amount to, in words.

use std::time::Duration;

use mamori_core::guard::RateWindow;
use mamori_core::settings::Mode;
use mamori_core::{Cause, Fault};

use super::subject::Subject;
use super::{Row, words};

pub fn sheet(subject: &Subject) -> Vec<Row> {
    let language = subject.context.language;
    let rows = [
        (say!(language, "Unit of breaking", "遮断の単位"), unit(subject)),
        (say!(language, "What counts as failure", "失敗とみなすもの"), failures(subject)),
        (say!(language, "Window and minimum calls", "集計範囲と最小呼び出し数"), window(subject)),
        (say!(language, "Trip conditions", "遮断の条件"), trip(subject)),
        (say!(language, "Recovery conditions", "復帰の条件"), recovery(subject)),
        (say!(language, "While open", "遮断中の動作"), while_open(subject)),
        (say!(language, "Total deadline", "全体の制限時間"), deadline(subject)),
        (say!(language, "Most tries per call", "層ごとの最大試行回数"), tries(subject)),
    ];
    rows.into_iter().map(|(topic, lines)| Row { topic, lines }).collect()
}

fn unit(subject: &Subject) -> Vec<String> {
    if subject.is_plain_api() {
        return vec![say!(
            subject.context.language,
            "One breaker for this API, shared by all callers. A path that fails alone is paused alone.",
            "この API に 1 つで、すべての呼び出し元が共有します。単独で失敗するパスは、それだけを止めます。"
        )];
    }
    vec![say!(
        subject.context.language,
        "One breaker for each of this broker's lanes (quotes, account, orders), shared by all callers. An endpoint that fails alone is paused alone.",
        "このブローカーのレーン（相場・口座・注文）ごとに 1 つで、すべての呼び出し元が共有します。単独で失敗するエンドポイントは、それだけを止めます。"
    )]
}

/// Asks the configured policies, and groups the causes by their answers.
fn failures(subject: &Subject) -> Vec<String> {
    let language = subject.context.language;
    let open_for = subject.settings.breaker.open_for;
    let (limit, now, long) = (words::span(language, open_for), Duration::ZERO, open_for * 2);
    let samples = [
        (Cause::Timeout, now, say!(language, "timeout", "タイムアウト")),
        (Cause::Disconnected, now, say!(language, "broken connection", "切断")),
        (Cause::ServerError, now, say!(language, "server error", "サーバーエラー")),
        (Cause::Maintenance, now, say!(language, "maintenance", "メンテナンス")),
        (Cause::LoggedOut, now, say!(language, "logged out", "ログアウト")),
        (
            Cause::ServerError,
            long,
            say!(language, "server errors for over {limit}", "{limit} を超えて続くサーバーエラー"),
        ),
        (Cause::BadCredentials, now, say!(language, "bad credentials", "認証エラー")),
        (Cause::RateLimited, now, say!(language, "rate limit", "レート制限")),
        (Cause::Rejected, now, say!(language, "rejected request", "残高不足などの拒絶")),
    ];
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for (cause, lasted, name) in samples {
        // A plain API's adapter knows only statuses, and takes a bad key for one caller's affair.
        let needs_a_broker =
            matches!(cause, Cause::Maintenance | Cause::LoggedOut | Cause::BadCredentials);
        if needs_a_broker && subject.is_plain_api() {
            continue;
        }
        let status = (cause == Cause::ServerError).then_some(500);
        let verdict = subject.judge(&Fault { status, ..Fault::refused(cause, "") }, lasted);
        let treatment = words::treatment(language, verdict);
        match groups.iter_mut().find(|(other, _)| *other == treatment) {
            Some((_, names)) => names.push(name),
            None => groups.push((treatment, vec![name])),
        }
    }
    let line = |(treatment, names): (String, Vec<String>)| {
        format!("{} → {treatment}", names.join(&say!(language, ", ", "、")))
    };
    groups.into_iter().map(line).collect()
}

fn window(subject: &Subject) -> Vec<String> {
    let (language, breaker) = (subject.context.language, &subject.settings.breaker);
    let mut lines = vec![say!(
        language,
        "Failures in a row are counted with no window and no minimum, however rare the calls.",
        "連続失敗は、呼び出しがまれでも、期間や最小回数の条件なしに数えます。"
    )];
    if breaker.failure_rate.or(breaker.slow_rate).is_some() {
        let window = match breaker.window {
            RateWindow::Calls(calls) => say!(language, "{calls} tries", "{calls} 回"),
            RateWindow::Time(span) => words::span(language, span),
        };
        let least = breaker.min_calls;
        lines.push(say!(
            language,
            "Rates look at the last {window}, and need at least {least} tries.",
            "割合は直近 {window} を対象とし、{least} 回以上の試行があるときに判定します。"
        ));
    }
    lines
}

fn trip(subject: &Subject) -> Vec<String> {
    let (language, breaker) = (subject.context.language, &subject.settings.breaker);
    let (failures, slow) = (breaker.failures, words::span(language, breaker.slow_after));
    let percent = |rate: f64| (rate * 1e4).round() / 100.0;
    let in_a_row = say!(
        language,
        "Failed tries in a row: {failures}. Retries and probes count.",
        "{failures} 回連続の失敗。再試行とプローブも数えます。"
    );
    let failing = breaker.failure_rate.map(percent).map(|rate| {
        say!(
            language,
            "Or {rate}% of the window has failed.",
            "または、集計範囲の {rate}% 以上が失敗。"
        )
    });
    let slow = breaker.slow_rate.map(percent).map(|rate| {
        say!(
            language,
            "Or {rate}% of the window took {slow} or more.",
            "または、集計範囲の {rate}% 以上が {slow} 以上の遅延。"
        )
    });
    [in_a_row].into_iter().chain(failing).chain(slow).collect()
}

fn recovery(subject: &Subject) -> Vec<String> {
    let (language, breaker) = (subject.context.language, &subject.settings.breaker);
    let (open_for, trials) = (words::span(language, breaker.open_for), breaker.trials);
    let half_open = match breaker.probe_every.map(|every| words::span(language, every)) {
        Some(every) if subject.caller_probes().is_some() => say!(
            language,
            "There is no probe. One call to each path goes through every {every}, and the first success closes it. Otherwise it is half-open after {open_for}.",
            "プローブはありません。{every} ごとに各パスへの呼び出しを 1 件通し、成功すると閉じます。それ以外は {open_for} の経過後に半開になります。"
        ),
        Some(every) => say!(
            language,
            "Half-open after {open_for}, or as soon as a probe succeeds. Probes go every {every}, unless a policy sets its own pace.",
            "{open_for} の経過後、またはプローブの成功時に半開になります。プローブの間隔は {every}（ポリシーの指定があればその間隔）です。"
        ),
        None => say!(
            language,
            "Half-open after {open_for}. Probes are off.",
            "{open_for} の経過後に半開になります。プローブは無効です。"
        ),
    };
    let closes = say!(
        language,
        "Good trials needed to close: {trials}. One failed trial opens it again.",
        "試行が {trials} 回成功すると閉じ、1 回でも失敗すると再び開きます。"
    );
    vec![half_open, closes]
}

fn while_open(subject: &Subject) -> Vec<String> {
    let (language, settings) = (subject.context.language, &subject.settings);
    let wait = words::span(language, subject.alerts.wait);
    let alert = say!(
        language,
        "One alert goes out when the outage has lasted {wait}.",
        "障害が {wait} 続くと、通知を 1 件送ります。"
    );
    if settings.mode == Mode::Observe {
        return vec![
            say!(language, "Observe mode: nothing is refused.", "監視モード：何も拒否しません。"),
            alert,
        ];
    }
    if subject.is_plain_api() {
        let refusals = say!(
            language,
            "GET and HEAD are refused at once. Other requests are still sent.",
            "GET と HEAD を即座に拒否します。ほかのリクエストは送信します。"
        );
        return vec![refusals, alert];
    }
    let refusals = say!(
        language,
        "The lane's reads and all entries are refused at once. Exits and cancels are still sent.",
        "そのレーンの照会とすべての新規注文を即座に拒否します。決済と取消は送信します。"
    );
    let sources = settings.fallback.join(" → ");
    let fallback = (!sources.is_empty()).then(|| {
        say!(
            language,
            "Quotes fall back on {sources} (not drilled).",
            "相場の代替取得先は {sources} です（試験の対象外）。"
        )
    });
    [refusals, alert].into_iter().chain(fallback).collect()
}

fn deadline(subject: &Subject) -> Vec<String> {
    let (language, settings) = (subject.context.language, &subject.settings);
    if settings.mode == Mode::Observe {
        return vec![say!(
            language,
            "Observe mode: the caller's own.",
            "監視モード：呼び出し元の設定に従います。"
        )];
    }
    let [deadline, timeout, send_within] =
        [settings.retry.deadline, settings.retry.timeout, settings.orders.send_within]
            .map(|span| words::span(language, span));
    vec![
        say!(
            language,
            "A read: {deadline} with its retries, and {timeout} for one try. Endpoints known to be slow get longer.",
            "照会：再試行を含めて {deadline}、1 回の試行は {timeout}。遅いと分かっているエンドポイントは延長します。"
        ),
        if subject.is_plain_api() {
            say!(
                language,
                "Any other request: as long as its caller waits.",
                "ほかのリクエスト：呼び出し元が待つ限り。"
            )
        } else {
            say!(
                language,
                "An entry: sent within {send_within}, or never.",
                "新規注文：{send_within} 以内に送信できなければ送りません。"
            )
        },
    ]
}

fn tries(subject: &Subject) -> Vec<String> {
    let (language, retry) = (subject.context.language, &subject.settings.retry);
    let retries = subject.settings.mode == Mode::Guard && retry.budget > 0;
    let (attempts, budget) = (if retries { retry.attempts } else { 1 }, retry.budget);
    vec![
        say!(
            language,
            "The bot: its own retries, which multiply the numbers below.",
            "ボット：ボット自身の設定によります（以下の回数に掛け合わされます）。"
        ),
        say!(
            language,
            "The guard, for a read: {attempts}, within the deadline and {budget} retries a minute in all.",
            "ガード（照会）：{attempts} 回。制限時間内で、再試行は全体で毎分 {budget} 回までです。"
        ),
        if subject.is_plain_api() {
            say!(
                language,
                "The guard, for any other request: 1.",
                "ガード（ほかのリクエスト）：1 回。"
            )
        } else {
            say!(
                language,
                "The guard, for an order: {attempts} while the broker provably does not have it. One that it may have is sent again only if a second copy cannot act.",
                "ガード（注文）：未受理が確実な間は {attempts} 回までです。受理された可能性がある注文は、二重に執行されない場合に限り再送します。"
            )
        },
        say!(
            language,
            "The adapter and the connection: 1, besides logging in again when a session has expired.",
            "アダプターと通信層：1 回（セッション切れによる再ログインを除く）。"
        ),
    ]
}
