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
use mamori::{Config, Context, Fault, Mamori, Notice, Notifier, Plan, async_trait};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::disk::Connection;
use crate::history::Blow;
use crate::world::World;

/// Nothing listens here: every call goes straight to the simulator.
pub const ADDRESS: &str = "127.0.0.1:1";

/// The defaults, but for times that a run could seldom wait out.
pub fn config(world: &World) -> Result<Config> {
    let orders = world.dice.pick(&["", "replay_for = '1m'", "lapse_after = '40s'"]);
    let broker = world.plugin.section(ADDRESS);
    let text = format!(
        "timezone = 'UTC'\n[orders]\n{orders}\n[brokers.simulated]\nmaintenance = []\n{broker}"
    );
    Ok(Config::new(Section::from_toml(&text)?)?)
}

pub fn plan(world: &Arc<World>, config: &Config, life: &CancellationToken) -> Result<Plan> {
    let tether = Tether { world: world.clone(), life: life.clone() };
    let seed = world.dice.within(0..=u64::MAX);
    let context = Context::simulated(Arc::new(tether.clone()), world.clock.clone(), seed);
    let mut plan = Plan::new(config, context)?;
    plan.destinations = vec![
        Destination::new("chat", Arc::new(tether.clone())),
        Destination::new("unreliable", Arc::new(Unreliable(world.clone()))),
    ];

    let each_minute = || Timetable::new(TimeZone::UTC).cron("* * * * *", Duration::from_secs(20));
    let steady = Job::new("steady", each_minute()?, move |run| {
        let tether = tether.clone();
        async move {
            let world = tether.alive().await;
            let entry = (world.now(), run.due);
            world.history.lock().runs.push(entry);
            Ok::<_, &str>(())
        }
    });
    let world = world.clone();
    let unreliable =
        Job::new("unreliable", each_minute()?, move |_| misbehave(world.clone(), "no"));
    plan.jobs = vec![steady, unreliable.timeout(Duration::from_secs(90))];
    Ok(plan)
}

/// Keeps a daemon running for ever.
pub async fn supervise(world: Arc<World>, config: Config) -> Result<()> {
    let mut down = None;
    loop {
        let life = CancellationToken::new();
        world.life.lock().clone_from(&life);
        let store = Arc::new(Connection::new(world.clone(), life.clone()));
        let plan = plan(&world, &config, &life)?;
        let live = async {
            let mamori = Mamori::start(plan, store, None).await;
            if let Some((from, killed)) = down.take() {
                world.struck(from, Blow::Down { killed });
            }
            *world.serving.lock() = mamori.brokers.first().cloned();
            world.stop_cleanly.notified().await;
            world.serving.lock().take();
            down = Some((world.now(), false));
            mamori.shut_down().await;
        };
        if life.run_until_cancelled(live).await.is_none() {
            down.get_or_insert((world.now(), true)).1 = true;
        }
        world.serving.lock().take();
        life.cancel();
        sleep(world.dice.time(&[0.1, 2.0, 2.0, 15.0, 200.0])).await;
    }
}

/// One daemon's network and chat.
#[derive(Clone)]
struct Tether {
    world: Arc<World>,
    life: CancellationToken,
}

impl Tether {
    async fn alive(&self) -> &World {
        if self.life.is_cancelled() { pending().await } else { &self.world }
    }

    fn panic_if_due(&self) {
        if std::mem::take(&mut *self.world.panic_due.lock()) {
            self.world.struck(self.world.now(), Blow::Panic);
            resume_unwind(Box::new("a bug in the adapter"));
        }
    }
}

#[async_trait]
impl Transport for Tether {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let world = self.alive().await;
        let reply = world.broker.send(request).await;
        sleep(world.dice.time(&[0.005, 0.08])).await;
        self.panic_if_due();
        reply
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        let world = self.alive().await;
        self.panic_if_due();
        world.broker.connect(address).await
    }
}

#[async_trait]
impl Notifier for Tether {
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
