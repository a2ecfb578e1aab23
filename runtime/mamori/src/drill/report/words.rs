//! The terms that the checks, the design sheet and the page share.

use std::time::Duration;

use mamori_core::guard::Circuit;
use mamori_core::notice::Language;
use mamori_core::policy::{Class, Impact};
use mamori_core::status::Entries;

use super::{CallKind, Check, Received, Verdict};

/// A span in whole units, such as `1 h 30 min`, down to the millisecond.
pub fn span(language: Language, span: Duration) -> String {
    let units = [(86_400_000, "d", "日"), (3_600_000, "h", "時間"), (60_000, "min", "分")];
    let (mut left, mut parts) = (span.as_millis(), Vec::new());
    for (size, en, ja) in units {
        let count = left / size;
        parts.extend((count > 0).then(|| say!(language, "{count} {en}", "{count} {ja}")));
        left %= size;
    }
    if left > 0 || parts.is_empty() {
        let seconds = left as f64 / 1000.0;
        parts.push(say!(language, "{seconds} s", "{seconds} 秒"));
    }
    parts.join(" ")
}

pub fn circuit(language: Language, state: Circuit) -> String {
    match state {
        Circuit::Closed => say!(language, "closed", "閉（通常）"),
        Circuit::Open => say!(language, "open", "開（遮断）"),
        Circuit::HalfOpen => say!(language, "half-open", "半開（試行）"),
    }
}

pub fn entries(language: Language, entries: Entries) -> String {
    match entries {
        Entries::Allowed => say!(language, "allowed", "許可"),
        Entries::Blocked => say!(language, "stopped", "停止"),
    }
}

pub fn call(language: Language, kind: CallKind) -> String {
    match kind {
        CallKind::Positions => say!(language, "Positions read", "建玉照会"),
        CallKind::Balance => say!(language, "Balance read", "残高照会"),
        CallKind::Entry => say!(language, "Entry", "新規注文"),
        CallKind::Exit => say!(language, "Exit", "決済注文"),
        CallKind::Get => "GET".to_owned(),
        CallKind::Post => "POST".to_owned(),
    }
}

pub fn received(language: Language, received: Received) -> String {
    match received {
        Received::Answer => say!(language, "success", "成功"),
        Received::Traced => say!(language, "the traced order", "追跡した注文"),
        Received::Error => say!(language, "error", "エラー"),
        Received::Refusal => say!(language, "refusal", "拒否"),
        Received::Unknown => say!(language, "outcome unknown", "結果不明"),
        Received::Nothing => say!(language, "did not wait", "待たずに切断"),
    }
}

pub fn verdict(language: Language, verdict: Verdict) -> String {
    match verdict {
        Verdict::Passed => say!(language, "Passed", "合格"),
        Verdict::Failed => say!(language, "Failed", "不合格"),
        Verdict::NotDrilled => say!(language, "Not drilled", "未実施"),
    }
}

pub fn class(language: Language, class: Class) -> String {
    match class {
        Class::Rejection => say!(language, "rejection", "拒絶"),
        Class::Unclassified => say!(language, "unclassified", "未分類"),
        Class::Transient => say!(language, "transient", "一時的"),
        Class::SemiPersistent => say!(language, "semi-persistent", "半永続的"),
        Class::Permanent => say!(language, "permanent", "永続的"),
    }
}

/// A policy's verdict: its class, and what it does to the breaker.
pub fn treatment(language: Language, verdict: mamori_core::Verdict) -> String {
    let class = class(language, verdict.class);
    match (verdict.impact, verdict.retry) {
        (Impact::None, _) => say!(language, "{class}: not counted", "{class}：数えない"),
        (Impact::Throttle, _) => say!(language, "slows down: not counted", "減速：数えない"),
        (Impact::Count, true) => {
            say!(language, "{class}: counted, retried", "{class}：数える・再試行する")
        }
        (Impact::Count, false) => say!(language, "{class}: counted", "{class}：数える"),
        (Impact::Trip, _) => say!(language, "{class}: opens at once", "{class}：即座に開く"),
    }
}

pub fn missed(language: Language, Check { what, expected, found, .. }: &Check) -> String {
    say!(
        language,
        "{what}: expected {expected}, found {found}.",
        "{what}：期待値は {expected}、結果は {found} でした。"
    )
}

pub fn no_simulator(language: Language) -> String {
    say!(
        language,
        "This kind has no simulator, so nothing was tested. That is not a pass.",
        "この種類にはシミュレーターがないため、何も試験していません。合格ではありません。"
    )
}
