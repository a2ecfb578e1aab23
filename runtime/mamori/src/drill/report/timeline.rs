//! A run's timeline, as a chart and as a list.

use std::time::Duration;

use mamori_core::guard::Circuit;
use mamori_core::notice::Language;
use maud::{Markup, html};

use super::words;
use super::{Entry, Happening, Received, Run};

/// The least room between two labels of the axis, and between two marks, in percent.
const LABEL_ROOM: f64 = 11.0;
const MARK_ROOM: f64 = 0.3;
/// Where a run ends, in percent. The rest shows the states that it ended in.
const LAST_MOMENT: f64 = 88.0;
/// A longer list shows only its start and its end.
const MOST_LINES: usize = 20;

/// Places times from 0 to 100. A gap is as wide as its logarithm, so that a retry after a second
/// and a wait of an hour can both be seen.
struct Axis(Vec<(u64, f64)>);

impl Axis {
    fn of(run: &Run) -> Self {
        let mut times: Vec<_> = run.timeline.iter().map(|entry| entry.at_ms).collect();
        times.push(run.took_ms);
        times.dedup();
        let (mut knots, mut last, mut width) = (Vec::new(), 0, 0.0);
        for time in times {
            width += (time.saturating_sub(last) as f64 / 300.0).ln_1p();
            knots.push((time, width));
            last = time;
        }
        knots.iter_mut().for_each(|(_, x)| *x *= LAST_MOMENT / width.max(f64::EPSILON));
        Self(knots)
    }

    fn place(&self, time: u64) -> f64 {
        let next = self.0.partition_point(|&(knot, _)| knot <= time);
        match self.0.get(next.saturating_sub(1)..=next) {
            Some(&[(from, left), (to, right)]) => {
                left + (right - left) * (time - from) as f64 / (to - from) as f64
            }
            _ => LAST_MOMENT,
        }
    }

    /// Each state as a band that lasts until the next.
    fn bands(&self, states: Vec<(u64, &str, String)>) -> Markup {
        let ends = states.iter().skip(1).map(|&(time, ..)| self.place(time)).chain([100.0]);
        let bands = states.iter().zip(ends).map(|(state, end)| (self.place(state.0), end, state));
        html! {
            @for (start, end, (_, tone, label)) in bands {
                span.band.(tone) style=(format!("left:{start:.2}%;width:{:.2}%", end - start)) {
                    @if end - start > LABEL_ROOM { (label) }
                }
            }
        }
    }

    /// Marks, less those that would cover their like.
    fn marks<'a>(&self, marks: impl Iterator<Item = (u64, &'a str)>) -> Markup {
        let mut marks: Vec<_> = marks.map(|(time, shape)| (self.place(time), shape)).collect();
        marks.dedup_by(|next, kept| next.1 == kept.1 && next.0 - kept.0 < MARK_ROOM);
        html! { @for (x, shape) in marks { i.(shape) style=(format!("left:{x:.2}%")) {} } }
    }

    fn labels(&self) -> Markup {
        let mut knots = self.0.clone();
        knots.dedup_by(|next, kept| next.1 - kept.1 < LABEL_ROOM);
        html! { @for (time, x) in knots { time style=(format!("left:{x:.2}%")) { (clock(time)) } } }
    }
}

pub fn chart(language: Language, run: &Run) -> Markup {
    let axis = Axis::of(run);
    let well = || say!(language, "healthy", "正常");
    let (mut broker, mut breaker) = (vec![(0, "calm", well())], Vec::new());
    let (mut calls, mut notices) = (Vec::new(), Vec::new());
    for Entry { at_ms: at, happening } in &run.timeline {
        match happening {
            Happening::BrokerWell => broker.push((*at, "calm", well())),
            Happening::BrokerFails => broker.push((*at, "bad", say!(language, "failing", "障害"))),
            Happening::BrokerSlow => broker.push((*at, "warn", say!(language, "slow", "遅延"))),
            Happening::BrokerLosesReply => {
                broker.push((*at, "warn", say!(language, "loses one reply", "応答を 1 件失う")));
            }
            Happening::BrokerFailsOrder => {
                broker.push((*at, "warn", say!(language, "fails one order", "注文が 1 件失敗")));
            }
            Happening::StreamFails => {
                broker.push((*at, "bad", say!(language, "stream down", "ストリーム停止")));
            }
            Happening::Breaker { state } => {
                let tone = match state {
                    Circuit::Closed => "good",
                    Circuit::Open => "bad",
                    Circuit::HalfOpen => "warn",
                };
                breaker.push((*at, tone, words::circuit(language, *state)));
            }
            Happening::Call { received, .. } => calls.push((*at, shape(*received))),
            Happening::Notice { .. } => notices.push((*at, "notice")),
        }
    }
    let requests = run.requests_at_ms.iter().map(|&at| (at, "request"));
    let rows = [
        (say!(language, "Simulator", "シミュレーター"), axis.bands(broker)),
        (say!(language, "Requests", "リクエスト"), axis.marks(requests)),
        (say!(language, "Breaker", "ブレーカー"), axis.bands(breaker)),
        (say!(language, "Callers", "呼び出し元"), axis.marks(calls.into_iter())),
        (say!(language, "Notices", "通知"), axis.marks(notices.into_iter())),
        (String::new(), axis.labels()),
    ];
    html! { figure { @for (label, row) in rows { b { (label) } div { (row) } } } }
}

