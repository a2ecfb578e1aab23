//! The real daemon, started again each time it dies. A dead one can touch nothing.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use mamori::alerts::Destination;
use mamori::config::Section;
use mamori::notice::Undelivered;
use mamori::scheduler::{Job, Timetable};
use mamori::transport::{Reply, Request, Stream, Transport};
use mamori::{Config, Context, Delivery, Mamori, Notice, Notifier, Plan, async_trait};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::history::Fault;
use crate::store::Connection;
use crate::world::World;
use crate::{PlantedBug, market, scenario};

/// The longest that a sound call to a broker takes.
pub const LATENCY: Duration = Duration::from_millis(80);

/// The defaults, but for the scenario's `[orders]` and for maintenance windows.
fn config(world: &World) -> Result<Config> {
    let scenario = &world.scenario;
    let replay_for = match world.has_bug(PlantedBug::OutcomeForgotten) {
        true => 1,
        false => scenario.replay_for.as_millis(),
    };
    let mut text = format!("timezone = 'UTC'\n[orders]\nreplay_for = '{replay_for}ms'\n");
    text += &format!("once_per_day = {}\n", scenario.once_per_day);
    if world.has_bug(PlantedBug::HoldTooLong) {
        text += "listing_lag = '110s'\n";
    }
    for (broker, profile) in scenario.brokers.iter().enumerate() {
        let section = profile.plugin.section(&scenario::address(broker));
        text += &format!("[brokers.{}]\nmaintenance = []\n{section}", market::name(broker));
    }
    Ok(Config::new(Section::from_toml(&text)?)?)
}

fn plan(config: &Config, link: Link) -> Result<Plan> {
    let world = link.world.clone();
    let clock = world.machines[link.daemon].clock.clone();
    let seed = world.dice.within(0..=u64::MAX);
    let mut context = Context::simulated(Arc::new(link.clone()), clock, seed);
    context.machine = format!("machine{}", link.daemon);
    let mut plan = Plan::new(config, context)?;
    plan.destinations = vec![
        Destination::new("chat", Arc::new(link.clone())),
        Destination::new("unreliable", Arc::new(Unreliable(world.clone()))),
    ];

    let each_minute = || Timetable::new(TimeZone::UTC).cron("* * * * *", Duration::from_secs(20));
    let steady = Job::new("steady", each_minute()?, move |run| {
        let link = link.clone();
        async move {
            let world = link.alive().await;
            let entry = (world.now(), run.due);
            world.history.lock().job_runs.push(entry);
            Ok::<_, &str>(())
        }
    });
    let unreliable =
        Job::new("unreliable", each_minute()?, move |_| misbehave(world.clone(), "no"));
    plan.jobs = vec![steady, unreliable.timeout(Duration::from_secs(90))];
    Ok(plan)
}

/// Keeps one machine's daemon running for ever.
pub async fn supervise(world: Arc<World>, daemon: usize) -> Result<()> {
    let config = config(&world)?;
    let machine = &world.machines[daemon];
    let mut down = None;
    loop {
        let life = CancellationToken::new();
        machine.life.lock().clone_from(&life);
        let store = Arc::new(Connection::new(world.clone(), life.clone()));
        let plan = plan(&config, Link { world: world.clone(), daemon, life: life.clone() })?;
        let live = async {
            let mamori = Mamori::start(plan, store, None).await;
            if let Some((from, killed)) = down.take() {
                world.struck(from, Fault::Down { daemon, killed });
            }
            machine.serving.lock().clone_from(&mamori.brokers);
            machine.stop_cleanly.notified().await;
            machine.serving.lock().clear();
            down = Some((world.now(), false));
            mamori.shut_down().await;
        };
        if life.run_until_cancelled(live).await.is_none() {
            down.get_or_insert((world.now(), true)).1 = true;
        }
        machine.serving.lock().clear();
        life.cancel();
        sleep(world.dice.time(&[0.1, 2.0, 2.0, 2.0, 15.0, 100.0])).await;
    }
}

/// One daemon's network and chat.
#[derive(Clone)]
struct Link {
    world: Arc<World>,
    daemon: usize,
    life: CancellationToken,
}

impl Link {
    async fn alive(&self) -> &World {
        if self.life.is_cancelled() { pending().await } else { &self.world }
    }

    fn panic_if_due(&self) {
        if std::mem::take(&mut *self.world.machines[self.daemon].panic_due.lock()) {
            self.world.struck(self.world.now(), Fault::Panic);
            resume_unwind(Box::new("a bug in the adapter"));
        }
    }
}

#[async_trait]
impl Transport for Link {
    async fn send(&self, request: Request) -> Result<Reply, mamori::Fault> {
        let world = self.alive().await;
        let mut reply = send_with_latency(world, request).await;
        self.panic_if_due();
        if let Err(fault) = &mut reply
            && world.has_bug(PlantedBug::ResetTakenForUnsent)
        {
            fault.delivery = Delivery::NotSent;
        }
        reply
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, mamori::Fault> {
        let world = self.alive().await;
        self.panic_if_due();
        world.network.connect(address).await
    }
}

pub async fn send_with_latency(world: &World, request: Request) -> Result<Reply, mamori::Fault> {
    let reply = world.network.send(request).await;
    sleep(world.dice.time(&[0.005, LATENCY.as_secs_f64()])).await;
    reply
}

#[async_trait]
impl Notifier for Link {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        let world = self.alive().await;
        let entry = (world.now(), notice.clone());
        world.history.lock().chat.push(entry);
        sleep(world.dice.time(&[0.2])).await;
        Ok(Duration::ZERO)
    }
}

/// A second chat, which must not get in the way of the first.
struct Unreliable(Arc<World>);

#[async_trait]
impl Notifier for Unreliable {
    async fn send(&self, _: &Notice) -> Result<Duration, Undelivered> {
        let error = self.0.dice.pick(&[
            Undelivered::Retry { reason: "busy".to_owned(), wait: None },
            Undelivered::Dead("gone".to_owned()),
        ]);
        misbehave(self.0.clone(), error).await.map(|()| Duration::ZERO)
    }
}

async fn misbehave<E>(world: Arc<World>, error: E) -> Result<(), E> {
    match world.dice.within(1..=6) {
        1 => resume_unwind(Box::new("a bug")),
        2 => pending().await,
        3 => Err(error),
        _ => Ok(()),
    }
}
