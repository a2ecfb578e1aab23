//! The report as one page. maud escapes every value; only the style sheet goes in as it is.

use std::collections::BTreeMap;
use std::time::Duration;

use mamori_core::notice::Language;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::words;
use super::{BrokerReport, Report, Run, Scenario, Verdict, timeline};

pub fn render(report: &Report) -> Markup {
    let language = report.language;
    let title = say!(language, "Acceptance drill", "受入試験報告書");
    let drilled = || report.brokers.iter().filter(|broker| broker.verdict != Verdict::NotDrilled);
    let mut sheets: Vec<Vec<&BrokerReport>> = Vec::new();
    for broker in drilled() {
        match sheets.iter_mut().find(|alike| alike[0].design == broker.design) {
            Some(alike) => alike.push(broker),
            None => sheets.push(vec![broker]),
        }
    }
    html! {
        (DOCTYPE)
        html lang=(say!(language, "en", "ja")) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · " (report.config) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p.brand { "mamori " (report.version) }
                    h1 { (title) }
                    p.quiet { (report.config) " · " (report.made_at.replacen('T', " ", 1)) }
                }
                (overview(report))
                @for alike in sheets { (design(language, &alike)) }
                @for broker in drilled() {
                    section.results {
                        h2 { (say!(language, "Results", "試験結果")) (name(broker)) (badge(language, broker.verdict)) }
                        (timeline::legend(language))
                        @for each in &broker.scenarios { (scenario(language, broker, each)) }
                    }
                }
            }
        }
    }
}

fn overview(report: &Report) -> Markup {
    let language = report.language;
    let scenarios = || report.brokers.iter().flat_map(|broker| &broker.scenarios);
    let (all, passed) = (scenarios().count(), scenarios().filter(|it| it.passed).count());
    let skipped = report.brokers.iter().filter(|it| it.verdict == Verdict::NotDrilled).count();
    let titles: BTreeMap<_, _> = scenarios().map(|it| (it.number, &it.title)).collect();
    html! {
        div.headline.good[report.passed].bad[!report.passed] {
            strong { (words::verdict(language, if report.passed { Verdict::Passed } else { Verdict::Failed })) }
            span {
                (say!(language, "{passed} of {all} scenarios passed.", "{all} 件中 {passed} 件のシナリオに合格しました。"))
                @if skipped > 0 { (say!(language, " Brokers not drilled: {skipped}.", "未実施のブローカーが {skipped} 件あります。")) }
            }
        }
        @for broker in &report.brokers { (first_failure(broker)) }
        p.scope {
            strong { (say!(language, "This drill ran against simulators. ", "この試験はシミュレーターを対象に実行しました。")) }
            (say!(
                language,
                "No live broker, account or chat service was contacted. This config's settings ran on mamori's real guard, adapters and alerts, on a simulated clock. Expectations come from the settings; requests, orders and positions were counted at the simulator. It does not show how a live broker behaves.",
                "実際のブローカー、口座、チャットには接続していません。この設定の値を、mamori の実際のガード・アダプター・通知の上で、仮想の時計を使って動かしました。期待値は設定から求め、リクエスト・注文・建玉はシミュレーター側で数えています。実際のブローカーの挙動を示すものではありません。"
            ))
        }
        table.matrix {
            thead { tr {
                th { (say!(language, "Broker", "ブローカー")) }
                @for number in titles.keys() { th { (number) } }
                @if titles.is_empty() { th {} }
                th { (say!(language, "Result", "判定")) }
            } }
            @for broker in &report.brokers {
                tr {
                    th { (name(broker)) }
                    @if broker.scenarios.is_empty() {
                        td.quiet colspan=(titles.len().max(1)) { (words::no_simulator(language)) }
                    } @else {
                        @for number in titles.keys() {
                            @match broker.scenarios.iter().find(|each| each.number == *number) {
                                Some(each) => { td { a href={ "#" (anchor(broker, each)) } { (tick(language, each.passed)) } } }
                                None => { td.quiet { "–" } }
                            }
                        }
                    }
                    td { (badge(language, broker.verdict)) }
                }
            }
        }
        ol.claims { @for (number, title) in &titles { li value=(number) { (title) } } }
    }
}