/// The timeline in words. Calls in a row that ended alike are one line.
pub fn log(language: Language, run: &Run) -> Markup {
    let alike = |a: &Entry, b: &Entry| match (&a.happening, &b.happening) {
        (Happening::Call { kind, received, .. }, Happening::Call { kind: d, received: r, .. }) => {
            (kind, received) == (d, r)
        }
        _ => false,
    };
    let lines: Vec<_> = run.timeline.chunk_by(alike).collect();
    let left_out = MOST_LINES / 2..lines.len().saturating_sub(MOST_LINES / 2);
    let more = left_out.len();
    html! {
        table.log {
            @for (index, line) in lines.iter().enumerate() {
                @if !left_out.contains(&index) {
                    tr { td { (clock(line[0].at_ms)) } td { (sentence(language, &line[0].happening, line.len())) } }
                } @else if index == left_out.start {
                    tr { td { "⋮" } td.quiet { (say!(language, "{more} more lines are in report.json", "ほか {more} 行は report.json にあります")) } }
                }
            }
        }
    }
}

pub fn legend(language: Language) -> Markup {
    let shown = [
        Received::Answer,
        Received::Error,
        Received::Refusal,
        Received::Unknown,
        Received::Nothing,
    ];
    html! {
        p.legend {
            @for received in shown { span { i.(shape(received)) {} (words::received(language, received)) } }
            span { i.request {} (say!(language, "request at the simulator: a call, a retry or a probe", "シミュレーターに届いたリクエスト（再試行・プローブを含む）")) }
            span { i.notice {} (say!(language, "notice", "通知")) }
            span { (say!(language, "Times are minutes:seconds. Long waits are drawn shorter.", "時刻は 分:秒 です。長い待ち時間は縮めて描いています。")) }
        }
    }
}

fn sentence(language: Language, happening: &Happening, times: usize) -> Markup {
    html! {
        @match happening {
            Happening::BrokerFails => (say!(language, "The simulator starts to answer reads with server errors", "シミュレーターが照会にサーバーエラーを返し始める")),
            Happening::BrokerSlow => (say!(language, "The simulator starts to answer slowly", "シミュレーターの応答が遅くなる")),
            Happening::BrokerLosesReply => (say!(language, "The simulator takes the next order or POST, and breaks the connection", "シミュレーターが次の注文または POST を受理し、応答せずに切断する")),
            Happening::BrokerFailsOrder => (say!(language, "The simulator answers the next order with a 504, and does not take it", "シミュレーターが次の注文を受理せず、504 を返す")),
            Happening::StreamFails => (say!(language, "The simulator breaks its streams, and refuses new ones", "シミュレーターがストリームを切断し、再接続も拒否する")),
            Happening::BrokerWell => (say!(language, "The simulator recovers", "シミュレーターが復旧する")),
            Happening::Breaker { state } => strong { (say!(language, "Breaker: ", "ブレーカー：")) (words::circuit(language, *state)) },
            Happening::Notice { title } => { (say!(language, "Notice: ", "通知：")) (without_emoji(title)) },
            Happening::Call { kind, received, message, waited_ms } => {
                (words::call(language, *kind))
                @if times > 1 { " × " (times) }
                " → " (words::received(language, *received))
                @if *waited_ms > 0 { " (" (words::span(language, Duration::from_millis(*waited_ms))) ")" }
                @if let Some(message) = message { " " samp { (message) } }
            },
        }
    }
}

/// A machine that prints may have no font for the sign that a notice starts with.
fn without_emoji(title: &str) -> &str {
    title.trim_start_matches(|c: char| !c.is_ascii() && !c.is_alphabetic())
}

fn shape(received: Received) -> &'static str {
    match received {
        Received::Answer | Received::Traced => "success",
        Received::Error => "error",
        Received::Refusal => "refusal",
        Received::Unknown => "unknown",
        Received::Nothing => "nothing",
    }
}

/// A time in a run, such as `5:07.2` or `26:00:03`.
fn clock(ms: u64) -> String {
    let (hours, minutes, seconds) = (ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60);
    match hours {
        0 => format!("{minutes}:{seconds:02}.{}", ms / 100 % 10),
        _ => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}
