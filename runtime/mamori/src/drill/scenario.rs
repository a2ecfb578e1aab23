//! The scenarios, and how one run of one is played.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::time::{Duration, Instant};

use mamori_core::policy::Impact;
use mamori_core::settings::Mode;
use mamori_testkit::Interest;
use tokio::runtime::Runtime;
use tokio::time::sleep;

use super::checks::RunResult;
use super::rig::{CALLER_TIMEOUT, Rig};
use super::subject::Subject;
use super::{Received, Run, Scenario, exits, opening, orders, plain_api, recovery, streams, words};

/// Time for the login and the first health check.
const SETTLING: Duration = Duration::from_secs(5);
/// It follows those about orders, so that a number means one thing throughout a report.
const PLAIN_API_SCENARIO: u8 = 8;
const STREAM_SCENARIO: u8 = 9;

type Play = for<'a> fn(&'a Rig<'a>) -> Pin<Box<dyn Future<Output = RunResult> + 'a>>;

pub fn play_all(subject: &Subject, stop_at: Instant) -> Vec<Scenario> {
    let (language, breaker) = (subject.context.language, &subject.settings.breaker);
    macro_rules! run {
        ($play:path, $en:literal, $ja:literal) => {
            play(subject, say!(language, $en, $ja), |rig| Box::pin($play(rig)), stop_at)
        };
    }

    let mut triggers = vec![
        run!(opening::in_a_row, "A busy API fails", "頻繁に呼ぶ API の障害"),
        run!(
            opening::rarely_called,
            "A rarely called API fails, and its caller waits for no retry",
            "まれにしか呼ばない API の障害（再試行を待たない）"
        ),
    ];
    if breaker.failure_rate.is_some() {
        triggers.push(run!(opening::failure_rate, "Some calls fail", "一部の呼び出しが失敗"));
    }
    if breaker.slow_rate.is_some() {
        triggers.push(run!(opening::slow_rate, "Answers are slow", "応答の遅延"));
    }
    let recovery = match subject.caller_probes() {
        Some(_) => run!(plain_api::recovery_without_probe, "The API recovers", "API が復旧する"),
        None => run!(recovery::trials, "The broker recovers", "ブローカーが復旧する"),
    };
    let of_the_breaker = [
        (say!(language, "Failures open the breaker", "障害でブレーカーが開く"), triggers),
        (
            say!(
                language,
                "While it is open, calls are held back",
                "開いている間は呼び出しを止める"
            ),
            vec![run!(recovery::while_open, "Callers keep calling", "障害中も呼び出しが続く")],
        ),
        (
            say!(language, "Limited trials return it to normal", "限られた試行で通常に戻る"),
            vec![recovery],
        ),
        (
            say!(language, "A failed trial opens it again", "試行に失敗すると再び開く"),
            vec![run!(recovery::failed_trial, "The outage goes on", "障害が続いている")],
        ),
    ];
    let scenario = |(number, (title, runs)): (u8, (String, Vec<Run>))| Scenario {
        number,
        title,
        passed: runs.iter().all(|run| run.failure.is_none()),
        runs,
    };
    if subject.is_plain_api() {
        let title = say!(
            language,
            "A plain API gets each POST once, even in an outage",
            "一般の API への POST は、障害中も 1 回だけ送る"
        );
        let runs = vec![
            run!(plain_api::lost_reply, "Its reply is lost", "応答が失われる"),
            run!(plain_api::post_while_open, "The breaker is open", "ブレーカーが開いている"),
        ];
        let of_posts = (PLAIN_API_SCENARIO, (title, runs));
        return (1..).zip(of_the_breaker).chain([of_posts]).map(scenario).collect();
    }
    let of_orders = [
        (
            say!(
                language,
                "An order whose reply is lost is traced, not duplicated",
                "応答が失われた注文を追跡し、二重に発注しない"
            ),
            vec![
                run!(orders::lost_reply, "The order is listed at once", "注文がすぐ照会に現れる"),
                run!(orders::listed_late, "The order is listed late", "注文が遅れて照会に現れる"),
                run!(
                    exits::answered_late,
                    "A partial exit is answered after the bot has given up",
                    "一部決済の応答が届く前に、ボットが切断する"
                ),
                run!(
                    exits::listed_late,
                    "A partial exit is listed late",
                    "一部決済が遅れて照会に現れる"
                ),
            ],
        ),
        (
            say!(language, "Exits pass and entries stop", "決済は通し、新規は止める"),
            vec![run!(orders::safe_state, "A position is held in an outage", "建玉の保有中に障害")],
        ),
        (
            say!(language, "An exit that fails is carried out", "失敗した決済をやり遂げる"),
            vec![run!(exits::one_error, "The exit gets one 504", "決済注文に 504 が 1 回返る")],
        ),
    ];
    let has =
        |interest| paused_runtime().is_ok_and(|it| it.block_on(subject.stand_in.streams(interest)));
    let mut runs = Vec::new();
    if has(Interest::Orders) {
        runs.push(run!(
            streams::cut_orders,
            "An order fills in a cut of 3 s",
            "3 秒の切断中に約定する"
        ));
    }
    if has(subject.stand_in.prices()) {
        runs.push(run!(streams::cut_prices, "Prices are cut for 3 s", "価格の配信が 3 秒途切れる"));
        runs.push(run!(streams::long_gap, "Prices stay down", "価格の配信が止まったままになる"));
    }
    let title = say!(
        language,
        "A cut stream is bridged, and one that stays down pauses entries",
        "ストリームの短い切断はつなぎ、長い停止では新規を止める"
    );
    let of_streams = (!runs.is_empty()).then_some((STREAM_SCENARIO, (title, runs)));
    (1..).zip(of_the_breaker.into_iter().chain(of_orders)).chain(of_streams).map(scenario).collect()
}