/// Why a broker failed, for a reader who stops at the first page.
fn first_failure(broker: &BrokerReport) -> Markup {
    let mut runs = broker.scenarios.iter().flat_map(|scenario| &scenario.runs);
    let failed = runs.find_map(|run| Some((&run.title, run.failure.as_ref()?)));
    html! {
        @if let Some((title, reason)) = failed {
            p.failure { strong { (broker.name) " · " (title) ": " } (prose(reason)) }
        }
    }
}

/// Text in which `settings` stand out.
fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// One sheet for brokers whose settings are `alike`.
fn design(language: Language, alike: &[&BrokerReport]) -> Markup {
    html! {
        section.sheet {
            h2 { (say!(language, "Design sheet", "設計シート")) @for broker in alike { span.name { (broker.name) } } }
            table {
                @for row in &alike[0].design {
                    tr { th { (row.topic) } td { @for line in &row.lines { p { (line) } } } }
                }
            }
        }
    }
}

fn scenario(language: Language, broker: &BrokerReport, scenario: &Scenario) -> Markup {
    html! {
        h3 id=(anchor(broker, scenario)) {
            span { (scenario.number) ". " (scenario.title) }
            small { (broker.name) }
            (badge(language, scenario.verdict()))
        }
        @for each in &scenario.runs { (run(language, each)) }
    }
}

fn run(language: Language, run: &Run) -> Markup {
    let totals = &run.totals;
    let took = words::span(language, Duration::from_secs(run.took_ms.div_ceil(1000)));
    let mut figures = vec![
        (say!(language, "Calls made", "呼び出し"), totals.calls.to_string()),
        (say!(language, "Succeeded", "成功"), totals.succeeded.to_string()),
        (say!(language, "Refused", "拒否"), totals.refused.to_string()),
        (say!(language, "Requests sent", "送信リクエスト"), totals.requests_at_broker.to_string()),
    ];
    if let Some(entries) = run.entries_at_end {
        figures.extend([
            (say!(language, "Orders placed", "成立した注文"), totals.orders_at_broker.to_string()),
            (say!(language, "Final position", "終了時の建玉"), totals.position.to_string()),
            (say!(language, "Entries at end", "終了時の新規"), words::entries(language, entries)),
        ]);
    }
    figures.push((say!(language, "Simulated time", "仮想時間"), took));
    html! {
        article {
            h4 { (run.title) }
            @if let Some(failure) = &run.failure {
                p.failure { (prose(failure)) }
            }
            @if !run.checks.is_empty() {
                table.checks {
                    thead { tr {
                        th { (say!(language, "Check", "確認項目")) }
                        th { (say!(language, "Expected", "期待値")) }
                        th { (say!(language, "Found", "結果")) }
                        th {}
                    } }
                    @for check in &run.checks {
                        tr { td { (check.what) } td { (check.expected) } td { (check.found) } td { (tick(language, check.passed)) } }
                    }
                }
            }
            @if !run.timeline.is_empty() {
                (timeline::chart(language, run))
                (timeline::log(language, run))
                dl { @for (label, value) in figures { div { dt { (label) } dd { (value) } } } }
            }
        }
    }
}

fn name(broker: &BrokerReport) -> Markup {
    html! { span.name { (broker.name) " " small { (broker.kind) } } }
}

fn anchor(broker: &BrokerReport, scenario: &Scenario) -> String {
    format!("{}-{}", broker.name, scenario.number)
}

fn badge(language: Language, verdict: Verdict) -> Markup {
    let tone = match verdict {
        Verdict::Passed => "good",
        Verdict::Failed => "bad",
        Verdict::NotDrilled => "warn",
    };
    html! { span.badge.(tone) { (words::verdict(language, verdict)) } }
}

fn tick(language: Language, passed: bool) -> Markup {
    let (tone, sign, verdict) =
        if passed { ("good", "✓", Verdict::Passed) } else { ("bad", "✗", Verdict::Failed) };
    html! { span.tick.(tone) role="img" aria-label=(words::verdict(language, verdict)) { (sign) } }
}
