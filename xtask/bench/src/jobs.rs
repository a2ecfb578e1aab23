//! How late a program starts, beside APScheduler and beside a bare sleep and spawn.
//!
//! Every job runs `date`, so a figure covers the timer, the spawn and that program's own start.
//! Cron counts in minutes, so several schedulers take turns, each with 1,000 jobs and a wall clock
//! that is stepped over the idle part of its minute.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use mamori::clock::between;
use mamori::config::{Section, Variables};
use mamori::scheduler::{Job, Scheduler};
use mamori::transport::Network;
use mamori::{Clock, Context};
use tokio::time::sleep;

use crate::process::{Process, find, output};
use crate::report::Target::AtMost;
use crate::report::{heading, judge, row};
use crate::timing::Samples;

const JOBS: i32 = 1000;
const SAMPLES: i32 = 320;
const SCHEDULERS: i32 = 16;
/// In each turn one job of mamori's is due, then one of APScheduler's, then a bare spawn.
const TURN: SignedDuration = SignedDuration::from_millis(100);
const SETTLING: SignedDuration = SignedDuration::from_secs(4);

pub async fn run() -> Result<()> {
    let python = find("python3")?;
    output(Command::new(&python).args(["-c", "import apscheduler"])).context(
        "APScheduler is missing; to install it: python3 -m pip install APScheduler==3.11.4",
    )?;
    let folder = crate::scratch()?;
    let mut schedulers = Vec::new();
    for number in 0..SCHEDULERS {
        schedulers.push(scheduler(&folder.path().join(number.to_string())).await?);
    }

    let start = Timestamp::now() + SETTLING;
    let due = move |turn: i32, third: i32| start + TURN * turn + TURN / 3 * third;
    let seconds = [due(0, 1).as_duration(), TURN].map(|time| time.as_secs_f64().to_string());
    let mut command = Command::new(python);
    command.args(["-c", include_str!("jobs.py")]).args(seconds);
    let peer = Process::start(&mut command, folder.path().join("peer"))?;
    let floor = tokio::task::spawn_blocking(move || {
        let spawn = |turn| {
            std::thread::sleep(between(Timestamp::now(), due(turn, 2)));
            lateness(&output(Command::new("date").arg("+%s%N"))?, due(turn, 2))
        };
        (0..SAMPLES).map(spawn).collect::<Result<_>>()
    });
    let ours = schedulers.iter().zip(0..).map(async |((scheduler, clock), first)| {
        let mut samples = Vec::new();
        for (turn, job) in (first..SAMPLES).step_by(SCHEDULERS as usize).zip(0..) {
            let (really, seemingly) = (due(turn, 0), Timestamp::from_second(job * 60)?);
            let ahead = || really.duration_since(Timestamp::now());
            clock.step(seemingly.duration_since(clock.now()) - ahead());
            sleep(between(Timestamp::now(), really) + Duration::from_millis(85)).await;
            let log = scheduler.log(&job.to_string()).await?.context("a job did not run")?;
            samples.push(lateness(&log, really)?);
        }
        anyhow::Ok(samples)
    });
    let (ours, floor) = (Samples(try_join_all(ours).await?.concat()), Samples(floor.await??));
    let log = peer.log()?;
    let theirs = log.lines().zip(0..SAMPLES).map(|(line, turn)| lateness(line, due(turn, 1)));
    let theirs = Samples(theirs.collect::<Result<_>>()?);
    ensure!(theirs.0.len() == ours.0.len(), "APScheduler missed jobs:\n{log}");

    heading("Lateness of a job's program, µs", ["median", "p99"]);
    row("(a bare sleep and spawn)", floor.spread());
    row("mamori", ours.spread());
    row("APScheduler", theirs.spread());
    judge("mamori's p99, ms", ours.percentile(99) / 1e3, AtMost(5.0));
    row("APScheduler's memory, MiB", [peer.memory()?]);
    Ok(())
}

/// A scheduler whose job `n` is due `n` minutes after 1970 began.
async fn scheduler(logs: &Path) -> Result<(Scheduler, Clock)> {
    let clock = Clock::starting_at(Timestamp::from_second(-3600)?);
    let context = Context::simulated(Arc::new(Network::default()), clock.clone(), 0);
    let mut builder = Scheduler::builder(&context);
    for n in 0..JOBS {
        let toml = format!("command = ['date', '+%s%N']\ncron = '{} {} 1 1 *'", n % 60, n / 60);
        let (name, section) = (n.to_string(), Section::from_toml(&toml)?);
        builder =
            builder.job(Job::from_section(&name, &section, &context, logs, Variables::new())?);
    }
    Ok((builder.start().await, clock))
}

/// How many microseconds after `due` is the time that `date` printed.
fn lateness(printed: &str, due: Timestamp) -> Result<f64> {
    let started = printed.trim().parse().with_context(|| format!("{printed:?} is no time"))?;
    Ok(Timestamp::from_nanosecond(started)?.duration_since(due).as_secs_f64() * 1e6)
}
