//! Runs a closure at start and then every minute, until Ctrl-C.

use std::time::Duration;

use mamori_core::Context;
use mamori_scheduler::{Job, Scheduler, Timetable};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Context::system()?;
    let grace = Duration::from_secs(10);
    let every_minute = Timetable::new(context.timezone.clone()).cron("* * * * *", grace)?;
    let job = Job::new("hello", every_minute, |run| async move {
        println!("this run was due at {}", run.due);
        Ok::<_, std::io::Error>(())
    });

    let scheduler = Scheduler::builder(&context).job(job.run_at_start(grace)).start().await;
    tokio::signal::ctrl_c().await?;
    scheduler.shut_down().await;
    Ok(())
}
