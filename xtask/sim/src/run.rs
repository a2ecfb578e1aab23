//! One run: a scenario is played through mamori, and then direct.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Result;
use mamori::notice::Topic;
use mamori::{Effect, OrderRequest, Side};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::bots::{self, Ask, Client};
use crate::history::{Action, History, Told, is_out_of_safe_state};
use crate::scenario::{Scenario, paused_runtime};
use crate::world::{Route, Timeline, World};
use crate::{PlantedBug, daemon, faults, status_page};

const MINUTE: Duration = Duration::from_secs(60);
/// Longer than a slow accept and the rest of its partial fill.
const SETTLED_AFTER: Duration = Duration::from_secs(240);
/// The size of the last entry, which no script has.
const LAST_ENTRY_LOTS: u64 = 99;

thread_local! {
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

/// Both plays of one scenario, each with a history for each broker.
pub struct Run {
    pub scenario: Arc<Scenario>,
    pub mamori: Vec<History>,
    pub direct: Vec<History>,
}

impl Run {
    /// Plays the run that `seed` stands for, with the daemons' log if it is `logged`.
    pub fn play(seed: u64, bug: Option<PlantedBug>, logged: bool) -> Result<Self> {
        count_panics();
        let scenario = Arc::new(Scenario::draw(seed)?);
        let (mamori, timeline) =
            paused_runtime()?.block_on(through_mamori(scenario.clone(), bug, logged))?;
        let direct = paused_runtime()?.block_on(direct(scenario.clone(), timeline))?;
        Ok(Self { scenario, mamori, direct })
    }
}

/// The panics that are injected do not pass through the hook.
fn count_panics() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            usual(panic);
        }));
    });
}

async fn through_mamori(
    scenario: Arc<Scenario>,
    bug: Option<PlantedBug>,
    logged: bool,
) -> Result<(Vec<History>, Timeline)> {
    let world = Arc::new(World::new(scenario, Route::Mamori(bug))?);
    let _logging = logged.then(|| {
        let log = tracing_subscriber::fmt().without_time().with_ansi(false).with_target(false);
        tracing::subscriber::set_default(log.with_writer(world.clone()).finish())
    });
    let daemons = (0..world.machines.len()).map(|it| daemon::supervise(world.clone(), it));
    let mut daemons = JoinSet::from_iter(daemons);
    tokio::select! {
        biased;
        Some(failed) = daemons.join_next() => failed??,
        () = storm_and_calm(&world) => {}
        () = status_page::watch(&world) => {}
        () = bots::listen(&world) => {}
    }
    // The brokers refer to the world, and so would keep both alive.
    world.machines.iter().for_each(|machine| machine.serving.lock().clear());
    let timeline = world.timeline.lock().clone();
    Ok((world.close(PANICS.take()), timeline))
}

async fn direct(scenario: Arc<Scenario>, timeline: Timeline) -> Result<Vec<History>> {
    let changes = timeline.changes.clone();
    let world = Arc::new(World::new(scenario, Route::Direct(timeline))?);
    let faults = async {
        for (at, change) in changes {
            world.until_awake_for(at).await;
            world.apply(change);
        }
    };
    tokio::join!(faults, play_scripts(&world));
    sleep(SETTLED_AFTER).await;
    Ok(world.close(PANICS.take()))
}

async fn play_scripts(world: &Arc<World>) {
    let scripts = 0..world.scenario.scripts.len();
    JoinSet::from_iter(scripts.map(|script| bots::play(world.clone(), script))).join_all().await;
}

async fn storm_and_calm(world: &Arc<World>) {
    // The daemons start, and read the positions.
    sleep(Duration::from_secs(2)).await;
    let cases = &world.scenario.cases;
    let first_cases = (0..world.markets.len())
        .filter_map(|broker| cases.iter().position(|case| case.broker == broker));
    let first_cases = Vec::from_iter(first_cases);

    let mut actors = JoinSet::new();
    for &sort in &world.climate.0 {
        actors.spawn(faults::now_and_then(world.clone(), sort));
    }
    for &case in &first_cases {
        actors.spawn(bots::watch(world.clone(), case));
    }
    play_scripts(world).await;
    world.storm.cancel();
    actors.join_all().await;
    faults::disarm(world);
    world.history.lock().calm = world.now();

    let entries = first_cases.into_iter().map(|case| enter_at_last(world.clone(), case));
    tokio::join!(JoinSet::from_iter(entries).join_all(), sleep(SETTLED_AFTER));
    // The last summary of orders may still be waiting for its turn.
    sleep(5 * MINUTE).await;
    // An endpoint that broke by itself and is not called again is forgotten after an hour.
    for _ in 0..65 {
        if !awaits_recovery(&world.history.lock()) {
            break;
        }
        sleep(MINUTE).await;
    }
}

/// Tries an entry every minute, for longer than a restart and every wait after it.
async fn enter_at_last(world: Arc<World>, index: usize) {
    let case = &world.scenario.cases[index];
    let quantity = world.markets[case.broker].profile.lots(LAST_ENTRY_LOTS);
    let entry = Action::Order(OrderRequest::market(Effect::Open, Side::Buy, case.symbol, quantity));
    let mut client = Client::new(&world, index, Some(bots::LISTENER.to_owned()), true);
    for _ in 0..20 {
        sleep(2 * MINUTE).await;
        match client.ask(Ask::plain(entry.clone(), 0, MINUTE)).await {
            Told::Done(_) => break,
            Told::No(why) if is_out_of_safe_state(&why) => break,
            _ => {}
        }
    }
}

fn awaits_recovery(history: &History) -> bool {
    let mut announced = BTreeSet::new();
    for (_, notice) in &history.chat {
        match &notice.topic {
            Topic::Detected { incident } => announced.insert(&incident.id),
            Topic::Recovered { incident } => announced.remove(&incident.id),
            _ => continue,
        };
    }
    !announced.is_empty()
}
