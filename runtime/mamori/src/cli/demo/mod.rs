//! `mamori demo`: the main job, through the real gateway, against a simulated broker.

mod setup;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use mamori_core::notice::Topic;
use mamori_core::{Delivery, Effect, Fault, Lane, Side};
use mamori_testkit::{Mishap, Script, Target};
use serde::Serialize;
use tokio::time::sleep;

use self::setup::{SERVICES, Setup};
use super::output::{Output, table};

/// The pause after a line, so that it can be read before the next.
const LINE_PAUSE: Duration = Duration::from_millis(1500);

#[derive(Debug, clap::Args)]
pub struct Demo {
    /// Keep it running afterwards, with the status page, and repeat the outage
    #[arg(long)]
    watch: bool,
}

/// One line of the summary.
#[derive(Serialize)]
struct Promise {
    promise: &'static str,
    kept: bool,
    counted: String,
}

impl Demo {
    pub async fn run(self, out: Output) -> Result<ExitCode> {
        let interrupted = mamori_host::shutdown_signal()?;
        let setup = Setup::start(out).await?;
        let show = async {
            let promises = run_steps(&setup).await;
            summarise(&promises, out);
            if self.watch {
                repeat_outage(&setup).await?;
            }
            anyhow::Ok(promises.iter().all(|promise| promise.kept))
        };
        let kept = tokio::select! {
            kept = show => kept,
            () = interrupted => Ok(self.watch),
        };
        setup.shut_down().await;
        Ok(if kept? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn run_steps(setup: &Setup) -> Vec<Promise> {
    let (broker, symbol, quantity) = (&setup.broker, setup.plugin.symbol, setup.plugin.quantity);
    let orders = || broker.venue(|venue| venue.placed());
    let position = || broker.venue(|venue| venue.position(symbol));

    setup.say(format!(
        "Eight services poll a simulated broker ({}) through mamori.",
        setup.plugin.kind
    ));
    let _ = setup.trade("momentum", Effect::Open, Side::Buy).await;
    sleep(LINE_PAUSE).await;

    setup.say("The broker's market data goes down.");
    let polls_before = setup.polls();
    broker.inject(market_data_down());
    setup.await_notice(|topic| matches!(topic, Topic::Detected { .. })).await;
    sleep(LINE_PAUSE).await;

    let orders_before = orders();
    let entry = setup.trade("breakout", Effect::Open, Side::Buy).await;
    sleep(LINE_PAUSE).await;
    let held = position();
    let exit = setup.trade("momentum", Effect::Close, Side::Sell).await;
    let left = position();
    sleep(LINE_PAUSE).await;

    setup.say("The market data comes back. Nobody restarts anything.");
    let (polls, reached) = (setup.polls() - polls_before, broker.counts().faulted);
    broker.clear();
    setup.await_notice(|topic| matches!(topic, Topic::Recovered { .. })).await;
    let entries_arrived = orders() - orders_before - u64::from(left != held);
    sleep(LINE_PAUSE).await;

    setup.say("The broker accepts the next order, but its reply is lost.");
    let orders_before = orders();
    broker.inject(
        Script::new(Mishap::ServerError(504)).after_accepting().on(Target::Writes).times(1),
    );
    let lost = setup.trade("breakout", Effect::Open, Side::Buy).await;
    let landed = orders() - orders_before;

    let (alerts, recoveries, affected) = setup.notices_counted();
    let refused = entry.is_err_and(|fault: Fault| fault.delivery == Delivery::Refused);
    let promise = |promise, kept, counted| Promise { promise, kept, counted };
    vec![
        promise(
            "One alert, one recovery notice",
            (alerts, recoveries) == (1, 1) && affected == (setup.services(), setup.services()),
            format!("{alerts} and {recoveries}, for {}/{} services", affected.0, affected.1),
        ),
        promise(
            "The failing broker is left alone",
            reached < polls,
            format!("{reached} calls reached it; the services made {polls}"),
        ),
        promise(
            "No entry in an outage, or after it",
            refused && entries_arrived == 0,
            format!("{entries_arrived} arrived"),
        ),
        promise(
            "An exit is never blocked",
            exit.is_ok() && held - left == quantity,
            format!("the position went from {held} to {left}"),
        ),
        promise(
            "A lost reply is never a second order",
            lost.is_ok() && landed == 1,
            format!(
                "{landed} order, and the bot was told it {}",
                if lost.is_ok() { "succeeded" } else { "failed" }
            ),
        ),
        promise(
            "Trading resumes by itself",
            setup.served() == SERVICES.len(),
            format!("{}/{} services are served again", setup.served(), SERVICES.len()),
        ),
    ]
}

fn market_data_down() -> Script {
    Script::new(Mishap::ServerError(503)).on(Target::Lane(Lane::Quotes))
}

fn summarise(promises: &[Promise], out: Output) {
    let row = |promise: &Promise| {
        let verdict = if promise.kept { "  kept" } else { "  BROKEN" };
        [verdict.to_owned(), promise.promise.to_owned(), promise.counted.clone()]
    };
    out.show(&promises, || {
        format!("\nCounted at the simulator:\n{}", table(None, promises.iter().map(row)))
    });
}

/// Repeats the outage until the demo is interrupted.
async fn repeat_outage(setup: &Setup) -> Result<()> {
    loop {
        setup.say(format!("The status page (Ctrl-C ends the demo): {}", setup.login_link().await?));
        sleep(20 * LINE_PAUSE).await;
        setup.say("The broker's market data goes down.");
        setup.broker.inject(market_data_down());
        sleep(10 * LINE_PAUSE).await;
        let _ = setup.trade("breakout", Effect::Open, Side::Buy).await;
        sleep(10 * LINE_PAUSE).await;
        setup.say("The market data comes back.");
        setup.broker.clear();
    }
}