fn paused_runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()
}

/// Plays one run on a fresh guard and simulator, in a runtime whose clock is paused.
fn play(subject: &Subject, title: String, play: Play, stop_at: Instant) -> Run {
    let (language, mut run) = (subject.context.language, Run { title, ..Run::default() });
    let out_of_time = say!(
        language,
        "The drill's time ran out before this run ended. Drill fewer brokers, or lower `failures`, `trials` or `min_calls`.",
        "この試験が終わる前に制限時間に達しました。ブローカーの数か、`failures`・`trials`・`min_calls` を減らしてください。"
    );
    if Instant::now() >= stop_at {
        return Run { failure: Some(out_of_time), ..run };
    }
    let playing = async {
        let rig = Rig::start(subject).await.map_err(|error| error.to_string())?;
        let time_limit = async {
            while Instant::now() < stop_at {
                sleep(Duration::from_secs(1)).await;
            }
        };
        let result = tokio::select! {
            biased;
            () = time_limit => Err(out_of_time),
            result = async { warm_up(&rig).await?; play(&rig).await } => result,
        };
        let advice = advice(&rig);
        rig.add_record_to(&mut run);
        let missed = run.checks.iter().find(|check| !check.passed);
        let mut reasons = Vec::from_iter(missed.map(|check| words::missed(language, check)));
        reasons.extend(result.err());
        if reasons.is_empty() {
            return Ok(());
        }
        reasons.extend(advice);
        Err(reasons.join(" "))
    };
    let result = paused_runtime().map_err(|error| error.to_string()).and_then(|runtime| {
        catch_unwind(AssertUnwindSafe(|| runtime.block_on(playing))).unwrap_or_else(|_| {
            Err(say!(language, "A plugin panicked.", "プラグインが異常終了しました。"))
        })
    });
    Run { failure: result.err(), ..run }
}

async fn warm_up(rig: &Rig<'_>) -> RunResult {
    rig.wait(SETTLING.max(rig.subject.pace())).await;
    rig.begin();
    let received = rig.read(CALLER_TIMEOUT).await;
    rig.wait(rig.subject.pace().max(Duration::from_secs(1))).await;
    (received == Received::Answer).then_some(()).ok_or_else(|| {
        say!(
            rig.language,
            "Even a healthy broker could not be called. Look at `rate_limit` and `deadline`.",
            "正常なブローカーも呼び出せませんでした。`rate_limit` と `deadline` を確認してください。"
        )
    })
}

/// The setting that is likely to be behind a failure.
fn advice(rig: &Rig<'_>) -> Option<String> {
    if rig.subject.settings.mode == Mode::Observe {
        return Some(say!(
            rig.language,
            "`mode = \"observe\"` only watches; set `mode = \"guard\"` to protect.",
            "`mode = \"observe\"` は監視のみです。保護するには `mode = \"guard\"` にしてください。"
        ));
    }
    let fault = rig.last_fault()?;
    let (verdict, fault) = (rig.subject.judge(&fault, Duration::ZERO), fault.label());
    let treatment = words::treatment(rig.language, verdict);
    matches!(verdict.impact, Impact::None | Impact::Throttle).then(|| {
        say!(
            rig.language,
            "The policies treat {fault} as “{treatment}”; look at `policies` and `[policy.rules]`.",
            "ポリシーは {fault} を「{treatment}」と扱います。`policies` と `[policy.rules]` を確認してください。"
        )
    })
}
