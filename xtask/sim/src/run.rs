//! One run: a position is opened, a storm blows for some minutes, and then all is left to heal.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context as _, Result};
use mamori::notice::Topic;
use mamori::{BrokerPlan, ClientId, Decimal, DropIn, Lapse, OrderRequest, Side};
use mamori_testkit::{Line, SimulatorPlugin};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::bots::{Agenda, Service, order};
use crate::daemon::{self, ADDRESS};
use crate::faults::{self, Climate};
use crate::history::{Deed, History, Terms, Told};
use crate::world::World;

const SERVICES: [&str; 4] = ["momentum", "pairs", "rebalance", "stops"];
/// The most orders of one side.
const MOST_ORDERS: u64 = 40;
const MINUTE: Duration = Duration::from_secs(60);

thread_local! {
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

/// Plays the run that `seed` stands for, with the daemon's log if it is `logged`.
pub fn play(seed: u64, logged: bool) -> Result<History> {
    static COUNT_PANICS: Once = Once::new();
    // The panics that are injected do not pass through the hook.
    COUNT_PANICS.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            usual(panic);
        }));
    });
    let plugins = SimulatorPlugin::all();
    let plugin = plugins[seed.checked_rem(plugins.len() as u64).context("no simulator")? as usize];
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(async {
        let world = Arc::new(World::new(plugin, seed));
        let _logging = logged.then(|| {
            let log = tracing_subscriber::fmt().without_time().with_ansi(false).with_target(false);
            tracing::subscriber::set_default(log.with_writer(world.clone()).finish())
        });
        let config = daemon::config(&world)?;
        let plan = || {
            daemon::plan(&world, &config, &Default::default())?.brokers.pop().context("no broker")
        };
        // An adapter of its own, whose connection closes with it.
        let tells_time = plan()?.adapter.api.time().await?.is_some();
        let broker = &plan()?;
        let agenda = Arc::new(prepare(&world, broker, tells_time).await?);
        tokio::select! {
            biased;
            failed = daemon::supervise(world.clone(), config) => failed?,
            () = storm_and_calm(&world, &agenda, broker) => {}
        }
        // The broker refers to the world, and so would keep both alive.
        world.serving.lock().take();
        Ok(History { panics: PANICS.take(), ..world.close() })
    })
}

/// Draws the orders, and opens the position that the exits will close.
async fn prepare(world: &World, broker: &BrokerPlan, tells_time: bool) -> Result<Agenda> {
    let dice = &world.dice;
    let tight = dice.percent(15);
    let sides: &[Side] = match tight {
        true => &[Side::Sell],
        false => dice.pick(&[&[Side::Buy][..], &[Side::Sell], &[Side::Buy, Side::Sell]]),
    };
    let draw = |lots| {
        let order = order(world, dice.pick(sides), lots);
        match order.side {
            _ if dice.percent(60) => order,
            Side::Buy => order.limit(world.below_market()),
            Side::Sell => order.stop(world.below_market()),
        }
    };
    let count = if tight { dice.within(1..=5) } else { MOST_ORDERS };
    let orders: Vec<OrderRequest> = (1..=count).rev().map(draw).collect();
    let wanted: Decimal = orders.iter().map(|order| order.quantity).sum();
    let held = if tight { wanted } else { wanted * Decimal::TEN };

    // Only the broker's own protocol knows which sub-account a bot trades in.
    let (transport, clock) = (Arc::new(world.broker.clone()), world.clock.clone());
    let mut bot = (world.plugin.bot)(Line { transport, address: ADDRESS.to_owned(), clock });
    bot.order(&order(world, Side::Buy, 1)).await?;
    let (now, SimulatorPlugin { symbol, quantity, .. }) = (world.broker.now(), world.plugin);
    world.broker.venue(|venue| {
        venue.cash = 1_000_000_000_000_i64.into();
        let account = venue.holdings().first().and_then(|lot| lot.account.clone());
        let rest = Some(held - quantity).filter(|rest| !rest.is_zero());
        rest.map_or(Ok(()), |rest| venue.seed(now, symbol, account.as_deref(), rest))
    })?;
    // A search by likeness would take an order of a moment ago for its own.
    sleep(Duration::from_secs(10)).await;

    let (capabilities, settings) = (broker.adapter.api.capabilities(), &broker.settings.orders);
    let client_id = broker.adapter.api.intent(&order(world, Side::Buy, 1))?.client_id;
    world.history.lock().terms = Terms {
        kind: world.plugin.kind,
        began: world.now(),
        send_within: settings.send_within,
        replay_for: settings.replay_for,
        lapse_after: settings.lapse_after.or(match capabilities.lapse {
            Lapse::After(time) => Some(time),
            Lapse::NextTradingDay => None,
        }),
        order_timeout: capabilities.order_timeout,
        has_client_ids: client_id != ClientId::Unavailable,
        refuses_repeated_id: capabilities.refuses_repeated_id,
        nets_positions: capabilities.nets_positions,
        one_connection: matches!(broker.adapter.drop_in, Some(DropIn::Stream(_))),
        tells_time,
        by_hand: *quantity,
        held,
        tight,
    };
    let (climate, orders) = (Climate::draw(world), Mutex::new(orders));
    Ok(Agenda { climate, orders, repeats: !tight, latest: Mutex::default(), wishes: 0.into() })
}

async fn storm_and_calm(world: &Arc<World>, agenda: &Arc<Agenda>, broker: &BrokerPlan) {
    let mut actors = JoinSet::new();
    for name in SERVICES.into_iter().take(world.dice.within(1..=4) as usize) {
        let port = broker.adapter.drop_in.as_ref();
        actors.spawn(Service::plain(world, agenda).vary(name, port).work());
    }
    for &sort in &agenda.climate.sorts {
        actors.spawn(faults::weather(world.clone(), sort));
    }
    sleep(MINUTE * world.dice.within(4..=12) as u32).await;
    world.storm.cancel();
    actors.join_all().await;
    faults::disarm(world);
    world.history.lock().calm = world.now();

    // Longer than a restart, a slow accept and the lag of its listing, and then every wait.
    let mut service = Service::plain(world, agenda);
    let entry = Deed::Order(order(world, Side::Buy, MOST_ORDERS + 1));
    for _ in 0..20 {
        sleep(MINUTE).await;
        if let Some(Told::Done(_)) = service.attempt(u32::MAX, entry.clone(), MINUTE).await {
            break;
        }
    }
    sleep(3 * MINUTE).await;
    // An endpoint that broke by itself and is not called again is forgotten after an hour.
    for _ in 0..65 {
        if !awaits_recovery(&world.history.lock()) {
            break;
        }
        sleep(MINUTE).await;
    }
}

fn awaits_recovery(history: &History) -> bool {
    let mut announced = BTreeSet::new();
    for (_, notice) in &history.chat {
        match &notice.topic {
            Topic::Detected { incident } => announced.insert(&incident.endpoint),
            Topic::Recovered { incident } => announced.remove(&incident.endpoint),
            _ => continue,
        };
    }
    announced.iter().any(|endpoint| endpoint.is_some())
}
