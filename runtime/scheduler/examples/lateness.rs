//! Measures how late programs start, with 1,000 jobs configured and one due at a time.
//!
//! Each job runs GNU `date`, so a figure covers the timer, the spawn and that program's own start.
//! The floor is a bare sleep and spawn, taken in turn with the jobs. The wall clock is stepped over
//! the idle part of each minute.

use std::error::Error;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mamori_core::config::{Section, Variables};
use mamori_core::transport::Network;
use mamori_core::{Clock, Context};
use mamori_scheduler::{Job, Scheduler};

const JOBS: i64 = 1000;
const SAMPLES: usize = 200;
const PAUSE: Duration = Duration::from_millis(100);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let logs = tempfile::tempdir()?;
    let clock = Clock::starting_at(Timestamp::from_second(-30)?);
    let context = Context::simulated(Arc::new(Network::default()), clock.clone(), 0);
    let mut builder = Scheduler::builder(&context);
    for n in 0..JOBS {
        let toml = format!("command = ['date', '+%s%N']\ncron = '{} {} * * *'", n % 60, n / 60);
        let (name, section) = (n.to_string(), Section::from_toml(&toml)?);
        builder = builder.job(Job::from_section(
            &name,
            &section,
            &context,
            logs.path(),
            Variables::new(),
        )?);
    }
    let scheduler = builder.start().await;

    let (mut jobs, mut floor) = (Vec::new(), Vec::new());
    for n in (0..JOBS).take(SAMPLES) {
        let due = Timestamp::from_second(n * 60)?;
        clock.step(due.duration_since(clock.now()) - SignedDuration::from_millis(1300));
        let really_due = Timestamp::now() + due.duration_since(clock.now());
        tokio::time::sleep(Duration::from_millis(1400)).await;
        let log = scheduler.log(&n.to_string()).await?.ok_or("a job did not run")?;
        jobs.push(lateness(&log, really_due)?);

        let due = Timestamp::now() + PAUSE;
        std::thread::sleep(PAUSE);
        let output = Command::new("date").arg("+%s%N").output()?.stdout;
        floor.push(lateness(str::from_utf8(&output)?, due)?);
    }
    for (name, mut samples) in [("jobs", jobs), ("floor", floor)] {
        samples.sort();
        let [median, p90, p99] =
            [50, 90, 99].map(|percent| samples[SAMPLES * percent / 100 - 1].as_millis_f64());
        println!("{name}: median {median:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms");
    }
    Ok(())
}

fn lateness(printed: &str, due: Timestamp) -> Result<SignedDuration, Box<dyn Error>> {
    Ok(Timestamp::from_nanosecond(printed.trim().parse()?)?.duration_since(due))
}
